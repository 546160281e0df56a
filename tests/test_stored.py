"""Files that an earlier version wrote still open, and mean the same. See stored/make.py."""

import hashlib
import io
import json
import pickle
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oncokit
from oncokit.errors import DataError, UsageError
from oncokit.io.model import KINDS
from oncokit.io.runfolder import open_folder
from oncokit.sequence import kmertable
from oncokit.web.store import Store

STORED = Path(__file__).with_name("stored")
MODELS = sorted(path.parent.name for path in STORED.glob("*/model.oncokit"))


def scores(model, name):
    (given,) = (STORED / name).glob("input.*")
    return oncokit.predict(model, given).tables["predictions"]


def test_there_is_a_model_of_every_kind():
    assert {oncokit.load_model(STORED / name).kind for name in MODELS} == set(KINDS)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_what_it_did(name):
    found = scores(STORED / name, name)
    expected = pd.read_csv(STORED / name / "expected.tsv", sep="\t")
    for column in ("sample", "predicted"):
        assert found[column].tolist() == expected[column].tolist()
    numbers = expected.filter(regex="probability|distance|novelty")
    np.testing.assert_allclose(found[numbers.columns], numbers, atol=1e-4)


def alterations(parts):
    """Well-formed archives with one array, or the details, lost or changed."""
    for name in parts:
        yield {other: content for other, content in parts.items() if other != name}
        if name.endswith(".npy") and (array := np.load(io.BytesIO(parts[name]))).size:
            for changed in (array.ravel()[:-1], array.astype(complex), np.where(array, 0, 1 << 30)):
                np.save(buffer := io.BytesIO(), changed)
                yield parts | {name: buffer.getvalue()}
    yield parts | {"model.json": json.dumps(json.loads(parts["model.json"]) | {"details": {}})}


def zipped(parts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("name", MODELS)
def test_an_altered_model_is_refused_and_a_repacked_one_is_not(name):
    with zipfile.ZipFile(STORED / name / "model.oncokit") as archive:
        parts = {part: archive.read(part) for part in sorted(archive.namelist())}
    assert oncokit.load_model(zipped(parts)).kind == oncokit.load_model(STORED / name).kind
    for altered in alterations(parts):
        with pytest.raises(DataError, match=r"altered|damaged"):
            oncokit.load_model(zipped(altered))


def changes(model):
    """Each alters the model in place, or gives an altered copy."""
    arrays, details = model.arrays, model.details
    yield replace(model, classes=model.classes[::-1])
    yield oncokit.Model(model.assay, model.kind, model.classes, {}, arrays)
    for parts in (arrays, details):
        before = dict(parts)
        for key in before:
            del parts[key]
            yield model
            parts.clear()
            parts.update(before)
    for key, array in dict(arrays).items():
        for changed in (array[None], array.astype(complex), np.where(array, 0, 1), array.T):
            if changed.shape != array.shape or changed.tobytes() != array.tobytes():
                arrays[key] = changed
                yield model
        arrays[key] = array


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_was_altered_in_python_neither_predicts_nor_saves(name, tmp_path):
    model = oncokit.load_model(STORED / name)
    model.save(path := tmp_path / "model.oncokit")
    content = path.read_bytes()
    for altered in changes(model):
        with pytest.raises(DataError, match="altered"):
            scores(altered, name)
        with pytest.raises(DataError, match="altered"):
            altered.save(path)
    assert path.read_bytes() == content == pickle.loads(pickle.dumps(model)).to_bytes()


def test_a_loaded_model_is_known_by_its_own_files_checksum():
    content = (STORED / "ftir/model.oncokit").read_bytes()
    assert oncokit.load_model(STORED / "ftir").sha256 == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(
    ("name", "array"),
    [("kmers", "tree_nodes"), ("compare-combined", "tree_roots"), ("ftir", "pairs"),
     ("signature", "signature"), ("signature", "delta")],
)  # fmt: skip
def test_no_kernel_reads_past_the_arrays_of_a_hand_built_model(name, array):
    model = oncokit.load_model(STORED / name)
    wrong = model.arrays[array][:0] if array == "delta" else model.arrays[array] + (1 << 30)
    with pytest.raises((ValueError, IndexError)):
        scores(replace(model, arrays={**model.arrays, array: wrong}).sealed(), name)


@pytest.mark.parametrize("name", ["count", "count-crc"])
def test_a_kmer_table_holds_what_it_did(name):
    kmertable.dump(kmertable.KmerTable.open(STORED / name / "table"), text := io.BytesIO(), 1 << 20)
    assert text.getvalue() == b"AAAAAAAAAAAAAAA\t2\nAAAAAAAAAAAAAAC\t1\n"


def test_a_ledger_still_tells_its_files_from_changed_ones(tmp_path):
    out = shutil.copytree(STORED / "count", tmp_path / "run")
    run = json.loads((out / ".oncokit/ledger.json").read_bytes())["run"]
    with open_folder(out) as folder:
        folder.claim(run)
        (out / "spectrum.tsv").write_text("mine")
        with pytest.raises(UsageError, match=r"changed after the run: 'spectrum\.tsv'\."):
            folder.claim(run)


def test_a_store_gives_its_sample_and_its_model(tmp_path):
    store = Store(shutil.copy(STORED / "web/store.db", tmp_path))
    (receipt,), (version,) = store.receipts(), store.versions()
    assert store.sample(receipt).counts == {"hsa-mir-21": 12, "hsa-mir-22": None}
    found, expected = (scores(m, "diagnosis") for m in (store.model(1), STORED / "diagnosis"))
    assert version.serving and found.equals(expected)

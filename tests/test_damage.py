"""Every parser, on seeded mutations of a small valid file: it reads, or it gives a message."""

import contextlib
import gzip
import io
import os
import random
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pysam
import pytest
from PIL import Image
from scipy.io import savemat

import oncokit
from oncokit.assays.ftir.simulate import envi_header
from oncokit.errors import DataError, OncokitError, UsageError
from oncokit.io import alignments, brite, intervals, reads
from oncokit.io.cohort import load_cohort
from oncokit.io.isolation import isolated
from oncokit.io.masks import read_mask
from oncokit.io.runfolder import open_folder
from oncokit.io.samplesheet import load_samples
from oncokit.io.spectra import open_all, open_spectra

ROUNDS = int(os.environ.get("ONCOKIT_FUZZ_ROUNDS", 40))
MODEL = Path(__file__).with_name("stored") / "signature/model.oncokit"
TABLE = b"sample\ta\tb\ns1\t10\t2.5\ns2\t0\t37\n"
SAM = b"@SQ\tSN:gene\tLN:90\nr\t0\tgene\t1\t1\t4M\t*\t0\t0\tACGT\tIIII\tXB:B:s,1\tNM:i:1\n"
PIECES = [*b'\t , ; " \n \r # | 0 -1 NA 1e999 \x00 \x1f \xff \xc2\xb2'.split(b" "), b" ", b""]


def records(path):
    with alignments.as_bam(path) as bam:
        names = [run.names.to_pylist() for run in alignments.read_references(bam)]
        return names, list(alignments.read_alignments(bam))


def inflated_records(path):
    """The damage lies inside the blocks, where no checksum catches it."""
    with pysam.BGZFile(str(bam := path.with_suffix(".bam")), "wb") as file:
        file.write(path.read_bytes())
    return records(bam)


def inflated(folder):
    (sam := folder / "valid.sam").write_bytes(SAM)
    with alignments.as_bam(sam) as bam:
        return gzip.decompress(bam.read_bytes())


def converted(suffix):
    def content(folder):
        oncokit.convert(pd.DataFrame({"a": [10, 0]}, ["s1", "s2"]), out=folder / f"t{suffix}")
        return (folder / f"t{suffix}").read_bytes()

    return content


def feather(folder):
    pd.DataFrame({"sample": ["s1", "s2"], "a": 1}).to_feather(
        folder / "t", compression="uncompressed"
    )
    return (folder / "t").read_bytes()


def cube(path):
    np.ones((2, 3, 4), "<f4").tofile(path.with_suffix(".dat"))
    return open_spectra(path).load()


def saved(write):
    def content(_=None):
        write(buffer := io.BytesIO())
        return buffer.getvalue()

    return content


def hdf5_cube(buffer, **options):
    with h5py.File(buffer, "w") as file:
        file.create_dataset("cube", data=ARRAYS["cube"], **options).attrs["units"] = "absorbance"


def load(path):
    return open_spectra(path).load()


ARRAYS = {"cube": np.ones((2, 3, 4), "f4"), "wn": np.arange(1000.0, 1004)}
MASK = Image.fromarray(np.eye(3, dtype="u1"))
VALID = {
    "table.tsv": (load_cohort, TABLE),
    "quoted.csv": (load_cohort, b'# title\n"sample";"a";"b"\n"s;1";10;2,5\r\n"s2";;37\n'),
    "table.gz": (load_cohort, gzip.compress(TABLE, mtime=0)),
    "table.parquet": (load_cohort, converted(".parquet")),
    "table.feather": (load_cohort, feather),
    "table.h5ad": (load_cohort, converted(".h5ad")),
    "kraken.txt": (load_cohort, b"90\t9\t2\tG\t1\tGenus\n70\t7\t7\tS\t2\t  Genus one\n"),
    "metaphlan.txt": (load_cohort, b"#clade_name\trelative_abundance\nk__A\t9\nk__A|p__B\t9\n"),
    "humann.tsv": (load_cohort, b"# Gene Family\tS1_Abundance-RPKs\nK1\t2.5\nK1|g__A\t2.5\n"),
    "gdc.txt": (load_cohort, b"miRNA_ID\tread_count\nhsa-mir-1\t5\nhsa-mir-2\t0\n"),
    "geo.txt": (load_cohort, b'!Sample_geo_accession\t"G1"\n!series_matrix_table_begin\n'
                b'"ID_REF"\t"G1"\n"p"\t1.5\n!series_matrix_table_end\n'),
    "sheet.csv": (lambda path: load_samples(path, ["reads"]), b"sample,reads\ns1,sheet.csv\n"),
    "spectra.csv": (oncokit.ftir.open_spectra, b"tissue,1000,1004,1008\na,0.1,0.2,0.3\n"),
    "cube.hdr": (cube, envi_header((2, 3), np.arange(1000, 1004))),
    "cube.npz": (load, saved(lambda file: np.savez(file, **ARRAYS))),
    "cube.mat": (load, saved(lambda file: savemat(file, ARRAYS))),
    "cube.h5": (load, saved(lambda file: hdf5_cube(file, compression="gzip"))),
    "mask.tif": (lambda path: read_mask(path, (3, 3)),
                 saved(lambda file: MASK.save(file, "tiff", compression="tiff_lzw"))),
    "mask.geojson": (lambda path: read_mask(path, (3, 3)), b'{"properties": {"name": "a"}, '
                     b'"geometry": {"type": "Polygon", "coordinates": [[[0,0],[3,0],[3,2]]]}}'),
    "reads.fastq": (reads.read_sequences, b"@a\nACGTN\n+\nII@II\n@b\nGG\n+\nII\n"),
    "reads.fasta": (reads.read_sequences, b">a\nACGT\nacgu\n>b\nNNGG\n"),
    "aligned.sam": (records, SAM),
    "aligned.inflated": (inflated_records, inflated),
    "loci.bed": (intervals.read_intervals, b"chr1\t5\t30\tn\t0\t+\n"),
    "brite.keg": (brite.read_brite, b"A09100 One\nB  09101 Two\nC    K00844  HK\n"),
    "model.oncokit": (oncokit.load_model, lambda _: MODEL.read_bytes()),
}  # fmt: skip


def mutations(content):
    rng = random.Random(0)
    yield from (b"", b"\n", rng.randbytes(200), b"<html>Not found</html>\n", TABLE, SAM)
    for _ in range(ROUNDS):
        at, piece = rng.randrange(len(content)), rng.choice(PIECES)
        rest = rng.choice([at, at + 1, at + len(piece), at + len(piece), len(content)])
        yield content[:at] + piece + content[rest:]


@pytest.mark.parametrize("name", VALID)
def test_a_damaged_file_is_read_or_refused(name, tmp_path):
    (read, content), path = VALID[name], tmp_path / name
    path.write_bytes(content := content(tmp_path) if callable(content) else content)
    assert read(path) is not None
    for damaged in mutations(content):
        path.write_bytes(damaged)
        with contextlib.suppress(OncokitError):
            read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<!DOCTYPE html>\n<p>a, b\n", "a web page"), (b"@r 1\n" + b"ACGT" * 9, "sequence data")],
)
def test_what_is_given_in_place_of_a_table_is_named(content, message, tmp_path):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(DataError, match=message):
        load_cohort(tmp_path / "t")


def test_a_table_cut_within_its_last_number_is_noted(tmp_path):
    for content in (TABLE, TABLE[:-2]):
        (tmp_path / "t").write_bytes(content)
        assert ("cut short" in str(load_cohort(tmp_path / "t").notes)) == (content != TABLE)


def test_files_that_share_a_note_get_it_once(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.txt").write_text("g1\t5\ng2\t7")
    assert str(load_cohort(tmp_path).notes).count("cut short") == 1


def test_a_header_for_a_smaller_cube_is_refused(tmp_path):
    (tmp_path / "c.hdr").write_bytes(envi_header((2, 2), np.arange(1000, 1004)))
    with pytest.raises(DataError, match="another cube's"):
        cube(tmp_path / "c.hdr")


def test_a_reference_name_that_is_no_text_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(inflated(tmp_path).replace(b"gene", b"g\xe8ne"))
    with pytest.raises(DataError, match="not UTF-8"):
        inflated_records(tmp_path / "a")


@pytest.mark.timeout(60, method="thread")
def test_strings_that_would_hang_or_crash_a_library_are_refused(tmp_path):
    hdf5, arrow = converted(".h5ad")(tmp_path), feather(tmp_path)
    at = hdf5.index(b"GCOL") + 16
    for width in ("<i4", "<i8"):  # of the offsets, which depends on pandas
        arrow = arrow.replace(*(np.array([0, end, 4], width).tobytes() for end in (2, 1 << 30)))
    for content in (hdf5[:at] + bytes(64) + hdf5[at + 64 :], arrow):
        (tmp_path / "t").write_bytes(content)
        with pytest.raises(DataError, match="damaged"):
            load_cohort(tmp_path / "t")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("oncokit.io.isolation._SECONDS", 0.3)


@pytest.mark.parametrize(
    ("read", "message"),
    [(os.abort, "crashed"), (lambda: sum(range(1 << 60)), "never finished"),
     (lambda: np.empty(3 << 30, "u1"), "ran out of memory"), (lambda: 1 / 0, "ZeroDivisionError")],
)  # fmt: skip
def test_a_reader_that_fails_in_any_way_gives_a_message(read, message, impatient):
    with pytest.raises(DataError, match=f"a.mat cannot be read as MATLAB.*{message}"):
        isolated(read, "a.mat", "MATLAB", 100)


def test_cubes_that_would_hang_or_crash_their_library_are_refused(tmp_path, impatient):
    hdf5, matlab = saved(hdf5_cube)(), VALID["cube.mat"][1]()
    heap, kind = hdf5.index(b"GCOL") + 16, matlab.index(b"cube") + 4
    (tmp_path / "c.h5").write_bytes(hdf5[:heap] + bytes(64) + hdf5[heap + 64 :])
    (tmp_path / "c.mat").write_bytes(matlab[:kind] + b"\0" + matlab[kind + 1 :])
    for name in ("c.h5", "c.mat"):
        with pytest.raises(DataError, match=f"{name} cannot be read.*damaged"):
            open_spectra(tmp_path / name)


def test_among_many_spectra_the_damaged_file_is_named(data, tmp_path):
    content = (data / "spectra/formats/omnic/sample1.spa").read_bytes()
    paths = [tmp_path / f"{name}.spa" for name in "abc"]
    for path in paths:
        path.write_bytes(content)
    assert [cube.files for cube in open_all(paths, None)] == [(path,) for path in paths]
    paths[1].write_bytes(content[:999])
    with pytest.raises(DataError, match=r"b\.spa cannot be read"):
        open_all(paths, None)


def test_a_small_gzip_file_reserves_little_memory(tmp_path):
    (tmp_path / "t").write_bytes(gzip.compress(TABLE))
    tracemalloc.start()
    load_cohort(tmp_path / "t")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 << 20


@pytest.mark.parametrize("ledger", ["", "[]", '{"run": "r", "results": {"a": 5}, "inputs": 3}'])
def test_a_damaged_ledger_costs_no_file(ledger, tmp_path):
    with open_folder(tmp_path) as folder:
        folder.write("r", {"a": b"old"})
    (tmp_path / ".oncokit/ledger.json").write_text(ledger)
    with pytest.raises(UsageError, match="--force"), open_folder(tmp_path) as folder:
        folder.write("r", {"a": b"new"})
    assert (tmp_path / "a").read_bytes() == b"old"

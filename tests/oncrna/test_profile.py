import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import oncokit
from oncokit.io.files import Upload
from oncokit.io.h5ad import read_h5ad
from oncokit.io.reads import read_sequences
from oncokit.sequence.adapters import KITS


def counts(result):
    return read_h5ad(Upload("counts.h5ad", result.attachments["counts.h5ad"]))


@pytest.fixture
def library(tmp_path, rnas):
    (tmp_path / "library.fa").write_text("".join(f">r{i} x\n{s}\n" for i, s in enumerate(rnas[:3])))
    return tmp_path / "library.fa"


def test_real_reads_against_mirbase_match_cutadapt_and_a_dictionary(data):
    from cutadapt.adapters import BackAdapter

    folder = data / "reads/small-rna"
    sheet = pd.DataFrame({"sample": ["s"], "reads": [str(folder / "sample1.fastq.gz")]})
    result = oncokit.oncrna.profile(folder / "mirbase-mature.fa.gz", metadata=sheet)
    adapter = BackAdapter(KITS["truseq"].adapter)
    reads = (read for _, read in read_sequences(folder / "sample1.fastq.gz"))
    inserts = Counter(read[: m.rstart] for read in reads if (m := adapter.match_to(read)))
    file = counts(result)
    expected = np.array([inserts[sequence] for sequence in file.var["sequence"]])
    assert expected.sum() > 1000
    assert np.abs(file.table.dense()[0] - expected).sum() <= 2
    assert file.obs["depth"].tolist() == [8939]


def test_anndata_reads_sparse_counts_with_depth(write_sheet, rnas, library):
    anndata = pytest.importorskip("anndata")
    samples = {"007": [rnas[0]] * 3 + [rnas[2], rnas[9], "ACGTACGT"], "NA": [rnas[9]]}
    sheet = write_sheet("s.tsv", samples, stage=["I", ""], depth=["1", "2"])
    result = oncokit.oncrna.profile(library, metadata=sheet)
    file = anndata.read_h5ad(io.BytesIO(result.attachments["counts.h5ad"]))
    assert file.X.toarray().tolist() == [[3, 0, 1], [0, 0, 0]]
    assert file.obs["depth"].to_dict() == {"007": 5, "NA": 1}
    assert list(file.var_names) == ["r0", "r1", "r2"]
    assert result.quality["too_short"].tolist() == [1, 0]


@pytest.fixture
def qiaseq(write_sheet, rnas):
    adapter, one, other = KITS["qiaseq"].adapter, "ACGTACGTTGCA", "ACGTACGTTGCC"
    molecules = [(0, one)] * 4 + [(0, other), (1, one), (1, one), (9, one), (9, one)]
    reads = [f"{rnas[i]}{adapter}{umi}AGATCGGAAGAGC" for i, umi in molecules]
    return write_sheet("s.tsv", {"s": reads + [f"{rnas[2]}{adapter}ACG"] * 2}, "", 100)


def test_copies_of_one_molecule_count_once(qiaseq, library):
    file = counts(oncokit.oncrna.profile(library, metadata=qiaseq))
    assert file.table.dense().tolist() == [[2, 1, 2]]
    assert file.obs.loc["s", ["adapter", "duplicates", "depth"]].tolist() == ["qiaseq", 5, 6]
    file = counts(oncokit.oncrna.profile(library, metadata=qiaseq, umi=0))
    assert (file.table.dense().tolist(), file.obs["depth"].tolist()) == ([[5, 2, 2]], [11])


def test_the_gpu_agrees(qiaseq, library, gpu):
    result = oncokit.oncrna.profile(library, metadata=qiaseq, device="gpu")
    assert result.device == "gpu"
    assert counts(result).table.dense().tolist() == [[2, 1, 2]]
    assert result.quality["depth"].tolist() == [6]


def test_random_bases_of_a_named_kit_are_cut(write_sheet, rnas, library):
    sheet = write_sheet("s.tsv", {"s": [f"ACCA{rnas[1]}CCAC"]}, length=75)
    assert counts(
        oncokit.oncrna.profile(library, metadata=sheet, adapter="NEXTflex")
    ).table.dense().tolist() == [[0, 1, 0]]
    assert "nextflex" in oncokit.oncrna.profile(library, metadata=sheet).warnings[0]


def test_a_published_bed(write_alignments, rnas, tmp_path):
    read = (rnas[0] + rnas[1])[:20]
    reads = [("chr1", 100, 0, read), ("chr1", 105, 16, read), ("chr1", 115, 0, read)]
    sheet = write_alignments("s.tsv", {"s": reads})
    rows = (
        "track name=x",
        "1 100 120 a 0 +",
        "1 100 120 b 0 -",
        "1 90 140 c 0 .",
        "2 1 30 d 0 +",
        "Y 1 30 e 0 +",
    )
    (tmp_path / "l.bed").write_bytes("\r\n".join(rows).encode())
    file = counts(oncokit.oncrna.profile(tmp_path / "l.bed", metadata=sheet))
    np.testing.assert_array_equal(file.table.dense(), [[1, 1, 3, 0, np.nan]])


def test_bad_input_is_named_and_finished_samples_are_kept(
    write_sheet, rnas, library, tmp_path, cli
):
    sheet = write_sheet("s.tsv", {"a": rnas, "b": rnas * 300})
    words = "oncrna", "profile", library, "--metadata", sheet, "--threads", 1, "--out", "run"
    whole = (tmp_path / "b.fq.gz").read_bytes()
    for content, message in (
        (whole[:-500], "truncated"),
        (b"", "no reads"),
        (b"a,b\n", "not FASTA"),
    ):
        (tmp_path / "b.fq.gz").write_bytes(content)
        status, _, errors = cli(*words)
        assert status == 1
        assert "b.fq.gz" in errors
        assert message in errors
        assert not (tmp_path / "run/counts.h5ad").exists()
    (tmp_path / "b.fq.gz").write_bytes(whole)
    done = []
    oncokit.oncrna.profile(
        library, metadata=sheet, out="run", progress=lambda *p: done.append(p[1])
    )
    assert done == [1, 2]
    (tmp_path / "l.bed").write_text("chr1\t1\t30\n")
    assert "BED goes with BAM" in cli("oncrna", "profile", "l.bed", "--metadata", sheet)[2]

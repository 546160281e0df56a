import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

import oncokit
from oncokit.assays.oncrna.discovery import _tested
from oncokit.assays.oncrna.presence import Presence


def test_each_filter_removes_what_it_should(write_sheet, rnas, tmp_path, cli):
    usual, good, lung, once, twice, rare, weak, known, isoform, blood, one_serum = rnas[:11]
    known, isoform = (known + usual)[:17], (isoform + usual)[:24]
    everywhere = [
        good,
        once,
        twice,
        known,
        isoform,
        blood,
        one_serum,
        "AC" * 11,
        usual[:14],
        "N" + good,
    ]
    samples, organs = {}, []
    for organ in ("breast", "lung"):
        for i in range(20):
            samples[f"{organ}T{i}"] = [usual, *(everywhere if organ == "breast" else [lung])]
            samples[f"{organ}N{i}"] = [usual] * 3
            organs += [organ] * 2
    for name, extra in {
        "breastT0": [rare, weak],
        "breastT1": [weak],
        "lungN0": [once, twice, weak],
        "lungN1": [once, twice],
        "lungN2": [twice],
    }.items():
        samples[name] += extra
    sheet = write_sheet("s.tsv", samples, type=["tumour", "normal"] * 40, cancer_type=organs)
    sera = write_sheet("c.tsv", {"c1": [blood, one_serum, one_serum], "c2": [blood]})
    (tmp_path / "known.fa").write_text(
        f">long\nGGT{known}\nTTG\n>mature\n{isoform[2:].replace('T', 'U')}CC\n"
    )
    words = "--label", "type", "--case", "tumour", "--exclude", "known.fa", "--controls", sera
    assert cli("oncrna", "library", "--metadata", sheet, *words, "--out", "run")[0] == 0
    steps, found = (pd.read_csv(tmp_path / f"run/{n}.tsv", sep="\t") for n in ("steps", "library"))
    assert steps["rnas"].tolist() == [12, 11, 9, 8, 7, 5, 4]
    assert set((tmp_path / "run/library.fasta").read_text().split()[1::2]) == {
        good,
        lung,
        once,
        one_serum,
    }
    row = found.set_index("rna").loc[once]
    assert row[["cancer", "tumours", "normals"]].tolist() == ["breast tumour", 20, 2]
    assert row["p"] == pytest.approx(fisher_exact([[20, 0], [2, 38]], alternative="greater")[1])


def test_an_empty_library_says_why(write_sheet, rnas):
    samples = {"t1": rnas[:2], "t2": rnas[:2], "n1": rnas[:1], "n2": rnas[:1]}
    result = oncokit.oncrna.library(write_sheet("s.tsv", samples, t="ttnn"), label="t", case="t")
    assert "Fisher" in result.warnings[0]
    assert "library.fasta" not in result.files()


def test_false_discoveries_stay_under_the_rate_despite_the_filters():
    rng = np.random.default_rng(0)
    usual = np.append(np.full(3000, 0.02), np.full(60_000, 0.08))
    tumours = rng.binomial(30, np.where(np.arange(len(usual)) < 3000, 0.4, usual))
    normals = rng.binomial(30, usual)
    passed = np.flatnonzero((tumours >= 3) & (normals <= 3))
    sightings = np.bincount(tumours + normals, minlength=61)
    _, q = _tested(tumours[passed], normals[passed], 30, 30, sightings, 3, 0.1)
    assert (q <= 0.1).sum() > 2000
    assert np.mean(passed[q <= 0.1] >= 3000) < 0.1


@given(st.lists(st.sets(st.integers(0, 30)), max_size=6))
def test_presence_counts_samples(samples):
    seen = Presence.of(np.array(sorted(sample), np.uint64) for sample in samples)
    expected = [sum(key in sample for sample in samples) for key in range(32)]
    assert seen.count(np.arange(32, dtype=np.uint64)).tolist() == expected


def test_loci_from_alignments_keep_to_their_strand(write_alignments, rnas, tmp_path):
    read = (rnas[0] + rnas[1])[:20]
    usual = [("chr1", 100, 0, read)]
    own = [("chr1", 100, 16, read), ("chr2", 500, 0, read), ("chr2", 700, 0, read)]
    junk = [("chr2", 900, 0, "A" * 20), ("chr2", 1000, 0, read[:14]), ("chr2", 1100, 256, read)]
    samples = {f"t{i}": [*usual, *own, *junk, ("chr2", 500 + i, 0, read)] for i in range(6)}
    sheet = write_alignments(
        "s.tsv", samples | {f"n{i}": usual for i in range(6)}, t="t" * 6 + "n" * 6
    )
    (tmp_path / "genes.gtf").write_text(
        "2\tx\tgene\t1\t5000\t.\t+\t.\tg\n2\tx\texon\t720\t800\t.\t+\t.\tg\n"
        "2\tx\texon\t526\t600\t.\t+\t.\tg\n1\tx\texon\t1\t200\t.\t+\t.\tg\n"
    )
    result = oncokit.oncrna.library(sheet, label="t", case="t", exclude=tmp_path / "genes.gtf")
    assert result.steps["rnas"].tolist() == [4, 3, 3, 3, 2]
    assert result.files()["library.bed"].decode().splitlines() == [
        "chr1\t100\t120\tchr1:100-120:-\t0\t-",
        "chr2\t500\t525\tchr2:500-525:+\t0\t+",
    ]
    quality = oncokit.oncrna.profile(result, metadata=sheet).quality
    assert quality["library_reads"].tolist() == [0] * 6 + [3] * 6

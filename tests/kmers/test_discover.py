import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oncokit import DataError, kmers
from oncokit.assays.kmers import budget, extension, testing
from oncokit.assays.kmers.samples import COLUMNS, count_cohort, load_sheet
from oncokit.assays.kmers.search import Criteria, Search
from oncokit.assays.kmers.simulate import Community, random_community
from oncokit.compute.runner import open_runner
from oncokit.io.reads import decode, encode, read_sequences
from oncokit.io.samplesheet import with_checksums
from oncokit.sequence import cleaning
from oncokit.sequence.assembly import assemble
from oncokit.sequence.kmers import kmers_at

OUTCOME = {"label": "label", "case": "CRC"}
FLIP = str.maketrans("ACGT", "TGCA")


def covered(sequence, others):
    """The bases of a sequence that lie in a 31-mer of the others, on either strand."""
    strands = [*others, *(other.translate(FLIP)[::-1] for other in others)]
    words = {s[i : i + 31] for s in strands for i in range(len(s) - 30)}
    mask = np.zeros(len(sequence), bool)
    for i in range(len(sequence) - 30):
        mask[i : i + 31] |= sequence[i : i + 31] in words
    return mask


def accuracy(markers, fragments):
    """Planted bases covered, marker bases planted, and fragments that came back as one marker."""
    planted = list(map(decode, fragments))
    pieces = [[covered(f, [m]).mean() for m in markers] for f in planted]
    return (
        np.concatenate([covered(fragment, markers) for fragment in planted]).mean(),
        np.concatenate([covered(marker, planted) for marker in markers]).mean(),
        np.mean([np.count_nonzero(own) == 1 and max(own) > 0.8 for own in pieces]),
    )


def absolute(sheet):
    frame = pd.read_csv(sheet, sep="\t")
    return frame.assign(reads=[str(sheet.parent / name) for name in frame["reads"]])


def test_planted_fragments_come_back_whole_and_without_their_flanks(discovery, community):
    recall, precision, whole = accuracy(list(discovery.markers["sequence"]), community.fragments)
    assert (recall > 0.97, precision > 0.99, whole) == (True, True, 1)
    for side, planted in (("case", community.fragments[:2]), ("control", community.fragments[2:])):
        written = [bases for _, bases in read_sequences(discovery.path / f"{side}_enriched.fasta")]
        assert accuracy(written, planted)[1:] == (pytest.approx(1, abs=0.01), 1)
    assert discovery.markers["p_after_selection"].is_monotonic_increasing


def test_scores_and_threshold_match_scipy_on_the_whole_matrix(discovery, tmp_path):
    tables = [
        replace(testing.KmerTable.open(discovery.path / folder), total=1000)  # so none is scaled
        for folder in discovery.depths["counts"]
    ]
    labels = (discovery.depths["label"] == "CRC").to_numpy(int)
    contrast = testing.Contrast.of(tables, np.arange(32), labels, np.arange(32))
    screen = testing.Screen(tables, [contrast], 0.25, 0.05, tmp_path)
    with open_runner(budget.resources_of({"device": "cpu"})) as runner:
        parts = runner.map("", testing.screen_partition, screen, range(len(tables[0].rows)))
    columns = [pd.read_parquet(table.folder).set_index("kmer")["count"] for table in tables]
    matrix = pd.concat(columns, axis=1).fillna(0)
    assert sum(part["distinct"] for part in parts) == len(matrix)
    matrix = matrix[(matrix > 0).sum(axis=1) >= 8]
    assert sum(part["tested"][0] for part in parts) == len(matrix)
    x = matrix.to_numpy().T
    p = stats.mannwhitneyu(x[labels == 1], x[labels == 0], method="asymptotic").pvalue
    threshold, _ = testing.significance(screen, 0, len(matrix))
    scored = np.concatenate(list(screen.scores(0)))
    passed = scored["kmer"][np.abs(scored["score"]) >= threshold]
    assert sorted(passed) == sorted(matrix.index[stats.false_discovery_control(p) <= 0.05])


def test_order_partitions_and_memory_change_nothing(discovery, sheet, monkeypatch):
    monkeypatch.setattr(budget, "partitions_for", lambda *_: 1)
    monkeypatch.setattr(budget, "_lanes", lambda memory: (1, 1 << 20))
    again = kmers.discover(absolute(sheet)[::-1], **OUTCOME)
    pd.testing.assert_frame_equal(again.markers, discovery.markers)
    assert again.extra == discovery.extra


def test_the_gpu_finds_the_same(gpu, discovery, sheet):
    again = kmers.discover(sheet, **OUTCOME, device="gpu")
    assert again.device == "gpu"
    assert list(again.markers["sequence"]) == list(discovery.markers["sequence"])
    profiles = [kmers.profile(discovery, sheet, device=d).profile for d in ("cpu", "gpu")]
    pd.testing.assert_frame_equal(*profiles)


@pytest.mark.slow
def test_dask_workers_find_the_same(discovery, sheet, tmp_path):
    again = kmers.discover(sheet, **OUTCOME, workers=2, out=tmp_path / "o")
    pd.testing.assert_frame_equal(again.markers, discovery.markers)


def test_a_crash_loses_no_finished_work(discovery, sheet, tmp_path, monkeypatch):
    def crash(stage, done, total):
        if stage == "Extending":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        kmers.discover(sheet, **OUTCOME, out=tmp_path / "o", progress=crash)
    shutil.rmtree(next((tmp_path / "o/counts").iterdir()))
    monkeypatch.setattr(testing, "_test", None)
    monkeypatch.setattr(extension, "read_chunks", None)
    again = kmers.discover(sheet, **OUTCOME, out=tmp_path / "o")
    assert any("31 of 32" in note for note in again.notes)
    pd.testing.assert_frame_equal(again.markers, discovery.markers)


def test_a_small_cohort_says_why_nothing_passed(sheet, cli, tmp_path):
    absolute(sheet).iloc[13:19].to_csv(tmp_path / "few.tsv", sep="\t", index=False)
    status, said, _ = cli(
        "kmers", "discover", "--metadata", "few.tsv", "--label", "label", "--case", "CRC"
    )
    assert (status, "No marker was found" in said, "too small" in said) == (0, True, True)
    assert "too small" in (tmp_path / "oncokit-discover/report.html").read_text()
    assert "no markers" in cli("kmers", "profile", "oncokit-discover", "--metadata", "few.tsv")[2]


def test_one_patients_samples_count_once(sheet):
    frame = absolute(sheet).assign(patient=[f"P{number // 8}" for number in range(32)])
    result = kmers.discover(frame, **OUTCOME)
    assert result.markers.empty
    assert "(2 + 2) is too small" in result.warnings[0]


def test_adjusting_removes_what_a_site_explains(community, write_cohort, tmp_path):
    rng, far = np.random.default_rng(3), np.arange(40) < 20
    sick = far != (np.arange(40) % 10 == 0)
    reads = [community.reads(np.array([False, site, False]), rng) for site in far]
    sheet = write_cohort(tmp_path, zip(sick, reads, strict=True), site=far)
    assert len(kmers.discover(sheet, **OUTCOME).markers) == 1
    assert kmers.discover(sheet, **OUTCOME, adjust="site").markers.empty


def test_deeper_cases_are_not_a_marker(write_cohort, tmp_path):
    rng = np.random.default_rng(4)
    windows = np.lib.stride_tricks.sliding_window_view(rng.integers(4, size=5000, dtype="u1"), 100)
    depths = [rng.integers(80, 120) if n < 40 else rng.integers(12, 18) for n in range(80)]
    samples = [(depth > 50, rng.choice(windows, depth)) for depth in depths]
    result = kmers.discover(write_cohort(tmp_path, samples), **OUTCOME)
    assert result.extra["kmers"]["significant"] < 0.01 * result.extra["kmers"]["tested"]
    assert result.markers.empty
    assert "times the controls' depth" in result.warnings[-1]


def test_adapters_and_repeats_are_not_markers(write_cohort, tmp_path):
    rng = np.random.default_rng(5)
    real, unit = rng.integers(4, size=400, dtype="u1"), rng.integers(4, size=9, dtype="u1")
    tail = encode(cleaning.ADAPTERS["TruSeq read 1"] + "ATCTCGTATGCCGTCTTCTGCTTG" + "G" * 99)
    fragments = [np.concatenate([real, tail]), np.tile(unit, 50)]
    community = replace(random_community(rng, [2000], []), fragments=fragments, signs=[1, 1])
    sheet = write_cohort(tmp_path, community.cohort(10, 10, rng, (1, 0)))
    markers = list(kmers.discover(sheet, **OUTCOME, min_length=31).markers["sequence"])
    assert accuracy(markers, [real]) == (pytest.approx(1, abs=0.05), pytest.approx(1, abs=0.01), 1)


def test_cleaning_finds_repeats_and_contained_sequences():
    rng = np.random.default_rng(6)
    long, other = rng.integers(4, size=(2, 5000), dtype="u1")
    part = 3 - long[400:100:-1]
    part[::50] ^= 1
    assert cleaning.redundant([part, long, other[:300], long]).tolist() == [
        True,
        False,
        False,
        True,
    ]
    assert not cleaning.low_complexity_bases(long).any()
    assert cleaning.low_complexity_bases(encode("ACAG" * 40)).mean() > 0.95


@pytest.mark.parametrize("k", [16, 31])
def test_assembly_takes_the_commoner_allele_and_ends_at_a_cycle(k):
    genome = np.random.default_rng(k).integers(4, size=300, dtype="u1")
    variant = genome.copy()
    variant[150] ^= 2
    circle = np.concatenate([genome, genome[: k - 1]])
    words = [kmers_at([codes], k)[: 1 - k] for codes in (circle, circle, variant)]
    graph, weights = np.unique(np.concatenate(words), return_counts=True)
    main, bubble = assemble(graph, weights, k, weights > 0, 2)
    assert (len(main.nodes), len(bubble.nodes)) == (300, k)
    assert decode(main.codes) in decode(np.tile(genome, 3)) + decode(np.tile(3 - genome[::-1], 3))


def test_bad_samples_are_named(sheet, tmp_path):
    frame, odd = absolute(sheet).iloc[14:18].copy(), tmp_path / "odd.fq"
    frame.iloc[0, 1] = str(odd)
    odd.touch()
    with pytest.raises(DataError, match=r"'s14'.*is empty"):
        kmers.discover(frame, **OUTCOME)
    reads = read_sequences(frame.iloc[1, 1])
    odd.write_text("".join(f">other\n{bases}\n" for _, bases in reversed(reads)))
    with pytest.raises(DataError, match="'s14' and 's15' hold the same reads"):
        kmers.discover(frame, **OUTCOME)
    paired = absolute(sheet).iloc[14:18].assign(reads2=[str(odd), None, None, None])
    with pytest.raises(DataError, match=r"s14.fq.gz has .* its mate"):
        kmers.discover(paired, **OUTCOME)


@pytest.mark.slow
def test_acceptance_on_real_genomes(data, write_cohort, tmp_path):
    """Half of the fragments are insertions, and close strains are among the background."""
    rng, source = np.random.default_rng(7), data / "reads/genomes/Akkermansia_muciniphila.fa.gz"
    paths = sorted({*(data / "reads/genomes").iterdir()} - {source})
    paths += sorted(Path("/usr/share/doc/ragout/examples").glob("*/references/*.fasta.gz"))
    genomes = [encode(read_sequences(path)[0][1][:100_000].replace("N", "")) for path in paths]
    donor = encode(read_sequences(source)[0][1])
    lengths = np.geomspace(300, 3000, 20).astype(int)[rng.permutation(20)]
    fragments = [donor[100_000 * i :][:length] for i, length in enumerate(lengths)]
    community = Community(genomes, fragments, [1] * 20, inserted=10, depth=2.5)
    sheet = write_cohort(tmp_path, community.cohort(40, 40, rng))
    result = kmers.discover(sheet, **OUTCOME, out=tmp_path / "o")
    recall, precision, whole = accuracy(list(result.markers["sequence"]), fragments)

    resources, everyone = budget.resources_of({}), np.arange(80)
    cohort = with_checksums(load_sheet(sheet, None, None, []), *COLUMNS)
    with open_runner(resources) as runner:
        samples, tables, _ = count_cohort(cohort, 31, tmp_path / "o", runner, resources)
        shuffles = [rng.permutation(everyone % 2) for _ in range(20)]
        contrasts = [testing.Contrast.of(tables, everyone, own, everyone) for own in shuffles]
        found = Search(samples, tables, Criteria(), runner, resources, tmp_path).run(contrasts)
    empty = sum(not each.sequences for each in found)
    print(len(genomes), result.extra, recall, precision, whole, empty)
    assert min(recall - 0.9, precision - 0.95, whole - 0.9, empty - 17) >= 0

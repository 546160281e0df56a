import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import oncokit
from oncokit import DataError, UsageError, kmers
from oncokit.assays.kmers.abundance import Panel
from oncokit.assays.kmers.simulate import fastq
from oncokit.io.reads import decode

OUTCOME = {"label": "label", "case": "CRC", "control": "control"}


def frame_of(sheet):
    frame = pd.read_csv(sheet, sep="\t")
    return frame.assign(reads=[str(sheet.parent / name) for name in frame["reads"]])


@pytest.fixture(scope="module")
def later(community, write_cohort, sheet):
    """Two cohorts of 10 + 10, and 6 people with another disease."""
    samples = community.cohort(20, 26, np.random.default_rng(8), (0.85, 0.1))
    labels = ["CRC"] * 20 + ["control"] * 20 + ["IBD"] * 6
    return write_cohort(sheet.parent, samples, "v", label=labels, cohort=["A", "B"] * 23)


@pytest.fixture(scope="module")
def profile(discovery, later):
    return kmers.profile(discovery.path, later, out=later.parent / "profile")


@pytest.fixture(scope="module")
def trained(profile, later):
    return kmers.classify(profile.path / "profile.tsv", metadata=later, **OUTCOME)


def test_abundance_is_the_mean_count_per_billion_from_reads_as_from_counts(
    discovery, sheet, tmp_path
):
    own = kmers.profile(discovery, sheet)
    cases = own.profile.iloc[:, 1:17].mean(axis=1)
    np.testing.assert_allclose(cases, discovery.markers["case_mean"], rtol=1e-5)
    assert own.depths["in_discovery"].all()
    marker, other = map(decode, np.random.default_rng(0).integers(4, size=(2, 130), dtype="u1"))
    (tmp_path / "m.fa").write_text(f">mine extra words\n{marker}\n")
    (tmp_path / "r.fa").write_text(f">a\n{marker}\n>b\n{marker[:80].lower()}\n>c\n{other}\n")
    one = pd.DataFrame({"sample": ["x"], "reads": [str(tmp_path / "r.fa")]})
    assert kmers.profile(tmp_path / "m.fa", one).profile.to_numpy().tolist() == [
        ["mine", pytest.approx(1.5 / 250 * 1e9)]
    ]
    shared = np.where(np.arange(100) < 10, 5000, 2)
    assert Panel([marker], 31, np).abundances(shared, 10**9) == pytest.approx(2.3)


def test_a_new_cohort_validates_with_replication_and_the_index(trained, profile):
    assert trained.metrics["auc"].value > 0.85
    assert trained.predictions["fold"].nunique() == 10
    values = profile.profile.set_index("marker")
    row = trained.replication.iloc[0]
    cases, controls = values.loc[row["marker"]].to_numpy()[:40:2].reshape(2, 10)
    assert (row["cohort"], row["p"]) == ("A", pytest.approx(stats.mannwhitneyu(cases, controls)[1]))
    logs, up = np.log10(values + 0.01), values.index.str.startswith("case")
    np.testing.assert_allclose(trained.index["index"], logs[up].mean() - logs[~up].mean())
    tests = trained.index_tests.set_index(["cohort", "disease"])["p"]
    assert tests["A", "CRC"] < 0.01 < tests["A", "IBD"]
    assert {"replication", "index"} <= set(trained.figures)


def test_a_single_split_and_whole_cohorts(profile, later):
    split = kmers.classify(profile, metadata=later, **OUTCOME, cv="70/30", top=2)
    assert split.predictions["label"].value_counts().tolist() == [6, 6]
    assert (split.features, "70/30 split" in split.report.html()) == (2, True)
    assert not any("loo" in warning for warning in split.warnings)
    by = kmers.classify(profile, metadata=later, **OUTCOME, cv="by:cohort")
    assert by.predictions["fold"].tolist() == [1, 2] * 20
    with pytest.raises(UsageError, match="single split"):
        kmers.classify(profile, metadata=later, **OUTCOME, cv="70/20")


def test_discovery_samples_and_patients_are_kept_out_under_any_name(
    discovery, profile, trained, sheet, later, tmp_path
):
    again = frame_of(sheet).iloc[[0, 20]].assign(sample=["new1", "new2"], patient=None)
    profiles = [profile, kmers.profile(discovery.path / "markers.tsv", again)]
    metadata = pd.concat([frame_of(later), again])
    metadata.loc[metadata["sample"] == "v03", "patient"] = "P5"
    result = kmers.classify(profiles, metadata=metadata, **OUTCOME, cv=2)
    left_out = set(metadata["sample"]) - set(result.index["sample"])
    assert left_out == {"new1", "new2", "v03"}
    assert left_out.isdisjoint(result.predictions["sample"])
    with pytest.raises(DataError, match="without 2 samples that took part in discovery"):
        few = metadata.iloc[[0, -1, -2]]
        kmers.classify(profiles, metadata=few, **OUTCOME)
    assert oncokit.predict(trained, again).predictions["in_training"].all()
    for name in ("profile.tsv", "../discovery/case_enriched.fasta"):
        shutil.copy(profile.path / name, tmp_path)
    with pytest.raises(DataError, match=r"provenance.json"):
        kmers.classify(tmp_path / "profile.tsv", metadata=later, **OUTCOME)
    with pytest.raises(DataError, match=r"provenance.json"):
        kmers.profile(tmp_path / "case_enriched.fasta", later)


def test_tables_pool_and_choosing_from_noise_stays_at_chance(profile, later):
    samples = pd.Index(frame_of(later)["sample"])
    noise = pd.DataFrame(np.random.default_rng(0).random((46, 2000)), samples).add_prefix("f")
    pooled = kmers.classify([profile, noise], metadata=later, **OUTCOME, top=5, cv=2)
    assert pooled.features == 3 + 5
    assert len(oncokit.predict(pooled, [noise, profile]).predictions) == 46
    with pytest.raises(DataError, match="lacks the model's features"):
        oncokit.predict(pooled, profile)
    assert kmers.classify(noise, metadata=later, **OUTCOME, top=5).metrics["auc"].value < 0.75


def test_reads_score_as_their_profile_does_alone_or_together(trained, profile, later, cli):
    trained.model.save("model")
    together = oncokit.predict(trained, profile).predictions.set_index("sample")
    assert together["in_training"].tolist() == [True] * 40 + [False] * 6
    assert cli("predict", "model", later.parent / "v43.fq.gz")[0] == 0
    alone = pd.read_csv("oncokit-predict/predictions.tsv", sep="\t")
    assert alone["probability"][0] == pytest.approx(together["probability"]["v43"], abs=1e-12)
    from_sheet = oncokit.predict(trained, later).predictions
    np.testing.assert_array_equal(from_sheet["probability"], together["probability"])
    named = oncokit.predict(trained, later.parent / "v43.fq.gz", metadata=later).predictions
    assert named["sample"].tolist() == ["v43"]
    with pytest.raises(DataError, match="not both"):
        oncokit.predict(trained, [later.parent / "v43.fq.gz", profile.path / "profile.tsv"])


def test_a_sample_with_no_marker_is_pointed_out(trained, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "soil.fq").write_bytes(fastq(rng.integers(4, size=(50, 100), dtype="u1"), rng))
    warnings = oncokit.predict(trained, tmp_path / "soil.fq").warnings
    assert any("None of the model's markers was found in 'soil'" in text for text in warnings)


def test_mates_given_as_files_are_one_sample(trained, community, tmp_path):
    rng = np.random.default_rng(0)
    reads = community.reads(np.ones(3, bool), rng)[:200]
    files = {"S_R1.fq.gz": reads[:100], "S_R2.fq.gz": reads[100:], "whole.fq.bz2": reads}
    for name, own in files.items():
        (tmp_path / name).write_bytes(fastq(own, rng))
    found = oncokit.predict(trained, [tmp_path / name for name in files]).predictions
    assert found["sample"].tolist() == ["S", "whole"]
    assert found["probability"][0] == found["probability"][1]


def test_one_cohort_is_discovered_within_each_fold_without_a_leak(discovery, sheet, tmp_path):
    options = OUTCOME | {"cv": 4}
    result = kmers.classify(kmers.profile(discovery, sheet), metadata=sheet, **options)
    assert result.extra["nested"]
    assert any("32 of 32" in note for note in result.notes)
    assert result.metrics["auc"].value > 0.9
    assert (result.folds["training_samples"] == 24).all()
    assert result.model.details["tables"][0]["sequences"] == list(discovery.markers["sequence"])

    frame, rng = frame_of(sheet), np.random.default_rng(9)
    held = np.flatnonzero(result.predictions["fold"] == 1)
    for row in held[1:]:
        frame.loc[row, "reads"] = str(tmp_path / f"{row}.fq.gz")
        (tmp_path / f"{row}.fq.gz").write_bytes(fastq(rng.integers(4, size=(900, 80)), rng))
    changed = kmers.classify(discovery.path, metadata=frame, **options)
    assert changed.folds.iloc[0].equals(result.folds.iloc[0])
    assert changed.predictions["probability"][held[0]] == result.predictions["probability"][held[0]]


def test_nested_discovery_on_shuffled_labels_finds_nothing(discovery, sheet):
    frame = frame_of(sheet).assign(label=["CRC", "control"] * 16)
    result = kmers.classify(
        discovery, metadata=frame, **OUTCOME, cv=2, permutations=1, specificity=0.8
    )
    assert (result.metrics["auc"].value, result.model) == (0.5, None)
    assert "2 of 2 folds found no marker" in result.report.html()


@pytest.mark.slow
def test_nested_leave_one_out_learns_a_threshold(discovery, sheet):
    result = kmers.classify(discovery, metadata=sheet, **OUTCOME, cv="loo", specificity=0.9)
    assert len(result.folds) == 32
    assert result.predictions["threshold"].between(0, 1).all()
    assert min(result.metrics[name].value for name in ("auc", "specificity")) > 0.85


def test_the_library_engine_agrees(profile, later, trained):
    result = kmers.classify(profile, metadata=later, **OUTCOME, cv=2, engine="sklearn")
    assert (result.engine, result.metrics["auc"].value > 0.8) == ("sklearn", True)


@pytest.mark.gpu
def test_cuml_agrees(profile, later):
    pytest.importorskip("cuml")
    result = kmers.classify(profile, metadata=later, **OUTCOME, cv=2, engine="cuml", device="gpu")
    assert result.metrics["auc"].value > 0.8


def test_the_gpu_agrees(gpu, profile, later, trained):
    result = kmers.classify(profile, metadata=later, **OUTCOME, device="gpu", engine="batched")
    scores = (each.predictions["probability"] for each in (result, trained))
    np.testing.assert_allclose(*scores, atol=1e-4)


@pytest.mark.slow
def test_the_demo(cli, tmp_path):
    assert cli("demo", "kmers", "--out", "o")[0] == 0
    assert json.loads((tmp_path / "o/discover/results.json").read_text())["markers"] == 9
    assert json.loads((tmp_path / "o/results.json").read_text())["metrics"]["auc"]["low"] > 0.5

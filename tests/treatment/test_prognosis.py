import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from oncokit import DataError, UsageError
from oncokit.assays.mirna.expression import log_rpm
from oncokit.assays.mirna.treatment import procedure, prognosis
from oncokit.assays.mirna.treatment.regimens import canonical
from oncokit.assays.mirna.treatment.simulate import treated
from oncokit.compute.site import Site
from oncokit.io.cohort import load_cohort
from oncokit.validate.splits import Design, Scheme


@pytest.fixture(scope="module")
def small():
    return treated(45, 40, cancers=("OV", "LGG"))


def test_planted_effects_are_found_and_probabilities_are_calibrated(result, cohort):
    metrics, held_out = result.metrics, result.predictions.set_index("sample")
    truth = cohort.metadata.loc[held_out.index, "outcome"] == "remission"
    assert metrics["auc"].value == pytest.approx(roc_auc_score(truth, held_out["probability"]))
    assert metrics["auc_gain_treatment"].low > 0 and metrics["auc_gain_mirna"].value > 0.02
    assert metrics["auc"].value > metrics["auc_cancer_alone"].value + 0.1
    # Calibrated on oversampled rows, the mean would drift towards one half.
    assert truth.mean() > 0.6
    assert held_out["probability"].mean() == pytest.approx(truth.mean(), abs=0.02)
    for cancer, area in result.cancers[["cancer", "auc"]].to_numpy():
        own = cohort.metadata.loc[held_out.index, "cancer_type"] == cancer
        assert area == pytest.approx(roc_auc_score(truth[own], held_out["probability"][own]))
    assert len(result.regimens) == 6
    assert ["taxol", "paclitaxel"] in result.merges[["written", "read_as"]].to_numpy().tolist()


def method_and_fold(cohort):
    metadata = cohort.metadata
    labels = (metadata["outcome"] == "remission").to_numpy(int)
    method = procedure.Prognosis(
        log_rpm(load_cohort(cohort.counts).tables[0]), metadata[["age"]].to_numpy(float), [1],
        pd.factorize(metadata["cancer_type"])[0], metadata["treatment"].map(canonical).to_numpy(),
        "batched",
    )  # fmt: skip
    return method, Design(labels, np.arange(len(labels)), Scheme(3), 0).fold(0)


def test_held_out_values_leave_a_folds_model_unchanged(small):
    method, fold = method_and_fold(small)
    names = ("expression", "clinical", "cancers", "regimens")
    changed = replace(method, **{name: getattr(method, name).copy() for name in names})
    for name, value in zip(names, (0, 500, 0, "surgery"), strict=True):
        getattr(changed, name)[fold.test] = value
    first, second = (each.train(fold, Site("cpu")) for each in (method, changed))
    np.testing.assert_equal(first.svm.arrays(), second.svm.arrays())
    np.testing.assert_equal(first.preprocessing, second.preprocessing)
    assert not np.allclose(first.result.probabilities, second.result.probabilities)


def test_calibration_sees_each_real_row_once_and_no_synthetic_one(small, monkeypatch):
    calls, fit = [], procedure.fit_svm
    monkeypatch.setattr(procedure, "fit_svm", lambda *a, **k: calls.append(a) or fit(*a, **k))
    method, fold = method_and_fold(small)
    method.train(fold, Site("cpu"))
    ((x, labels, splits),) = calls
    assert labels.mean() == 0.5 != fold.labels.mean()
    assert all(split.labels[split.train].mean() == 0.5 for split in splits)
    tested = np.concatenate([split.x[split.test] for split in splits])
    assert sorted(tested.tolist()) == sorted(x[: len(fold.train)].tolist())


def test_rare_cancers_and_regimens_go_until_all_have_five_patients(small, train):
    metadata = small.metadata.copy()
    cancer, regimen, patient = map(
        metadata.columns.get_loc, ["cancer_type", "treatment", "patient"]
    )
    metadata.iloc[:5, cancer] = "RARE"  # five, until one leaves with its regimen
    metadata.iloc[4:8, regimen] = "surgery"
    metadata.iloc[10:16, regimen] = "vaccine"  # six samples of four patients
    metadata.iloc[10:13, patient] = "P1"
    metadata.iloc[20, regimen] = None
    found = train(small.counts, metadata, cv=2)
    lost = set(metadata.index) - set(found.predictions["sample"])
    assert lost == set(metadata.index[[*range(8), *range(10, 16), 20]])
    assert any("2 regimens and 1 cancer: 'RARE'" in note for note in found.notes)


def test_the_papers_merging_is_an_option_and_is_labelled(small, train):
    found = train(small.counts, small.metadata, cv=2, merge_distance=25)
    assert len(found.regimens) < 5 and "edit distance" in set(found.merges["rule"])
    assert any("paper's rule" in warning for warning in found.warnings)


def test_order_threads_and_engine_do_not_matter(small, train):
    usual = train(small.counts, small.metadata, cv=2, threads=1)
    shuffled = train(small.counts.iloc[::-1, ::-1], small.metadata, cv=2, threads=2)
    pd.testing.assert_frame_equal(usual.predictions, shuffled.predictions)
    library = train(small.counts, small.metadata, cv=2, engine="sklearn")
    assert np.allclose(
        usual.predictions["probability"], library.predictions["probability"], atol=5e-3
    )


@pytest.mark.parametrize("engine", ["batched", pytest.param("cuml", marks=pytest.mark.gpu)])
def test_gpu_agrees_with_cpu(small, train, gpu, engine):
    if engine == "cuml":
        pytest.importorskip("cuml")
    ours = train(small.counts, small.metadata, cv=2)
    theirs = train(small.counts, small.metadata, cv=2, device="gpu", engine=engine)
    gap = (ours.predictions["probability"] - theirs.predictions["probability"]).abs()
    assert gap.max() < (1e-3 if engine == "batched" else 1e-2)


def test_one_cancer_one_regimen_and_no_clinical_fields(small, train):
    found = train(
        small.counts, small.metadata.assign(cancer_type="OV", treatment="rt"), clinical=()
    )
    assert found.metrics["auc_cancer_alone"].value == 0.5
    assert found.metrics["auc_gain_treatment"].value == 0
    assert "Treatment map" in found.report.html()


@pytest.mark.parametrize(
    ("change", "options", "error", "message"),
    [
        (lambda m: m.assign(age=[">89", *m["age"][1:]]), {}, DataError, "numbers, but also '>89'"),
        (lambda m: m.assign(sex=None), {}, DataError, "No patient has a value in 'sex'"),
        (lambda m: m.assign(treatment=m.index), {}, DataError, "5 patients"),
        (lambda m: m, {"clinical": ["outcome"]}, UsageError, "other columns"),
        (lambda m: m, {"treatment": "treatmnt"}, UsageError, "Did you mean 'treatment'"),
    ],
)
def test_bad_input_is_named(small, train, change, options, error, message):
    with pytest.raises(error, match=message):
        train(small.counts, change(small.metadata), **options)


def test_command_line(small, cli):
    small.counts.to_csv("counts.csv")
    small.metadata.replace("OV", "<script>x</script>").to_csv("patients.csv")
    status, out, _ = cli(
        "mirna", "prognosis", "counts.csv", "--metadata", "patients.csv", "--label", "outcome",
        "--case", "remission", "--cancer", "cancer_type", "--treatment", "treatment",
        "--clinical", "age", "--clinical", "stage", "--cv", "2", "--device", "cpu",
    )  # fmt: skip
    assert status == 0 and "Treatment adds" in out
    page = Path("oncokit-prognosis/report.html").read_text()
    parts = "Cancer type alone", "Without miRNA", "Within each cancer", "Calibration", "cisplatinum"
    assert all(part in page for part in parts) and "<script>" not in page
    assert json.loads(Path("oncokit-prognosis/results.json").read_text())["samples"] == 90
    status, out, _ = cli(
        "mirna", "recommend", "oncokit-prognosis", "counts.csv", "--metadata", "patients.csv"
    )
    assert status == 0 and "observational" in out and "90 samples seen in training" in out
    assert len(pd.read_csv("oncokit-recommend/recommendations.tsv", sep="\t")) == 270


@pytest.mark.slow
def test_no_signal_averages_chance(train):
    metrics = []
    for seed in range(20):
        cohort = treated(60, 40, cancers=("OV", "LGG", "STAD"), seed=seed)
        coin = np.random.default_rng(seed).choice(["remission", "tumour"], 180, p=[0.7, 0.3])
        metrics.append(train(cohort.counts, cohort.metadata.assign(outcome=coin), cv=5).metrics)
    for name in ("auc", "auc_within_cancer"):
        assert np.mean([each[name].value for each in metrics]) == pytest.approx(0.5, abs=0.04)
    assert sum(each["auc_gain_treatment"].low > 0 for each in metrics) <= 1


@pytest.mark.slow
def test_tcga(data):
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples/tcga_treatment_metadata.py"))
    barcodes = pd.read_csv(data / "tables/tcga-mirna/samples.tsv", sep="\t")["sample"]
    metadata, _ = script["build"](data / "tables/tcga-clinical", barcodes)
    found = prognosis(
        data / "tables/tcga-mirna/mirna_read_counts.tsv.gz", metadata=metadata.set_index("sample"),
        label="outcome", case="remission", cancer="cancer", treatment="treatment",
        clinical=["age", "sex", "race", "stage"], cv=10,
    )  # fmt: skip
    assert 0.79 < found.metrics["auc"].value < 0.83
    assert 0.76 < found.metrics["auc_cancer_alone"].value < 0.80
    assert abs(found.metrics["auc_gain_treatment"].value) < 0.015  # more would suggest a leak

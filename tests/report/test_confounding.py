import numpy as np
import pandas as pd
import pytest
from report.cohorts import cohort_of, evaluated, features_for, scored
from scipy import sparse, special
from sklearn.metrics import roc_auc_score

import oncokit
from oncokit.errors import DataError
from oncokit.validate.confounding import confounding
from oncokit.validate.depth import Amounts

LABELS = np.repeat([0, 1], 60)
SCORES = special.expit(features_for(LABELS)[:, 0] - 1)


def check(name, values, labels=LABELS, scores=SCORES, groups=None):
    (found,) = confounding(scored(labels, scores, groups), {name: pd.Categorical(values)}, {}, 0)
    return found


def test_a_model_that_learned_the_batch_is_found_out():
    second = np.repeat([0, 1, 0, 1], [50, 10, 10, 50])
    cohort = cohort_of(120, run=np.array(["a", "b"])[second])
    result = evaluated(features_for(second, apart=5), LABELS, cohort, strata="run")
    (found,), scores = result.checks, result.predictions.scores[0]
    assert result.metrics["auc"].value > 0.75
    assert found.alone == pytest.approx(roc_auc_score(LABELS, second))
    within = [roc_auc_score(LABELS[second == k], scores[second == k]) for k in (0, 1)]
    assert found.within.value == pytest.approx(np.mean(within))
    assert "'run' alone tells" in result.warnings[-1] and "not the disease" in result.warnings[-1]
    assert result.tables["confounding"]["alarm"].tolist() == [True]


@pytest.mark.parametrize(
    ("name", "filler"),
    [("extent", None), ("extent", "unknown"), ("extent", "Healthy"), ("extent", "N"),
     ("extent", "control"), ("AJCC_stage", "-1"), ("Stage", "0"), ("pT", "T0"), ("grade", "1")],
)  # fmt: skip
def test_a_column_that_only_cases_have_raises_no_alarm(name, filler):
    found = check(name, [filler] * 60 + ["1", "2", "3"] * 20)
    assert found.only == "cancer" and not found.alarm


@pytest.mark.parametrize(
    ("name", "own"), [("source", "biobank"), ("day", "0"), ("batch", "controls")]
)
def test_controls_in_a_batch_of_their_own_raise_the_alarm(name, own):
    found = check(name, [own] * 60 + ["1", "2", "3"] * 20)
    assert found.alarm and found.alone == 1 and found.within is None


@pytest.mark.parametrize("levels", [2, 8, 40])
def test_columns_unrelated_to_the_label_seldom_raise_the_alarm(levels):
    draws = np.random.default_rng(0).integers(levels, size=(40, 120))
    assert sum(check("x", values).alarm for values in draws) <= 3


def test_replicates_are_not_evidence_of_confounding():
    patients = np.arange(120) // 10
    assert not check("patient", patients, groups=patients).alarm


def test_batches_are_checked_unasked_but_not_when_held_out():
    batch = np.repeat([1, 2, 1, 2], [50, 10, 10, 50])
    cohort = cohort_of(120, Seq_Batch=batch, platelets=batch, study_condition=LABELS)
    assert [c.name for c in evaluated(features_for(LABELS), LABELS, cohort).checks] == ["Seq_Batch"]
    assert not evaluated(features_for(LABELS), LABELS, cohort, "by:Seq_Batch").checks


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_depth_comes_from_counts_and_an_empty_sample_is_named(form):
    generator = np.random.default_rng(0)
    counts = generator.poisson(generator.lognormal(5 - LABELS, 0.5)[:, None], (120, 30))
    counts[7] = np.arange(30) % 2
    result = evaluated(features_for(LABELS), LABELS, cohort_of(120, form(counts)))
    (depth,) = result.checks
    assert depth.alone == pytest.approx(roc_auc_score(LABELS, counts.sum(axis=1)))
    assert depth.alone < 0.2 and depth.alarm
    (warning,) = result.study.warnings
    assert warning.startswith("1 sample is nearly empty") and "'s00007'" in warning


def test_proportions_have_no_depth_but_can_be_nearly_empty():
    shares = np.random.default_rng(0).dirichlet(np.ones(30), 9)
    shares[4] = np.eye(30)[0]
    amounts = Amounts.of(cohort_of(9, shares), None)
    assert not amounts.depths and amounts.flagged().nonzero()[0].tolist() == [4]


def test_a_depth_column_is_read_as_people_type_it():
    typed = ["17,700,000", "17 700 000", "17.700.000", "1.77e7", "17700000.0", None]
    depth = Amounts.of(cohort_of(6, reads=typed), "reads").depths["depth"]
    np.testing.assert_equal(depth, [17_700_000] * 5 + [np.nan])
    for bad in ("deep", "-3", "inf"):
        with pytest.raises(DataError, match=f"'s00001' has '{bad}'"):
            Amounts.of(cohort_of(2, reads=["5", bad]), "reads")


def test_many_classes_are_checked_by_balanced_accuracy():
    labels = np.arange(90) % 3
    cohort = cohort_of(90, site=np.where(labels == 2, "a", "b"), reads=np.arange(90))
    site, depth = evaluated(
        features_for(labels), labels, cohort, strata="site", depth="reads"
    ).checks
    assert site.alone == pytest.approx(2 / 3) and site.alarm and not depth.alarm


def test_the_cancer_only_batches_of_the_plasma_cohort_are_exposed(data):
    folder = data / "tables" / "plasma-small-rna"
    result = oncokit.signature(
        folder / "counts.txt", metadata=[folder / "metadata.txt", folder / "batches.txt"],
        label="CancerType", case="Colorectal_Cancer", strata=["Stage", "RNA_Isolation_batch"],
        cv=3, bootstraps=40,
    )  # fmt: skip
    (warning,) = (text for text in result.warnings if "RNA_Isolation_batch" in text)
    assert all(f"{batch} (" in warning for batch in ("b5", "b7", "b8"))
    assert not any("Stage" in text for text in result.warnings)


def test_a_shallow_sample_with_millions_of_reads_is_not_empty():
    amounts = Amounts.of(cohort_of(7, reads=[6e7] * 5 + [2e6, 3e5]), "reads")
    assert amounts.flagged().nonzero()[0].tolist() == [6]


@pytest.mark.parametrize("offset", [0, 2])
def test_studies_that_need_different_thresholds_are_pointed_out(offset):
    site = np.arange(120) % 3
    x = features_for(LABELS) + offset * (site[:, None] - 1) * np.eye(10)[0]
    result = evaluated(x, LABELS, cohort_of(120, site=site), "by:site")
    assert any("does not carry over" in text for text in result.warnings) == bool(offset)

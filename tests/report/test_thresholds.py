from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from report.cohorts import Centroids, cohort_of, evaluated, features_for, scored
from scipy import special, stats
from sklearn.metrics import roc_curve

import oncokit
from oncokit.errors import DataError, UsageError
from oncokit.validate.study import Protocol
from oncokit.validate.thresholds import (
    read_off_roc,
    shared_parts,
    threshold_folds,
    threshold_for,
    with_threshold_noise,
)

LABELS = np.repeat([0, 1], [60, 40])


def test_a_threshold_gives_its_specificity_on_average():
    controls = np.random.default_rng(0).random((3000, 1, 47))
    assert np.mean([threshold_for(each, 0.95) for each in controls]) == pytest.approx(0.95, 2e-3)


def test_a_folds_threshold_ignores_what_it_holds_out():
    x = features_for(LABELS)
    before = evaluated(x, LABELS, specificity=0.9).predictions
    held = before.folds[0] == 2
    x[held] += 5
    after = evaluated(x, LABELS, specificity=0.9).predictions
    assert (after.thresholds[0, held] == before.thresholds[0, held]).all()
    assert (after.thresholds[0, ~held] != before.thresholds[0, ~held]).all()


def test_leave_one_out_shares_inner_folds_without_a_leak():
    x = features_for(LABELS)
    result = evaluated(x, LABELS, cv="loo", specificity=0.9)
    parts, (learned,) = shared_parts(result.study.design), result.predictions.thresholds
    scores = []
    for other in set(parts) - {parts[0]}:
        train = ~np.isin(parts, [parts[0], other])
        slopes, offsets = Centroids(x).weights(train, LABELS[train])
        controls = x[(parts == other) & (LABELS == 0)]
        scores += special.softmax(controls @ slopes + offsets, axis=1)[:, 1].tolist()
    assert learned[0] == pytest.approx(np.quantile(scores, 0.9, method="weibull"))
    x[0] += 5
    assert (
        evaluated(x, LABELS, cv="loo", specificity=0.9).predictions.thresholds[0, 0] == learned[0]
    )


@pytest.mark.parametrize("cv", ["loo", "5x2", "by:site"])
def test_calls_follow_each_folds_threshold(cv):
    # Site c holds all the cases of one fold's training part, so its inner folds cannot be sites.
    site = np.r_[np.resize(["a", "b", "c"], 60), np.resize(["a", "c"], 40)]
    result = evaluated(features_for(LABELS), LABELS, cohort_of(100, site=site), cv, specificity=0.9)
    frame = result.predictions.to_frame()
    called = frame["probability"] > frame["threshold"]
    assert (called == (frame["predicted"] == "cancer")).all()
    assert (frame.groupby(["repeat", "fold"])["threshold"].nunique() == 1).all()
    achieved = 1 - called[frame["label"] == "control"].mean()
    assert result.metrics["specificity"].value == pytest.approx(achieved)
    assert 0.8 <= achieved <= 0.97
    assert result.model_details["threshold"] == result.predictions.threshold != 0.5


def test_only_a_specificity_costs_more_fits(monkeypatch):
    fitted, fit = [], Centroids.fit
    monkeypatch.setattr(Centroids, "fit", lambda s, f, *rest: fitted.extend(f) or fit(s, f, *rest))
    result = evaluated(features_for(LABELS), LABELS)
    assert len(fitted) == 5
    assert result.model_details["threshold"] == 0.5
    for cv, more in ((5, 25), ("loo", 45)):
        design = evaluated(features_for(LABELS), LABELS, cv=cv, specificity=0.9).study.design
        listed = [fold.train.tolist() for fold in threshold_folds(design)]
        assert [fold.train.tolist() for fold in fitted[-more:]] == listed


def test_the_posters_figure_is_read_off_the_roc_curve():
    scores = special.expit(features_for(LABELS)[:, 0])
    false, true, _ = roc_curve(LABELS, scores, drop_intermediate=False)
    read = read_off_roc(scored(LABELS, scores), 0.95)
    assert read.value == pytest.approx(true[false <= 0.05 + 1e-12].max())
    exact = stats.binomtest(round(40 * read.value), 40).proportion_ci()
    assert (read.low, read.high) == pytest.approx(tuple(exact))


def test_the_interval_covers_where_clopper_pearson_does_not():
    labels, truth = np.repeat([0, 1], [95, 96]), stats.norm.cdf(2.4 - stats.norm.ppf(0.95))
    covered = []
    for seed in range(300):
        predictions = scored(labels, special.expit(features_for(labels, seed, 2.4, 1)[:, 0]))
        plain = read_off_roc(predictions, 0.95)
        learned = replace(predictions, specificity=0.95, thresholds=predictions.scores)
        wide = with_threshold_noise(plain, learned, seed)
        covered.append([e.low <= truth <= e.high for e in (plain, wide)])
    plain, wide = np.mean(covered, axis=0)
    assert plain < 0.85 and 0.94 <= wide < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cases", "controls", "apart", "features", "aim"),
    [
        (96, 95, 2.4, 10, 0.95),
        (96, 95, 2.4, 100, 0.95),
        (50, 50, 1.5, 30, 0.95),
        (50, 50, 0, 30, 0.9),
        (200, 40, 3, 10, 0.95),
        (30, 300, 2, 10, 0.99),
    ],
)
def test_coverage_of_the_whole_procedure(cases, controls, apart, features, aim):
    labels, rows = np.repeat([0, 1], [controls, cases]), []
    for seed in range(300):
        x = features_for(labels, seed, apart, features)
        result = evaluated(x, labels, specificity=aim, seed=seed)
        slopes, offsets = (np.diff(part).ravel() for part in Centroids(x).weights(..., labels))
        gap = apart * slopes[0] / np.linalg.norm(slopes)
        cut = (special.logit(result.predictions.threshold) - offsets[0]) / np.linalg.norm(slopes)
        at_aim, as_saved = stats.norm.cdf(gap - np.array([stats.norm.ppf(aim), cut]))
        ours, poster = result.metrics["sensitivity"], result.metrics["sensitivity_read_off_roc"]
        pairs = (ours, at_aim), (ours, as_saved), (poster, at_aim)
        rows.append([*(e.low <= truth <= e.high for e, truth in pairs), stats.norm.cdf(cut)])
    at_aim, as_saved, poster, specificity = np.mean(rows, axis=0)
    print(f"covers {at_aim:.2f}, {as_saved:.2f}; poster {poster:.2f}; achieved {specificity:.3f}")
    assert min(at_aim, as_saved) >= 0.9 and at_aim > poster
    assert aim - 0.01 < specificity < aim + 0.035


def test_too_few_controls_are_pointed_out_or_refused():
    labels = np.repeat([0, 1], 15)
    (warning,) = evaluated(features_for(labels), labels, specificity=0.95).study.warnings
    assert "takes 19 controls" in warning and "has 12" in warning
    with pytest.raises(DataError, match="'control' has 4"):
        evaluated(features_for(labels[11:]), labels[11:], specificity=0.95)


@pytest.mark.parametrize("option", ["specificity", "prevalence"])
def test_shares_are_checked(option):
    for value in (0, 1, 95, float("nan")):
        with pytest.raises(UsageError, match=f"--{option}"):
            Protocol(5, **{option: value})
    labels = np.arange(30) % 3
    with pytest.raises(UsageError, match="two classes"):
        evaluated(features_for(labels), labels, **{option: 0.5})


def test_subgroups_are_called_by_the_learned_thresholds():
    cohort = cohort_of(100, stage=[None] * 60 + ["I", "II"] * 20)
    result = evaluated(features_for(LABELS), LABELS, cohort, strata="stage", specificity=0.9)
    rows = result.tables["subgroups"].set_index("level")
    hits = int(result.predictions.predicted[0, 60::2].sum())
    assert rows.loc["I", ["cases", "controls", "sensitivity"]].tolist() == [20, 0, hits / 20]
    low, high = stats.binomtest(hits, 20).proportion_ci()
    assert rows.loc["I", "sensitivity_high"] - rows.loc["I", "sensitivity_low"] > high - low + 0.05
    assert rows.loc["unknown", "specificity"] == result.metrics["specificity"].value


def test_a_signatures_threshold_is_the_same_on_a_gpu_and_is_used_by_predict(gpu):
    counts = np.exp(features_for(np.arange(80) % 2, count=12) + 4).round()
    table = pd.DataFrame(counts, cohort_of(80).samples).add_prefix("taxon")
    outcome = {"metadata": pd.Series(["no", "yes"] * 40, table.index, name="ill"), "label": "ill"}
    options = {"case": "yes", "cv": 2, "bootstraps": 20, "specificity": 0.8, **outcome}
    cpu, other = (oncokit.signature(table[:50], device=d, **options) for d in ("cpu", "gpu"))
    learned = cpu.predictions["threshold"].to_numpy()
    assert other.predictions["threshold"].to_numpy() == pytest.approx(learned, abs=1e-4)
    new = oncokit.predict(cpu, table[50:], **outcome).predictions
    threshold = cpu.model.details["threshold"]
    assert threshold != 0.5
    assert ((new["predicted"] == "yes") == (new["probability"] > threshold)).all()

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics

from oncokit.validate import performance
from oncokit.validate.performance import measure
from oncokit.validate.predictions import Predictions


def held_out(labels, probabilities, groups=None, **options):
    labels, probabilities = np.asarray(labels), np.asarray(probabilities, dtype=float)
    if probabilities.ndim < 3:
        probabilities = np.atleast_2d(probabilities)
        probabilities = np.stack([1 - probabilities, probabilities], axis=-1)
    return Predictions(
        samples=tuple(f"s{index}" for index in range(len(labels))),
        classes=tuple(f"c{index}" for index in range(probabilities.shape[-1])),
        labels=labels,
        groups=np.arange(len(labels)) if groups is None else groups,
        probabilities=probabilities,
        folds=np.zeros(probabilities.shape[:2], dtype=int),
        **options,
    )


def simulate(samples=90, classes=2, repeats=3, **options):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=samples)
    logits = rng.normal(size=(repeats, samples, classes)) + np.eye(classes)[labels]
    return held_out(labels, special.softmax(logits, axis=-1), **options)


def width(estimate):
    return estimate.high - estimate.low


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_are_scikit_learns_averaged_over_repeats(classes):
    predictions = simulate(classes=classes)
    labels, calls = predictions.labels, predictions.probabilities.argmax(axis=-1)
    recall = np.mean([metrics.recall_score(labels, row, average=None) for row in calls], axis=0)
    expected = {
        "accuracy": [metrics.accuracy_score(labels, row) for row in calls],
        "balanced_accuracy": [metrics.balanced_accuracy_score(labels, row) for row in calls],
        "kappa": [metrics.cohen_kappa_score(labels, row) for row in calls],
    }
    if classes == 2:
        expected["specificity"], expected["sensitivity"] = recall
        expected["auc"] = [metrics.roc_auc_score(labels, row) for row in predictions.scores]
    found = {name: estimate.value for name, estimate in measure(predictions, seed=0).items()}
    assert found == pytest.approx({name: np.mean(values) for name, values in expected.items()})
    for index, row in enumerate(performance.per_class(predictions, seed=0).values()):
        assert row.sensitivity.value == pytest.approx(recall[index])
        assert row.specificity.value == pytest.approx((calls[:, labels != index] != index).mean())


def test_a_score_at_the_threshold_is_not_a_case():
    predictions = held_out([0, 1] * 10, [0.5] * 20)
    found = measure(predictions, seed=0)
    assert [found[name].value for name in ("sensitivity", "specificity", "auc")] == [0, 1, 0.5]
    assert width(found["auc"]) > 0.3
    curve = performance.threshold_curves(predictions, seed=0)["sensitivity"]
    assert curve.value[curve.x == 0.5] == 0


def test_controls_alone_give_an_exact_specificity_and_no_auc():
    predictions = held_out([0] * 30, [0.9] * 2 + [0.1] * 28)
    found = measure(predictions, seed=0)
    assert set(found) == {"specificity", "accuracy"}
    limits = found["specificity"].low, found["specificity"].high
    np.testing.assert_allclose(limits, stats.binomtest(28, 30).proportion_ci())
    assert performance.roc(predictions, seed=0) is None


def test_repeats_and_replicates_do_not_narrow_intervals():
    once = simulate(repeats=1)
    copies = held_out(
        np.tile(once.labels, 4), np.tile(once.scores, (5, 4)), np.tile(once.groups, 4)
    )
    found = measure(copies, seed=0)
    for name, estimate in measure(once, seed=0).items():
        assert width(found[name]) == pytest.approx(width(estimate), rel=0.12)


@pytest.mark.parametrize("group_size", [1, 2])
@pytest.mark.parametrize("right", [True, False])
def test_perfect_results_keep_their_uncertainty(group_size, right):
    labels = np.repeat([0, 1], 20)
    predictions = held_out(labels, labels == right, np.arange(40) // group_size, refitted=False)
    assert all(width(estimate) > 0.05 for estimate in measure(predictions, seed=0).values())
    band = performance.roc(predictions, seed=0)
    assert (band.high - band.low)[:-1].min() > 0.05  # every curve ends at (1, 1)


def test_row_order_changes_nothing():
    predictions = simulate(groups=np.arange(90) // 3)
    shuffled = predictions.subset(np.random.default_rng(1).permutation(90))
    shuffled = replace(shuffled, groups=pd.factorize(shuffled.groups)[0])
    found = measure(shuffled, seed=4)
    for name, estimate in measure(predictions, seed=4).items():
        assert vars(found[name]) == pytest.approx(vars(estimate))


def test_studies_are_compared_within_themselves():
    studies = np.repeat(["a", "b", "controls"], [50, 30, 10])
    plain = simulate()
    labels = np.where(studies == "controls", 0, plain.labels)
    predictions = held_out(labels, plain.scores / 2 + 0.5 * (studies == "b"), studies=studies)
    areas, pairs = [], []
    for part in (studies == "a", studies == "b"):
        areas.append(np.mean([metrics.roc_auc_score(labels[part], s[part]) for s in plain.scores]))
        pairs.append(np.prod(np.bincount(labels[part])))
    found, rows = measure(predictions, seed=0), performance.per_study(predictions, seed=0)
    assert found["auc"].value == pytest.approx(np.average(areas, weights=pairs))
    assert found["mean_auc"].value == pytest.approx(np.mean(areas))
    assert [rows[name].auc.value for name in "ab"] == pytest.approx(areas)
    assert rows["controls"].auc is None
    band = performance.roc(predictions, seed=0)
    assert np.trapezoid(band.value, band.x) == pytest.approx(found["auc"].value, abs=1e-6)


def test_a_level_of_cases_is_compared_with_all_controls():
    predictions = held_out([0, 0, 1, 1, 1], [0.2, 0.6, 0.4, 0.7, 0.9])
    stage = pd.Categorical(["none", "none", "I", "I", "II"])
    rows = performance.per_level(predictions, stage, seed=0)
    assert (rows["I"].auc.value, rows["II"].auc.value, rows["none"].auc) == (0.75, 1, None)
    assert (rows["I"].sensitivity.value, rows["I"].specificity) == (0.5, None)


def test_refitting_widens_the_auc_on_the_logit_scale_and_the_band():
    refitted = simulate()
    both = refitted, replace(refitted, refitted=False)
    areas = [measure(predictions, seed=0)["auc"] for predictions in both]
    wide, narrow = (special.logit(area.high) - special.logit(area.low) for area in areas)
    assert wide / narrow == pytest.approx(performance.REFIT_WIDENING)
    outer, inner = (performance.roc(predictions, seed=0) for predictions in both)
    assert (outer.low <= inner.low).all() and (outer.high > inner.high).any()


@pytest.mark.parametrize(("shift", "group_size"), [(0, 1), (1.5, 1), (1.5, 4), (3, 4)])
def test_intervals_cover_the_truth(shift, group_size):
    rng, rate = np.random.default_rng(0), special.ndtr(shift / 2)
    chance = 0.3 * (0.3 * rate + 0.7 * (1 - rate)) + 0.7 * (0.7 * rate + 0.3 * (1 - rate))
    truth = dict.fromkeys(["sensitivity", "specificity", "accuracy", "balanced_accuracy"], rate)
    truth |= {"auc": special.ndtr(shift / np.sqrt(2)), "kappa": (rate - chance) / (1 - chance)}
    groups = np.repeat(np.arange(50), group_size)
    labels = (groups < 15).astype(int)
    covered = []
    for seed in range(120):
        noise = 0.8 * rng.normal(size=50)[groups] + 0.6 * rng.normal(size=len(groups))
        scores = special.expit(noise + shift * (labels - 0.5))
        found = measure(held_out(labels, scores, groups, refitted=False), seed=seed)
        covered.append([found[name].low <= truth[name] <= found[name].high for name in truth])
    assert np.mean(covered, axis=0).min() >= 0.91


def test_memory_is_bounded_on_a_large_cohort():
    predictions = simulate(10_000, classes=33, repeats=10, groups=np.arange(10_000) // 2)
    tracemalloc.start()
    measure(predictions, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6


def test_the_frame_has_a_row_per_repeat_and_sample():
    frame = held_out([0, 1], [[0.2, 0.5], [0.7, 0.9]]).to_frame()
    assert list(frame) == ["sample", "repeat", "fold", "label", "predicted", "probability"]
    assert frame.iloc[1].tolist() == ["s1", 1, 1, "c1", "c0", 0.5]
    assert frame.iloc[2].tolist() == ["s0", 2, 1, "c0", "c1", 0.7]
    many = held_out([0], [[[0.1, 0.3, 0.6]]]).to_frame()
    assert many.iloc[0].tolist() == ["s0", 1, 1, "c0", "c2", 0.6]


def test_a_missing_probability_names_its_sample():
    with pytest.raises(ValueError, match="'s1'"):
        held_out([0, 1], [0.2, np.nan])


def test_few_patients_who_each_hold_every_class_give_wide_intervals():
    labels, groups = np.arange(600) % 6, np.arange(600) // 120
    metrics = measure(held_out(labels, np.eye(6)[labels][None], groups), seed=0)
    five_of_five = 0.025 ** (1 / 5)
    assert metrics["balanced_accuracy"].low == pytest.approx(five_of_five, abs=0.04)

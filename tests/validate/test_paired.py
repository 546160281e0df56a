import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from oncokit.validate.paired import compare_models, paired_difference
from oncokit.validate.predictions import Predictions


def two_models(rng, samples=120, copies=1, **fields):
    """Scores that share most of their noise, of classes 1.2 and 0.8 deviations apart."""
    labels, shared = np.arange(samples) % 3 == 0, rng.normal(size=samples)
    found = []
    for gap in (1.2, 0.8):
        margins = gap * (labels - 0.5) + 0.8 * shared + 0.6 * rng.normal(size=samples)
        case = np.repeat(1 / (1 + np.exp(-margins)), copies)
        found.append(
            Predictions(
                tuple(f"s{i:04}" for i in range(len(case))), ("no", "yes"),
                np.repeat(labels, copies).astype(int), np.repeat(np.arange(samples), copies),
                np.stack([1 - case, case], axis=1)[None], np.zeros((1, len(case)), int), **fields,
            )
        )  # fmt: skip
    return found


def test_differences_are_those_of_scikit_learns_metrics():
    studies = np.repeat(["a", "b"], [30, 90])
    a, b = two_models(np.random.default_rng(0), studies=studies)
    masks = [studies == name for name in "ab"]
    references = {
        "mean_auc": lambda p: np.mean([roc_auc_score(p.labels[m], p.scores[0, m]) for m in masks]),
        "accuracy": lambda p: accuracy_score(p.labels, p.predicted[0]),
        "balanced_accuracy": lambda p: balanced_accuracy_score(p.labels, p.predicted[0]),
    }
    for metric, score in references.items():
        table = compare_models({"a": a, "b": b}, "b", seed=0, metric=metric)
        assert list(table["value"]) == pytest.approx([score(a), score(b)])
        assert list(table["difference"]) == pytest.approx([score(a) - score(b), 0])


def test_the_interval_of_fixed_models_covers_the_true_difference():
    rng, truth = np.random.default_rng(1), 0.80193 - 0.71420  # normal areas at gap / sqrt(2)
    found = [paired_difference(*two_models(rng, refitted=False), seed=0) for _ in range(150)]
    assert 0.91 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.99


def test_replicates_do_not_narrow_the_interval():
    once, thrice = (
        paired_difference(*two_models(np.random.default_rng(2), copies=copies), seed=0)
        for copies in (1, 3)
    )
    assert vars(thrice) == pytest.approx(vars(once))

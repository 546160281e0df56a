import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from oncokit.stats.roc import auc, concordant_pairs, roc_curve

# Scores from a handful of values, so that ties are the rule.
cohorts = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 5)), max_size=30).map(
    lambda rows: np.array([(0, 2), (1, 3), *rows]).T
)


@given(cohorts)
def test_auc_and_curve_match_scikit_learn(cohort):
    labels, scores = cohort
    assert auc(labels, scores) == pytest.approx(metrics.roc_auc_score(labels, scores))
    expected = metrics.roc_curve(labels, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(labels, scores), expected)


@given(cohorts)
def test_concordant_pairs_match_a_count_of_all_pairs(cohort):
    labels, scores = cohort
    right = (np.sign(scores[labels == 1, None] - scores[labels == 0]) + 1) / 2
    pairs = concordant_pairs(labels, scores)
    np.testing.assert_allclose(pairs[labels == 1], right.sum(axis=1))
    np.testing.assert_allclose(pairs[labels == 0], right.sum(axis=0))


def test_auc_broadcasts_over_labels_and_scores():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(2, size=(3, 1, 40)), rng.random((2, 40))
    expected = [[metrics.roc_auc_score(y[0], row) for row in scores] for y in labels]
    np.testing.assert_allclose(auc(labels, scores), expected)


def test_auc_is_never_flipped_and_needs_both_classes():
    assert auc([1, 1, 0, 0], [1, 2, 3, 4]) == 0
    assert np.isnan(auc([0, 0], [1, 2]))

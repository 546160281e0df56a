import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.cohorts import evaluated, features_for, scored
from scipy import special
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

from oncokit.stats.estimate import Estimate, percent, score_text
from oncokit.stats.intervals import clopper_pearson
from oncokit.validate import calibration

ODDS = np.random.default_rng(0).normal(-0.5, 1.5, 400)
LABELS = (np.random.default_rng(1).random(400) < special.expit(ODDS)).astype(int)
SCORES = special.expit(2 * ODDS)  # twice too confident


def test_calibration_matches_scikit_learn():
    predictions = scored(LABELS, SCORES)
    assert calibration.brier(predictions, 0).value == pytest.approx(
        brier_score_loss(LABELS, SCORES)
    )
    flat = np.full(400, LABELS.mean())
    assert calibration.uninformed_brier(predictions) == pytest.approx(
        brier_score_loss(LABELS, flat)
    )
    band = calibration.reliability(predictions, 0)
    expected = calibration_curve(LABELS, SCORES, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([band.value, band.x], expected)
    fit = LogisticRegression(C=1e12, tol=1e-10).fit(2 * ODDS[:, None], LABELS)
    slope = calibration.slope(predictions)
    assert slope.value == pytest.approx(fit.coef_.item(), rel=1e-4)
    assert slope.low < 0.5 < slope.high < 0.7


def test_many_classes_get_a_brier_score():
    labels = np.arange(90) % 3
    result = evaluated(features_for(labels), labels)
    expected = brier_score_loss(labels, result.predictions.probabilities[0])
    assert result.metrics["brier"].value == pytest.approx(expected)


def test_repeats_and_replicates_are_not_new_evidence():
    once = scored(LABELS, SCORES)
    twice = scored(np.tile(LABELS, 2), [np.tile(SCORES, 2)] * 3, np.tile(np.arange(400), 2))
    for estimate in (calibration.slope, lambda each: calibration.brier(each, 0)):
        assert vars(estimate(twice)) == pytest.approx(vars(estimate(once)))


@pytest.mark.parametrize("scores", [[0.5] * 4, [0.1, 0.2, 0.8, 0.9], [1.0, 1.0, 0.0, 0.0]])
def test_scores_that_do_not_overlap_have_no_slope(scores):
    assert calibration.slope(scored([0, 0, 1, 1], np.array(scores))) is None


def test_net_benefit_is_that_of_the_definition():
    curve = calibration.decision_curve(scored(LABELS, SCORES))
    for risk, model, everyone in zip(curve.risks, curve.model, curve.everyone, strict=True):
        gain = np.where(LABELS == 1, 1, -risk / (1 - risk))
        assert (model, everyone) == pytest.approx(((gain * (risk < SCORES)).mean(), gain.mean()))


def test_a_stated_prevalence_is_like_a_cohort_with_more_controls():
    rows = np.r_[np.flatnonzero(LABELS), np.tile(np.flatnonzero(LABELS == 0), 9)]
    diluted = scored(LABELS[rows], special.expit(2 * ODDS[rows] - np.log(9)))
    expected = calibration.decision_curve(diluted)
    curve = calibration.decision_curve(scored(LABELS, SCORES), LABELS[rows].mean())
    np.testing.assert_allclose(curve.model, expected.model, atol=1e-12)


def rate(hits, trials):
    return Estimate(hits / trials, *map(float, clopper_pearson(hits, trials)))


def test_predictive_values_follow_bayes_and_cover():
    truth = {"ppv": 0.008 / (0.008 + 0.99 * 0.05), "npv": 0.9405 / (0.9405 + 0.002)}
    values = calibration.predictive_values(rate(40, 50), rate(95, 100), 0.01)
    assert {name: e.value for name, e in values.items()} == pytest.approx(truth)
    draws = np.random.default_rng(0).binomial([50, 100], [0.8, 0.95], (1000, 2))
    found = [calibration.predictive_values(rate(a, 50), rate(b, 100), 0.01) for a, b in draws]
    for name, value in truth.items():
        assert 0.94 < np.mean([each[name].low <= value <= each[name].high for each in found]) < 0.99


@given(st.integers(0, 5), st.integers(0, 5), st.floats(1e-6, 1 - 1e-6))
def test_predictive_values_are_shares_for_any_counts(found, cleared, prevalence):
    values = calibration.predictive_values(rate(found, 5), rate(cleared, 5), prevalence)
    assert ("ppv" in values) == (found > 0 or cleared < 5)
    assert all(0 <= e.low <= e.value <= e.high <= 1 and e.low < e.high for e in values.values())


def test_numbers_near_an_end_keep_their_figures():
    assert [percent(x) for x in (0.005, 0.376, 0.99962, 1)] == ["0.5%", "38%", "99.962%", "100%"]
    assert percent(Estimate(0.024, 0.007, 0.09)) == "2.4% (0.7 to 9.0)"
    assert [score_text(x) for x in (0.5, 0.97412, 0.999823)] == ["0.5", "0.974", "0.99982"]

import numpy as np
import pytest
import references
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from oncokit import DataError, fit_logistic
from oncokit.compute.arrays import device_namespace, to_host
from oncokit.errors import ConvergenceWarning
from oncokit.learn.newton import DualNewton, PrimalNewton


def problem(samples, features, separable, seed=0, fits=4):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(samples, features)) * rng.lognormal(0, 0.5, features) + 3
    x += rng.normal(size=(samples, 2)) @ rng.normal(size=(2, features))
    score = (x - x.mean(axis=0))[:, :3].sum(axis=1) + (not separable) * rng.logistic(0, 3, samples)
    y = (score > np.quantile(score, 0.6)).astype(int)
    weights = rng.poisson(1, (samples, fits)).astype(float)
    weights[[y.argmin(), y.argmax()]] += 1
    return x, y, weights


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.filterwarnings("error::oncokit.errors.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:.*(solver|[Ll]ine [Ss]earch|Newton)")
@pytest.mark.parametrize("c", [1e-6, 1e-2, 1, 1e2, 1e4])
@pytest.mark.parametrize("separable", [True, False])
@pytest.mark.parametrize("shape", [(40, 250), (90, 80), (130, 56), (500, 12)])
def test_agrees_with_scikit_learn(shape, separable, c, device):
    x, y, weights = problem(*shape, separable)
    xp = device_namespace(device)
    fit = fit_logistic(xp.asarray(x), y, weights, c=c)
    for column in range(2):
        reference = references.logistic(x, y, c, weights[:, column])
        assert relative_error(to_host(fit.coef)[:, column], reference.coef_[0]) < 1e-4
        assert to_host(fit.intercept)[column] == pytest.approx(reference.intercept_[0], 1e-3, 1e-3)


@given(
    samples=st.integers(2, 60),
    features=st.integers(1, 60),
    power=st.integers(-9, 8),
    scale=st.sampled_from([1e-4, 1, 1e3]),
    twins=st.booleans(),
    seed=st.integers(0, 99),
)
def test_reaches_the_optimum_on_any_problem(samples, features, power, scale, twins, seed):
    x, y, weights = problem(samples, features, seed % 2, seed)
    if twins:  # the same profile under both labels
        x[y.argmax()] = x[y.argmin()]
    x, c = x * scale, 10.0**power / scale**2
    fit = fit_logistic(x, y, weights, c=c)
    assert fit.converged.all()
    design = np.c_[x - x.mean(axis=0), np.ones(samples)]
    for coef, intercept, weight in zip(fit.coef.T, fit.intercept, c * weights.T, strict=True):
        toward = (2 * y - 1) * (x @ coef + intercept)
        gradient = np.r_[coef, 0] - design.T @ (weight * (2 * y - 1) * expit(-toward))
        hessian = design.T * weight * expit(toward) * expit(-toward) @ design
        step = np.linalg.solve(hessian + np.diag(np.r_[np.ones(features), 0]), gradient)
        assert np.linalg.norm(step[:-1]) <= 1e-4 * np.linalg.norm(coef) + 1e-12 / scale


def test_each_column_may_have_its_own_labels_and_penalty():
    x, y, _ = problem(50, 70, False)
    labels, penalties = np.c_[y, y[::-1], np.roll(y, 7)], np.array([0.01, 1, 30])
    fit = fit_logistic(x, labels, c=penalties)
    for coef, column, c in zip(fit.coef.T, labels.T, penalties, strict=True):
        assert relative_error(coef, references.logistic(x, column, c).coef_[0]) < 1e-4


def test_more_fits_than_slots_are_all_solved():
    x, y, weights = problem(30, 50, False, fits=301)
    fit = fit_logistic(x, y, weights)
    for column in (0, 150, 300):
        reference = references.logistic(x, y, 1, weights[:, column])
        assert relative_error(fit.coef[:, column], reference.coef_[0]) < 1e-4


@pytest.mark.parametrize("features", [1, 30])
def test_constant_features_leave_the_intercept(features):
    fit = fit_logistic(np.ones((10, features)), np.arange(10) < 2)
    assert fit.converged.all() and not fit.coef.any()
    assert fit.intercept[0] == pytest.approx(np.log(2 / 8))


def test_exact_steps_rescue_a_fit_that_the_batch_leaves(monkeypatch):
    monkeypatch.setattr(DualNewton, "improve", lambda *args, **keywords: None)
    x, y, weights = problem(30, 50, False)
    fit = fit_logistic(x, y, weights)
    assert (
        relative_error(fit.coef[:, 1], references.logistic(x, y, 1, weights[:, 1]).coef_[0]) < 1e-4
    )


def test_non_convergence_is_flagged_and_warned_of(monkeypatch):
    monkeypatch.setattr(PrimalNewton, "improve", lambda *args, **keywords: None)
    with pytest.warns(ConvergenceWarning, match="4 of 4"):
        assert not fit_logistic(*problem(60, 4, False)).converged.any()


def test_a_fit_with_one_class_is_named():
    x, y, weights = problem(20, 4, False)
    weights[y == 1, 2] = 0
    with pytest.raises(DataError, match="fit 2"):
        fit_logistic(x, y, weights)


@pytest.mark.parametrize("shape", [(40, 90), (200, 6)])
def test_stays_on_the_gpu(shape, gpu):
    x, y, weights = problem(*shape, False)
    fit = fit_logistic(gpu.asarray(x), gpu.asarray(y), gpu.asarray(weights), c=1e3)
    assert relative_error(fit.coef.get(), fit_logistic(x, y, weights, c=1e3).coef) < 1e-4

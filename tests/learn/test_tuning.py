import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV, KFold
from threadpoolctl import threadpool_limits

from oncokit.learn.engines import Library
from oncokit.learn.lasso import fit_lasso, library_lasso
from oncokit.learn.tuning import LASSO_STEPS, RIDGE_STEPS, InnerFolds, tune_lasso, tune_ridge


def cohort(samples, features, seed, effect=0.8):
    rng = np.random.default_rng(seed)
    y = np.arange(samples) % 3 == 0
    x = rng.normal(size=(samples, features)) + rng.normal(size=(samples, 1))
    x[:, :2] += effect * y[:, None]
    return x - x.mean(axis=0), y


@given(st.integers(6, 90), st.integers(1, 120), st.sampled_from([0, 1, 30]), st.integers(0, 99))
def test_the_lasso_meets_its_optimality_conditions(samples, features, effect, seed):
    x, y = cohort(samples, features, seed, effect)
    signed = (2.0 * y - 1) * (np.arange(samples) != 1)
    penalties = np.abs(x.T @ y).max() * LASSO_STEPS
    path = fit_lasso(x.T[None], signed[None, None], penalties[None], precise=True)
    coef, penalty = path.coef[0, 0], penalties[-1]
    margins = x @ coef + path.intercept[0, 0]
    pull = signed / (1 + np.exp(signed * margins))
    slope = x.T @ pull / penalty
    assert not path.unconverged.any()
    assert path.margins[0, 0, -1] == pytest.approx(margins, abs=1e-3)
    assert abs(pull.sum()) < 1e-3 and np.abs(slope).max() < 1.001
    assert slope[coef != 0] == pytest.approx(np.sign(coef[coef != 0]), abs=1e-3)


@pytest.mark.parametrize("engine", ["batched", "sklearn"])
@pytest.mark.parametrize("shape", [(60, 90), (120, 8)])
@pytest.mark.parametrize("tune", [tune_ridge, tune_lasso])
@threadpool_limits.wrap(1)
def test_tuning_chooses_what_a_grid_search_does(tune, shape, engine):
    x, y = cohort(*shape, seed=1, effect=1.5)
    splits = list(KFold(3).split(x))
    train = np.array([[np.isin(np.arange(len(y)), rows) for rows, _ in splits]], float)
    tuned = tune(x.T[None].copy(), InnerFolds(2.0 * y[None] - 1, train, 1 - train), engine)
    if tune is tune_ridge:
        build, costs = Library.logistic, RIDGE_STEPS / x.var(axis=0).sum()
    else:
        build, costs = library_lasso, 1 / (np.abs(x.T @ y).max() * LASSO_STEPS)
    models = [build(Library("sklearn"), c) for c in costs]
    name = "alpha" if "alpha" in models[0].get_params() else "C"
    grid = {name: [getattr(model, name) for model in models]}
    search = GridSearchCV(models[0], grid, scoring="neg_log_loss", cv=splits).fit(x, y)
    assert 0 < search.best_index_ < len(costs) - 1
    assert tuned.c[0] == pytest.approx(costs[search.best_index_])
    expected = search.decision_function(x)
    assert x @ tuned.coef[0] + tuned.intercept[0] == pytest.approx(expected, abs=2e-3)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oncokit.learn.bootstrap import Resampler, excludes_zero, interval, tally_signs
from oncokit.learn.logistic import BatchedLogistic


def resampler(labels, groups, seed=1, xp=np):
    unit = xp.asarray(2.0 * np.array([labels]) - 1)
    return Resampler.plan(unit, np.array([groups]), np.array([seed], np.uint64))


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 12)), min_size=2, max_size=40))
def test_draws_take_whole_groups_within_strata(samples):
    labels, groups = np.array(samples).T
    draws = resampler(labels, groups).draw(range(20))[0] * (2 * labels - 1)
    kinds = {}
    for group in set(groups):
        inside = groups == group
        assert (draws[:, inside] == draws[:, inside][:, :1]).all()
        kinds.setdefault(frozenset(labels[inside]), []).append(draws[:, inside][:, 0])
    for counts in kinds.values():
        assert (np.sum(counts, axis=0) == len(counts)).all()


def test_counts_are_multinomial():
    counts = np.abs(resampler([0] * 30 + [1] * 7, range(37)).draw(range(20_000))[0])
    assert stats.chisquare(counts[:, :30].sum(axis=0)).pvalue > 0.001
    assert (counts[:, 30:] == 0).mean() == pytest.approx((6 / 7) ** 7, abs=0.004)
    assert abs(np.corrcoef(counts[1:].ravel(), counts[:-1].ravel())[0, 1]) < 0.005


def test_a_draw_depends_on_its_seed_and_index_alone(gpu):
    labels, groups = [0, 1] * 10, range(20)
    whole = resampler(labels, groups).draw(range(50))
    assert (resampler(labels, groups, xp=gpu).draw(range(30, 50)).get() == whole[:, 30:]).all()
    assert (resampler(labels, groups, seed=2).draw(range(50)) != whole).any()


@pytest.mark.parametrize("shape", [(40, 120), (120, 10)])
@pytest.mark.parametrize("shares", [[range(400)], [range(150), range(150, 400)]])
def test_counting_signs_selects_what_the_sorted_interval_does(shape, shares):
    rng = np.random.default_rng(0)
    labels = np.arange(shape[0]) % 2
    x = rng.normal(size=shape) + np.outer(labels, np.linspace(-1, 1, shape[1]))
    solver, plan = (
        BatchedLogistic(np.ascontiguousarray(x.T)[None]),
        resampler(labels, range(len(x))),
    )
    counts = sum(tally_signs(solver, plan, share, of=400, at_once=90)[0] for share in shares)
    coefficients = solver.fit(plan.draw(range(400))).coefficients()[0]
    low, high = np.percentile(coefficients, [2.5, 97.5], axis=1, method="nearest")
    assert 0 < excludes_zero(counts[0], 400).sum() < shape[1]
    assert (excludes_zero(counts[0], 400) == ((low > 0) | (high < 0))).all()
    assert np.array_equal(interval(coefficients), (low, high))

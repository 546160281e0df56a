import numpy as np
import pytest
import references
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from oncokit import BootstrapSelector, CenteredLogRatio, LogisticClassifier, VarianceFilter
from oncokit.assays.microbiome.simulate import simulate


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [CenteredLogRatio(), VarianceFilter(), BootstrapSelector(bootstraps=8), LogisticClassifier()],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None)
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@given(st.integers(0, 999), st.integers(2, 80), st.floats(0.05, 3))
def test_clr_agrees_with_the_definition_dense_or_sparse(seed, features, level):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(level * rng.lognormal(size=(12, features))).astype(float)
    counts[:, 0] += 1
    expected, _ = references.clr(counts[:8], counts)
    for form in (np.asarray, sparse.csr_array):
        ours = CenteredLogRatio().fit(form(counts[:8])).transform(form(counts))
        assert ours == pytest.approx(expected, abs=1e-10)


def test_variance_filter_is_numpys_percentile():
    x = np.random.default_rng(0).normal(size=(9, 42))
    expected = x.var(axis=0) >= np.percentile(x.var(axis=0), 25)
    assert (VarianceFilter().fit(x).get_support() == expected).all()


def pipeline():
    selector = BootstrapSelector(bootstraps=60)
    return make_pipeline(CenteredLogRatio(), VarianceFilter(), selector, LogisticClassifier())


def test_a_pipeline_keeps_feature_names_and_finds_planted_ones():
    cohort = simulate(30, 30, 100, 2, effect=3)
    fitted = pipeline().fit(cohort.species, cohort.metadata["diagnosis"])
    assert len(cohort.effects.index.intersection(fitted[:-1].get_feature_names_out())) >= 3
    assert set(fitted.predict(cohort.species)) == {"cancer", "control"}

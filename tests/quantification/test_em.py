import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from oncokit.assays.quantification.sample import effective_lengths
from oncokit.kernels.mixture import linked
from oncokit.sequence.em import fit_mixture


def problem(seed, classes=60, references=15):
    rng = np.random.default_rng(seed)
    hit = rng.random((classes, references)) < 0.2
    hit[np.arange(classes), rng.integers(references - 1, size=classes)] = True
    hit[:, -1] = False
    return sparse.csr_array(hit / rng.uniform(200, 3000, references)), rng.geometric(0.01, classes)


@given(st.integers(0, 10_000))
def test_the_fit_is_the_optimum(seed):
    weights, counts = problem(seed)
    fit = fit_mixture(weights, counts)
    growth = weights.T @ (counts / (weights @ fit.reads))
    assert fit.converged
    assert fit.reads.sum() == pytest.approx(counts.sum())
    assert growth.max() < 1.001
    assert np.abs(growth - 1)[fit.reads > 0].max() < 0.001


@given(st.integers(0, 10_000))
def test_components_are_scipys(seed):
    links = sparse.csr_array(np.random.default_rng(seed).random((25, 40)) < 0.04) * 1.0
    labels = connected_components(links.T @ links)[1]
    firsts = np.unique(labels, return_index=True)[1]
    assert linked(links.indptr, links.indices, 40).tolist() == firsts[labels].tolist()


def test_it_agrees_with_plain_em():
    weights, counts = problem(1)
    dense, reads = weights.toarray(), np.ones(15)
    for _ in range(5000):
        reads *= dense.T @ (counts / (dense @ reads))
    assert fit_mixture(weights, counts).reads == pytest.approx(reads, abs=0.02)


def test_twins_are_told_apart_by_one_read_in_ten_thousand():
    weights = sparse.csr_array(np.array([[1.0, 1], [1, 0], [0, 1]]))
    fit = fit_mixture(weights, np.array([99_990, 8, 2]))
    assert fit.reads == pytest.approx([80_000, 20_000], abs=0.5)
    assert fit.steps < 200  # plain EM takes 100,000


def test_a_reference_with_only_shared_reads_gets_exactly_none():
    fit = fit_mixture(sparse.csr_array(np.array([[1.0, 1], [1, 0]])), np.array([1000, 5]))
    assert fit.reads.tolist() == [pytest.approx(1005), 0]


def test_one_read_among_many_equal_references_is_kept():
    fit = fit_mixture(sparse.csr_array(np.ones((1, 500))), np.array([1]))
    assert fit.reads == pytest.approx(np.full(500, 1 / 500))


def test_effective_lengths_count_only_fragments_that_fit():
    fragments = np.bincount([100, 300])
    assert effective_lengths(np.array([50, 200, 1000]), fragments).tolist() == [50, 101, 801]
    assert effective_lengths(np.array([70]), np.zeros(0, int)).tolist() == [70]

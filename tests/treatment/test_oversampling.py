import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oncokit.learn.oversampling import smote


@given(st.integers(2, 20), st.integers(0, 30), st.integers(0, 1))
def test_new_rows_lie_between_a_rare_row_and_one_of_its_neighbours(rare, surplus, kind):
    generator = np.random.default_rng(rare)
    labels = generator.permutation([kind] * rare + [1 - kind] * (rare + surplus))
    x = generator.normal(size=(len(labels), 6))
    even = smote(x, labels, generator)
    assert np.bincount(even.labels).tolist() == [rare + surplus] * 2
    assert np.array_equal(even.x[: len(x)], x)
    own = x[labels == kind]
    for row, start in zip(even.x[len(x) :], x[even.parents[len(x) :]], strict=True):
        ends = own[np.argsort(np.linalg.norm(own - start, axis=1))[1:6]]
        via = np.linalg.norm(row - start) + np.linalg.norm(ends - row, axis=1)
        assert np.isclose(via, np.linalg.norm(ends - start, axis=1)).any()


def test_a_class_of_one_is_copied_and_a_class_of_none_is_left():
    x, generator = np.arange(8.0).reshape(4, 2), np.random.default_rng(0)
    assert smote(x, np.array([0, 1, 0, 0]), generator).x[4:].tolist() == [[2, 3], [2, 3]]
    assert len(smote(x, np.zeros(4, int), generator).x) == 4

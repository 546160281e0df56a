import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from oncokit import DataError, UsageError
from oncokit.validate.splits import Design, Scheme

cohorts = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 25)), min_size=12, max_size=60)


def design(labels, groups=None, cv="loo", studies=None):
    groups = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return Design(np.asarray(labels), groups, Scheme.parse(cv), 7, studies)


def folds(of):
    return [of.fold(index) for index in range(len(of))]


@given(cohorts, st.sampled_from(["loo", "3", "4x3"]))
def test_folds_cover_all_keep_groups_whole_and_train_on_the_same_balance(samples, cv):
    labels, groups = np.array(samples).T
    assume(min(len(set(groups[labels == k])) for k in (0, 1)) >= 4)
    made = design(labels, groups, cv)
    for repeat in range(made.scheme.repeats):
        own = folds(made)[repeat * made.folds : (repeat + 1) * made.folds]
        assert sorted(np.concatenate([fold.test for fold in own])) == list(range(len(labels)))
        assert len({tuple(np.bincount(fold.labels)) for fold in own}) == 1
        for fold in own:
            assert len(fold.test) and set(fold.labels) == {0, 1}
            assert not set(groups[fold.train]) & set(groups[fold.test])
            for inner in fold.inner(3):
                assert set(inner.train) | set(inner.test) <= set(fold.train)
                assert not set(groups[inner.train]) & set(groups[inner.test])
                assert (inner.labels == labels[inner.train]).all()


def test_rebalancing_drops_one_of_the_other_class_and_plain_drops_none():
    labels = np.arange(30) < 6
    assert {tuple(np.bincount(f.labels)) for f in folds(design(labels * 1))} == {(23, 5)}
    assert {len(f.train) for f in folds(design(labels * 1, cv="loo-plain"))} == {29}


def test_many_classes_are_spread_evenly_and_repeats_differ():
    labels = np.repeat(np.arange(4), [50, 21, 10, 5])
    made = design(labels, cv="5x2")
    held = np.array([np.bincount(labels[fold.test], minlength=4) for fold in folds(made)])
    assert (np.ptp(held, axis=0) <= 1).all()
    assert (made.assignment[0] != made.assignment[1]).any()


def test_a_patient_in_the_held_out_study_is_not_trained_on():
    studies = np.repeat([0, 1, 2], 4)
    made = design([0, 1] * 6, [0, 1, 2, 3, 0, 5, 6, 7, 8, 9, 10, 11], "by:study", studies)
    assert list(made.fold(0).train) == [5, 6, 7, 8, 9, 10, 11]
    assert [list(inner.test) for inner in made.fold(0).inner(5)] == [[5, 6, 7], [8, 9, 10, 11]]


@given(cohorts, st.integers(0, 50))
def test_permutations_keep_the_structure(samples, index):
    labels, groups = np.array(samples).T
    made = design(labels, groups, "by:study", groups % 2)
    shuffled = made.permuted(index).labels
    for study in (0, 1):
        before, after = [], []
        for group in set(groups[groups % 2 == study]):
            was, now = labels[groups == group], shuffled[groups == group]
            if len(set(was)) == 2:
                assert sorted(was) == sorted(now)
            else:
                before.append(was[0])
                after += set(now)
        assert sorted(before) == sorted(after)


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (design([0, 0, 0, 1]), "'sick' has only 1 sample"),
        (design([0, 0, 1, 1], [0, 1, 2, 2]), "'sick' has only 1 group"),
        (design([0, 0, 1, 1], cv="5"), "4 samples, too few for 5 folds"),
        (design([0, 0, 1, 1], cv="by:site", studies=np.array([0, 1, 1, 1])), "Without 'b'"),
    ],
)
def test_impossible_designs_are_named(made, words):
    with pytest.raises(DataError, match=words):
        made.check(["well", "sick"], ["a", "b"])


@pytest.mark.parametrize("spec", ["1", "5x0", "by:", "ten", "-3", "2.5"])
def test_bad_schemes(spec):
    with pytest.raises(UsageError, match="--cv takes"):
        Scheme.parse(spec)

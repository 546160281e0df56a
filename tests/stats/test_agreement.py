import numpy as np
import pytest
from sklearn import metrics

from oncokit.stats.agreement import confusion, kappa


@pytest.mark.parametrize("classes", [2, 5, 33])
def test_confusion_and_kappa_match_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    labels = rng.integers(classes, size=90).astype(np.int8)
    predicted = np.where(rng.random((3, 90)) < 0.6, labels, rng.integers(classes, size=(3, 90)))
    counts = confusion(labels, predicted, classes)
    for row, table, value in zip(predicted, counts, kappa(counts), strict=True):
        assert (table == metrics.confusion_matrix(labels, row, labels=range(classes))).all()
        assert value == pytest.approx(metrics.cohen_kappa_score(labels, row))

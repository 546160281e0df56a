"""Slow and obvious versions of the methods, from NumPy and scikit-learn alone."""

import inspect

import numpy as np
from sklearn.linear_model import LogisticRegression


def logistic(x, y, c=1.0, weights=None):
    penalty = (
        {"alpha": 1 / c}
        if "alpha" in inspect.signature(LogisticRegression).parameters
        else {"C": c}
    )
    solver = "newton-cholesky" if x.shape[1] < 300 else "newton-cg"
    return LogisticRegression(**penalty, solver=solver, tol=1e-13, max_iter=1000).fit(x, y, weights)


def clr(train, others):
    """The CLR of `others`, over the features and with the zero replacement that `train` gives."""
    seen = train.sum(axis=0) > 0
    shares = train / train.sum(axis=1, keepdims=True)
    delta = min(0.65 * shares[shares > 0].min(), 0.5 / seen.sum())
    rows = []
    for row in others[:, seen]:
        zeros = row == 0
        logs = np.log(np.where(zeros, delta, row / row.sum() * (1 - delta * zeros.sum())))
        rows.append(logs - logs.mean())
    return np.array(rows), seen


def signature_fold(tables, train, labels, test, draws, c=1.0):
    """One fold of the paper's method. draws: (bootstraps, training samples) counts.

    Returns the selected features, how near each feature's interval comes to zero, and a function
    from selected features to held-out probabilities.
    """
    parts = [clr(table[train], table) for table in tables]
    x = np.hstack([values for values, _ in parts])
    names = np.flatnonzero(np.concatenate([seen for _, seen in parts]))
    variance = x[train].var(axis=0)
    keep = variance >= np.percentile(variance, 25) * (1 - 1e-9)
    x, names = x[:, keep], names[keep]
    coefs = []
    for counts in draws:
        rows = np.repeat(np.arange(len(train)), counts)
        coefs.append(logistic(x[train][rows], labels[rows], c).coef_[0])
    low, high = np.percentile(coefs, [2.5, 97.5], axis=0, method="nearest")
    edge = np.minimum(np.abs(low), np.abs(high)) / np.abs(coefs).max()

    def predict(selected):
        columns = np.isin(names, selected)
        model = logistic(x[train][:, columns], labels, c)
        return model.predict_proba(x[test][:, columns])[:, 1]

    return names[(low > 0) | (high < 0)], dict(zip(names, edge, strict=True)), predict

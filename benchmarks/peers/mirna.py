"""The miRNA jobs in pandas and scikit-learn, on every core. It calibrates and reports nothing.

As a script, it is timed from its start: `diagnose COUNTS SAMPLES`, or `predict` or `recommend`
with a pickled model and COUNTS.
"""

import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

COSTS, GAMMAS = (1, 10, 100), (0.25, 0.5, 1)


def spread(work, items) -> list:
    """On threads, as libsvm releases the GIL and processes would each import and copy."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(work, items))


def grid_search(x, y, splits) -> None:
    grid = {"C": COSTS, "gamma": [gamma / x.shape[1] for gamma in GAMMAS]}
    with parallel_config(backend="threading", n_jobs=-1):
        GridSearchCV(SVC(), grid, cv=splits).fit(x, y)


def precomputed_search(x, y, splits) -> tuple[SVC, float]:
    """A plain loop that shares every distance and kernel that it can: quicker than GridSearchCV."""
    distances, gammas = euclidean_distances(x, squared=True), [g / x.shape[1] for g in GAMMAS]

    def scores(job) -> list[float]:
        gamma, (train, test) = job
        kernel = np.exp(-gamma * distances.take(train, axis=1))
        own, held = kernel[train].astype(float), kernel[test].astype(float)
        return [
            SVC(C=c, kernel="precomputed").fit(own, y[train]).score(held, y[test]) for c in COSTS
        ]

    found = spread(scores, [(gamma, split) for gamma in gammas for split in splits])
    g, c = divmod(int(np.reshape(found, (3, len(splits), -1)).mean(axis=1).argmax()), len(COSTS))
    return SVC(C=COSTS[c], kernel="precomputed").fit(np.exp(-gammas[g] * distances), y), gammas[g]


def eliminate(x, y, size: int, cost: float) -> None:
    from sklearn.feature_selection import RFE

    RFE(SVC(kernel="linear", C=cost), n_features_to_select=size, step=-(-size // 8)).fit(x, y)


def logs(counts: pd.DataFrame, kept) -> np.ndarray:
    totals = np.nansum(counts.to_numpy(), axis=1, keepdims=True)
    return np.log2(1e6 * counts[kept].to_numpy() / totals + 1).astype(np.float32)


def usable(counts: pd.DataFrame, labels) -> list[str]:
    telling = (counts.isna().groupby(labels).mean() >= 0.9).any()
    return list(counts.columns[((counts > 0).mean() >= 0.8) & ~telling])


def fit_preparation(counts: pd.DataFrame, kept):
    return kept, make_pipeline(KNNImputer(), StandardScaler()).fit(logs(counts, kept))


def diagnose(counts: pd.DataFrame, samples: pd.DataFrame) -> np.ndarray:
    """One fold of ten."""
    y, test = pd.factorize(samples["name"])[0], np.arange(len(counts)) % 10 == 0
    values = logs(counts, usable(counts[~test], y[~test]))
    preparation = make_pipeline(KNNImputer(), StandardScaler())
    x, y = preparation.fit_transform(values[~test]), y[~test]
    svm, gamma = precomputed_search(x, y, list(StratifiedKFold(3).split(x, y)))
    return svm.predict(rbf_kernel(preparation.transform(values[test]), x, gamma))


def fit_levels(counts: pd.DataFrame, levels: np.ndarray):
    kept, preparation = fit_preparation(counts, usable(counts, levels[-1]))
    x = preparation.transform(logs(counts, kept))
    svms = spread(lambda y: SVC(C=10, gamma=0.5 / x.shape[1]).fit(x, y), levels)
    return kept, preparation, svms, NearestNeighbors(n_neighbors=1).fit(x)


def predict(model, counts: pd.DataFrame) -> pd.DataFrame:
    kept, preparation, svms, neighbours = model
    x = preparation.transform(logs(counts, kept))
    calls = spread(lambda svm: svm.predict(x), svms[::-1])
    return pd.DataFrame(np.column_stack([*calls, neighbours.kneighbors(x)[0]]), counts.index)


def recommend(model, counts: pd.DataFrame) -> pd.DataFrame:
    """`patients` and `covariates` have a row for each patient and regimen."""
    (kept, preparation), arrays, patients, covariates = model
    x = preparation.transform(logs(counts, kept)) / len(kept) ** 0.5
    rows, gamma = np.hstack([x[patients], covariates]), float(arrays["svm_gamma"])
    blocks = np.array_split(rows, -(-len(rows) // 1000))
    margins = np.vstack([rbf_kernel(b, arrays["rows"], gamma) @ arrays["duals"].T for b in blocks])
    p = 1 / (1 + np.exp(-arrays["svm_slope"] * (margins + arrays["intercepts"])))
    frame = pd.DataFrame({"patient": patients, "p": p[:, 0], "error": p[:, 1:].std(axis=1)})
    return frame.sort_values(["patient", "p"], ascending=[True, False]).groupby("patient").head(3)


def read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", index_col=0)


if __name__ == "__main__":
    job, first, second = sys.argv[1:]
    if job == "diagnose":
        found = pd.Series(diagnose(read(first), read(second)))
    else:
        score = predict if job == "predict" else recommend
        found = score(pickle.loads(Path(first).read_bytes()), read(second))
    found.to_csv("predictions.tsv", sep="\t")

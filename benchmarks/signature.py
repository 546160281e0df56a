"""The bootstrap signature, beside loops of fits: scikit-learn's on the same cores, and cuML's."""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Timing, best, command, parser, peer_library, row
from joblib import Parallel, cpu_count, delayed

import oncokit
from oncokit.assays.microbiome.simulate import simulate
from oncokit.learn.engines import Library

DRAWS = 1000
OUTCOME = {"label": "diagnosis", "case": "cancer"}
# Cases, controls, species and functions. The paper's leaves 2,749 features after the filter.
SHAPES = {
    "small": (20, 20, 100, 200),
    "paper": (58, 59, 892, 2773),
    "large": (185, 185, 2900, 8800),
}


def prepared(tables: list[pd.DataFrame]) -> np.ndarray:
    """CLR and the variance filter, outside the peer's time."""
    parts = [oncokit.CenteredLogRatio().fit_transform(table.to_numpy()) for table in tables]
    return oncokit.VarianceFilter().fit_transform(np.hstack(parts))


def seconds_per_fit(x: np.ndarray, y: np.ndarray, seed: int, engine: str = "sklearn") -> float:
    """The library's default solver on bootstrap draws, for a second. Its default C is ours."""
    warnings.simplefilter("ignore")
    rng, fits, library = np.random.default_rng(seed), 0, Library(engine)
    regression = library.estimator("linear_model.LogisticRegression")
    x, y = library.array(x), library.array(y.astype(np.int32))
    regression().fit(x, y)
    start = time.perf_counter()
    while fits < 3 or time.perf_counter() - start < 1:
        rows = library.array(rng.integers(len(y), size=len(y)))
        regression().fit(x[rows], y[rows])
        fits += 1
    return (time.perf_counter() - start) / fits


def peer(x: np.ndarray, y: np.ndarray, folds: int, draws: int = DRAWS) -> Timing:
    """Every core fits for a second; the rate is extended to all the job's fits."""
    train = np.random.default_rng(0).permutation(len(y))[len(y) // folds :]
    jobs = (delayed(seconds_per_fit)(x[train], y[train], seed) for seed in range(cpu_count()))
    return Timing(folds * draws / sum(1 / each for each in Parallel(cpu_count())(jobs)))


def leave_one_out(size: str, device: str, permutations: int) -> None:
    cohort = simulate(*SHAPES[size])
    tables, metadata = [cohort.species, cohort.functions], cohort.metadata
    x, y = prepared(tables), (metadata["diagnosis"] == "cancer").to_numpy()
    job = f"signature, {len(y)} × {x.shape[1]:,}, leave-one-out × {DRAWS:,} draws"
    options = OUTCOME | {"metadata": metadata, "device": device}
    ours = best(lambda: oncokit.signature(tables, **options), 1 if size == "large" else 4)
    loop = peer(x, y, len(y))
    targets = ("200×", "50×", "75×, 1 GB") if size == "paper" and device == "cpu" else ("",) * 3
    goal = "0.25 s" if size == "paper" and device == "gpu" else targets[0]
    row(f"{job}: Python", ours, "scikit-learn", loop, target=goal, extrapolated=True)
    left, sizes, _ = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    reduced = peer(left * sizes, y, len(y))
    row("the same", ours, "scikit-learn after SVD", reduced, target=targets[1], extrapolated=True)
    if peer_library(device) == "cuml":
        theirs = Timing(len(y) * DRAWS * seconds_per_fit(x[1:], y[1:], 0, "cuml"))
        row("the same", ours, "cuML", theirs, extrapolated=True)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.tsv") for name in ("species", "functions", "metadata")]
        for frame, path in zip([*tables, metadata], paths, strict=True):
            frame.to_csv(path, sep="\t")
        words = "--label", "diagnosis", "--case", "cancer", "--device", device
        whole = command("signature", *paths[:2], "--metadata", paths[2], *words)
    row("the same: command", whole, "scikit-learn", loop, target=targets[2], extrapolated=True)
    if permutations:
        ours = best(lambda: oncokit.signature(tables, permutations=permutations, **options), 1)
        loop = Timing(loop.seconds * (permutations + 1))
        goal = "60 s" if permutations == 1000 else ""
        job = f"the same with {permutations:,} permutations: Python"
        row(job, ours, "scikit-learn", loop, target=goal, extrapolated=True)


def ten_folds(table: pd.DataFrame, labels: pd.Series, device: str, target: str) -> None:
    options = OUTCOME | {"metadata": labels.to_frame("diagnosis"), "cv": 10, "device": device}
    oncokit.signature(table, bootstraps=8, **options)
    ours = best(lambda: oncokit.signature(table, **options), 1 if device == "cpu" else 2)
    loop = peer(prepared([table]), (labels == "cancer").to_numpy(), 10)
    job = f"signature, {len(table):,} × {table.shape[1]}, 10 folds × {DRAWS:,} draws: Python"
    row(job, ours, "scikit-learn", loop, target=target * (device == "cpu"), extrapolated=True)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--permutations", type=int, default=0)
    given = options.parse_args()
    leave_one_out(given.size, given.device, given.permutations)
    if given.size != "paper":
        return
    folder = DATA / "tables/crc-5-cohorts"
    if folder.is_dir():
        frame = oncokit.convert(folder / "species.tsv.gz", metadata=folder / "metadata.tsv")
        labels = frame["study_condition"].replace("CRC", "cancer")
        ten_folds(frame.filter(like="s__"), labels, given.device, "15×")
    else:
        print(f"No real data at {folder}: set ONCOKIT_DATA.", file=sys.stderr)
    tall = simulate(2500, 2500, 200, 2, effect=0.3)
    ten_folds(tall.species, tall.metadata["diagnosis"], given.device, "5×")


if __name__ == "__main__":
    main()

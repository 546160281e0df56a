"""Time `load_cohort` against `pandas.read_csv` on simulated tables: python benchmarks/tables.py"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from oncokit.io.cohort import load_cohort

# samples, features, values, and which way round the file is
CASES = [
    (117, 6_500, "counts", "rows"),
    (117, 6_500, "counts", "columns"),
    (117, 6_500, "fractions", "rows"),
    (117, 6_500, "fractions", "columns"),
    (5_000, 1_000, "counts", "rows"),
    (200, 250_000, "sparse counts", "columns"),
]


def write(path: Path, samples: int, features: int, kind: str, samples_in: str) -> None:
    random = np.random.default_rng(0)
    down = [f"S{i}" for i in range(samples)]
    across = [f"K{j:06d}" for j in range(features)]
    if samples_in == "columns":
        down, across = across, down
    present = 0.02 if kind == "sparse counts" else 0.6
    with path.open("w") as file:
        print("name", *across, sep="\t", file=file)
        for name in down:
            cells = ["0"] * len(across)
            filled = np.flatnonzero(random.random(len(across)) < present)
            values = random.lognormal(4, 2, len(filled))
            values = values / 1e6 if kind == "fractions" else np.ceil(values).astype(int)
            for j, value in zip(filled.tolist(), values.tolist(), strict=True):
                cells[j] = str(value)
            file.write("\t".join([name, *cells]) + "\n")


def seconds(read: Callable[[], object], repeats: int) -> float:
    """The least processor time of several runs, which other work on the machine disturbs least."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print("| Table | Samples in | oncokit | pandas | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.tsv"
        for samples, features, kind, samples_in in CASES:
            write(path, samples, features, kind, samples_in)
            repeats = 5 if samples * features < 1e7 else 1
            ours = seconds(partial(load_cohort, path, samples_in=samples_in), repeats)
            theirs = seconds(partial(pd.read_csv, path, sep="\t", index_col=0), repeats)
            print(
                f"| {samples:,} × {features:,} {kind} | {samples_in} | {ours:.3f} s "
                f"| {theirs:.3f} s | {theirs / ours:.1f}× |"
            )


if __name__ == "__main__":
    main()

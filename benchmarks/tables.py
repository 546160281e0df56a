"""Reading and converting tables, beside pandas, Arrow and each format's own library.

oncokit's time includes the checksum, its checks, and joining and sorting the samples; a peer's is
parsing alone. Each row shows the fastest of the peers; fastexcel is one where it is installed.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, best, command, parser, program, row
from pyarrow import csv
from scipy import sparse

from oncokit.io.cohort import load_cohort
from oncokit.io.convert import tidy_cohort
from oncokit.io.table import Table
from oncokit.kernels import numerals  # noqa: F401 (as in every command that fits a model)

TCGA = DATA / "tables/tcga-mirna/mirna_read_counts.tsv.gz"
# samples, features, values, and which way round the file is
CASES = {
    "small": [(60, 800, "counts", "columns")],
    "paper": [
        (117, 6_500, "counts", "rows"),
        (117, 6_500, "counts", "columns"),
        (117, 6_500, "fractions", "rows"),
        (117, 6_500, "fractions", "columns"),
        (5_000, 1_000, "counts", "rows"),
        (200, 250_000, "sparse counts", "columns"),
    ],
    "large": [(1_170, 6_500, "fractions", "columns"), (50_000, 1_000, "counts", "rows")],
}


def simulated(samples: int, features: int, kind: str) -> Table:
    random = np.random.default_rng(0)
    if kind == "sparse counts":
        values = sparse.random_array((samples, features), density=0.02, format="csr", rng=random)
        values.data = np.ceil(random.lognormal(4, 2, values.nnz))
    else:
        values = random.lognormal(4, 2, (samples, features))
        values *= random.random(values.shape) < 0.6
        values = values / 1e6 if kind == "fractions" else np.ceil(values)
    ids = tuple(f"S{i}" for i in range(samples)), tuple(f"F{j:06d}" for j in range(features))
    return Table("table", *ids, values)


def write(table: Table, samples_in: str, path: Path) -> None:
    if samples_in == "columns":
        table = Table("table", table.features, table.samples, table.values.T)
    tidy_cohort(table, out=path, force=True)


def with_arrow(path: Path) -> np.ndarray:
    table = csv.read_csv(path, parse_options=csv.ParseOptions(delimiter="\t"))
    return table.drop_columns(table.column_names[0]).to_pandas().to_numpy(float)


def with_pandas(path: Path) -> np.ndarray:
    return pd.read_csv(path, sep="\t", index_col=0).to_numpy(float)


def race(
    job: str, ours: Callable[[], object], peers: dict[str, Callable], repeats: int = 3
) -> None:
    times = {name: best(peer, repeats) for name, peer in peers.items()}
    fastest = min(times, key=lambda name: times[name].seconds)
    print("#", "; ".join(f"{name} {time.seconds:.3g} s" for name, time in times.items()))
    row(job, best(ours, repeats + 1), fastest, times[fastest], target="2×")


def text_peers(path: Path) -> dict[str, Callable]:
    return {"pandas": partial(with_pandas, path), "Arrow": partial(with_arrow, path)}


def other_formats(folder: Path) -> None:
    frame = simulated(500, 1_881, "counts").to_frame().astype(int)
    (files := folder / "gdc").mkdir()
    for sample, counts in frame.iterrows():
        cells = {"read_count": counts, "reads_per_million_miRNA_mapped": counts / 7.3}
        pd.DataFrame(cells).assign(**{"cross-mapped": "N"}).to_csv(
            files / f"{sample}.txt", sep="\t", index_label="miRNA_ID", float_format="%.6f"
        )

    def one_by_one() -> pd.DataFrame:
        read = partial(pd.read_csv, sep="\t", index_col=0, usecols=[0, 1])
        return pd.concat(map(read, files.iterdir()), axis=1)

    def arrow_one_by_one() -> np.ndarray:
        options = {
            "parse_options": csv.ParseOptions(delimiter="\t"),
            "convert_options": csv.ConvertOptions(include_columns=["miRNA_ID", "read_count"]),
            "read_options": csv.ReadOptions(use_threads=False),
        }
        return np.stack([csv.read_csv(path, **options)[1].to_numpy() for path in files.iterdir()])

    peers = {"pandas": one_by_one, "Arrow": arrow_one_by_one}
    race("Read a folder of 500 GDC files", partial(load_cohort, files), peers, 2)
    frame[:117].to_excel(book := folder / "table.xlsx")
    peers = {"pandas with calamine": partial(pd.read_excel, book, index_col=0, engine="calamine")}
    if find_spec("fastexcel"):
        import fastexcel

        peers["fastexcel"] = lambda: fastexcel.read_excel(book).load_sheet(0).to_pandas()
    race("Read Excel, 117 × 1,881", partial(load_cohort, book), peers, 2)


def main() -> None:
    options = parser(__doc__).parse_args()
    if options.device == "gpu":
        print("# Tables are read on the CPU.")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "table.tsv"
        for samples, features, kind, samples_in in CASES[options.size]:
            write(simulated(samples, features, kind), samples_in, path)
            race(
                f"Read {samples:,} × {features:,} {kind}, samples in {samples_in}",
                partial(load_cohort, path, samples_in=samples_in),
                text_peers(path),
                5 if samples * features < 1e7 else 1,
            )
        if options.size != "paper":
            return
        other_formats(folder)
    if TCGA.exists():
        race("Read TCGA, 10,893 × 1,071, gzip", partial(load_cohort, TCGA), text_peers(TCGA), 2)
        script = f"import pandas as pd; pd.read_csv({str(TCGA)!r}, sep='\\t').to_csv('t.csv')"
        theirs = program(sys.executable, "-c", script)
        ours = command("convert", TCGA, "--out", "t.csv")
        row("`oncokit convert` of TCGA", ours, "pandas", theirs, target="2×")


if __name__ == "__main__":
    main()

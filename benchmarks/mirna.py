"""miRNA diagnosis beside scikit-learn: tuning, imputation, selection and the whole command.

`paper` is TCGA's 21 cancers and normals (5,422 samples), and `large` all of TCGA (10,893); where
the data is absent, and for `small`, cohorts are simulated. Peers get every core.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Timing, best, command, parser, row
from joblib import parallel_config
from sklearn.feature_selection import RFE
from sklearn.impute import KNNImputer
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import oncokit
from oncokit.assays.mirna.expression import prepare, to_log_rpm
from oncokit.assays.mirna.simulate import CANCERS, simulate
from oncokit.compute.arrays import device_namespace
from oncokit.compute.devices import cores
from oncokit.compute.threads import spread
from oncokit.learn import cfs
from oncokit.learn.elimination import COST, shrinking_panels
from oncokit.learn.imputation import Donors
from oncokit.learn.svm import Grid, fit_svm, inner_splits
from oncokit.validate.splits import Design, Scheme

PAPER = [
    "THYM",
    "LUSC",
    "PAAD",
    "CHOL",
    "ESCA",
    "STAD",
    "LIHC",
    "THCA",
    "ACC",
    "DLBC",
    "MESO",
    "CESC",
    "OV",
    "TGCT",
    "UCS",
    "KICH",
    "KIRP",
    "LGG",
    "PCPG",
    "SKCM",
    "UVM",
]
TCGA = DATA / "tables" / "tcga-mirna"
PANEL = 60


def cohort(size: str) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    if size != "small" and TCGA.is_dir():
        metadata = pd.read_csv(TCGA / "samples.tsv", sep="\t", index_col=0)
        metadata = metadata[metadata["cancer_type"].isin(PAPER) | (size == "large")]
        counts = pd.read_csv(TCGA / "mirna_read_counts.tsv.gz", sep="\t", index_col=0)
        return counts.loc[metadata.index], metadata, "TCGA"
    each = {"small": 40, "paper": 230, "large": 460}[size]
    made = simulate(each, cancers=CANCERS if size == "small" else PAPER)
    return made.counts, made.metadata, "simulated"


def grid_search(x, y, splits, gammas) -> None:
    """On threads, as libsvm releases the GIL and processes would each import and copy."""
    cv = [(split.train, split.test) for split in splits]
    with parallel_config(backend="threading", n_jobs=cores()):
        GridSearchCV(SVC(), {"C": list(Grid.c), "gamma": gammas}, cv=cv).fit(x, y)


def precomputed_search(x, y, splits, gammas) -> None:
    """A plain loop that shares every distance and kernel that it can: quicker than GridSearchCV."""
    distances = euclidean_distances(x, squared=True)

    def scores(split, gamma: float) -> list[float]:
        kernel = np.exp(-gamma * distances.take(split.train, axis=1))
        train, test = kernel[split.train].astype(float), kernel[split.test].astype(float)
        fits = (SVC(C=c, kernel="precomputed").fit(train, y[split.train]) for c in Grid.c)
        return [fit.score(test, y[split.test]) for fit in fits]

    jobs = [(split, gamma) for gamma in gammas for split in splits]
    found = np.reshape(spread(lambda job: scores(*job), jobs, cores()), (3, len(splits), -1))
    g, c = divmod(int(found.mean(axis=1).argmax()), len(Grid.c))
    SVC(C=Grid.c[c], kernel="precomputed").fit(np.exp(-gammas[g] * distances), y)


def main() -> None:
    options = parser(__doc__)
    jobs = ("grid", "impute", "select", "command")
    options.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    arguments = options.parse_args()
    xp, peers = device_namespace(arguments.device), arguments.device == "cpu"
    counts, metadata, source = cohort(arguments.size)
    names = metadata["cancer_type"].where(metadata["tissue"] != "normal", "Normal")
    labels, groups = pd.factorize(names)[0], pd.factorize(metadata["patient"])[0]
    fold = Design(labels, groups, Scheme(10), 0).fold(0)
    values, y = to_log_rpm(counts.to_numpy(float))[fold.train], fold.labels
    preparation, x = prepare(values, y)
    own, splits, threads = xp.asarray(x), inner_splits(fold, 3), cores()
    shape = f"{source}, {len(x):,} × {x.shape[1]}"

    def ours(work) -> Timing:
        with threadpool_limits(1):
            return best(work, 4)

    def theirs(work, repeats: int = 1) -> Timing | None:
        return best(work, repeats) if peers else None

    gammas, searched = [gamma / x.shape[1] for gamma in Grid.gamma], None
    if {"grid", "command"} & set(arguments.only):
        searched = theirs(lambda: grid_search(x, y, splits, gammas))
    if "grid" in arguments.only:
        job = f"3 × 3 grid on 3 folds, and refit ({shape})"
        timing = ours(lambda: fit_svm(own, y, splits, threads=threads))
        row(job, timing, "GridSearchCV(SVC)", searched, target="25×")
        peer = theirs(lambda: precomputed_search(x, y, splits, gammas), 2)
        if peer:
            row(job, timing, "SVC on precomputed kernels", peer, target="5×")
    if "grid" in arguments.only and arguments.size == "large":
        tenfold(xp)
    if "impute" in arguments.only:
        gappy = values[:, preparation.kept]
        gappy[gappy == 0] = np.nan
        there = xp.asarray(gappy)
        job = f"kNN imputation of {np.isnan(gappy).mean():.1%} of cells ({shape})"
        timing = ours(lambda: Donors(there).fill(there, threads=threads))
        row(
            job,
            timing,
            "KNNImputer",
            theirs(lambda: KNNImputer().fit_transform(gappy)),
            target="10×",
        )
    if "select" in arguments.only:
        job = f"CFS and elimination to {PANEL} ({shape})"
        timing = ours(lambda: shrinking_panels(own, y, [PANEL], PANEL, threads=threads))
        peer = RFE(SVC(kernel="linear", C=COST), n_features_to_select=PANEL, step=-(-PANEL // 8))
        row(job, timing, "RFE, same ranker and step", theirs(lambda: peer.fit(x, y)), target="5×")
        subset = x[:, cfs.search(cfs.symmetrical_uncertainty(x, y), PANEL)]
        if peers:
            given = f"the same, handed our CFS's {subset.shape[1]} for nothing"
            row(job, timing, given, theirs(lambda: peer.fit(subset, y), 2))
    if "command" in arguments.only:
        if peers:
            whole_commands(counts, metadata, source, searched)
        else:
            protocol(counts, metadata, source)


def tenfold(xp) -> None:
    """Ten times the paper's samples: on a CPU, a pair of classes at a time."""
    made = simulate(2300, cancers=PAPER)
    labels = pd.factorize(made.metadata["cancer_type"].mask(made.metadata["tissue"] == "normal"))[0]
    fold = Design(labels + 1, np.arange(len(labels)), Scheme(10), 0).everyone()
    x = xp.asarray(prepare(to_log_rpm(made.counts.fillna(0).to_numpy()), fold.labels)[1])
    splits = inner_splits(fold, 3)
    with threadpool_limits(1):
        timing = best(lambda: fit_svm(x, fold.labels, splits, threads=cores()), 1)
    row(f"3 × 3 grid on 3 folds, and refit (simulated, {len(x):,} × {x.shape[1]})", timing)


def whole_commands(counts, metadata, source: str, searched: Timing) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        counts.to_csv(folder / "counts.tsv", sep="\t", float_format="%.0f")
        metadata.to_csv(folder / "samples.tsv", sep="\t")
        words = ["mirna", "diagnose", folder / "counts.tsv", "--metadata", folder / "samples.tsv"]
        words += ["--label", "cancer_type", "--normal", "tissue=normal", "--device", "cpu"]
        job = f"`mirna diagnose --cv 10{{}}` ({source}, {len(counts):,} samples)"
        timing = command(*words, "--cv", 10, "--tree", "none")
        peer = Timing(10 * searched.seconds)
        target = "10×; under 3 GB"
        row(
            job.format(" --tree none"),
            timing,
            "GridSearchCV",
            peer,
            target=target,
            extrapolated=True,
        )
        row(job.format(""), command(*words, "--cv", 10, repeats=1))


def protocol(counts, metadata, source: str) -> None:
    for options in ({"tree": "none"}, {}):
        stages, start = {}, time.perf_counter()
        result = oncokit.mirna.diagnose(
            counts, metadata=metadata, label="cancer_type", normal="tissue=normal", device="gpu",
            progress=lambda stage, *_, seen=stages: seen.setdefault(stage, time.perf_counter()),
            **options,
        )  # fmt: skip
        stages["Report"] = time.perf_counter()
        result.files()
        marks = [start, *stages.values(), time.perf_counter()]
        job = f"10 × 10 protocol, {'one level' if options else 'four levels'} ({source})"
        row(job, Timing(marks[-1] - start), target="60 s")
        spent = zip(["Reading", *stages], np.diff(marks), strict=True)
        print("#", "; ".join(f"{stage} {seconds:.1f} s" for stage, seconds in spent))


if __name__ == "__main__":
    main()

"""miRNA diagnosis beside scikit-learn: tuning, imputation, selection, `diagnose` and `predict`.

`paper` is TCGA's 21 cancers and normals (5,422 samples), and `large` all of TCGA (10,893); where
the data is absent, and for `small`, cohorts are simulated. Peers get every core.
"""

import pickle
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import DATA, Timing, best, command, parser, peer_library, program, row

import oncokit
from oncokit.assays.mirna.expression import prepare, to_log_rpm
from oncokit.assays.mirna.simulate import CANCERS, simulate
from oncokit.compute.arrays import device_namespace
from oncokit.compute.devices import cores
from oncokit.compute.threads import one_blas_thread
from oncokit.learn import cfs
from oncokit.learn.elimination import COST, shrinking_panels
from oncokit.learn.engines import Library
from oncokit.learn.imputation import Donors
from oncokit.learn.svm import fit_svm, inner_splits
from oncokit.validate.splits import Design, Scheme

PAPER = """THYM LUSC PAAD CHOL ESCA STAD LIHC THCA ACC DLBC MESO CESC OV TGCT UCS KICH KIRP LGG PCPG
SKCM UVM""".split()  # noqa: SIM905
CLASSES = {"label": "cancer_type", "normal": "tissue=normal"}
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


def main() -> None:
    options = parser(__doc__)
    jobs = ("grid", "impute", "select", "diagnose", "predict")
    options.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    arguments = options.parse_args()
    counts, metadata, source = cohort(arguments.size)
    names = metadata["cancer_type"].where(metadata["tissue"] != "normal", "Normal")
    labels, groups = pd.factorize(names)[0], pd.factorize(metadata["patient"])[0]
    fold = Design(labels, groups, Scheme(10), 0).fold(0)
    searched = steps(counts, fold, source, arguments.device, arguments.only)
    if "grid" in arguments.only and arguments.size == "large":
        tenfold(device_namespace(arguments.device))
    if arguments.device == "gpu":  # `predict` runs on the CPU
        return protocol(counts, metadata, source) if "diagnose" in arguments.only else None
    with tempfile.TemporaryDirectory() as folder:
        if "diagnose" in arguments.only:
            diagnosing(counts, metadata.assign(name=names), source, searched, Path(folder))
        if "predict" in arguments.only:
            predicting(counts, metadata.assign(name=names), source, Path(folder))


def steps(counts, fold, source: str, device: str, only) -> Timing | None:
    """The parts of one training fold. Returns GridSearchCV's time, if it ran."""
    values, y = to_log_rpm(counts.to_numpy(float))[fold.train], fold.labels
    preparation, x = prepare(values, y)
    xp, splits, threads = device_namespace(device), inner_splits(fold, 3), cores()
    own, shape = xp.asarray(x), f"{source}, {len(x):,} × {x.shape[1]}"
    if device == "cpu":
        from peers import mirna as peer

    def ours(work) -> Timing:
        with one_blas_thread():
            return best(work, 4)

    def theirs(work) -> Timing | None:
        return best(work, 3 if len(x) < 1000 else 1) if device == "cpu" else None

    searched = None
    if "grid" in only:
        job, cv = f"3 × 3 grid on 3 folds, and refit ({shape})", [(s.train, s.test) for s in splits]
        timing = ours(lambda: fit_svm(own, y, splits, threads=threads))
        searched = theirs(lambda: peer.grid_search(x, y, cv))
        if peer_library(device) == "cuml":
            row(job, timing, "cuML's SVC", cuml_search(x, y, cv[0][0]), extrapolated=True)
        else:
            row(job, timing, "GridSearchCV(SVC)" * bool(searched), searched, target="25×")
        if shared := theirs(lambda: peer.precomputed_search(x, y, cv)):
            row(job, timing, "SVC on precomputed kernels", shared, target="5×")
    if "impute" in only:
        gappy = values[:, preparation.kept]
        gappy[gappy == 0] = np.nan
        there = xp.asarray(gappy)
        job = f"kNN imputation of {np.isnan(gappy).mean():.1%} of cells ({shape})"
        timing = ours(lambda: Donors(there).fill(there, threads=threads))
        imputed = theirs(lambda: peer.KNNImputer().fit_transform(gappy))
        row(job, timing, "KNNImputer", imputed, target="10×")
    if "select" in only:
        job = f"CFS and elimination to {PANEL} ({shape})"
        timing = ours(lambda: shrinking_panels(own, y, [PANEL], PANEL, threads=threads))
        whole = theirs(lambda: peer.eliminate(x, y, PANEL, COST))
        row(job, timing, "RFE, same ranker and step", whole, target="5×")
        if whole:
            subset = x[:, cfs.search(cfs.symmetrical_uncertainty(x, y), PANEL)]
            given = f"the same, handed our CFS's {subset.shape[1]} for nothing"
            row(job, timing, given, theirs(lambda: peer.eliminate(subset, y, PANEL, COST)))
    return searched


def cuml_search(x, y, train) -> Timing:
    """One inner fit in the middle of the grid, charged for all 27 and the refit."""
    library = Library("cuml")
    svc = library.svc(10, "rbf", 0.5 / x.shape[1])
    data = library.array(x[train]), library.array(y[train].astype(np.int32))
    return Timing(28 * best(lambda: svc.fit(*data), 2).seconds)


def tenfold(xp) -> None:
    """Ten times the paper's samples: on a CPU, a pair of classes at a time."""
    made = simulate(2300, cancers=PAPER)
    labels = pd.factorize(made.metadata["cancer_type"].mask(made.metadata["tissue"] == "normal"))[0]
    fold = Design(labels + 1, np.arange(len(labels)), Scheme(10), 0).everyone()
    x = xp.asarray(prepare(to_log_rpm(made.counts.fillna(0).to_numpy()), fold.labels)[1])
    splits = inner_splits(fold, 3)
    with one_blas_thread():
        timing = best(lambda: fit_svm(x, fold.labels, splits, threads=cores()), 1)
    row(f"3 × 3 grid on 3 folds, and refit (simulated, {len(x):,} × {x.shape[1]})", timing)


def diagnosing(counts, metadata, source: str, searched: Timing | None, folder: Path) -> None:
    """Ten folds and a final model. The peer runs one fold, and is charged that time for each."""
    from peers import mirna as peer

    counts.to_csv(table := folder / "counts.tsv", sep="\t", float_format="%.0f")
    metadata.to_csv(samples := folder / "samples.tsv", sep="\t")
    job, repeats = f"({source}, {len(counts):,} samples)", 3 if len(counts) < 1000 else 1
    options = {"metadata": metadata, "cv": 10, "tree": "none", "device": "cpu", **CLASSES}
    ours = best(lambda: oncokit.mirna.diagnose(counts, **options), repeats)
    one = best(lambda: peer.diagnose(counts, metadata), repeats)
    name = "KNNImputer and SVC on precomputed kernels"
    row(f"Diagnose, 10 folds {job}", ours, name, Timing(11 * one.seconds), extrapolated=True)
    words = ["mirna", "diagnose", table, "--metadata", samples, "--cv", 10, "--device", "cpu"]
    words += [f"--{option}={value}" for option, value in CLASSES.items()]
    script = program(sys.executable, peer.__file__, "diagnose", table, samples, repeats=repeats)
    whole = command(*words, "--tree", "none", repeats=repeats)
    title = f"`mirna diagnose --cv 10 --tree none` {job}"
    theirs = Timing(script.seconds + 10 * one.seconds)
    row(title, whole, f"a script of {name}", theirs, target="under 3 GB", extrapolated=True)
    if searched:
        theirs = Timing(10 * searched.seconds)
        row(
            title,
            whole,
            "GridSearchCV, for its fits alone",
            theirs,
            target="10×",
            extrapolated=True,
        )
    row(f"`mirna diagnose --cv 10`, four levels {job}", command(*words, repeats=1))


def predicting(counts, metadata, source: str, folder: Path) -> None:
    """Half of the patients train a model of four levels, which scores the others."""
    from peers import mirna as peer

    new = pd.factorize(metadata["patient"])[0] % 2 == 1
    model = oncokit.mirna.diagnose(counts[~new], metadata=metadata, cv=2, **CLASSES).model
    model.save(folder / "model.oncokit")
    codes = pd.Index(model.classes).get_indexer(metadata["name"][~new])
    fitted = peer.fit_levels(counts[~new], model.arrays["parents"][:, codes])
    (folder / "peer").write_bytes(pickle.dumps(fitted))
    counts[new].to_csv(table := folder / "new.tsv", sep="\t", float_format="%.0f")
    job, name = f"({source}, {new.sum():,} samples)", "KNNImputer, SVC and NearestNeighbors"
    ours = best(lambda: oncokit.predict(model, counts[new]))
    row(f"Predict {job}", ours, name, best(lambda: peer.predict(fitted, counts[new]), 2))
    script = program(sys.executable, peer.__file__, "predict", folder / "peer", table, repeats=2)
    ours = command("predict", folder / "model.oncokit", table)
    row(f"`predict` {job}", ours, f"a script of {name}, with no report", script)


def protocol(counts, metadata, source: str) -> None:
    stages, start = {}, time.perf_counter()
    result = oncokit.mirna.diagnose(
        counts, metadata=metadata, **CLASSES, tree="none", device="gpu",
        progress=lambda stage, *_: stages.setdefault(stage, time.perf_counter()),
    )  # fmt: skip
    stages["Report"] = time.perf_counter()
    result.files()
    marks = [start, *stages.values(), time.perf_counter()]
    row(f"10 × 10 protocol, one level ({source})", Timing(marks[-1] - start), target="60 s")
    spent = zip(["Reading", *stages], np.diff(marks), strict=True)
    print("#", "; ".join(f"{stage} {seconds:.1f} s" for stage, seconds in spent))


if __name__ == "__main__":
    main()

"""`oncokit compare`: each model beside the same search in scikit-learn, and the whole command."""

import tempfile
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import DATA, Timing, best, command, parser, peer_library, row, tries
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

import oncokit
from oncokit.assays.microbiome.candidates import Candidates, Training
from oncokit.assays.microbiome.simulate import simulate
from oncokit.assays.microbiome.transforms import Profiles
from oncokit.compute.devices import cores
from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner
from oncokit.compute.site import Site
from oncokit.learn.engines import Library
from oncokit.learn.forest import TREES
from oncokit.learn.svm import Grid
from oncokit.learn.tuning import LASSO_STEPS, RIDGE_STEPS
from oncokit.validate.loop import Job, cross_validate
from oncokit.validate.splits import Design, Scheme

SHAPES = {"small": (140, 780), "paper": (550, 480), "large": (2000, 1500)}
FOLDS = 10
MODELS = ("ridge", "lasso", "svm", "forest")
FIVE_STUDIES = DATA / "tables/crc-5-cohorts"


def peer(name, training, labels, library):
    """One outer fold of the same search: our candidates and inner folds, on a ready matrix."""
    x = np.ascontiguousarray(training.scaled[0, :, : len(labels)].T)
    if name == "forest":
        forest = library.estimator("ensemble.RandomForestClassifier")
        return lambda: forest(n_estimators=TREES).fit(training.training_abundances(0), labels)
    if name == "svm":
        machine = library.estimator("svm.SVC")()
        grid = {"C": Grid().c, "gamma": np.array(Grid().gamma) / x.var(axis=0).sum()}
        search = GridSearchCV(machine, grid, scoring="roc_auc", cv=training.splits[0])
    else:
        model = library.estimator("linear_model.LogisticRegression")(max_iter=1000)
        costs = RIDGE_STEPS / x.var(axis=0).sum()
        if name == "lasso":
            solver = "newton-cd" if "alpha" in model.get_params() else "liblinear"
            own = {"l1_ratio": 1, "solver": solver}
            model.set_params(**own if library.engine == "sklearn" else {"penalty": "l1"})
            costs = 1 / (np.abs(x.T @ labels).max() * LASSO_STEPS)
        grid = {"C": costs} if "C" in model.get_params() else {"alpha": 1 / costs}
        search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=training.splits[0])
    return lambda: search.fit(x, labels)


def stages(cohort, device):
    """A whole comparison, with the time at which each stage ends."""
    spent, last = defaultdict(float), [time.perf_counter()]

    def progress(stage, done, total):
        spent[stage if done else "between stages"] += time.perf_counter() - last[0]
        last[0] = time.perf_counter()

    oncokit.compare(
        cohort.species, metadata=cohort.metadata, label="diagnosis", case="cancer", cv=FOLDS,
        device=device, progress=progress,
    )  # fmt: skip
    return dict(spent, tables=time.perf_counter() - last[0])


def main():
    options = parser(__doc__).parse_args()
    samples, features = SHAPES[options.size]
    cohort = simulate(samples // 2, samples // 2, features, 2, effect=0.5)
    labels = (cohort.metadata["diagnosis"] == "cancer").to_numpy(np.int64)
    design = Design(labels, np.arange(samples), Scheme(FOLDS), 0)
    profiles, none = Profiles([cohort.species.to_numpy(float)]), np.empty((samples, 0))
    shape, on_cpu = f"{samples:,} × {features:,}, {FOLDS} folds", options.device == "cpu"
    totals, searches, engine = np.zeros(2), 0.0, peer_library(options.device)
    with open_runner(Resources(device=options.device, threads=1)) as runner, threadpool_limits(1):
        for name in MODELS:
            job = Job(Candidates(profiles, none, (name,)), design)
            ours = best(lambda job=job: cross_validate(job, runner), 2)
            if not engine:
                row(f"Tuned {name}, {shape}", ours)
                continue
            fold = design.fold(0)
            training = Training(job.procedure, [fold], Site("cpu"))
            one_fold = best(peer(name, training, fold.labels, Library(engine)), 1 if on_cpu else 2)
            theirs = Timing(FOLDS * one_fold.seconds)
            searches += theirs.seconds
            totals += np.array([ours.seconds, theirs.seconds]) * (name != "forest")
            tool = "RandomForestClassifier" if name == "forest" else "GridSearchCV"
            job_name = f"{name.capitalize().replace('Svm', 'SVM')}, {shape}"
            where = (", one core", "scikit-learn") if on_cpu else ("", "cuML")
            row(job_name + where[0], ours, f"{where[1]} {tool}", theirs, extrapolated=True)
    if on_cpu:
        row(
            f"Ridge, lasso and SVM together, {shape}, one core", Timing(totals[0]),
            "scikit-learn GridSearchCV", Timing(totals[1]), target="10×", extrapolated=True,
        )  # fmt: skip
    if options.size != "large":
        stages(cohort, options.device)
    spent = stages(cohort, options.device)
    row(f"All seven models, {shape}", Timing(sum(spent.values())))
    print("# " + "; ".join(f"{stage} {seconds:.2f} s" for stage, seconds in spent.items()))
    with tempfile.TemporaryDirectory() as folder:
        cohort.species.to_csv(table := Path(folder, "species.tsv"), sep="\t")
        cohort.metadata.to_csv(metadata := Path(folder, "metadata.tsv"), sep="\t")
        whole = command(
            "compare", table, "--metadata", metadata, "--label", "diagnosis", "--case", "cancer",
            "--cv", FOLDS, "--device", options.device, repeats=tries(options.size),
        )  # fmt: skip
    four = Timing(searches / (cores() if on_cpu else 1)) if engine else None
    row("the same: command", whole, "the four peers above, over all cores", four, extrapolated=True)
    if on_cpu and options.size == "paper" and FIVE_STUDIES.is_dir():
        whole = command(
            "compare", FIVE_STUDIES / "species.tsv.gz", "--metadata", FIVE_STUDIES / "metadata.tsv",
            "--label", "study_condition", "--case", "CRC", "--cv", "by:studyID",
            "--device", "cpu", "--threads", 1, repeats=1,
        )  # fmt: skip
        row(
            "`compare` on five studies, with its report, one core", whole,
            "mllabiome 0.2.0, two models (quoted, not rerun)", Timing(73), target="2×",
        )  # fmt: skip


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    main()

"""`oncokit kmers classify`: a validated random forest on markers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from oncokit.assays.kmers import budget, candidates, provenance
from oncokit.assays.kmers.candidates import Candidates
from oncokit.assays.kmers.procedure import MarkerForest, evaluate_split, final_task, split_once
from oncokit.assays.kmers.replication import Comparisons
from oncokit.assays.kmers.samples import home_folder
from oncokit.assays.kmers.tables import model_inputs, value_prints
from oncokit.compute.resources import ComputeOptions
from oncokit.errors import DataError, OncokitError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import MetadataInputs
from oncokit.io.model import Model
from oncokit.io.outcome import define_outcome, find_groups, strata_levels
from oncokit.io.sources import several
from oncokit.io.spelling import counted, letters, of_class
from oncokit.learn.forest import TREES, forest_engine
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.validate import drift
from oncokit.validate.splits import Scheme
from oncokit.validate.study import Evaluation, Protocol, Study, evaluate

_COHORT_COLUMNS = ("cohort", "study", "studyid", "studyname", "dataset", "country")


def classify(
    tables: Any = None,
    *,
    metadata: MetadataInputs = None,
    label: str,
    case: object,
    control: object = (),
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    rank: str | None = None,
    cv: str | int = 10,
    top: int = 70,
    cohort: str | None = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    permutations: int = 0,
    seed: int = 0,
    specificity: float | None = None,
    prevalence: float | None = None,
    depth: str | None = None,
    engine: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Cross-validate a random forest on the `top` markers of each table.

    `tables` are results, run folders or tables of `profile`, and any other tables to pool. Given
    a result or folder of `discover`, or no table, discovery runs within each fold, on the reads
    of the sheet `metadata`. The other options are those of `oncokit kmers classify`.
    """
    tenths, resources = _held_out_tenths(cv), budget.resources_of(compute)
    if tenths and (permutations or specificity):
        raise UsageError(f"--permutations and --specificity need folds, not --cv {cv}.")
    if top < 1:
        raise UsageError(f"--top takes 1 or more, not {top}.")
    protocol = Protocol(
        10 if tenths else cv, group, strata, permutations, seed,
        specificity=specificity, prevalence=prevalence, depth=depth,
    )  # fmt: skip
    given = candidates.load(
        several(tables), top, group, label, metadata=metadata, id=id, features=features,
        where=where, samples_in=samples_in, rank=rank,
        named=[label, *protocol.columns, *filter(None, [cohort])],
    )  # fmt: skip
    if group is None and given.discovery:
        protocol = replace(protocol, group=given.discovery.get("group"))
    try:
        labelled, labels, classes = define_outcome(given.cohort, label, case, control)
        everyone, given = given, given.restricted(labelled)
        study = Study.of(given.cohort, labels, classes, protocol, depth=given.reads)
    except OncokitError as error:
        if not given.excluded:
            raise
        raise DataError(
            f"{error} That is without {counted(len(given.excluded), 'sample')} that took part in "
            "discovery. To use those, give the discovery's run folder in place of the profile."
        ) from error
    study = split_once(study, tenths) if tenths else study
    outcome = {"label": label, "case": as_values(case), "control": as_values(control or ())}
    cohort = cohort or Scheme.parse(protocol.cv).by or _cohort_column(everyone, label)
    settings = outcome | {"where": where} | study.settings | {"cv": str(cv), "top": top}
    settings |= {"cohort": cohort, "engine": engine} | given.settings
    data = study.identity, everyone.identity, given.identity, _places(everyone, cohort).tolist()
    with (
        start_run(
            "kmers classify", settings, given.cohort.inputs, data, resources=resources, out=out,
            force=force,
        ) as run,
        home_folder(run.folder) as home,
    ):  # fmt: skip
        engine = forest_engine(engine, run.runner.device)
        given = given.searched(study, top, home, run.runner, resources)
        if given.found:
            study = replace(study, amounts=study.amounts.of(given.cohort, depth, given.reads))
        values = [
            model_inputs(table.dense(), markers=table.name in given.records)
            for table in given.cohort.tables
        ]
        method = MarkerForest(values, top, engine, given.found)
        evaluation = (evaluate_split if tenths else evaluate)(method, study, run.runner)
        x, columns = method.inputs(study.design.everyone())
        listing, model = given.listing(study, columns), None
        if x.shape[1]:
            (forest,) = run.runner.map("Final model", final_task, evaluation.job, [None])
            details = outcome | {"group": study.group, "rank": rank, "tables": listing}
            arrays = forest | drift.reference(x) | _memory(given, study, x)
            model = Model(
                "kmers", "tree", study.classes, details | evaluation.model_details, arrays
            )
        compared = _comparisons(given if given.found else everyone, study, label, cohort)
        sizes = " and ".join(of_class(n, name) for name, n in reversed(study.class_sizes.items()))
        return run.finish(
            title=f"K-mer classifier: {classes[1]} against {classes[0]}",
            summary=f"A random forest on {given.describe(x.shape[1])} was assessed in {sizes} "
            f"samples by {evaluation.study.describe()}.",
            samples=len(labels),
            features=x.shape[1],
            sections=partial(_sections, evaluation, compared, given.methods(top)),
            engine=engine,
            metrics=evaluation.metrics,
            tables={"predictions": evaluation.predictions.to_frame()}
            | (compared.tables if compared else {})
            | given.tables(study)
            | evaluation.tables,
            warnings=[*given.warnings(study), *evaluation.study.warnings, *evaluation.warnings],
            notes=list(dict.fromkeys([*study.cohort.notes, *given.cohort.notes])),
            model=model,
            extra={"classes": study.class_sizes, "nested": bool(given.found)}
            | {"in_discovery": len(given.excluded)},
        )


def _held_out_tenths(cv: str | int) -> int:
    """3 for `70/30`, and 0 for what is not a single split."""
    if not (match := re.fullmatch(r"\s*(\d+)\s*[/:]\s*(\d+)\s*", str(cv))):
        return 0
    train, test = map(int, match.groups())
    if train + test != 100 or test not in range(10, 60, 10):
        raise UsageError(f"A single split is 90/10, 80/20, 70/30, 60/40 or 50/50, not '{cv}'.")
    return test // 10


def _cohort_column(given: Candidates, label: str) -> str | None:
    names = {letters(name): name for name in given.cohort.annotations.columns if name != label}
    return next((names[name] for name in _COHORT_COLUMNS if name in names), None)


def _places(given: Candidates, column: str | None) -> np.ndarray:
    if column is None:
        return np.full(len(given.cohort.samples), "all samples", object)
    return np.asarray(strata_levels(given.cohort, column), object)


def _memory(given: Candidates, study: Study, x: np.ndarray) -> provenance.Memory:
    """Of the training samples, and of those that found the markers."""
    if given.checksums is None:
        return provenance.remember_prints(study.cohort, study.group, value_prints(x))
    own = provenance.remember_reads(study.cohort, study.group, given.checksums)
    return provenance.merged([own, *filter(None, [given.memory])])


def _comparisons(
    given: Candidates, study: Study, label: str, column: str | None
) -> Comparisons | None:
    cohort = given.cohort
    names, signs, values, index = given.indices(study)
    if index is None:
        return None
    kinds = pd.Series(study.design.labels, study.cohort.samples).reindex(cohort.samples).fillna(2)
    kinds = kinds.to_numpy(int)
    others = np.asarray(strata_levels(cohort, label), object)
    samples = pd.DataFrame(
        {
            "sample": cohort.samples,
            "cohort": _places(given, column),
            "disease": np.where(kinds < 2, np.array(study.classes)[kinds % 2], others),
            "index": index,
            "kind": kinds,
            "group": find_groups(cohort, study.group or "none")[0],
        }
    )
    known = cohort.annotations[label].notna().to_numpy() & ~np.isnan(index)
    if not known.any():
        return None
    return Comparisons(samples[known], values[known], names, signs, study.classes)


def _sections(evaluation: Evaluation, compared: Comparisons | None, origin: str) -> list:
    from oncokit.report.validation import methods_sections, validation_sections

    study = evaluation.study
    performance, *checks = validation_sections(study, evaluation)
    method = f"{origin} A random forest of {TREES} trees was fitted to them."
    own = compared.sections() if compared else []
    return [performance, *own, *checks, *methods_sections(study, evaluation, method)]

"""`oncokit mirna diagnose`: from a table of counts to a validated classifier of cancer types."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from oncokit.assays.mirna import novelty
from oncokit.assays.mirna.baselines import MODELS, Baselines
from oncokit.assays.mirna.expression import Preparation, check_zeros, log_rpm, usable
from oncokit.assays.mirna.findings import Findings
from oncokit.assays.mirna.platforms import only_mirnas
from oncokit.assays.mirna.procedure import Diagnosis, Expression, final_task
from oncokit.assays.mirna.tree import (
    NORMAL,
    TreeInput,
    choose_tree,
    parse_normal,
    pool_normals,
)
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.runner import Runner
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, check_values, value_keys
from oncokit.io.cohort import Cohort, MetadataInputs, TableInputs, load_cohort
from oncokit.io.model import Model
from oncokit.io.outcome import class_labels
from oncokit.io.spelling import counted, listed, value_key
from oncokit.io.table import Table
from oncokit.learn.engines import svm_engine
from oncokit.learn.forest import forest_engine
from oncokit.learn.svm import Grid
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.validate.loop import Job, cross_validate, scatter
from oncokit.validate.provenance import fingerprint, remember
from oncokit.validate.study import Evaluation, Protocol, Study, evaluate

MOST_SAMPLES = 200_000
MOST_CLASSES = 200
_NORMAL_WORDS = ("normal", "solid tissue normal", "adjacent normal", "normal tissue")


def diagnose(
    tables: TableInputs,
    *,
    label: str,
    metadata: MetadataInputs = None,
    normal: str | Mapping[str, object] | None = None,
    tree: TreeInput = "auto",
    select: int | None = None,
    compare: bool = False,
    zeros: str = "keep",
    c: float | Sequence[float] = Grid.c,
    gamma: float | Sequence[float] = Grid.gamma,
    case: object = (),
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    rank: str | None = None,
    cv: str | int = "10x10",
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
    """Classify cancer types from miRNA counts, at each level of a tree, and cross-validate it all.

    The options are those of `oncokit mirna diagnose`. The table and the metadata are paths or
    DataFrames indexed by sample id. With `out`, the run is checkpointed and saved there.
    """
    protocol = Protocol(cv, group, strata, permutations, seed, specificity, prevalence, depth)
    resources, pooled = Resources(**compute), parse_normal(normal)
    grid = Grid(c, gamma)  # type: ignore[arg-type]
    check_zeros(zeros)
    if select is not None and select < 1:
        raise UsageError(f"--select takes the number of miRNAs in the panel, not {select}.")
    cohort = load_cohort(
        tables, metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
        rank=rank, named=[label, *pooled, *protocol.columns],
    )  # fmt: skip
    cohort, labels, classes = _classes(pool_normals(cohort, label, pooled), label, as_values(case))
    table, dropped = (only_table(cohort), []) if features else only_mirnas(only_table(cohort))
    cohort = replace(cohort, tables=(table,)).with_notes(*dropped)
    chosen, notes = choose_tree(tree, classes)
    study = Study.of(cohort, labels, classes, protocol)
    _check_classes(study, label, compare)
    expression, partitions = Expression(log_rpm(table), zeros), chosen.partitions(classes)
    notes += _filter_notes(table, expression.values, labels, select)
    reading = {"features": as_values(features), "where": where}
    settings: dict[str, Any] = {
        "label": label,
        "normal": pooled,
        "levels": list(partitions),
        "select": select,
    }
    settings |= {"compare": compare, "zeros": zeros, "c": grid.c, "gamma": grid.gamma}
    settings |= reading | study.settings | {"engine": engine}
    data = repr((table.features, chosen.paths)), expression.token, study.identity
    with start_run(
        "mirna diagnose", settings, cohort.inputs, data, resources=resources, out=out, force=force
    ) as run:
        runner, used = run.runner, svm_engine(engine, run.runner.device)
        parents = np.stack([codes for _, codes in partitions.values()])
        method = Diagnosis(expression, parents, grid, select, used)
        evaluation = evaluate(method, study, runner)
        job = evaluation.job
        (final,) = runner.map(
            "Final model", final_task, job, [None], needs=method.plan(study.design, "cpu").needs
        )
        others = _baselines(method, evaluation, engine, runner) if compare else {}
        found = Findings(method, evaluation, partitions, final, others)
        details = {
            "label": label,
            "normal": pooled,
            "tree": {"levels": chosen.levels, "paths": chosen.paths},
        }
        return run.finish(
            title=f"Diagnosis from miRNA: {len(classes)} classes",
            summary=found.summary,
            samples=len(labels),
            features=len(table.features),
            warnings=[*study.warnings, *found.warnings, *_unpooled(cohort, label, pooled)],
            notes=[*study.cohort.notes, *notes],
            sections=found.sections,
            engine=used,
            metrics=found.metrics,
            headlines=found.headlines,
            tables=found.tables,
            model=_model(found, details),
            extra={"classes": study.class_sizes, **found.record},
        )


def only_table(cohort: Cohort) -> Table:
    if len(cohort.tables) > 1:
        raise UsageError(
            f"Give one table of miRNAs, not {listed(table.name for table in cohort.tables)}."
        )
    return cohort.tables[0]


def _classes(
    cohort: Cohort, label: str, case: Sequence[str]
) -> tuple[Cohort, np.ndarray, tuple[str, ...]]:
    """Normal tissue comes last among many classes; of two, the case does."""
    cohort, codes, names = class_labels(cohort, label)
    if case and (len(case) > 1 or len(names) != 2):
        raise UsageError(f"--case names one of two classes, and there are {len(names)}.")
    check_values(cohort.annotations[label], case, "--case")
    keys = np.array([value_key(name) for name in names])
    last = keys == value_key(case[0] if case else NORMAL)
    order = np.argsort(last if case or len(names) > 2 else ~last, kind="stable")
    if len(names) == 2 and not case:
        cohort = cohort.with_notes(f"'{names[order[1]]}' is the positive class; --case names it.")
    return cohort, np.argsort(order)[codes], tuple(names[index] for index in order)


def _check_classes(study: Study, label: str, compare: bool) -> None:
    classes, samples = study.classes, len(study.cohort.samples)
    if not 1 < len(classes) <= MOST_CLASSES:
        raise DataError(
            f"'{label}' has {counted(len(classes), 'value')} ({listed(classes, 4)}), and diagnosis "
            f"takes 2 to {MOST_CLASSES} classes. Check --label and --where."
        )
    if samples > MOST_SAMPLES:
        raise DataError(f"{samples:,} samples are past the limit of {MOST_SAMPLES:,}.")
    fewest = 3 if len(classes) == 2 else 2  # two classes must both survive an inner split too
    spread = study.design.groups_per_class
    if rare := [name for name, count in zip(classes, spread, strict=True) if count < fewest]:
        unit = f"values of '{study.group}'" if study.group else "samples"
        raise DataError(
            f"A class needs {fewest} {unit} to be both trained on and held out, and "
            f"{listed(rare)} {'has' if len(rare) == 1 else 'have'} fewer. Add samples, or leave "
            "the class out with --where."
        )
    if compare and min(len(study.design.fold(i).train) for i in range(study.design.folds)) <= len(
        classes
    ):
        raise DataError("--compare needs more training samples than classes. Use more folds.")


def _filter_notes(
    table: Table, values: np.ndarray, labels: np.ndarray, select: int | None
) -> list[str]:
    detected, telling = usable(values, labels)
    if select and select > (kept := int((detected & ~telling).sum())):
        raise UsageError(
            f"--select {select} is more than the {kept:,} miRNAs that pass the filter."
        )
    names = [table.features[j] for j in np.flatnonzero(telling)]
    return [
        f"Dropped {counted(len(names), 'miRNA')} unmeasured throughout a class, whose gaps would "
        f"give the label away: {listed(names, 3)}."
    ] * bool(names)


def _unpooled(cohort: Cohort, label: str, pooled: Mapping[str, Sequence[str]]) -> list[str]:
    """Normal tissue that carries its patient's cancer as a label, as TCGA's does."""
    if pooled or value_key(NORMAL) in value_keys(cohort.annotations[label]):
        return []
    for name, column in cohort.annotations.items():
        if re.search("tissue|sample.?type", name.casefold()):
            found = column[np.isin(value_keys(column), _NORMAL_WORDS)]
            if len(found):
                return [
                    f"{counted(len(found), 'sample')} with {name} '{found.iloc[0]}' went in under "
                    f"a cancer's label. --normal '{name}={found.iloc[0]}' gives them their own."
                ]
    return []


def _baselines(
    method: Diagnosis, evaluation: Evaluation, engine: str, runner: Runner
) -> dict[str, np.ndarray]:
    """Each other model's held-out calls, (repeats, samples)."""
    design = evaluation.job.design
    panels = {design.fold(i).seed: fold["panel"] for i, fold in enumerate(evaluation.summaries)}
    library = "cuml" if engine == "cuml" else "sklearn"
    others = Baselines(method.expression, panels, library, forest_engine(engine, runner.device))
    folds = cross_validate(Job(others, design), runner).summaries
    calls = scatter(design, np.concatenate([fold["calls"] for fold in folds])).astype(np.int64)
    return {name: calls[..., index] for index, name in enumerate(MODELS)}


def _model(found: Findings, details: Mapping[str, Any]) -> Model:
    study, final = found.evaluation.study, found.final
    preparation, names = Preparation.from_arrays(final), study.cohort.tables[0].features
    x = preparation.standardised(preparation.profiles)
    arrays = {
        **{name: a for name, a in final.items() if name.startswith(("mirna_", "level", "panel"))},
        "labels": study.design.labels,
        "parents": found.method.parents,
        **novelty.reference(x, study.design.labels, study.design.groups),
        **remember(study.cohort, study.group, fingerprint(x)),
    }
    details = {
        "task": "diagnosis",
        **details,
        **found.evaluation.model_details,
        "group": study.group,
        "levels": [[level, list(nodes)] for level, (nodes, _) in found.partitions.items()],
        "table": list(names),
        "features": [names[j] for j in preparation.kept],
    }
    return Model("mirna", "kernel", study.classes, details, arrays)

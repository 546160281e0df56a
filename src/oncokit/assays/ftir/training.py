"""`oncokit ftir train`: from labelled spectra to a validated model and its metrics."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.ftir import summary
from oncokit.assays.ftir.committee import PARTS, Voting
from oncokit.assays.ftir.dataset import Dataset, Reading, default_group, load_dataset, sample_images
from oncokit.assays.ftir.findings import Findings
from oncokit.assays.ftir.preprocessing import Preprocessing, split_options
from oncokit.assays.ftir.procedure import BLOCK, MetricAnalysis, final_task
from oncokit.compute.resources import Resources
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.masks import MOST_TISSUES
from oncokit.io.model import Model
from oncokit.io.outcome import class_labels, define_outcome
from oncokit.io.spectra import AxisInput
from oncokit.io.spelling import group_unit, listed
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.validate.loop import Job, cross_validate
from oncokit.validate.provenance import fingerprint, remember
from oncokit.validate.splits import Design, Scheme
from oncokit.validate.study import Evaluation, Protocol, Study, assess, evaluate

FOLDS = 5
MOST_FOLDS = 1000


def train(
    inputs: Any = None,
    *,
    label: str | None = None,
    case: object = (),
    control: object = (),
    metadata: MetadataInputs = None,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    units: str | None = None,
    wavenumbers: AxisInput = None,
    classes: str | Path | Mapping[Any, str] | None = None,
    per_image: int | None = None,
    members: int = Voting.members,
    vote: str = Voting.vote,
    cv: str | int | None = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    permutations: int = 0,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
    **options: Any,
) -> Result:
    """Find each tissue's best ratios of absorbances, and cross-validate their committees.

    The options are those of `oncokit ftir train`; `options` are the fields of `Preprocessing` and
    of `Resources`. `inputs` are files or DataFrames of spectra, or a sheet of cubes and masks.
    """
    steps, compute = split_options(options)
    resources, voting = Resources(**compute), Voting(members, vote)
    protocol = Protocol(FOLDS if cv is None else cv, group, strata, permutations, seed)
    reading = Reading(metadata, id, where, units, wavenumbers, classes, per_image, seed)
    data = load_dataset(inputs, reading, steps, label, [*filter(None, [label]), *protocol.columns])
    data, labels, names = _labelled(data, case, control, reading)
    study = _study(data, labels, names, protocol, choose_folds=cv is None)
    validated = _validated(study)
    method = MetricAnalysis(data.spectra, len(names), voting)
    outcome = {
        "label": data.label,
        "case": as_values(case or ()),
        "control": as_values(control or ()),
    }
    settings = outcome | asdict(steps) | asdict(voting) | study.settings
    settings |= {"where": where, "units": units, "per_image": per_image}
    identity = data.spectra, data.wavenumbers, study.identity
    with start_run(
        "ftir train", settings, data.cohort.inputs, identity,
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        whole = evaluate(method, study, run.runner)
        pooled = None
        if whole.predictions.grouped:
            design = Design(labels, np.arange(len(labels)), Scheme(FOLDS), study.design.seed)
            job = Job(replace(method, yardstick=False), design)
            pooled = cross_validate(job, run.runner).probabilities.argmax(axis=2)
        (final,) = run.runner.map("Final model", final_task, whole.job, [None])
        evaluation = _of_classes(whole, validated)
        found = Findings(data, study, evaluation, validated, final, pooled)
        return run.finish(
            title=f"FTIR metric analysis of {len(names)} classes",
            summary=summary.opening(found),
            samples=len(labels),
            features=len(data.wavenumbers),
            sections=partial(summary.sections, found, steps, voting),
            metrics=evaluation.metrics | found.comparisons,
            headlines=summary.HEADLINES,
            tables=found.tables | evaluation.tables,
            warnings=summary.warnings(found),
            notes=study.cohort.notes,
            model=_model(data, study, final, steps, outcome | evaluation.model_details, found),
            extra={
                "classes": study.class_sizes,
                "not_validated": found.not_validated,
                "masked": data.masked,
            },
        )


def _labelled(
    data: Dataset, case: object, control: object, reading: Reading
) -> tuple[Dataset, np.ndarray, tuple[str, ...]]:
    columns = data.cohort.annotations.columns
    if data.label is None:
        raise UsageError(
            f"Name the column of classes with --label: {listed(columns)}."
            if len(columns)
            else "These spectra have no labels. Give them with --metadata and --label."
        )
    names: tuple[str, ...]
    if as_values(case or ()) or as_values(control or ()):
        cohort, labels, names = define_outcome(data.cohort, data.label, case, control)
    else:
        cohort, labels, names = class_labels(data.cohort, data.label)
        if len(names) == 2:
            cohort = cohort.with_notes(f"'{names[1]}' counts as the case; --case changes this.")
    if not 2 <= len(names) <= MOST_TISSUES:
        raise DataError(
            f"'{data.label}' holds {listed(names)}, and the analysis takes 2 to {MOST_TISSUES} "
            "classes. Check --label."
        )
    data = data.within(cohort)
    if not (keep := sample_images(data, labels, reading)).all():
        note = f"Drew {keep.sum():,} of {len(keep):,} spectra, equally by image; see --per-image."
        data = data.within(cohort.take(keep).with_notes(note))
    return data, labels[keep].astype(np.int64), names


def _study(
    data: Dataset,
    labels: np.ndarray,
    names: Sequence[str],
    protocol: Protocol,
    *,
    choose_folds: bool,
) -> Study:
    """Spectra of one specimen are near copies, so the user must say if they may be split."""
    cohort, group = data.cohort, protocol.group
    if group is None:
        if (group := default_group(cohort, data.label)) is None:
            raise UsageError(
                "Nothing says which spectra come from one patient or image, and spectra of one "
                "specimen on both sides of a split would inflate every figure. Name that column "
                f"with --group (from {listed(cohort.annotations.columns)}), or give --group "
                "none for the paper's pooled protocol."
            )
        cohort = cohort.with_notes(
            f"Folds keep each value of '{group}' whole; --group none pools the spectra, as the "
            "paper does."
        )
    if group in cohort.annotations:
        column = cohort.annotations[group]
        if column.isna().any():
            raise DataError(
                f"'{group}' is empty for {listed(column.index[column.isna()], 4)}, so they could "
                "not be kept with their own patient or image. Fill it in, or choose another "
                "--group."
            )
        if choose_folds and 1 < (count := column.nunique()) < FOLDS:
            protocol = replace(protocol, cv=count)
    study = Study.of(cohort, labels, names, replace(protocol, group=group))
    if len(study.design) > MOST_FOLDS:
        raise UsageError(
            f"--cv {protocol.cv} makes {len(study.design):,} folds; the limit is {MOST_FOLDS:,}."
        )
    return study


def _validated(study: Study) -> np.ndarray:
    """Which classes every fold trains on."""
    design, count = study.design, len(study.classes)
    trained = [np.bincount(design.fold(i).labels, minlength=count) > 0 for i in range(len(design))]
    validated = np.all(trained, axis=0)
    if validated.sum() < 2:
        lone = [name for name, ok in zip(study.classes, validated, strict=True) if not ok]
        raise DataError(
            f"Each of {listed(lone)} lies within one fold of {study.describe()}, which leaves "
            "nothing to validate. Add patients or images, name another --group, or give --group "
            "none for the paper's pooled protocol."
        )
    return validated


def _of_classes(evaluation: Evaluation, validated: np.ndarray) -> Evaluation:
    """Without the spectra of classes that the fold which held them out had never seen."""
    if validated.all():
        return evaluation
    study, design = evaluation.study, evaluation.study.design
    keep = validated[design.labels]
    studies = None if design.studies is None else design.studies[keep]
    study = replace(
        study,
        cohort=study.cohort.take(keep),
        design=replace(
            design, labels=design.labels[keep], groups=design.groups[keep], studies=studies
        ),
        strata={name: levels[keep] for name, levels in study.strata.items()},
    )
    predictions = evaluation.predictions.subset(keep)
    tested = {name: p for name, p in evaluation.metrics.items() if name == "permutation_p"}
    metrics = assess(predictions, None, study.protocol.seed) | tested
    return replace(evaluation, predictions=predictions, metrics=metrics, study=study)


def fingerprints(spectra: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Of what sets each spectrum apart, since all of them look alike."""
    blocks = (spectra[:, at : at + BLOCK] for at in range(0, spectra.shape[1], BLOCK))
    return np.vstack([fingerprint((block - mean[:, None]).T) for block in blocks], dtype=np.float32)


def _model(
    data: Dataset, study: Study, final: Arrays, steps: Preprocessing, details: dict, found: Findings
) -> Model:
    mean = data.spectra.mean(axis=1)
    arrays = {name: final[name] for name in PARTS} | {"wavenumbers": data.wavenumbers, "mean": mean}
    # A spectrum's id is only its place in a file, so the model remembers groups alone.
    annotations = study.cohort.annotations
    units = annotations[[name for name in annotations if name == study.group or group_unit(name)]]
    groups = Cohort((hashlib.sha256(mean).hexdigest(),), (), units.drop_duplicates())
    arrays |= remember(groups, study.group, fingerprints(data.spectra, mean))
    details |= {
        "group": study.group,
        "preprocessing": asdict(steps),
        "cubes": list(data.cubes.values()),
        "not_validated": found.not_validated,
    }
    return Model("ftir", "ratio", study.classes, details, arrays)

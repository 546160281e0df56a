"""From any model's scores on a new cohort to a result, with a validation where there are labels."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.compute.resources import Resources
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.model import Model
from oncokit.io.outcome import class_labels, define_outcome, find_groups, strata_levels
from oncokit.io.spelling import counted, listed, value_key
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate
from oncokit.validate.performance import measure
from oncokit.validate.predictions import Predictions
from oncokit.validate.provenance import Overlap, overlap

if TYPE_CHECKING:
    from oncokit.report.frame import Section


@dataclass(frozen=True)
class Labels:
    """The options that turn scoring into validation. Classes default to the model's."""

    label: str | None = None
    case: object = ()
    control: object = ()
    group: str | None = None
    strata: str | Sequence[str] = ()
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("case", "control", "strata"):
            value = getattr(self, name)
            object.__setattr__(self, name, as_values(() if value is None else value))
        if self.label is None and (self.case or self.control or self.strata):
            raise UsageError("--case, --control and --strata need --label.")

    @property
    def columns(self) -> list[str]:
        group = None if str(self.group).lower() == "none" else self.group
        return [name for name in (self.label, group, *self.strata) if name]


@dataclass(frozen=True, eq=False)
class Scores:
    """What an assay makes of a cohort. `features` counts the model's that were found."""

    probabilities: np.ndarray  # (samples, classes)
    fingerprints: np.ndarray
    features: int
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


def report_scores(
    model: Model,
    cohort: Cohort,
    scores: Scores,
    labels: Labels,
    settings: Mapping[str, Any],
    out: str | Path | None,
    force: bool,
) -> Result:
    """Every sample is scored. Those that training saw are left out of the metrics."""
    groups, group, note = find_groups(cohort, labels.group)
    seen = overlap(model.arrays, cohort, group or model.details.get("group"), scores.fingerprints)
    truth, notes = _truth(model, cohort, labels)
    everyone = Predictions(
        cohort.samples, model.classes, np.maximum(truth, 0), pd.factorize(groups)[0],
        scores.probabilities[None], np.zeros((1, len(truth)), int),
        refitted=False, threshold=model.details.get("threshold", 0.5),
    )  # fmt: skip
    frame = everyone.to_frame().assign(in_training=seen.trained_on)
    frame["label"] = frame["label"].where(truth >= 0)
    valid = (truth >= 0) & ~seen.trained_on
    validated = everyone.subset(valid) if valid.any() else None
    metrics = measure(validated, seed=labels.seed) if validated else {}
    strata = {name: strata_levels(cohort.take(valid), name) for name in labels.strata if validated}
    digest = hashlib.sha256(model.to_bytes()).hexdigest()
    settings = {**settings, **vars(labels), "group": group, "model_sha256": digest}
    data = frame.to_csv(), repr(strata)
    summary = f"Scored {counted(len(truth), 'sample')} with a fixed {model.assay} model."
    if labels.label:
        summary += (
            f" {valid.sum():,} of them have a label and are new to the model, and validate it."
        )
    resources = Resources(device="cpu")
    with start_run(
        "predict", settings, cohort.inputs, data, resources=resources, out=out, force=force
    ) as run:
        return run.finish(
            title="Validation on a new cohort" if validated else "Scores of new samples",
            summary=summary,
            samples=len(truth),
            features=scores.features,
            sections=partial(_sections, everyone, validated, metrics, strata, labels.seed),
            metrics=metrics,
            tables={"predictions": frame},
            warnings=[*scores.warnings, *_overlap_warnings(cohort, seen)],
            notes=[*notes, *([note] if note else []), *scores.notes],
            extra={"validated": int(valid.sum()), "in_training": int(seen.trained_on.sum())},
        )


def _truth(model: Model, cohort: Cohort, labels: Labels) -> tuple[np.ndarray, Sequence[str]]:
    """Each sample's class in the model, or -1; and the cohort's notes."""
    truth = np.full(len(cohort.samples), -1)
    if labels.label is None:
        return truth, cohort.notes
    if len(model.classes) == 2:
        case, control = _outcome(model, cohort, labels)
        kept, codes, _ = define_outcome(cohort, labels.label, case, control, both=False)
    else:
        kept, found, names = class_labels(cohort, labels.label)
        known = {value_key(name): index for index, name in enumerate(model.classes)}
        codes = np.array([known.get(value_key(name), -1) for name in names])[found]
        if unknown := [name for name in names if value_key(name) not in known]:
            kept = kept.with_notes(f"The model has no class {listed(unknown)}; not validated.")
    truth[pd.Index(cohort.samples).get_indexer(kept.samples)] = codes
    return truth, kept.notes


def _outcome(model: Model, cohort: Cohort, labels: Labels) -> tuple[object, object]:
    """The values of cases and controls. An unfamiliar value is never assumed to be a control."""
    present = set(value_keys(cohort.annotations[labels.label])) - {""}
    case = labels.case or model.details.get("case") or [model.classes[1]]
    usual = model.details.get("control") or [model.classes[0]]
    has_cases = not present.isdisjoint(map(value_key, as_values(case)))
    control = labels.control or [name for name in usual if value_key(name) in present]
    control = [c for c in as_values(control) if labels.control or c not in as_values(case)]
    strangers = present.difference(map(value_key, [*as_values(case), *control]))
    # Someone who names an absent case, beside one other value, means a cohort of controls.
    if (
        strangers
        and not has_cases
        and not labels.control
        and not (labels.case and len(present) == 1)
    ):
        raise DataError(
            f"The model's case is {listed(as_values(case))}, but '{labels.label}' holds "
            f"{listed(sorted(cohort.annotations[labels.label].dropna().unique()))}. Say which is "
            "which with --case and --control."
        )
    return case, control


def _overlap_warnings(cohort: Cohort, seen: Overlap) -> list[str]:
    left_out = "They are scored, and left out of the validation"
    kinds = (
        (seen.same_sample, "had the same data as a training sample", left_out),
        (seen.same_group, "came from a patient or group that training saw", left_out),
        (seen.similar_id, "had an id like one in training", "Check that they are other people"),
    )
    samples = np.array(cohort.samples, dtype=object)
    return [
        f"{counted(int(mask.sum()), 'sample')} {what}: {listed(samples[mask], 4)}. {then}."
        for mask, what, then in kinds
        if mask.any()
    ]


def _sections(
    everyone: Predictions,
    validated: Predictions | None,
    metrics: Mapping[str, Estimate],
    strata: Mapping[str, pd.Categorical],
    seed: int,
) -> list["Section"]:
    from oncokit.report.sections import calls_section, performance_section, scores_section
    from oncokit.report.strata import strata_section

    if validated is not None:
        return [
            performance_section(validated, metrics, seed),
            strata_section(validated, strata, paired=validated.grouped, seed=seed),
        ]
    if not everyone.binary:
        return [calls_section(everyone)]
    case = everyone.classes[1]
    return [scores_section(everyone.samples, everyone.scores[0], case, everyone.threshold)]

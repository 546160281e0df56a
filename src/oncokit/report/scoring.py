"""From any model's scores on a new cohort to a result, with a validation where there are labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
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
from oncokit.io.spelling import counted, listed, of_class, value_key
from oncokit.io.table import Matrix
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate, score_text
from oncokit.validate import confounding, subgroups, thresholds
from oncokit.validate.calibration import check_prevalence
from oncokit.validate.depth import Amounts
from oncokit.validate.drift import Drift, drift
from oncokit.validate.predictions import Predictions
from oncokit.validate.provenance import Overlap, overlap
from oncokit.validate.study import assess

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
    prevalence: float | None = None
    depth: str | None = None

    def __post_init__(self) -> None:
        for name in ("case", "control", "strata"):
            value = getattr(self, name)
            object.__setattr__(self, name, as_values(() if value is None else value))
        if self.label is None and (self.case or self.control or self.strata or self.prevalence):
            raise UsageError("--case, --control, --strata and --prevalence need --label.")
        check_prevalence(self.prevalence)

    @property
    def columns(self) -> list[str]:
        group = None if str(self.group).lower() == "none" else self.group
        return [name for name in (self.label, group, *self.strata, self.depth) if name]


@dataclass(frozen=True, eq=False)
class Scores:
    """What an assay makes of a cohort. `features` counts the model's that were found.

    `inputs` are the features whose training values went to `drift.reference`. `depth` is each
    sample's number of reads, where the tables' totals do not give it. Without `counts`,
    those totals cannot show that a sample is nearly empty. `unlike` marks samples that the assay's
    own warnings already call unlike training, and `known` those whose source it recognises.
    """

    probabilities: np.ndarray  # (samples, classes)
    fingerprints: np.ndarray
    features: int
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    inputs: "Matrix | None" = None
    depth: np.ndarray | None = None
    counts: bool = True
    unlike: np.ndarray | None = None
    known: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class _Validation:
    """The samples that have a label and are new to the model."""

    model: Model
    cohort: Cohort
    predictions: Predictions
    depths: Mapping[str, np.ndarray]
    labels: Labels

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return assess(self.predictions, self.labels.prevalence, self.labels.seed)

    @cached_property
    def strata(self) -> dict[str, pd.Categorical]:
        return {name: strata_levels(self.cohort, name) for name in self.labels.strata}

    @cached_property
    def by_strata(self) -> subgroups.Subgroups:
        return subgroups.by_column(self.predictions, self.strata, self.labels.seed)

    @cached_property
    def checks(self) -> list[confounding.Check]:
        columns = self.strata | confounding.technical_columns(self.cohort, self.model.classes)
        columns.pop(self.labels.label or "", None)
        return confounding.confounding(self.predictions, columns, self.depths, self.labels.seed)

    @property
    def warnings(self) -> list[str]:
        area = self.metrics.get("auc")
        chance = area is not None and area.low is not None and area.low <= 0.5
        return [
            *["The AUC's interval does not lie above chance."] * chance,
            *confounding.warnings(self.checks, self.predictions.binary),
            *thresholds.warnings(self.predictions, self.metrics),
        ]


def check_absent(absent: str) -> None:
    """`--absent` says what a model's feature is when the input does not list it."""
    if absent not in ("zero", "unmeasured"):
        raise UsageError(f"--absent is 'zero' or 'unmeasured', not '{absent}'.")


def report_scores(
    model: Model,
    cohort: Cohort,
    scores: Scores,
    labels: Labels,
    settings: Mapping[str, Any],
    out: str | Path | None,
    force: bool,
    *,
    sections: Callable[[], Sequence["Section"]] = tuple,
    tables: Mapping[str, pd.DataFrame] | None = None,
    columns: Mapping[str, Any] | None = None,
    label_notes: Sequence[str] | None = None,
) -> Result:
    """Every sample is scored. Those that training saw are left out of the metrics.

    An assay may add `sections` to the report, `tables` to the folder, and `columns`, in the
    cohort's order, to predictions.tsv. Its `label_notes` replace the note on samples with no label.
    """
    if labels.prevalence and len(model.classes) > 2:
        raise UsageError(f"--prevalence needs two classes, and the model has {len(model.classes)}.")
    groups, group, note = find_groups(cohort, labels.group)
    unit = group or model.details.get("group")
    seen = overlap(dict(model.arrays), cohort, unit, scores.fingerprints, scores.known)
    truth, notes = _truth(model, cohort, labels, name_unlabelled=label_notes is None)
    everyone = Predictions(
        cohort.samples, model.classes, np.maximum(truth, 0), pd.factorize(groups)[0],
        scores.probabilities[None], np.zeros((1, len(truth)), int),
        refitted=False, threshold=model.details.get("threshold", 0.5),
        specificity=model.details.get("specificity"),
    )  # fmt: skip
    frame = everyone.to_frame().assign(in_training=seen.trained_on)
    frame["label"] = frame["label"].where(truth >= 0)
    amounts = Amounts.of(cohort, labels.depth, scores.depth, counts=scores.counts)
    typical = model.details.get("typical")
    frame["near_empty"] = amounts.flagged(typical)
    if apart := drift(model.arrays, scores.inputs, scores.fingerprints):
        frame = frame.assign(distance=apart.distances, outlier=apart.outliers)
    frame = frame.assign(**(columns or {}))
    valid = (truth >= 0) & ~seen.trained_on
    validated, found = None, {"predictions": frame}
    if valid.any():
        depths = {name: depth[valid] for name, depth in amounts.depths.items()}
        known = replace(cohort, tables=()).take(valid)
        validated = _Validation(model, known, everyone.subset(valid), depths, labels)
        if validated.checks:
            found["confounding"] = confounding.to_frame(validated.checks)
        if validated.by_strata:
            found["subgroups"] = subgroups.to_frame(validated.by_strata)
    settings = {**settings, **vars(labels), "group": group, "model_sha256": model.sha256}
    strata = validated and [list(levels) for levels in validated.strata.values()]
    data = [table.to_csv() for table in found.values()], repr(strata)
    summary = f"Scored {counted(len(truth), 'sample')} with a fixed {model.assay} model."
    if labels.label:
        summary += (
            f" {valid.sum():,} of them have a label and are new to the model, and validate it."
        )
    elif len(truth) == 1:
        call, score = frame["predicted"][0], score_text(everyone.scores.item())
        summary += f" '{cohort.samples[0]}' is called {call}, with a score of {score}."
    else:
        calls = frame["predicted"].value_counts()
        summary += f" Calls: {', '.join(of_class(n, name) for name, n in calls.head(6).items())}"
        summary += " and others." if len(calls) > 6 else "."
    warnings = [
        *scores.warnings,
        *_overlap_warnings(cohort, seen),
        *(validated.warnings if validated else ()),
        *amounts.warnings(typical),
        *(apart.warnings(cohort.samples, scores.unlike) if apart else ()),
    ]
    resources = Resources(device="cpu")
    with start_run(
        "predict", settings, cohort.inputs, data, resources=resources, out=out, force=force
    ) as run:
        return run.finish(
            title="Validation on a new cohort" if validated else "Scores of new samples",
            summary=summary,
            samples=len(truth),
            features=scores.features,
            sections=partial(_sections, model, everyone, validated, amounts, apart, sections),
            metrics=validated.metrics if validated else {},
            tables=found | dict(tables or {}),
            warnings=warnings,
            notes=[*notes, *([note] if note else []), *scores.notes, *(label_notes or ())],
            extra={
                "validated": int(valid.sum()),
                "in_training": int(seen.trained_on.sum()),
                "drift": apart and apart.record(),
            },
        )


def _truth(
    model: Model, cohort: Cohort, labels: Labels, *, name_unlabelled: bool
) -> tuple[np.ndarray, Sequence[str]]:
    """Each sample's class in the model, or -1; and the cohort's notes."""
    truth = np.full(len(cohort.samples), -1)
    if labels.label is None:
        return truth, cohort.notes
    samples = pd.Index(cohort.samples)
    if not name_unlabelled:
        cohort = cohort.take(cohort.annotations[labels.label].notna().to_numpy())
    if len(model.classes) == 2:
        case, control = _outcome(model, cohort, labels)
        kept, codes, _ = define_outcome(cohort, labels.label, case, control, both=False)
    else:
        kept, found, names = class_labels(cohort, labels.label)
        known = {value_key(name): index for index, name in enumerate(model.classes)}
        codes = np.array([known.get(value_key(name), -1) for name in names])[found]
        if unknown := [name for name in names if value_key(name) not in known]:
            kept = kept.with_notes(f"The model has no class {listed(unknown)}; not validated.")
    truth[samples.get_indexer(kept.samples)] = codes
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
    model: Model,
    everyone: Predictions,
    validated: _Validation | None,
    amounts: Amounts,
    apart: Drift | None,
    own: Callable[[], Sequence["Section"]],
) -> list["Section"]:
    from oncokit.report import sections
    from oncokit.report.calibration import calibration_section
    from oncokit.report.confounding import confounding_section, near_empty_blocks
    from oncokit.report.drift import drift_section
    from oncokit.report.frame import Section
    from oncokit.report.methods import write_up
    from oncokit.report.strata import strata_section

    typical, distances = model.details.get("typical"), drift_section(apart, everyone.samples)
    empty = Section("Nearly empty samples", near_empty_blocks(amounts, typical))
    if validated is None:
        scores = everyone.samples, everyone.scores[0], everyone.classes[1], everyone.threshold
        first = (
            sections.scores_section(*scores)
            if everyone.binary
            else sections.calls_section(everyone)
        )
        return [first, *own(), distances, empty]
    predictions, metrics, labels = validated.predictions, validated.metrics, validated.labels
    opening = (
        f"A fixed {model.assay} model scored each sample by itself, with nothing refitted or "
        "recalibrated. Samples that shared data or a patient with the training cohort were left "
        "out of the validation."
    )
    answers = {"12f, 12g": opening} | ({"16, 20c": f"See {distances.title}."} if apart else {})
    prevalence, trained_at = labels.prevalence, model.details.get("share_of_cases")
    return [
        sections.performance_section(predictions, metrics, labels.seed),
        strata_section(
            predictions, validated.strata, predictions.grouped, seed=labels.seed,
            measured=validated.by_strata,
        ),
        *own(),
        distances,
        confounding_section(validated.checks, predictions.binary, amounts, typical)
        if validated.checks
        else empty,
        calibration_section(predictions, metrics, prevalence, labels.seed, trained_at),
        *write_up(
            opening, predictions, metrics, validated.checks, strata=list(validated.strata),
            prevalence=prevalence, seed=labels.seed, answers=answers,
        ),
    ]  # fmt: skip

"""A labelled cohort with its groups, strata and folds: what every classifier starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, column_of, spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.outcome import find_groups, strata_levels
from oncokit.io.spelling import counted, listed
from oncokit.stats.estimate import Estimate
from oncokit.validate import calibration, confounding, subgroups, thresholds
from oncokit.validate.depth import Amounts
from oncokit.validate.loop import Job, Procedure, cross_validate
from oncokit.validate.performance import measure
from oncokit.validate.permutation import MOST_PERMUTATIONS, PermutationTest, permutation_test
from oncokit.validate.predictions import Predictions
from oncokit.validate.provenance import copies
from oncokit.validate.splits import Design, Scheme, seed_for

_FEW = 10


@dataclass(frozen=True)
class Protocol:
    """The options that say how a classifier is validated."""

    cv: str | int
    group: str | None = None
    strata: str | Sequence[str] = ()
    permutations: int = 0
    seed: int = 0
    specificity: float | None = None
    prevalence: float | None = None
    depth: str | None = None

    def __post_init__(self) -> None:
        Scheme.parse(self.cv)
        object.__setattr__(self, "strata", tuple(dict.fromkeys(as_values(self.strata or ()))))
        if not 0 <= self.permutations <= MOST_PERMUTATIONS:
            raise UsageError(
                f"--permutations takes 0 to {MOST_PERMUTATIONS:,}, not {self.permutations:,}."
            )
        if self.specificity is not None and not 0 < self.specificity < 1:
            raise UsageError(
                f"--specificity is between 0 and 1, such as 0.95, not {self.specificity}."
            )
        calibration.check_prevalence(self.prevalence)

    @property
    def columns(self) -> list[str]:
        """The annotations that these options name."""
        group = None if str(self.group).lower() == "none" else self.group
        named = group, Scheme.parse(self.cv).by, *self.strata, self.depth
        return [name for name in named if name]


@dataclass(frozen=True, eq=False)
class Study:
    """`group` is the column that groups the samples, or None where there is none."""

    cohort: Cohort
    classes: tuple[str, ...]
    protocol: Protocol
    design: Design
    group: str | None
    studies: tuple[str, ...]
    strata: dict[str, pd.Categorical]
    amounts: Amounts

    @classmethod
    def of(
        cls, cohort: Cohort, labels: np.ndarray, classes: Sequence[str], protocol: Protocol,
        depth: np.ndarray | None = None, *, counts: bool = True,
    ) -> "Study":  # fmt: skip
        """Checks that the cohort can be validated this way.

        `depth` is each sample's number of reads, where the tables' totals do not give it.
        Without `counts`, the totals cannot show that a sample is nearly empty.
        """
        if len(classes) > 2 and (protocol.specificity or protocol.prevalence):
            raise UsageError(
                f"--specificity and --prevalence need two classes, and there are {len(classes)}."
            )
        scheme = Scheme.parse(protocol.cv)
        ids, group, note = find_groups(cohort, protocol.group)
        names: tuple[str, ...] = ()
        studies = None
        if scheme.by:
            column = column_of(cohort.annotations, scheme.by)
            if column.isna().any():
                raise DataError(
                    f"--cv by:{scheme.by}: no value for {listed(column.index[column.isna()])}. "
                    "Fill them in, or leave those samples out with --where."
                )
            keys, studies = np.unique(value_keys(column), return_inverse=True)
            names = tuple(map(spellings(column).__getitem__, keys))
        seed = seed_for(protocol.seed, cohort.samples)
        groups = pd.factorize(ids)[0]
        if (protocol.group or "").lower() != "none":
            cohort, groups = _with_copies_joined(cohort, groups)
        design = Design(labels.astype(np.int64), groups, scheme, seed, studies)
        design.check(classes, names)
        if protocol.specificity:
            thresholds.check_design(design, classes)
        strata = {name: strata_levels(cohort, name) for name in protocol.strata}
        cohort = cohort.with_notes(note) if note else cohort
        amounts = Amounts.of(cohort, protocol.depth, depth, counts=counts)
        return cls(cohort, tuple(classes), protocol, design, group, names, strata, amounts)

    @property
    def depths(self) -> dict[str, np.ndarray]:
        return self.amounts.depths

    @cached_property
    def suspects(self) -> dict[str, pd.Categorical]:
        """The columns to check for confounding. One that is held out by --cv cannot confound."""
        columns = self.strata | confounding.technical_columns(self.cohort, self.classes)
        return {k: v for k, v in columns.items() if k != self.design.scheme.by}

    @property
    def settings(self) -> dict[str, Any]:
        """The protocol as it was applied, for results.json."""
        return vars(self.protocol) | {"cv": str(self.protocol.cv), "group": self.group}

    @property
    def identity(self) -> object:
        """Everything here that can change a result, for the run's key."""
        design = self.design
        strata = [
            list(map(str, levels)) for levels in (*self.strata.values(), *self.suspects.values())
        ]
        return (
            repr((self.cohort.samples, self.classes, strata)),
            design.labels,
            design.groups,
            design.studies,
            self.depths,
        )

    @property
    def class_sizes(self) -> dict[str, int]:
        sizes = np.bincount(self.design.labels, minlength=len(self.classes)).tolist()
        return dict(zip(self.classes, sizes, strict=True))

    @property
    def warnings(self) -> list[str]:
        """What the protocol does to the figures."""
        found = []
        scheme = self.design.scheme
        if not (scheme.rebalanced or scheme.by):
            found.append(
                "--cv loo-plain is the paper's protocol. Holding out a case tips training towards "
                "controls, so its AUC is biased low; --cv loo corrects that."
            )
        if self.group is None and (ignored := find_groups(self.cohort, None)[1]):
            found.append(
                f"--group none lets samples of one '{ignored}' fall on both sides of a split, so "
                "these figures overstate how well new people would be classified."
            )
        if len(self.classes) == 2 and (least := self.design.groups_per_class.min()) < _FEW:
            unit = "groups" if self.group else "samples"
            found.append(f"One class has only {least} {unit}, so every figure is very uncertain.")
        elif len(self.classes) > 2 and (count := self.design.groups.max() + 1) < _FEW:
            found.append(f"There are only {count} groups, so every figure is very uncertain.")
        if target := self.protocol.specificity:
            controls = thresholds.training_controls(self.design)
            if controls < (needed := thresholds.controls_needed(target)):
                found.append(
                    f"A specificity of {target:g} takes {needed:,} controls in training, and a "
                    f"fold has {controls:,}. The threshold is the highest control's score, which "
                    f"gives about {controls / (controls + 1):.3f}."
                )
        return found + self.amounts.warnings()

    def methods(self) -> str:
        """The validation, in sentences for a paper."""
        scheme = self.design.scheme
        text = f"Performance was estimated by {self.describe()}."
        if scheme.rebalanced and len(self.classes) == 2:
            text += (
                " Where folds differed in their class counts, training samples were dropped at "
                "random to match them, which counters the bias of pooling folds."
            )
        if target := self.protocol.specificity:
            text += (
                f" Each fold's threshold was set for a specificity of {target:g} on the controls' "
                "held-out scores in an inner cross-validation of its training part; the final "
                "model's was set on those of the outer one."
            )
        elif len(self.classes) == 2:
            text += " A score above 0.5, a threshold fixed in advance, was a positive call."
        if self.protocol.permutations:
            text += (
                f" The whole procedure was rerun on {self.protocol.permutations:,} permutations of "
                "the labels."
            )
        return text

    def describe(self) -> str:
        """Such as `rebalanced leave-one-out cross-validation`."""
        scheme = self.design.scheme
        if self.group and (scheme.folds or scheme.by):
            return f"{scheme.describe()}, grouped by {self.group}"
        return scheme.describe(self.group or "sample")

    def predictions(self, probabilities: np.ndarray) -> Predictions:
        design = self.design
        studies = None if design.studies is None else np.array(self.studies)[design.studies]
        return Predictions(
            self.cohort.samples, self.classes, design.labels, design.groups,
            probabilities, design.assignment, studies,
        )  # fmt: skip


def _with_copies_joined(cohort: Cohort, groups: np.ndarray) -> tuple[Cohort, np.ndarray]:
    """One sample under two ids would be scored by a model that was trained on it."""
    first = copies(cohort)
    if not len(apart := np.flatnonzero(groups != groups[first])):
        return cohort, groups
    from scipy.sparse import coo_array, csgraph

    links = coo_array((apart + 1, (groups[apart], groups[first[apart]])), (groups.max() + 1,) * 2)
    joined = csgraph.connected_components(links, directed=False)[1][groups]
    pairs = (f"{cohort.samples[index]} = {cohort.samples[first[index]]}" for index in apart)
    note = (
        f"Found {counted(len(apart), 'sample')} with the same values as another: {listed(pairs, 3)}"
        ". Such copies stay on one side of every split, and count once in the intervals."
    )
    return cohort.with_notes(note), pd.factorize(joined)[0]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a procedure did. `summaries` has one entry for each fold of each repeat."""

    job: Job
    predictions: Predictions
    metrics: dict[str, Estimate]
    summaries: list[Arrays]
    permutations: PermutationTest | None
    study: Study

    @cached_property
    def checks(self) -> list[confounding.Check]:
        """How far each of the study's suspect columns, and depth, could explain the result."""
        study = self.study
        seed = study.protocol.seed
        return confounding.confounding(self.predictions, study.suspects, study.depths, seed)

    @cached_property
    def by_strata(self) -> subgroups.Subgroups:
        return subgroups.by_column(self.predictions, self.study.strata, self.study.protocol.seed)

    @property
    def model_details(self) -> dict[str, Any]:
        """What the final model must keep for `predict`, to go among its details."""
        details: dict[str, Any] = {"typical": self.study.amounts.medians}
        if (predictions := self.predictions).binary:
            details["threshold"] = predictions.threshold
            details["specificity"] = predictions.specificity
            details["share_of_cases"] = float(predictions.labels.mean())
        return details

    @property
    def permutation_count(self) -> int:
        return len(self.permutations.null) if self.permutations else 0

    def total(self, name: str) -> int:
        """The sum of a count in the folds' summaries, permuted folds included."""
        permuted = self.permutations.totals[name] if self.permutations else 0
        return int(sum(summary[name] for summary in self.summaries) + permuted)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Subgroups, checks for confounding and the null distribution, where there are any."""
        tables = {"confounding": confounding.to_frame(self.checks)} if self.checks else {}
        if self.by_strata:
            tables["subgroups"] = subgroups.to_frame(self.by_strata)
        if test := self.permutations:
            numbers = np.arange(len(test.null)) + 1
            tables["permutations"] = pd.DataFrame({"permutation": numbers, test.metric: test.null})
        return tables

    @property
    def warnings(self) -> list[str]:
        return [
            *self._chance_warnings,
            *confounding.warnings(self.checks, self.predictions.binary),
            *thresholds.warnings(self.predictions, self.metrics),
            *subgroups.study_warnings(self.predictions, self.study.protocol.seed),
        ]

    @property
    def _chance_warnings(self) -> list[str]:
        area = self.metrics.get("auc")
        if self.permutations:
            p = self.permutations.p
            return [f"Permuted labels often do as well (p = {p:.2g})."] * (
                p > 0.05 and self.permutation_count >= 19
            )
        if area and area.low is not None and area.low <= 0.5:
            return [
                "The AUC's interval does not exclude chance. --permutations gives an exact test."
            ]
        return []


def assess(predictions: Predictions, prevalence: float | None, seed: int) -> dict[str, Estimate]:
    """The metrics of `measure`, with those of calibration and of a learned threshold."""
    metrics = measure(predictions, seed=seed)
    if predictions.thresholds is not None and (target := predictions.specificity):
        found = metrics["sensitivity"]
        metrics["sensitivity"] = thresholds.with_threshold_noise(found, predictions, seed)
        metrics["sensitivity_read_off_roc"] = thresholds.read_off_roc(predictions, target)
    return metrics | calibration.usefulness(predictions, metrics, prevalence, seed)


def evaluate(
    procedure: Procedure, study: Study, runner: Runner, lean: Procedure | None = None
) -> Evaluation:
    """Cross-validate, learn thresholds, measure, and run a permutation test, as the study asks.

    `lean` gives the same probabilities with less work, and is what thresholds and permutations use.
    """
    job, protocol = Job(procedure, study.design), study.protocol
    again = Job(lean or procedure, study.design)
    validation = cross_validate(job, runner)
    predictions = study.predictions(validation.probabilities)
    if target := protocol.specificity:
        learned = thresholds.fold_thresholds(again, target, runner)
        predictions = thresholds.with_thresholds(predictions, target, learned)
    metrics = assess(predictions, protocol.prevalence, protocol.seed)
    test = None
    if protocol.permutations:
        test = permutation_test(again, validation.probabilities, protocol.permutations, runner)
        metrics["permutation_p"] = Estimate(test.p)
    return Evaluation(job, predictions, metrics, validation.summaries, test, study)

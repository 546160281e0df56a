"""A labelled cohort with its groups, strata and folds: what every classifier starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, column_of, spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.outcome import find_groups, strata_levels
from oncokit.io.spelling import listed
from oncokit.stats.estimate import Estimate
from oncokit.validate.loop import Job, Procedure, cross_validate
from oncokit.validate.performance import measure
from oncokit.validate.permutation import MOST_PERMUTATIONS, PermutationTest, permutation_test
from oncokit.validate.predictions import Predictions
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

    def __post_init__(self) -> None:
        Scheme.parse(self.cv)
        object.__setattr__(self, "strata", tuple(dict.fromkeys(as_values(self.strata or ()))))
        if not 0 <= self.permutations <= MOST_PERMUTATIONS:
            raise UsageError(
                f"--permutations takes 0 to {MOST_PERMUTATIONS:,}, not {self.permutations:,}."
            )

    @property
    def columns(self) -> list[str]:
        """The annotations that these options name."""
        group = None if str(self.group).lower() == "none" else self.group
        return [name for name in (group, Scheme.parse(self.cv).by, *self.strata) if name]


@dataclass(frozen=True, eq=False)
class Study:
    """`group_ids` are per sample; `group` is their column, or None where each sample is alone."""

    cohort: Cohort
    classes: tuple[str, ...]
    protocol: Protocol
    design: Design
    group: str | None
    group_ids: np.ndarray
    studies: tuple[str, ...]
    strata: dict[str, pd.Categorical]

    @classmethod
    def of(
        cls, cohort: Cohort, labels: np.ndarray, classes: Sequence[str], protocol: Protocol
    ) -> "Study":
        """Checks that the cohort can be validated this way."""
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
        design = Design(labels.astype(np.int64), pd.factorize(ids)[0], scheme, seed, studies)
        design.check(classes, names)
        strata = {name: strata_levels(cohort, name) for name in protocol.strata}
        cohort = cohort.with_notes(note) if note else cohort
        return cls(cohort, tuple(classes), protocol, design, group, ids, names, strata)

    @property
    def settings(self) -> dict[str, Any]:
        """The protocol as it was applied, for results.json."""
        return vars(self.protocol) | {"cv": str(self.protocol.cv), "group": self.group}

    @property
    def identity(self) -> object:
        """Everything here that can change a result, for the run's key."""
        design = self.design
        strata = [list(map(str, levels)) for levels in self.strata.values()]
        return (
            repr((self.cohort.samples, self.classes, strata)),
            design.labels,
            design.groups,
            design.studies,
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
        return found

    def methods(self) -> str:
        """The validation, in sentences for a paper."""
        scheme = self.design.scheme
        text = f"Performance was estimated by {self.describe()}."
        if scheme.rebalanced and len(self.classes) == 2:
            text += (
                " Training samples were dropped at random until every fold had the same number of "
                "each class, which removes the bias of pooling folds."
            )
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


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How a procedure did. `summaries` has one entry for each fold of each repeat."""

    job: Job
    predictions: Predictions
    metrics: dict[str, Estimate]
    summaries: list[Arrays]
    permutations: PermutationTest | None

    @property
    def permutation_count(self) -> int:
        return len(self.permutations.null) if self.permutations else 0

    def total(self, name: str) -> int:
        """The sum of a count in the folds' summaries, permuted folds included."""
        permuted = self.permutations.totals[name] if self.permutations else 0
        return int(sum(summary[name] for summary in self.summaries) + permuted)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The null distribution, where there is one."""
        if not (test := self.permutations):
            return {}
        numbers = np.arange(len(test.null)) + 1
        return {"permutations": pd.DataFrame({"permutation": numbers, test.metric: test.null})}

    @property
    def warnings(self) -> list[str]:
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


def evaluate(procedure: Procedure, study: Study, runner: Runner) -> Evaluation:
    """Cross-validate, measure, and run the permutation test if one was asked for."""
    job, protocol = Job(procedure, study.design), study.protocol
    validation = cross_validate(job, runner)
    predictions = study.predictions(validation.probabilities)
    metrics = measure(predictions, seed=protocol.seed)
    test = None
    if protocol.permutations:
        test = permutation_test(job, validation.probabilities, protocol.permutations, runner)
        metrics["permutation_p"] = Estimate(test.p)
    return Evaluation(job, predictions, metrics, validation.summaries, test)

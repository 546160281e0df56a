"""Folds: stratified, never through a group, and the same whatever the order of the input."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oncokit.errors import DataError, UsageError

MOST_REPEATS = 1000


@dataclass(frozen=True)
class Scheme:
    """A --cv value. `folds` is None where each group, or each study of `by`, is a fold."""

    folds: int | None = None
    repeats: int = 1
    by: str | None = None
    rebalanced: bool = True

    @classmethod
    def parse(cls, spec: str | int) -> "Scheme":
        text = str(spec).strip()
        if text.lower() in ("loo", "loo-plain"):
            return cls(rebalanced=text.lower() == "loo")
        if text[:3].lower() == "by:" and text[3:].strip():
            return cls(by=text[3:].strip(), rebalanced=False)
        match = re.fullmatch(r"(\d+)(?:\s*[xX×]\s*(\d+))?", text)
        if match and int(match[1]) > 1 and 0 < int(match[2] or 1) <= MOST_REPEATS:
            return cls(int(match[1]), int(match[2] or 1))
        raise UsageError(
            f"--cv takes loo, loo-plain, a number of folds (5), folds x repeats (10x10, up to "
            f"{MOST_REPEATS:,} repeats) or by:COLUMN, not '{spec}'."
        )

    def describe(self, unit: str = "sample") -> str:
        if self.by:
            return f"leave-one-out cross-validation by {self.by}"
        if self.folds:
            repeated = f", repeated {self.repeats} times" if self.repeats > 1 else ""
            return f"stratified {self.folds}-fold cross-validation{repeated}"
        kind = "rebalanced" if self.rebalanced else "plain"
        return f"{kind} leave-one-{'' if unit == 'sample' else f'{unit}-'}out cross-validation"


@dataclass(frozen=True, eq=False)
class Fold:
    """What a fit step is told. It never sees the held-out labels."""

    train: np.ndarray  # sample indices, ascending
    labels: np.ndarray  # of `train`
    groups: np.ndarray  # of `train`
    studies: np.ndarray | None  # of `train`
    test: np.ndarray
    seed: int  # 64 bits, for this fold's draws

    def inner(self, folds: int) -> list["Fold"]:
        """Folds of the training part, for tuning. They hold out whole studies where there are any.

        Fewer than `folds` come back if a class has fewer groups than that.
        """
        groups = np.unique(self.groups, return_inverse=True)[1]
        labels = np.unique(self.labels, return_inverse=True)[1]
        design = Design(labels, groups, Scheme(folds), self.seed)
        if self.studies is not None and len(np.unique(self.studies)) > 1:
            studies = np.unique(self.studies, return_inverse=True)[1]
            design = replace(design, scheme=Scheme(by="study", rebalanced=False), studies=studies)
        else:
            spread = design.groups_per_class
            most = spread.min() if len(spread) == 2 else groups.max() + 1
            design = replace(design, scheme=Scheme(int(max(min(folds, most), 2))))
        inner = map(design.fold, range(len(design)))
        return [
            replace(
                f, train=self.train[f.train], labels=self.labels[f.train], test=self.train[f.test]
            )
            for f in inner
        ]


def seed_for(seed: int, samples: Sequence[str]) -> int:
    """One seed from --seed and the sorted sample ids."""
    if not 0 <= seed < 1 << 32:
        raise UsageError(f"--seed takes 0 to {(1 << 32) - 1:,}, not {seed}.")
    return seed << 32 | zlib.crc32("\n".join(sorted(samples)).encode())


@dataclass(frozen=True, eq=False)
class Design:
    """All the folds of one labelling, made one at a time. Arrays are codes from 0, per sample."""

    labels: np.ndarray
    groups: np.ndarray
    scheme: Scheme
    seed: int
    studies: np.ndarray | None = None

    @cached_property
    def folds(self) -> int:
        """In each repeat."""
        units = self.groups if self.studies is None else self.studies
        return self.scheme.folds or int(units.max()) + 1

    def __len__(self) -> int:
        return self.folds * self.scheme.repeats

    @cached_property
    def _counts(self) -> np.ndarray:
        return _cross(self.groups, self.labels)

    @property
    def groups_per_class(self) -> np.ndarray:
        return (self._counts > 0).sum(axis=0)

    def _generator(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    @cached_property
    def assignment(self) -> np.ndarray:
        """(repeats, samples): the fold that holds each sample out."""
        if self.scheme.folds is None:
            return (self.groups if self.studies is None else self.studies)[None]
        repeats = range(self.scheme.repeats)
        dealt = [_deal(self._counts, self.folds, self._generator(0, r)) for r in repeats]
        return np.stack(dealt)[:, self.groups]

    @cached_property
    def _seeds(self) -> np.ndarray:
        return self._generator(1).integers(1 << 63, size=len(self) + 1)

    @cached_property
    def _surplus(self) -> np.ndarray:
        """(repeats, folds, 2): training samples to drop, so that all folds have the same counts.

        Holding out a case tips training towards controls, and the model then scores that very
        case low. Pooled over folds this biases the AUC below chance (Austin, Pe'er and Korem).
        """
        held = np.stack([_cross(folds, self.labels) for folds in self.assignment])
        return held.max(axis=1, keepdims=True) - held

    @cached_property
    def _queues(self) -> list[np.ndarray]:
        """Each class's samples, group after group in a random order."""
        order = np.argsort(
            self._generator(2).permutation(len(self._counts))[self.groups], stable=True
        )
        return [order[self.labels[order] == label] for label in range(2)]

    def fold(self, index: int) -> Fold:
        repeat, number = divmod(index, self.folds)
        held = self.assignment[repeat] == number
        keep = ~held
        seed = int(self._seeds[index])
        if self.studies is not None:  # a patient seen in two studies
            keep &= ~np.isin(self.groups, self.groups[held])
        if self.scheme.rebalanced and self._counts.shape[1] == 2:
            for queue, surplus in zip(self._queues, self._surplus[repeat, number], strict=True):
                if surplus:
                    queue = queue[keep[queue]]
                    keep[queue.take(seed % len(queue) + np.arange(surplus), mode="wrap")] = False
        return self._fold(keep.nonzero()[0], held.nonzero()[0], seed)

    def everyone(self) -> Fold:
        """All samples as training, for the final model."""
        return self._fold(np.arange(len(self.labels)), np.arange(0), int(self._seeds[-1]))

    def _fold(self, train: np.ndarray, test: np.ndarray, seed: int) -> Fold:
        studies = None if self.studies is None else self.studies[train]
        return Fold(train, self.labels[train], self.groups[train], studies, test, seed)

    def check(self, classes: Sequence[str], studies: Sequence[str] = ()) -> None:
        """Refuse, before any work, a design in which some fold cannot be trained."""
        unit = "group" if len(self._counts) < len(self.labels) else "sample"
        # With many classes, a rare one is reported as not validated.
        for name, spread in zip(classes, self.groups_per_class, strict=True):
            if spread < 2 and len(classes) == 2:
                raise DataError(
                    f"The class '{name}' has only {spread} {unit}, which cannot be both trained on "
                    "and held out. Add more, or check --label and --group."
                )
        if len(self._counts) < (self.scheme.folds or 0):
            raise DataError(
                f"There are {len(self._counts)} {unit}s, too few for {self.folds} folds. Use fewer "
                "folds, or --cv loo."
            )
        if self.studies is None:
            return
        if self.folds < 2:
            raise DataError(f"--cv by:{self.scheme.by} needs two values or more, and there is one.")
        for index, study in enumerate(studies):
            if len(np.unique(self.fold(index).labels)) < 2:
                raise DataError(
                    f"Without '{study}' ({self.scheme.by}), training would not have two classes. "
                    "Choose another --cv."
                )
        if len(classes) == 2 and not _cross(self.studies, self.labels).all(axis=1).any():
            raise DataError(
                f"No value of '{self.scheme.by}' has both classes, so the class cannot be told "
                "from the study. Add a study with both."
            )

    def permuted(self, index: int) -> "Design":
        """The design under one permutation of the labels, which keeps the cohort's structure.

        Labels are swapped between groups that have one label and shuffled within groups that have
        several, always within a study.
        """
        generator = self._generator(3, index)
        labels = self.labels.copy()
        pure = (self._counts > 0).sum(axis=1) == 1
        first = np.unique(self.groups, return_index=True)[1]
        studies = np.zeros_like(labels) if self.studies is None else self.studies
        by_group = self.labels[first]
        by_group[pure] = _shuffled(by_group[pure], studies[first][pure], generator)
        alike = pure[self.groups]
        labels[alike] = by_group[self.groups[alike]]
        blocks = self.groups * (studies.max() + 1) + studies
        labels[~alike] = _shuffled(labels[~alike], blocks[~alike], generator)
        return replace(self, labels=labels, seed=int(generator.integers(1 << 63)))


def _cross(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    cells = rows.astype(np.int64) * width + columns
    return np.bincount(cells, minlength=height * width).reshape(height, width)


def _shuffled(values: np.ndarray, blocks: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    shuffled = np.empty_like(values)
    random_order = np.lexsort((generator.random(len(values)), blocks))
    shuffled[np.argsort(blocks, stable=True)] = values[random_order]
    return shuffled


def _deal(counts: np.ndarray, folds: int, generator: np.random.Generator) -> np.ndarray:
    """A fold for each group, with every class spread evenly. counts: (groups, classes)."""
    order = generator.permutation(len(counts))
    sizes = counts.sum(axis=1)
    assignment = np.empty(len(counts), np.int64)
    if sizes.max() == 1:
        order = order[np.argsort(counts.argmax(axis=1)[order], stable=True)]
        assignment[order] = np.arange(len(order)) % folds
        return assignment
    shares = counts / counts.sum(axis=0)
    held, filled = np.zeros((folds, counts.shape[1])), np.zeros(folds)
    for position, group in enumerate(order[np.argsort(-sizes[order], stable=True)].tolist()):
        # Largest first, each to the fold that has least of its classes; none stays empty.
        fold = position if position < folds else (held @ shares[group] + 1e-12 * filled).argmin()
        held[fold] += shares[group]
        filled[fold] += sizes[group]
        assignment[group] = fold
    return assignment

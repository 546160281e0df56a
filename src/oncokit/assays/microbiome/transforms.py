"""--transform: what linear models see of the tables, in many folds at once or in new samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, put_rows
from oncokit.compute.digest import digest
from oncokit.compute.site import Site
from oncokit.errors import UsageError
from oncokit.learn.composition import Compositions, ZeroReplacement
from oncokit.learn.measurements import Measurements
from oncokit.learn.tuning import InnerFolds
from oncokit.validate.splits import Fold

INNER_FOLDS = 5
_DESCRIPTIONS = {
    "clr": (
        "Within each training fold, each table was closed to proportions over the features that "
        "the fold detected, zeros were replaced multiplicatively by 0.65 times the fold's smallest "
        "proportion, and values were centred log-ratio (CLR) transformed."
    ),
    "log": (
        "Values were log transformed, after adding the smallest positive value that their table "
        "had in the training fold."
    ),
    "none": "Values were not transformed.",
}


def described(transform: str) -> str:
    """A sentence for a paper's methods."""
    if transform not in _DESCRIPTIONS:
        raise UsageError(f"--transform is clr, log or none, not '{transform}'.")
    return _DESCRIPTIONS[transform]


@dataclass(frozen=True, eq=False)
class Profiles:
    """tables: (samples, features) each, dense or sparse; under clr, each its own composition."""

    tables: Sequence[Any]
    transform: str = "clr"

    @cached_property
    def token(self) -> str:
        return digest((self.tables, self.transform))

    @property
    def features(self) -> int:
        return sum(table.shape[1] for table in self.tables)

    def on(self, xp: ModuleType) -> Compositions | Measurements:
        if self.transform == "clr":
            return Compositions(self.tables, xp)
        return Measurements(self.tables, xp, log=self.transform == "log")

    def transformed(self, delta: np.ndarray, features: np.ndarray) -> np.ndarray:
        """(samples, features), under a trained model's `delta` for each table."""
        data = self.on(np)
        everyone = np.arange(data.samples)[None]
        everything = np.ones((1, self.features), bool)
        replacement = ZeroReplacement(everything, delta.reshape(1, len(self.tables)))
        return data.log_ratios(replacement, everyone).dense(features[None], everyone)[0].T


def padded(rows: Sequence[np.ndarray], fill: int, multiple: int = 1) -> np.ndarray:
    width = -(-max(1, *map(len, rows)) // multiple) * multiple
    out = np.full((len(rows), width), fill, np.int64)
    for index, row in enumerate(rows):
        out[index, : len(row)] = row
    return out


def tuning_folds(fold: Fold) -> list[Fold]:
    """The inner folds that can be trained; stratified ones where no study can be held out."""
    for outer in (fold, replace(fold, studies=None)):
        if len(np.unique(outer.groups)) < 2:
            break
        inner = outer.inner(INNER_FOLDS)
        if usable := [f for f in inner if len(f.test) and len(np.unique(f.labels)) == 2]:
            return usable
    return []


class FoldStack:
    """Several folds' data, each under the transform that its own training part gives.

    `train` and `test` are sample indices, padded with -1; `signs` are those of `train`.
    """

    def __init__(self, profiles: Profiles, folds: Sequence[Fold], site: Site) -> None:
        xp = site.xp
        self.folds, self.site = folds, site
        data = site.load(profiles.token, lambda: profiles.on(xp))
        # Rows of whole vectors spare the CPU's kernels their slow last few elements.
        train = padded([fold.train for fold in folds], -1, 8)
        self.train = xp.asarray(train)
        self.test = xp.asarray(padded([fold.test for fold in folds], -1))
        self.signs = 1.0 * padded([2 * fold.labels - 1 for fold in folds], 0, 8)
        members = np.zeros((len(folds), data.samples + 1))
        put_rows(members, train, 1.0)
        training = xp.asarray(np.ascontiguousarray(members[:, :-1]))
        self.replacement = data.learn(training)
        self.ratios = data.log_ratios(self.replacement, self.test)
        self.mean, self.variance = self.ratios.moments(training)

    def centred(self, features: Array, samples: Array) -> Array:
        """(folds, features, samples), less the training means. An index of -1 gives zeros."""
        return self.ratios.dense(features, samples, self.mean)

    @cached_property
    def splits(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """Each fold's inner folds, as the positions in its training part to train and test on."""
        return [
            [(f.train.searchsorted(i.train), f.train.searchsorted(i.test)) for i in tuning_folds(f)]
            for f in self.folds
        ]

    @cached_property
    def inner(self) -> InnerFolds:
        most = max(1, *map(len, self.splits))
        train, test = np.zeros((2, len(self.signs), most, self.signs.shape[1]))
        for problem, splits in enumerate(self.splits):
            train[problem, len(splits) :] = 1
            for index, (rows, held) in enumerate(splits):
                train[problem, index, rows] = test[problem, index, held] = 1
        return InnerFolds(*map(self.site.xp.asarray, (self.signs, train, test)))

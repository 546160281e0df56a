"""Whether something other than the disease, such as a batch or depth, could explain a result."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oncokit.io.annotations import spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.outcome import UNKNOWN
from oncokit.io.spelling import value_key
from oncokit.stats.estimate import Estimate, as_cells
from oncokit.stats.roc import auc
from oncokit.validate.performance import measure
from oncokit.validate.predictions import Predictions

ALARM_P = 0.01
ALARM_EXCESS = 0.15  # of the way from chance to perfect
MOST_LEVELS = 2000
ISOLATED = 0.1  # of a class, in levels that hold no other

_TECHNICAL = re.compile(
    r"batch|(?<![a-z])(plate|lane|kit)(?![a-z])|flow.?cell|prep(aration)?.?(day|date)|"
    r"^(study|cohort|cent(er|re)|hospital).?(id|name)?$",
    re.IGNORECASE,
)
_OF_TUMOURS = re.compile(
    r"stag(e|ing)|grade|tnm|ajcc|figo|gleason|subtype|histolog|patholog|tumou?r|metasta|diagnos|"
    r"^[cp]?[tnm](.?cat(egory)?)?$",
    re.IGNORECASE,
)
_NO_TUMOUR = re.compile(
    r"[-–.]+|n|no|none|nc|hc|ctrl?|not.?applicable|(non|no).?(cancer|tumou?r)|benign|negative|"
    r"(healthy|normal|control)s?(\b.*|_.*)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Check:
    """One column, or depth, as an explanation of the label.

    `alone` is how well it tells the classes apart, `chance` the same with shuffled labels, and
    `within` the model's AUC among samples of one level. With many classes, the first two are
    balanced accuracies. `only` names the one class that has the column; nothing is then tested.
    """

    name: str
    samples: int = 0
    alone: float | None = None
    chance: float | None = None
    p: float | None = None
    within: Estimate | None = None
    linked: bool = False  # `alone` is clearly above chance
    one_class: tuple[str, ...] = ()  # the levels that hold one class, largest first
    split: bool = False  # they hold more than luck explains
    only: str | None = None

    @property
    def alarm(self) -> bool:
        return self.linked or self.split

    def one_class_levels(self, most: int) -> str:
        more = len(self.one_class) - most
        return ", ".join(self.one_class[:most]) + f" and {more:,} more" * (more > 0)


def technical_columns(cohort: Cohort, classes: Sequence[str]) -> dict[str, pd.Categorical]:
    """Columns named like a batch or a centre, which are checked without being asked for."""
    outcome = {value_key(part) for name in classes for part in name.split("+")}
    found = {}
    for name in filter(_TECHNICAL.search, cohort.annotations.columns):
        values = cohort.annotations[name].dropna().unique()
        if 1 < len(values) <= len(cohort.samples) / 3 and set(map(value_key, values)) != outcome:
            # Never binned, since batch 9 is no nearer to batch 10 than to batch 1.
            column = cohort.annotations[name]
            found[name] = pd.Categorical(list(map(spellings(column).get, value_keys(column))))
    return found


def confounding(
    predictions: Predictions,
    columns: Mapping[str, pd.Categorical],
    depths: Mapping[str, np.ndarray],
    seed: int,
) -> list[Check]:
    """A check for each column and each depth, given in the order of the samples."""
    if len(np.unique(predictions.labels)) < 2:
        return []
    checks = [_column(predictions, name, levels, seed) for name, levels in columns.items()]
    varied = {name: depth for name, depth in depths.items() if len(_distinct(depth)) > 1}
    return checks + [_depth(predictions, name, depth, seed) for name, depth in varied.items()]


def warnings(checks: Sequence[Check], binary: bool) -> list[str]:
    metric = "AUC" if binary else "balanced accuracy"
    found = []
    for check in (check for check in checks if check.alarm):
        findings = [f"alone tells the classes apart ({metric} {check.alone:.2f})"] * check.linked
        findings += [f"has levels with one class only: {check.one_class_levels(4)}"] * check.split
        text = f"'{check.name}' {', and '.join(findings)}"
        if check.within:
            text += f". Among samples alike in it, the model's AUC is {check.within}"
        if check.within and (check.within.low or 0) > 0.5:
            text += ", so it is not all that the model sees."
        else:
            text += ". The model may have learned that, and not the disease."
        found.append(text)
    return found


def to_frame(checks: Sequence[Check]) -> pd.DataFrame:
    """The content of confounding.tsv."""
    rows = [
        (c.name, c.samples, c.alone, c.chance, c.p, *as_cells(c.within),
         "; ".join(c.one_class), c.only, c.alarm)
        for c in checks
    ]  # fmt: skip
    names = "column samples alone chance p within within_low within_high one_class only_in alarm"
    return pd.DataFrame(rows, columns=names.split())


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values[np.isfinite(values)])


def _column(predictions: Predictions, name: str, levels: pd.Categorical, seed: int) -> Check:
    known = np.asarray(levels.notna() & (levels != UNKNOWN))
    if only := _only_in(predictions, name, levels, known):
        return Check(name, int(known.sum()), only=only)
    present = levels[known].remove_unused_categories()
    if not 0 < len(present.categories) <= MOST_LEVELS:
        return Check(name, len(present))
    return _levels(predictions.subset(known), name, present, seed)


def _only_in(
    predictions: Predictions, name: str, levels: pd.Categorical, known: np.ndarray
) -> str | None:
    """The class that a column describes, where the other has gaps or words such as "healthy".

    Controls that all sit in a batch of their own look much the same, and must raise the alarm.
    """
    labels = predictions.labels
    if len(having := np.unique(labels[known])) == 1:
        return predictions.classes[having[0]]
    if not predictions.binary or not known.any() or _TECHNICAL.search(name):
        return None
    controls, cases = (set(map(str, levels[known & (labels == k)])) for k in (0, 1))
    own = {value_key(part) for part in predictions.classes[0].split("+")}
    fillers = all(_NO_TUMOUR.fullmatch(level) or value_key(level) in own for level in controls)
    # Stage 0 may be both the controls' filler and carcinoma in situ.
    of_tumours = _OF_TUMOURS.search(name) and (len(controls) == 1 or controls.isdisjoint(cases))
    return (
        predictions.classes[1] if of_tumours or (fillers and controls.isdisjoint(cases)) else None
    )


def _levels(predictions: Predictions, name: str, levels: pd.Categorical, seed: int) -> Check:
    # A group's replicates in one level are one observation.
    rows = levels.codes, predictions.labels, predictions.groups
    extent = [int(row.max()) + 1 for row in rows]
    codes, labels, _ = np.unravel_index(np.unique(np.ravel_multi_index(rows, extent)), extent)
    present, labels = np.unique(labels, return_inverse=True)
    shuffles = _with_shuffles(labels, seed)
    shape = len(shuffles), len(levels.categories), len(present)
    cells = (np.arange(shape[0])[:, None] * shape[1] + codes) * shape[2] + shuffles
    counts = np.bincount(cells.ravel(), minlength=math.prod(shape)).reshape(shape)
    alone = _best_auc(counts) if predictions.binary else _best_balanced_accuracy(counts)
    check = _judged(name, alone, predictions, levels.codes, seed)

    sizes, totals, kinds = counts[0].sum(axis=1), counts[0].sum(axis=0), counts[0].argmax(axis=1)
    pure = (counts.max(axis=2) == sizes) & (sizes > 1)
    # Together such levels may isolate much of a class, or one may be too large to be luck.
    isolated = (np.bincount(kinds, pure[0] * sizes, len(totals)) / totals).max()
    luck = (totals / totals.sum())[kinds] ** sizes * len(sizes)
    split = (isolated >= ISOLATED and _p(pure @ sizes) <= 0.05) or (luck[pure[0]] < ALARM_P).any()
    samples, classes = np.bincount(levels.codes), [predictions.classes[k] for k in present]
    one_class = tuple(
        f"{levels.categories[level]} ({samples[level]:,} {classes[kinds[level]]})"
        for level in sorted(np.flatnonzero(pure[0]), key=lambda level: -samples[level])
    )
    return replace(check, one_class=one_class, split=bool(split))


def _depth(predictions: Predictions, name: str, depth: np.ndarray, seed: int) -> Check:
    known = np.isfinite(depth)
    predictions, depth = predictions.subset(known), depth[known]
    if len(having := np.unique(predictions.labels)) == 1:
        return Check(name, len(depth), only=predictions.classes[having[0]])
    quartiles = np.searchsorted(np.quantile(depth, [0.25, 0.5, 0.75]), depth)
    if not predictions.binary:
        levels = pd.Categorical([f"quartile {q + 1}" for q in quartiles])
        return _levels(predictions, name, levels, seed)
    units = pd.Series(depth).groupby([predictions.labels, predictions.groups]).median()
    labels, values = units.index.get_level_values(0).to_numpy(), units.to_numpy()
    order = np.lexsort((values, labels))  # so that the order of the samples changes no shuffle
    areas = auc(_with_shuffles(labels[order], seed), values[order])
    # Either direction is a confounder, but the AUC that is shown is not flipped.
    check = _judged(name, np.maximum(areas, 1 - areas), predictions, quartiles, seed)
    return replace(check, alone=float(areas[0]), chance=0.5)


def _with_shuffles(labels: np.ndarray, seed: int) -> np.ndarray:
    """(labellings, units): the true labels, and then shuffles of them."""
    rows = np.tile(labels, (int(np.clip(200_000 // len(labels), 200, 1000)), 1))
    np.random.default_rng([seed, 3]).permuted(rows[1:], axis=1, out=rows[1:])
    return rows


def _p(statistics: np.ndarray) -> float:
    return float((statistics >= statistics[0] - 1e-12).mean())


def _judged(
    name: str, statistics: np.ndarray, predictions: Predictions, codes: np.ndarray, seed: int
) -> Check:
    """statistics: (labellings,), as from `_with_shuffles`. codes: each sample's level."""
    alone, chance, p = float(statistics[0]), float(statistics[1:].mean()), _p(statistics)
    linked = p <= ALARM_P and alone - chance >= ALARM_EXCESS * (1 - chance)
    within = None
    if predictions.binary:
        if predictions.studies is not None:
            codes = codes + (int(codes.max()) + 1) * pd.factorize(predictions.studies)[0]
        within = measure(replace(predictions, studies=codes), seed=seed).get("auc")
    return Check(name, len(codes), alone, chance, p, within, linked)


def _best_auc(counts: np.ndarray) -> np.ndarray:
    """The AUC of scoring each level by its share of cases. counts: (labellings, levels, 2)."""
    order = np.argsort(counts[..., 1] / counts.sum(axis=2), axis=1)
    controls, cases = (np.take_along_axis(counts[..., k], order, axis=1) for k in (0, 1))
    wins = (cases * (controls.cumsum(axis=1) - controls / 2)).sum(axis=1)
    return wins / (cases.sum(axis=1) * controls.sum(axis=1))


def _best_balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    """That of calling each level one class. counts: (labellings, levels, classes)."""
    return (counts / counts.sum(axis=1, keepdims=True)).max(axis=2).sum(axis=1) / counts.shape[2]

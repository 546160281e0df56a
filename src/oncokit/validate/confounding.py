"""Whether something other than the disease, such as a batch or depth, could explain a result."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oncokit.io.annotations import spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.outcome import UNKNOWN
from oncokit.io.spelling import value_key
from oncokit.stats.estimate import Estimate
from oncokit.stats.roc import auc
from oncokit.validate.performance import measure
from oncokit.validate.predictions import Predictions

ALARM_P = 0.01
ALARM_EXCESS = 0.15  # of the way from chance to perfect

_TECHNICAL = re.compile(
    r"batch|(?<![a-z])(plate|lane|kit)(?![a-z])|flow.?cell|prep(aration)?.?(day|date)|"
    r"^(study|cent(er|re)|hospital).?(id|name)?$",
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
    `within` the model's figure among samples of one level. All are AUCs, or with many classes
    balanced accuracies. `only` names the one class that has the column; nothing is then tested.
    """

    name: str
    samples: int = 0
    alone: float | None = None
    chance: float | None = None
    p: float | None = None
    within: Estimate | None = None
    one_class: tuple[str, ...] = ()  # levels too large to hold one class by chance
    alarm: bool = False
    only: str | None = None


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
        text = f"'{check.name}' alone tells the classes apart ({metric} {check.alone:.2f})"
        if check.one_class:
            text += f", and some of its levels hold one class: {_few(check.one_class)}"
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
        (c.name, c.samples, c.alone, c.chance, c.p,
         *(vars(c.within).values() if c.within else [None] * 3),
         "; ".join(c.one_class), c.only, c.alarm)
        for c in checks
    ]  # fmt: skip
    names = "column samples alone chance p within within_low within_high one_class only_in alarm"
    return pd.DataFrame(rows, columns=names.split())


def _few(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + f" and {len(names) - 4} more" * (len(names) > 4)


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values[np.isfinite(values)])


def _column(predictions: Predictions, name: str, levels: pd.Categorical, seed: int) -> Check:
    known = np.asarray(levels.notna() & (levels != UNKNOWN))
    if only := _only_in(predictions, name, levels, known):
        return Check(name, int(known.sum()), only=only)
    if not known.any():
        return Check(name)
    present = levels[known].remove_unused_categories()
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
    rows = np.stack([levels.codes, predictions.labels, predictions.groups])
    codes, labels, _ = np.unique(rows, axis=1)
    present, labels = np.unique(labels, return_inverse=True)
    shape = len(levels.categories), len(present)

    def counts(labels: np.ndarray) -> np.ndarray:
        cells = (np.arange(len(labels))[:, None] * shape[0] + codes) * shape[1] + labels
        return np.bincount(cells.ravel(), minlength=cells.shape[0] * shape[0] * shape[1]).reshape(
            -1, *shape
        )

    best = _best_auc if predictions.binary else _best_balanced_accuracy
    alone, null = _shuffled(lambda labels: best(counts(labels)), labels, seed)
    (table,) = counts(labels[None])
    kinds, sizes = table.argmax(axis=1), table.sum(axis=1)
    luck = (table.sum(axis=0) / table.sum())[kinds] ** sizes
    pure = table.max(axis=1) == sizes
    samples, classes = np.bincount(levels.codes), [predictions.classes[k] for k in present]
    one_class = tuple(
        f"{levels.categories[level]} ({samples[level]:,} {classes[kinds[level]]})"
        for level in np.flatnonzero(pure & (luck < 0.05))
    )
    check = _judged(name, len(levels), alone, null, predictions, levels.codes, seed)
    improbable = bool((luck[pure] * len(table) < ALARM_P).any())
    return replace(check, one_class=one_class, alarm=check.alarm or improbable)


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
    order = np.lexsort((units.to_numpy(), labels := units.index.get_level_values(0).to_numpy()))
    values = units.to_numpy()[order]
    alone, null = _shuffled(lambda labels: auc(labels, values), labels[order], seed)
    # Either direction is a confounder, but the AUC that is shown is not flipped.
    strength, null = (np.maximum(area, 1 - area) for area in (alone, null))
    check = _judged(name, len(depth), strength, null, predictions, quartiles, seed)
    return replace(check, alone=alone, chance=0.5)


def _shuffled(
    statistic: Callable[[np.ndarray], np.ndarray], labels: np.ndarray, seed: int
) -> tuple[float, np.ndarray]:
    """A statistic of (labellings, units), for the true labels and for shuffles of them."""
    draws = int(np.clip(200_000 // len(labels), 199, 999))
    shuffles = np.random.default_rng([seed, 3]).permuted(np.tile(labels, (draws, 1)), axis=1)
    return float(statistic(labels[None])[0]), statistic(shuffles)


def _judged(
    name: str, samples: int, alone: float, null: np.ndarray,
    predictions: Predictions, codes: np.ndarray, seed: int,
) -> Check:  # fmt: skip
    chance = float(null.mean())
    p = (1 + int((null >= alone - 1e-12).sum())) / (1 + len(null))
    alarm = bool(p <= ALARM_P and alone - chance >= ALARM_EXCESS * (1 - chance))
    within = None
    if predictions.binary:
        if predictions.studies is not None:
            codes = codes + (int(codes.max()) + 1) * pd.factorize(predictions.studies)[0]
        within = measure(replace(predictions, studies=codes), seed=seed).get("auc")
    return Check(name, samples, alone, chance, p, within, alarm=alarm)


def _best_auc(counts: np.ndarray) -> np.ndarray:
    """The AUC of scoring each level by its share of cases. counts: (labellings, levels, 2)."""
    order = np.argsort(counts[..., 1] / counts.sum(axis=2), axis=1)
    controls, cases = (np.take_along_axis(counts[..., k], order, axis=1) for k in (0, 1))
    wins = (cases * (controls.cumsum(axis=1) - controls / 2)).sum(axis=1)
    return wins / (cases.sum(axis=1) * controls.sum(axis=1))


def _best_balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    """That of calling each level one class. counts: (labellings, levels, classes)."""
    return (counts / counts.sum(axis=1, keepdims=True)).max(axis=2).sum(axis=1) / counts.shape[2]

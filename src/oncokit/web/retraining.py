"""`oncokit retrain` and `oncokit store`: self-training, and the care of a store.

Every version is its origin, the model that the user gave, plus a set of contributions under the
origin's own labels. So one version's mistakes never feed the next, and any version can be rebuilt
without a contribution that has been deleted.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.dispatch import predict
from oncokit.assays.mirna.names import spellings
from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import TableInput, load_cohort
from oncokit.io.model import Model
from oncokit.io.spelling import counted, listed
from oncokit.stats.estimate import metric_label
from oncokit.web.learners import Guess, Learner, learner_for
from oncokit.web.store import DEFAULT, Store, StoreError, Version

CONFIDENT = 0.95
FEWEST_HELD_BACK = 20
_USABLE = "usable"


@dataclass(frozen=True)
class Retraining:
    """What became of one model. `contributions` counts them by their fate."""

    task: str
    version: int  # served from now on
    replaced: bool
    contributions: Mapping[str, int]
    reason: str

    def __str__(self) -> str:
        fates = ", ".join(f"{count:,} {fate}" for fate, count in self.contributions.items())
        return (
            f"{self.task.capitalize()}: version {self.version} is "
            f"{'now' if self.replaced else 'still'} served. {self.reason} "
            f"Contributions: {fates or 'none'}."
        )


def retrain(
    held_back: TableInput, *, store: str | Path = DEFAULT, task: str | None = None, **reading: Any
) -> list[Retraining]:
    """Add confident contributions to each served model, if it is then no worse on `held_back`.

    `reading` takes `metadata`, `id`, `features`, `where` and `samples_in`. The labels and clinical
    columns have the names that they had in training.
    """
    opened = Store(store)
    origins = opened.origins()
    if task and task not in origins:
        raise UsageError(f"The store has no '{task}' model, only {listed(origins)}.")
    return [
        _retrain(opened, origin, held_back, reading)
        for name, origin in origins.items()
        if task in (None, name)
    ]


def _retrain(
    store: Store, origin: int, held_back: TableInput, reading: Mapping[str, Any]
) -> Retraining:
    family = [version for version in store.versions() if version.origin == origin]
    old = next(version for version in family if version.serving)
    learner = learner_for(_built(store, origin))
    before, trained_on = _assess(_built(store, old.number), learner, held_back, reading)
    cohort = load_cohort(
        held_back, known_features=spellings(learner.model.details["table"]), **reading
    )
    guesses, fates = _sift(store, learner, learner.profiles(cohort.tables[0]))
    members = frozenset(guesses)
    # A set that was tried before is not put back, so a restore outlasts the next run.
    if not members or any(v.built and v.members == members for v in family):
        return Retraining(old.task, old.number, False, fates, "There is nothing new to add.")
    model = learner.refit(list(guesses.values()))
    after, _ = _assess(model, learner, held_back, reading)
    changes = ", ".join(f"{metric_label(n)} {before[n]:.4f} to {after[n]:.4f}" for n in before)
    reason = f"On {counted(int((~trained_on).sum()), 'held-back sample')}: {changes}."
    if any(after[n] > before[n] if n == "brier" else after[n] < before[n] for n in before):
        return Retraining(old.task, old.number, False, fates, f"The new one was worse. {reason}")
    return Retraining(
        old.task, store.publish(old, model, list(guesses), reason), True, fates, reason
    )


def _built(store: Store, version: int) -> Model:
    if not (model := store.model(version)):
        raise StoreError("A contribution was deleted meanwhile. Run the command again.")
    return model


def _assess(
    model: Model, learner: Learner, held_back: TableInput, reading: Mapping[str, Any]
) -> tuple[dict[str, float], np.ndarray]:
    """The metrics on those samples that the model was not trained on, and a mask of the rest."""
    result = predict(model, held_back, label=model.details["label"], **reading)
    count = result.extra["validated"]
    if count < FEWEST_HELD_BACK or not set(learner.metrics) <= result.metrics.keys():
        raise DataError(
            f"--held-back has {counted(count, 'labelled sample')} that the model was not trained "
            f"on. Give {FEWEST_HELD_BACK} or more, of more than one class in "
            f"'{model.details['label']}'."
        )
    values = {name: result.metrics[name].value for name in learner.metrics}
    return values, result.predictions["in_training"].to_numpy()


def _guess(store: Store, learner: Learner, receipt: str) -> Guess | None:
    with suppress(DataError):  # it was sent to a server of other models
        return (sample := store.sample(receipt)) and learner.guess(sample)
    return None


def _sift(
    store: Store, learner: Learner, held_back: np.ndarray
) -> tuple[dict[str, Guess], dict[str, int]]:
    """The contributions to train on, by receipt, and how many met each fate."""
    receipts, training = store.receipts(), learner.scorer.training
    near = _repeat_distance(training)
    filled = len(training) + len(held_back)
    room = np.zeros((len(receipts), held_back.shape[1]), np.float32)
    known = np.concatenate([training, held_back, room], dtype=np.float32)
    norms = (known**2).sum(axis=1)
    guesses, fates = {}, Counter[str]()
    for receipt in receipts:
        if not (guess := _guess(store, learner, receipt)):
            fates["lacking what this model needs"] += 1
            continue
        profile = guess.profile.astype(np.float32)
        nearest = (norms[:filled] - 2 * (known[:filled] @ profile)).min() + profile @ profile
        if guess.outlier:
            fates["unlike training"] += 1
        elif nearest < near:
            fates["repeating a known sample"] += 1
        elif guess.probabilities.max() <= CONFIDENT:
            fates[f"not above {CONFIDENT}"] += 1
        else:
            fates[_USABLE] += 1
            guesses[receipt], known[filled], norms[filled] = guess, profile, profile @ profile
            filled += 1
    return guesses, dict(fates)


def _repeat_distance(training: np.ndarray) -> float:
    """Squared: half the usual distance from a training sample to the nearest other one."""
    probes = training[:: -(-len(training) // 300)]
    squared = (probes**2).sum(axis=1)[:, None] + (training**2).sum(axis=1) - 2 * probes @ training.T
    return float(np.median(np.where(squared > 1e-2, squared, np.inf).min(axis=1))) / 4


def _version(store: Store, number: int) -> tuple[Version, Model]:
    """A version and its model, which is rebuilt if a deletion erased it."""
    found: Sequence[Version] = [v for v in store.versions() if v.number == number]
    if not found:
        raise UsageError(f"There is no version {number}. `oncokit store show` lists them.")
    (version,) = found
    if model := store.model(number):
        return version, model
    learner = learner_for(_built(store, version.origin))
    members = (receipt for receipt in store.receipts() if receipt in version.members)
    guesses = list(filter(None, (_guess(store, learner, receipt) for receipt in members)))
    return version, learner.refit(guesses) if guesses else learner.model


def restore(version: int, *, store: str | Path = DEFAULT) -> str:
    """Serve this version again. A running server follows at its next request."""
    opened = Store(store)
    found, model = _version(opened, version)
    opened.restore(found, model)
    if opened.origins()[found.task] != found.origin:
        remedy = "It grew from another model than the server's, so start the server with that one."
        return f"Version {version} is restored. {remedy}"
    return f"Version {version} is now served for {found.task}."


def export(version: int, out: str | Path, *, store: str | Path = DEFAULT) -> str:
    """Write a version as a model file. A later deletion cannot reach that copy."""
    if Path(out).exists():
        raise UsageError(f"{out} exists. Choose another --out.")
    _version(Store(store), version)[1].save(out)
    return f"Wrote {out}"


def delete(receipt: str, *, store: str | Path = DEFAULT) -> str:
    """Erase a contribution, from the store and from every version that was trained on it."""
    if not Store(store).delete(receipt):
        raise DataError("No contribution has this receipt. It may be deleted already.")
    return "Deleted."


def show(*, store: str | Path = DEFAULT) -> str:
    """The versions and the contributions, as two tables of text."""
    opened = Store(store)
    origins, receipts = opened.origins().values(), opened.receipts()
    versions = pd.DataFrame(
        {
            "version": f"{'*' * (v.serving and v.origin in origins)}{v.number}",
            "task": v.task,
            "from": v.origin,
            "made": v.made,
            "contributions": len(v.members),
            "note": v.note + " Not tested since a deletion." * (not v.built),
        }
        for v in opened.versions()
    )
    lines = ["Versions (* is served)", versions.to_string(index=False), ""]
    lines += [counted(len(receipts), "contribution"), *map("  ".join, receipts.items())]
    return "\n".join(lines)

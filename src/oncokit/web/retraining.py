"""`oncokit retrain` and `oncokit store`: self-training, and the care of a store.

Every version is its origin, the model that the user gave, plus a set of contributions under the
origin's own labels. So one version's mistakes never feed the next, and any version can be rebuilt
without a contribution that has been deleted.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.dispatch import predict
from oncokit.assays.mirna.diagnosis import only_table
from oncokit.assays.mirna.names import spellings
from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import TableInput, load_cohort
from oncokit.io.model import Model
from oncokit.io.spelling import counted, listed
from oncokit.report.result import Result
from oncokit.stats.estimate import metric_label
from oncokit.web.learners import Guess, Learner, learner_for
from oncokit.web.store import DEFAULT, Store, StoreError, Version, task_of

CONFIDENT = 0.95
FEWEST_HELD_BACK = 20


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
    served = [
        version
        for version in opened.versions()
        if version.serving and version.origin in origins.values() and task in (None, version.task)
    ]
    # Bad held-back data for either model stops the run before anything changes.
    baselines = [_assess(_built(opened, old.number), held_back, reading) for old in served]
    return [
        _retrain(opened, old, before, held_back, reading)
        for old, before in zip(served, baselines, strict=True)
    ]


def _retrain(
    store: Store, old: Version, before: Result, held_back: TableInput, reading: Mapping[str, Any]
) -> Retraining:
    learner = learner_for(_built(store, old.origin))
    names = spellings(learner.model.details["table"])
    table = only_table(load_cohort(held_back, known_features=names, **reading))
    guesses, fates = _sift(store, learner, learner.profiles(table))
    earlier = [v.members for v in store.versions() if v.origin == old.origin and v.built]
    # A set that was served before is not put back, so a restore outlasts the next run.
    if frozenset(guesses) in earlier:
        return Retraining(old.task, old.number, False, fates, "There is nothing new to add.")
    model = learner.refit(list(guesses.values()))
    # Both are judged on the same samples: those that neither was trained on.
    prints = [m.arrays["training_fingerprints"] for m in (model, _built(store, old.number))]
    wary = replace(model, arrays={**model.arrays, "training_fingerprints": np.concatenate(prints)})
    after = _assess(wary.sealed(), held_back, reading)
    pairs = {
        name: (before.metrics[name].value, after.metrics[name].value) for name in learner.metrics
    }
    changes = ", ".join(f"{metric_label(n)} {a:.4f} to {b:.4f}" for n, (a, b) in pairs.items())
    reason = f"On {counted(after.extra['validated'], 'held-back sample')}: {changes}."
    if any(b > a if name == "brier" else b < a for name, (a, b) in pairs.items()):
        return Retraining(old.task, old.number, False, fates, f"The new one was worse. {reason}")
    number = store.publish(old, model, list(guesses), reason)
    return Retraining(old.task, number, True, fates, reason)


def _built(store: Store, version: int) -> Model:
    if not (model := store.model(version)):
        raise StoreError("A contribution was deleted meanwhile. Run the command again.")
    return model


def _assess(model: Model, held_back: TableInput, reading: Mapping[str, Any]) -> Result:
    """A validation on those samples that the model was not trained on."""
    label, task = model.details["label"], task_of(model)
    try:
        result = predict(model, held_back, label=label, **reading)
    except UsageError as error:
        raise UsageError(f"For the {task} model: {error} --task picks one model.") from error
    count = result.extra["validated"]
    if count < FEWEST_HELD_BACK or "balanced_accuracy" not in result.metrics:
        raise DataError(
            f"--held-back has {counted(count, 'labelled sample')} that the {task} model was not "
            f"trained on. Give {FEWEST_HELD_BACK} or more, of more than one class in '{label}'."
        )
    return result


def _guess(store: Store, learner: Learner, receipt: str) -> Guess | None:
    with suppress(DataError):  # it was sent to a server of other models
        if sample := store.sample(receipt):
            return learner.guess(sample)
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
            fates["incomplete or contradictory"] += 1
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
            fates["usable"] += 1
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
    found = [v for v in store.versions() if v.number == number]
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

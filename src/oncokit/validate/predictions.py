"""Held-out predictions: what validation produces, and what metrics and reports are made from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Predictions:
    """Class probabilities for labelled samples that the model had not seen.

    With two classes, class 1 is the case, and a sample is called a case when its probability is
    above `threshold`. With more, it is called the likeliest class. Where thresholds were learned
    for a `specificity`, each fold's own make the calls, and `threshold` is the final model's.
    """

    samples: tuple[str, ...]
    classes: tuple[str, ...]
    labels: np.ndarray  # (samples,) indices into classes
    groups: np.ndarray  # (samples,) integer codes
    probabilities: np.ndarray  # (repeats, samples, classes)
    folds: np.ndarray  # (repeats, samples), counted from 0
    studies: np.ndarray | None = None  # (samples,) names, when whole studies were held out
    refitted: bool = True  # cross-validation, as against one fixed model on a new cohort
    threshold: float = 0.5
    thresholds: np.ndarray | None = None  # (repeats, samples)
    specificity: float | None = None

    def __post_init__(self) -> None:
        count, repeats = len(self.samples), len(self.probabilities)
        shapes = {
            "labels": (count,),
            "groups": (count,),
            "probabilities": (repeats, count, len(self.classes)),
            "folds": (repeats, count),
            "studies": (count,),
            "thresholds": (repeats, count),
        }
        for name, shape in shapes.items():
            array = getattr(self, name)
            if array is not None and array.shape != shape:
                raise ValueError(f"{name} has shape {array.shape}; expected {shape}")
        unscored = ~np.isfinite(self.probabilities).all(axis=(0, 2))
        if unscored.any():
            raise ValueError(f"sample {self.samples[unscored.argmax()]!r} has no probability")

    @property
    def binary(self) -> bool:
        """Whether the classes are a control and a case."""
        return len(self.classes) == 2

    @property
    def repeats(self) -> int:
        """How many times each sample was predicted."""
        return len(self.probabilities)

    @property
    def grouped(self) -> bool:
        """Whether any group holds more than one sample."""
        return len(np.unique(self.groups)) < len(self.samples)

    @cached_property
    def scores(self) -> np.ndarray:
        """(repeats, samples): the case's probability, or with many classes the predicted one's."""
        return self.probabilities[..., 1] if self.binary else self.probabilities.max(axis=-1)

    @cached_property
    def predicted(self) -> np.ndarray:
        """(repeats, samples): indices into `classes`."""
        if self.binary:
            cut = self.threshold if self.thresholds is None else self.thresholds
            return (self.scores > cut).astype(np.int64)
        return self.probabilities.argmax(axis=-1)

    def subset(self, keep: np.ndarray) -> "Predictions":
        """The predictions of the samples that a mask or an index array picks."""
        return replace(
            self,
            samples=tuple(np.array(self.samples, dtype=object)[keep]),
            labels=self.labels[keep],
            groups=self.groups[keep],
            probabilities=self.probabilities[:, keep],
            folds=self.folds[:, keep],
            studies=None if self.studies is None else self.studies[keep],
            thresholds=None if self.thresholds is None else self.thresholds[:, keep],
        )

    def to_frame(self) -> pd.DataFrame:
        """One row per repeat and sample, as in predictions.tsv; repeats and folds count from 1."""
        names = np.array(self.classes, dtype=object)
        return pd.DataFrame(
            {
                "sample": self.samples * self.repeats,
                "repeat": np.repeat(np.arange(self.repeats) + 1, len(self.samples)),
                "fold": self.folds.ravel() + 1,
                "label": np.tile(names[self.labels.astype(int)], self.repeats),
                "predicted": names[self.predicted.ravel()],
                "probability": self.scores.ravel(),
            }
            | ({} if self.thresholds is None else {"threshold": self.thresholds.ravel()})
        )

"""Clinical fields: what training finds them to be, and their values as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncokit.errors import DataError
from oncokit.io.annotations import spellings
from oncokit.io.spelling import is_number, listed, suggestion, value_key

MOST_LEVELS = 200


@dataclass(frozen=True)
class Field:
    """Categories if it has `levels`; else a number, which ran from `low` to `high` in training."""

    name: str
    levels: Sequence[str] = ()
    low: float = 0.0
    high: float = 0.0

    @classmethod
    def of(cls, column: pd.Series) -> "Field":
        name, values = str(column.name), spellings(column)
        numbers = [float(key) for key in values if is_number(key)]
        if not values:
            raise DataError(f"No patient has a value in '{name}'. Leave it out of --clinical.")
        if len(numbers) == len(values) and np.isfinite(numbers).all():
            return cls(name, (), min(numbers), max(numbers))
        if len(numbers) > max(len(values) / 2, 10):
            words = [text for key, text in values.items() if not is_number(key)]
            raise DataError(
                f"'{name}' holds numbers, but also {listed(words or values.values(), 3)}. Write a "
                "number in those cells, or empty them."
            )
        if len(values) > MOST_LEVELS:
            raise DataError(
                f"'{name}' has {len(values):,} different values, and a clinical field may have "
                f"{MOST_LEVELS}. Pool them, or leave it out of --clinical."
            )
        return cls(name, sorted(values.values()))

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    def encode(self, text: str | None) -> np.ndarray:
        """(width,): NaN where the value is not known."""
        if text is None:
            return np.full(self.width, np.nan)
        key = value_key(text)
        if self.levels:
            flags = np.array([value_key(level) == key for level in self.levels], float)
            if not flags.any():
                raise DataError(
                    f"Training saw no '{text[:40]}' in '{self.name}'. "
                    f"{suggestion(text[:40], self.levels)} Or leave it empty."
                )
            return flags
        if not is_number(key):
            raise DataError(f"'{self.name}' takes a number, such as {self.high:g}, or nothing.")
        reach = self.high - self.low
        floor = max(self.low - reach, 0) if self.low >= 0 else self.low - reach
        if reach and not floor <= float(key) <= self.high + reach:
            raise DataError(
                f"{text[:40]} is far outside training, where '{self.name}' ran from {self.low:g} "
                f"to {self.high:g}. Check its unit."
            )
        return np.array([float(key)])


def encode_fields(fields: Sequence[Field], annotations: pd.DataFrame) -> np.ndarray:
    """(samples, the fields' widths). An error names the first sample at fault."""
    blocks = [np.empty((len(annotations), 0))]
    for field in fields:
        codes, texts = pd.factorize(annotations[field.name])
        rows = []
        for code, text in enumerate([*texts, None]):  # a gap's code is -1
            try:
                rows.append(field.encode(text))
            except DataError as error:
                sample = annotations.index[np.argmax(codes == code)]
                raise DataError(f"Sample '{sample}': {error}") from error
        blocks.append(np.array(rows)[codes])
    return np.hstack(blocks)

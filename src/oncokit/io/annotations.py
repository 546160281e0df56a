"""Sample annotations as text: from one sheet, merged across sheets, and filtered."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io.sheet import Sheet
from oncokit.io.spelling import (
    counted,
    is_number,
    listed,
    repeated,
    suggestion,
    value_key,
    with_gaps,
)


def check_ids(ids: Sequence[str], source: str) -> None:
    if twice := repeated(ids):
        raise DataError(
            f"{source}: the sample id {listed(twice)} occurs more than once. Give each sample an "
            "id of its own, or name another id column with --id."
        )


def _frame(columns: Mapping[str, Sequence[str | None]], samples: Sequence[str]) -> pd.DataFrame:
    index = pd.Index(samples, name="sample", dtype=object)
    return pd.DataFrame(dict(columns), index=index, dtype=pd.StringDtype("python"))


def annotation_frame(
    sheet: Sheet,
    samples: Sequence[str],
    names: Sequence[str],
    columns: Sequence[Sequence[str]],
    named: Collection[str],
) -> pd.DataFrame:
    kept: dict[str, list[str | None]] = {}
    for name, texts in zip(names, columns, strict=True):
        cells = with_gaps(texts)
        if sheet.decimal_comma and all(re.fullmatch(r"[+-]?\d+(,\d+)?", c) for c in cells if c):
            cells = [cell and cell.replace(",", ".") for cell in cells]
        if name and kept.setdefault(name, cells) != cells and name in named:
            raise DataError(f"{sheet.source} has two columns named '{name}'. Rename one of them.")
    return _frame(kept, samples)


def merge_annotations(
    frames: Sequence[tuple[str, pd.DataFrame]], samples: Sequence[str], named: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """One frame over `samples`. Sources fill each other's gaps; the first wins a conflict."""
    merged: dict[str, list[str | None]] = {}
    origin: dict[str, str] = {}
    notes = []
    for source, frame in (each for each in frames if each[1].shape[1]):
        aligned = frame.reindex(samples).to_numpy(dtype=object, na_value=None)
        for name, cells in zip(frame.columns, aligned.T.tolist(), strict=True):
            earlier = merged.setdefault(name, cells)
            origin.setdefault(name, source)
            if earlier == cells:
                continue
            rows = list(zip(samples, earlier, cells, strict=True))
            clashes = [(s, a, b) for s, a, b in rows if a and b and not _agree(a, b)]
            if clashes:
                sample, a, b = clashes[0]
                conflict = (
                    f"{origin[name]} and {source} disagree on '{name}' for "
                    f"{counted(len(clashes), 'sample')}: '{sample}' is '{a}' and '{b}'."
                )
                if name in named:
                    raise DataError(f"{conflict} Correct one of them, or rename the column.")
                notes.append(f"{conflict} The first is used.")
            merged[name] = [a or b for _, a, b in rows]
    return _frame(merged, samples), notes


def _agree(a: str, b: str) -> bool:
    return float(a) == float(b) if is_number(a) and is_number(b) else value_key(a) == value_key(b)


def column_of(annotations: pd.DataFrame, name: str) -> pd.Series:
    if name in annotations.columns:
        return annotations[name]
    if annotations.columns.empty:
        raise UsageError(
            f"There is no annotation '{name}': the tables hold none. Add it with --metadata."
        )
    raise UsageError(f"There is no annotation '{name}'. {suggestion(name, list(annotations))}")


def value_keys(column: pd.Series) -> np.ndarray:
    """Each cell's `value_key`, and an empty string for a gap."""
    codes, values = pd.factorize(column)
    return np.array([*map(value_key, values), ""], dtype=object)[codes]


def spellings(column: pd.Series) -> dict[str, str]:
    """Each distinct key with its commonest spelling, whatever the order of the rows."""
    names: dict[str, str] = {}
    counts = Counter(value for value in column.tolist() if isinstance(value, str))
    for value, _ in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        names.setdefault(value_key(value), value)
    return names


def as_values(values: object) -> list[str]:
    """One value or several, as text."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [str(value) for value in values]
    return [str(values)]


def check_values(column: pd.Series, values: Sequence[str], option: str) -> None:
    present = spellings(column)
    for value in values:
        if value_key(value) not in present:
            raise UsageError(
                f"{option}: no sample has '{value}' in '{column.name}'. "
                f"{suggestion(value, sorted(present.values()))}"
            )


def passes(annotations: pd.DataFrame, where: Mapping[str, object]) -> np.ndarray:
    """Which samples meet every condition."""
    keep = np.ones(len(annotations), dtype=bool)
    for name, allowed in where.items():
        column, values = column_of(annotations, name), as_values(allowed)
        check_values(column, values, "--where")
        keep &= np.isin(value_keys(column), [value_key(value) for value in values])
    return keep

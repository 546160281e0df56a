"""What a cohort's annotations mean to a study: its classes, groups and strata."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, check_values, column_of, spellings, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.layout import TCGA_BARCODE
from oncokit.io.spelling import counted, group_unit, is_number, listed, of_class, value_key

UNKNOWN = "unknown"
_MOST_NUMERIC_LEVELS = 8


def define_outcome(
    cohort: Cohort, label: str, case: object, control: object = (), *, both: bool = True
) -> tuple[Cohort, np.ndarray, tuple[str, str]]:
    """The samples that are cases or controls, their labels (1 for a case), and the two names.

    case, control: a value of the column `label`, or several.
    both: whether both classes must occur; a validation cohort may hold one only.
    """
    column = _labels(cohort, label)
    present = spellings(column)
    cases, controls = as_values(case), as_values(() if control is None else control)
    if not cases:
        raise UsageError(f"Name the positive class with --case: {listed(present.values())}.")
    if both:
        check_values(column, cases, "--case")
        check_values(column, controls, "--control")
    case_names = {value_key(v): present.get(value_key(v), v) for v in cases}
    control_names = {value_key(v): present.get(value_key(v), v) for v in controls}
    if shared := [name for key, name in case_names.items() if key in control_names]:
        raise UsageError(f"{listed(shared)} is in both --case and --control. Keep it in one.")
    if not controls:
        control_names = {key: name for key, name in present.items() if key not in case_names}
        if len(control_names) > 1:
            raise UsageError(
                f"Besides {listed(case_names.values())}, '{label}' holds "
                f"{listed(sorted(control_names.values()), 20)}. Say which are controls with "
                "--control."
            )
        if both and not control_names:
            raise DataError(
                f"Every labelled sample is a case ({listed(case_names.values())} in '{label}'). "
                "Add controls, or check --case and --where."
            )
    names = ("+".join(control_names.values()) or "control", "+".join(case_names.values()))
    classes = dict.fromkeys(control_names, 0) | dict.fromkeys(case_names, 1)
    kept, codes = _classify(cohort, label, classes, names)
    if not len(codes):
        raise DataError(
            f"No sample is a case or a control: '{label}' holds {listed(present.values())}. "
            "Check --case and --control."
        )
    if absent := [name for key, name in (case_names | control_names).items() if key not in present]:
        kept = kept.with_notes(f"No sample has {listed(absent)} in '{label}'.")
    return kept, codes.astype(np.int8), names


def class_labels(cohort: Cohort, label: str) -> tuple[Cohort, np.ndarray, tuple[str, ...]]:
    """The labelled samples, each one's class as a position in the names, and the names."""
    present = spellings(_labels(cohort, label))
    keys = sorted(present, key=lambda key: _natural(present[key]))
    names = tuple(present[key] for key in keys)
    kept, codes = _classify(cohort, label, {key: code for code, key in enumerate(keys)}, names)
    return kept, codes, names


def _labels(cohort: Cohort, label: str) -> pd.Series:
    column = column_of(cohort.annotations, label)
    if column.isna().all():
        raise DataError(f"No sample has a value in '{label}'. Check --label and the metadata.")
    return column


def _classify(
    cohort: Cohort, label: str, classes: Mapping[str, int], names: Sequence[str]
) -> tuple[Cohort, np.ndarray]:
    def encode(column: pd.Series) -> np.ndarray:
        return np.array([classes.get(key, -1) for key in value_keys(column)], dtype=np.int64)

    column = cohort.annotations[label]
    codes, missing = encode(column), column.isna().to_numpy()
    notes = []
    if missing.any():
        notes.append(
            f"Left out {counted(int(missing.sum()), 'sample')} with no value in '{label}': "
            f"{listed(column.index[missing])}."
        )
    if len(others := column[(codes < 0) & ~missing]):
        spelled = spellings(others)
        notes.append(
            f"Left out {counted(len(others), 'sample')} in neither class: "
            f"{_tally([spelled[key] for key in value_keys(others)])}."
        )
    if len(cohort.left_out):
        lost = [names[c] if c >= 0 else "in no class" for c in encode(cohort.left_out[label])]
        notes.append(f"Samples lost because they are not in every table: {_tally(lost)}.")
    return _with_patients(cohort.take(codes >= 0)).with_notes(*notes), codes[codes >= 0]


def _with_patients(cohort: Cohort) -> Cohort:
    """A TCGA barcode begins with its patient's, whether or not the metadata says so."""
    annotations = cohort.annotations
    if any(group_unit(name) not in (None, "specimen") for name in annotations.columns):
        return cohort
    patients = [(match := TCGA_BARCODE.match(name)) and match[0] for name in cohort.samples]
    if not any(patients):
        return cohort
    column = pd.array(patients, pd.StringDtype("python"))
    return replace(cohort, annotations=annotations.assign(patient=column))


def _tally(names: Sequence[str]) -> str:
    return ", ".join(of_class(count, name) for name, count in sorted(Counter(names).items()))


def find_groups(cohort: Cohort, group: str | None) -> tuple[np.ndarray, str | None, str | None]:
    """Each sample's group id, the column that gave them, and a sentence for the user.

    With no `group`, a patient, subject or specimen column with repeats is used; "none" opts out.
    """
    annotations = cohort.annotations
    alone = np.array(cohort.samples, dtype=object)
    if group is not None and group.lower() == "none" and group not in annotations.columns:
        return alone, None, None
    name = _repeated_unit(annotations) if group is None else group
    if name is None:
        return alone, None, None
    column = column_of(annotations, name)
    ids = _group_ids(column)
    gaps = np.flatnonzero(column.isna().to_numpy())
    if len(gaps) == len(ids):
        raise DataError(f"No sample has a value in '{name}'. Check --group and the metadata.")
    taken = set(ids)
    for row in gaps:
        ids[row] = alone[row]
        while ids[row] in taken:  # sample 7 is not patient 7
            ids[row] += " (sample)"
        taken.add(ids[row])
    notes = []
    if group is None:
        notes.append(
            f"Samples that share a value of '{name}' are kept together in every split "
            f"({len(ids):,} samples in {counted(len(set(ids)), 'group')}); --group none turns "
            "this off."
        )
    if len(gaps):
        notes.append(
            f"'{name}' is empty for {counted(len(gaps), 'sample')}, each of which is a group of "
            f"its own: {listed(alone[gaps])}."
        )
    return ids, name, " ".join(notes) or None


def _group_ids(column: pd.Series) -> np.ndarray:
    """`P1`, `p1` and `P 1` are one patient, under the first spelling; `2.1` and `2.10` are two."""
    ids, first = column.to_numpy(dtype=object, na_value=None).copy(), dict[str, str]()
    ids[:] = [name and first.setdefault("".join(name.casefold().split()), name) for name in ids]
    return ids


def _repeated_unit(annotations: pd.DataFrame) -> str | None:
    """People before specimens, then the fewest groups: the split that can leak least."""
    found = []
    for name in annotations.columns:
        if unit := group_unit(name):
            values = _group_ids(annotations[name].dropna())
            distinct = set(values)
            # "specimen: stool", "patient: yes/no" and 0/1 describe samples and identify nobody.
            words = len(distinct) <= 3 and not re.search(r"\d", "".join(distinct))
            if 1 < len(distinct) < len(values) and not words and distinct != {"0", "1"}:
                found.append((unit == "specimen", len(distinct) - len(values), name))
    return min(found)[2] if found else None


def strata_levels(cohort: Cohort, column: str) -> pd.Categorical:
    """Each sample's level of an annotation, in natural order, with gaps last as "unknown"."""
    cells = column_of(cohort.annotations, column)
    names = spellings(cells)
    if len(names) > _MOST_NUMERIC_LEVELS and all(map(is_number, names)):
        keys = value_keys(cells)
        ranges, levels = _ranges(np.array([float(key) for key in keys if key]))
        names = dict(zip((key for key in keys if key), ranges, strict=True))
    else:
        names = {key: re.sub(r"^(-?\d+)\.0+$", r"\1", name) for key, name in names.items()}
        levels = sorted(names.values(), key=_natural)
    values = [names.get(key, UNKNOWN) for key in value_keys(cells)]
    if UNKNOWN in values and UNKNOWN not in levels:
        levels.append(UNKNOWN)
    return pd.Categorical(values, categories=levels, ordered=True)


def _ranges(numbers: np.ndarray) -> tuple[list[str], list[str]]:
    """Each number's range and the ranges in use: quartiles, cut at round numbers."""
    distinct = np.unique(numbers)
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75])
    if len(set(quartiles)) < 3:  # mostly one value, such as zero pack-years
        quartiles = np.quantile(distinct, [0.25, 0.5, 0.75])
    digits = -int(np.floor(np.log10(np.diff(quartiles).min())))
    edges = np.unique(quartiles.round(digits))
    texts = [np.format_float_positional(edge + 0.0, trim="-") for edge in edges]
    levels = [f"< {texts[0]}", *(f"{a} to < {b}" for a, b in pairwise(texts)), f"≥ {texts[-1]}"]
    codes = np.searchsorted(edges, numbers, side="right")
    return [levels[code] for code in codes], [levels[code] for code in np.unique(codes)]


_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")


def _natural(name: str) -> list[tuple[float, str]]:
    """A sort key under which 2 comes before 10, and stage IIIb before IV."""
    if is_number(name):
        return [(float(name), "")]
    text = re.sub(
        r"\b(i{1,3}|iv|vi{0,3}|ix|x)(?=[abc]?\b)",
        lambda match: str(_ROMAN.index(match[0]) + 1),
        name.casefold(),
    )
    parts = re.findall(r"[0-9]+|[^0-9]+", text)
    return [(float(part), "") if is_number(part) else (np.inf, part) for part in parts]

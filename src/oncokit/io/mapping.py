"""Two-column files: feature maps and feature categories."""

import re
from collections.abc import Mapping

import pandas as pd

from oncokit.errors import DataError
from oncokit.io.files import PathLike, read_bytes
from oncokit.io.lines import split_lines
from oncokit.io.sheet import cell_text
from oncokit.io.spelling import counted, letters

_HEADER_WORDS = (
    *("feature", "features", "featureid", "featurename", "name", "id", "key", "from", "source"),
    *("old", "oldname", "original", "species", "taxon", "gene", "ko", "otu", "otuid", "mirna", ""),
)


def read_mapping(source: PathLike | Mapping[str, str] | pd.Series) -> dict[str, str]:
    """The first column's names, each with its value in the second. Names with none are skipped.

    A header that is not recognised becomes one more entry, which matches no feature.
    """
    if isinstance(source, Mapping | pd.Series):
        where = "The mapping"
        pairs = [(cell_text(key), cell_text(value)) for key, value in source.items()]
    else:
        where, pairs = str(source), _read_pairs(source)
    mapping: dict[str, str] = {}
    for key, value in pairs:
        if key and value and mapping.setdefault(key, value) != value:
            raise DataError(
                f"{where} maps '{key}' to both '{mapping[key]}' and '{value}'. Keep one of them."
            )
    return mapping


def _read_pairs(path: PathLike) -> list[tuple[str, str]]:
    lines = split_lines(read_bytes(path)[0], str(path))
    pairs = []
    for index, number in enumerate(lines.numbers.tolist()):
        key, value, *rest = [*lines.cells(index), ""]
        if key.startswith("#") and not re.fullmatch(r"#[0-9a-fA-F]{6}", key):  # no colour
            continue
        if any(rest):
            raise DataError(
                f"{path}, line {number}: {counted(len(rest) + 1, 'cell')} where two are expected. "
                "Keep the feature in the first column and its value in the second."
            )
        if value:
            pairs.append((key, value))
    return pairs[1:] if pairs and letters(pairs[0][0]) in _HEADER_WORDS else pairs

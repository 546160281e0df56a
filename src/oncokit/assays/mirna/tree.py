"""The embryonic tree: each cancer's organ, tissue and germ layer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, check_values, column_of, value_keys
from oncokit.io.cohort import Cohort
from oncokit.io.formats import open_sheet
from oncokit.io.sheet import FrameSheet
from oncokit.io.spelling import listed, repeated, value_key, with_gaps

TreeInput: TypeAlias = "str | Path | pd.DataFrame | None"
NORMAL = "Normal"
FINEST = "cancer"
MOST_LEVELS = 8
_TCGA = Path(__file__).with_name("tcga_tree.tsv")


def key_of(name: object) -> str:
    """What `BRCA`, `brca` and `TCGA-BRCA` share."""
    return re.sub(r"^tcga[-_ ]", "", value_key(name))


@dataclass(frozen=True, eq=False)
class Tree:
    """`levels` go from coarse to fine, and each of `paths` names a node at every level."""

    levels: Sequence[str] = (FINEST,)
    paths: Sequence[Sequence[str]] = ()

    @cached_property
    def _known(self) -> dict[str, tuple[str, ...]]:
        depths = range(1, len(self.levels) + 1)  # where levels share a name, the finest has it
        return {key_of(path[d - 1]): tuple(path[:d]) for d in depths for path in self.paths}

    def lineage(self, name: str) -> tuple[str, ...]:
        """The nodes from the root to a cancer, or to a higher node; none for an unknown name."""
        return self._known.get(key_of(name), ())

    def lists(self, name: str) -> bool:
        return len(self.lineage(name)) == len(self.levels)

    def with_classes(self, classes: Sequence[str]) -> "Tree":
        """Those that the tree lacks become branches of their own."""
        new = [[name] * len(self.levels) for name in classes if not self.lists(name)]
        for name, *_ in new:
            if self.lineage(name):
                raise DataError(f"'{name}' is both a class and a higher node. Rename one of them.")
        return replace(self, paths=[*self.paths, *new])

    def partitions(self, classes: Sequence[str]) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """For each level that tells any classes apart: its nodes, and each class's node."""
        found = {}
        for depth, level in enumerate(self.levels[:-1]):
            above = [self.lineage(name)[depth] for name in classes]
            nodes = tuple(dict.fromkeys(path[depth] for path in self.paths if path[depth] in above))
            if len(nodes) > 1:
                found[level] = nodes, np.array([nodes.index(node) for node in above])
        return found | {self.levels[-1]: (tuple(classes), np.arange(len(classes)))}


def read_tree(source: "str | Path | pd.DataFrame", classes: Sequence[str]) -> Tree:
    """A table with a column for each level, in either order, and a row for each cancer."""
    frame = isinstance(source, pd.DataFrame)
    sheet = FrameSheet.of(source, "The tree") if frame else open_sheet(source)[0]
    cells = sheet.columns(list(range(len(sheet.header))))
    columns = [(name, with_gaps(column)) for name, column in zip(sheet.header, cells, strict=True)]
    columns = [(name, column) for name, column in columns if name.strip() and any(column)]
    wanted = set(map(key_of, classes))
    if not 1 < len(columns) <= MOST_LEVELS or wanted & set(map(key_of, sheet.header)):
        raise DataError(
            f"{sheet.source} needs a header that names 2 to {MOST_LEVELS} levels, such as 'cancer' "
            f"and 'organ', and a row for each cancer. Its first row is {listed(sheet.header)}."
        )
    if twice := repeated([slug(name) for name, _ in columns]):
        raise DataError(f"{sheet.source} has the level {listed(twice)} twice. Rename one.")
    keys = {name: set(map(key_of, column)) for name, column in columns}
    if keys[columns[0][0]] & wanted:
        columns.reverse()
    columns.sort(key=lambda column: (len(keys[column[0]]), len(keys[column[0]] & wanted)))
    levels = [name for name, _ in columns]
    spelled: dict[tuple[int, str], str] = {}
    parents: dict[tuple[int, str], str] = {}
    paths = []
    for row in zip(*(column for _, column in columns), strict=True):
        if not any(row):
            continue
        if None in row:
            raise DataError(
                f"{sheet.source}: the row of {listed(filter(None, row))} has no "
                f"'{levels[row.index(None)]}'. Fill it in."
            )
        path = [spelled.setdefault((d, key_of(node)), node) for d, node in enumerate(row)]
        for depth in range(1, len(path)):
            if (other := parents.setdefault((depth, path[depth]), path[depth - 1])) != path[
                depth - 1
            ]:
                raise DataError(
                    f"{sheet.source} puts '{path[depth]}' under both '{other}' and "
                    f"'{path[depth - 1]}'. Keep one, or give the two different names."
                )
        paths.append(path)
    return Tree(levels, paths)


def choose_tree(source: TreeInput, classes: Sequence[str]) -> tuple[Tree, list[str]]:
    """The tree for a --tree value, with every class in it, and what to tell the user."""
    word = source.lower() if isinstance(source, str) else "none" if source is None else ""
    if word == "none":
        return Tree().with_classes(classes), []
    tree = read_tree(_TCGA if word in ("auto", "tcga") else source, classes)
    cancers = [name for name in classes if key_of(name) != key_of(NORMAL)]
    unknown = [name for name in cancers if not tree.lists(name)]
    if unknown and word != "auto":
        raise DataError(f"The tree has no row for {listed(unknown)}. Add one for each, in --tree.")
    if 2 * len(unknown) > len(cancers) or any(map(tree.lineage, unknown)):
        note = "The labels are not TCGA's codes, so there is one level; --tree gives your own."
        return Tree().with_classes(classes), [note]
    notes = [f"TCGA's tree lacks {listed(unknown)}: each is a branch of its own."] * bool(unknown)
    return tree.with_classes(classes), notes


def slug(level: str) -> str:
    """A level's name as part of a column's or a metric's."""
    return re.sub(r"\W+", "_", level.casefold()).strip("_")


def parse_normal(normal: "str | Mapping[str, object] | None") -> dict[str, list[str]]:
    if normal is None or isinstance(normal, Mapping):
        return {column: as_values(values) for column, values in (normal or {}).items()}
    column, _, text = normal.partition("=")
    values = [value.strip() for value in text.split(",") if value.strip()]
    if not (column.strip() and values):
        raise UsageError(f"--normal takes COLUMN=VALUE, such as tissue=normal, not '{normal}'.")
    return {column.strip(): values}


def pool_normals(
    cohort: Cohort, label: str, normal: Mapping[str, Sequence[str]], *, required: bool = True
) -> Cohort:
    """The cohort with `Normal` as the label of every sample that `normal` names."""
    annotations = cohort.annotations
    pooled = np.zeros(len(annotations), bool)
    for name, values in normal.items():
        column = column_of(annotations, name)
        if required:
            check_values(column, values, "--normal")
        pooled |= np.isin(value_keys(column), [value_key(value) for value in values])
    labels = column_of(annotations, label)
    if pooled.any():
        labels = labels.mask(pooled | (value_keys(labels) == value_key(NORMAL)), NORMAL)
    return replace(cohort, annotations=annotations.assign(**{label: labels}))

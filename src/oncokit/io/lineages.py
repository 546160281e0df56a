"""Profilers list a read under several names. Keep one of them, so that it is counted once."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from oncokit.errors import UsageError
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Table, dense, take_columns

RANKS = {
    "domain": "d",
    "kingdom": "k",
    "phylum": "p",
    "class": "c",
    "order": "o",
    "family": "f",
    "genus": "g",
    "species": "s",
    "strain": "t",
}
_NAMES = tuple(RANKS)
_DEPTH = {letter: depth for depth, letter in enumerate(RANKS.values())}
_LINEAGE = re.compile(r"[dkpcofgst]__|[dk]_[A-Z]")

TOTALS = frozenset(("total", "totals", "sum", "grand total"))
_NOT_FEATURES = TOTALS | {
    *("unmapped", "unclassified", "unknown", "unassigned", "unaligned", "-1"),
    *("ungrouped", "unintegrated", "reads_unmapped", "uniref50_unknown", "uniref90_unknown"),
    *("__no_feature", "__ambiguous", "__too_low_aqual", "__not_aligned", "__alignment_not_unique"),
    *("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous"),
}


def count_lineages(names: Iterable[str]) -> int:
    return len(list(filter(_LINEAGE.match, names)))


def count_once(table: Table, rank: str | None) -> tuple[Table, list[str]]:
    """Drop remainders such as UNMAPPED, rows stratified by species, and all ranks but one."""
    notes = []
    keep = [name.partition("|")[0].lower() not in _NOT_FEATURES for name in table.features]
    if not all(keep):
        dropped = [name for name, kept in zip(table.features, keep, strict=True) if not kept]
        names = dict.fromkeys(name.partition("|")[0] for name in dropped)
        notes.append(f"left out {listed(names)}: a remainder or a total is not a feature.")
        table = table.take(columns=keep)
    lineages = count_lineages(table.features)
    by_rank = 2 * lineages > len(table.features)
    table, note = _one_rank(table, rank) if by_rank else _unstratified(table)
    return table, [*notes, note] if note else notes


def _unstratified(table: Table) -> tuple[Table, str | None]:
    names = set(table.features)
    parents = {n: n.rpartition("|")[0] for n in table.features if "|" in n}
    parents = {name: parent for name, parent in parents.items() if parent in names}
    if not parents:
        return table, None
    if any("|" in parent for parent in parents.values()):  # lineages without rank prefixes
        inner = set(parents.values())
        return table.take(columns=[name not in inner for name in table.features]), (
            f"left out {counted(len(inner), 'higher rank')} whose members are listed too."
        )
    return table.take(columns=[name not in parents for name in table.features]), (
        f"left out {counted(len(parents), 'row')} stratified by species, and kept their totals."
    )


def _depth(part: str) -> int:
    """A lineage part's rank as a position in RANKS, or -1 for a blank such as `__`."""
    return _DEPTH.get(part[:1], -1) if part[1:2] == "_" else -1


def _one_rank(table: Table, rank: str | None) -> tuple[Table, str | None]:
    separator = "|" if any("|" in name for name in table.features) else ";"
    paths = [tuple(part.strip() for part in name.split(separator)) for name in table.features]
    depths = np.array([_depth(path[-1]) for path in paths])
    present = sorted({_depth(part) for path in paths for part in path} - {-1})
    wanted = None if rank is None else _NAMES.index(rank)
    if wanted is not None and wanted not in present:
        raise UsageError(
            f"Table '{table.name}' has no rank '{rank}'. Give --rank as one of "
            f"{listed((_NAMES[depth] for depth in present), 9)}."
        )
    parents = _parents(paths)
    cumulative = bool(parents) and (separator == "|" or _parents_hold_children(table, parents))
    # MetaPhlAn can also name each rank alone (`g__Foo`, `s__Foo_bar`); then each adds up alike.
    if cumulative or (max(map(len, paths)) == 1 and _ranks_add_up_alike(table, depths)):
        if wanted is None:
            listed_depths = set(depths.tolist())
            wanted = max(listed_depths - {_DEPTH["t"]} or listed_depths)
        return _rows_of_rank(table, depths, wanted, set(parents.values()))
    if wanted is None or (depths == wanted).all():
        return table, None
    joint = separator + " " * any(separator + " " in name for name in table.features)
    names = [joint.join(_down_to(path, wanted)) for path in paths]
    summed = table.summed(names)
    return summed, f"added {len(names):,} lineages up to {len(summed.features):,} at rank {rank}."


def _down_to(path: Sequence[str], depth: int) -> Sequence[str]:
    return [part for part in path if 0 <= _depth(part) <= depth and part[1:].strip("_")] or path[:1]


def _parents(paths: Sequence[tuple[str, ...]]) -> dict[int, int]:
    """Each lineage's nearest ancestor among the others, by position."""
    position = {path: index for index, path in enumerate(paths)}
    parents = {}
    for index, path in enumerate(paths):
        ancestors = (path[:length] for length in range(len(path) - 1, 0, -1))
        if ancestor := next((a for a in ancestors if a in position), None):
            parents[index] = position[ancestor]
    return parents


def _parents_hold_children(table: Table, parents: dict[int, int]) -> bool:
    """Tell a family's total from its reads that have no genus, which may be fewer than those."""
    children = table.take(columns=list(parents)).summed([str(p) for p in parents.values()])
    totals = take_columns(table.values, [int(name) for name in children.features])
    return not (dense(totals) < 0.98 * children.dense()).any()  # 2% allows for rounding


def _ranks_add_up_alike(table: Table, depths: np.ndarray) -> bool:
    ranks = table.summed([str(depth) for depth in depths]).dense()
    alike = np.isclose(ranks, ranks.max(axis=1, keepdims=True), rtol=0.02).all(axis=0)
    return int(alike.sum()) > 1


def _rows_of_rank(
    table: Table, depths: np.ndarray, wanted: int, inner: set[int]
) -> tuple[Table, str]:
    keep = depths == wanted
    note = (
        f"kept the {counted(int(keep.sum()), 'row')} of rank {_NAMES[wanted]} and left out "
        f"{int((~keep).sum()):,} of other ranks, so that nothing is counted twice."
    )
    ends = [table.features[j] for j in np.flatnonzero(depths < wanted).tolist() if j not in inner]
    if inner and ends:
        note += f" {counted(len(ends), 'lineage')} did not reach that rank: {listed(ends, 2)}."
    return table.take(columns=keep), note

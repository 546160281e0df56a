"""Profilers list a read under several names. Keep one of them, so that it is counted once."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from oncokit.errors import UsageError
from oncokit.io.spelling import NOT_MEASURED, counted, dates_among, listed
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

_SUMMARIES = frozenset(
    name + colon
    for name in (
        *("total", "totals", "sum", "subtotal", "grand total", "total counts", "total_counts"),
        *("row total", "column total", "rowsum", "rowsums", "row_sum", "colsum", "colsums"),
        *("mean", "average", "median", "stdev", "std dev"),
    )
    for colon in ("", ":")
)
_NOT_FEATURES = _SUMMARIES | {
    *("unmapped", "unclassified", "unknown", "unassigned", "unaligned", "-1"),
    *("ungrouped", "unintegrated", "reads_unmapped", "uniref50_unknown", "uniref90_unknown"),
    *("__no_feature", "__ambiguous", "__too_low_aqual", "__not_aligned", "__alignment_not_unique"),
    *("n_unmapped", "n_multimapping", "n_nofeature", "n_ambiguous"),
}


def is_summary(name: str) -> bool:
    """Whether a row or column holds a total or an average of the others."""
    return name.lower() in _SUMMARIES


def is_no_feature(name: str) -> bool:
    return name.partition("|")[0].lower() in _NOT_FEATURES


def count_lineages(names: Iterable[str]) -> int:
    return len(list(filter(_LINEAGE.match, names)))


def ranked(lineage: str) -> str:
    """`Bacteria; Firmicutes` or `D_0__Bacteria;D_1__Firmicutes` as `k__Bacteria;p__Firmicutes`."""
    parts = [part.strip(' "') for part in re.split("[;|]", lineage)]
    if parts[0].lower() in _NOT_FEATURES | NOT_MEASURED:
        return "k__Unassigned"
    if not _LINEAGE.match(parts[0]):
        names = (re.sub(r"^D_\d+__|\(\d+\)$|^NA$", "", part) for part in parts)
        parts = [f"{letter}__{name}" for letter, name in zip("kpcofgst", names, strict=False)]
    return ";".join(filter(None, parts))


def taxon(lineage: str, rank: str) -> str | None:
    """The name at one rank, where the lineage has it."""
    found = re.search(rf"(?:^|[;|] *){RANKS[rank]}__?([^;|_][^;|]*)", lineage)
    return found[1].strip() if found else None


def count_once(
    table: Table, rank: str | None, lineages: Mapping[str, str]
) -> tuple[Table, list[str], bool]:
    """Drop remainders such as UNMAPPED, rows stratified by species, and all ranks but one.

    `lineages` place features that are named otherwise. Also says whether the table has ranks.
    """
    notes = []
    text = "\n".join(table.features)
    summed = _ends_in_total(table)
    heads = (re.sub(r"\|.*", "", text) if "|" in text else text).lower().split("\n")
    if summed or not _NOT_FEATURES.isdisjoint(heads):
        keep = [not is_no_feature(name) for name in table.features]
        keep[-1] &= not summed
        dropped = [name for name, kept in zip(table.features, keep, strict=True) if not kept]
        names = dict.fromkeys(name.partition("|")[0] for name in dropped)
        notes.append(f"left out {listed(names)}: a remainder or a total is not a feature.")
        table = table.take(columns=keep)
    features, note = table.features, None
    by_name = "_" in text and 2 * count_lineages(features) > len(features)
    if dates := dates_among(features):
        notes.append(f"the feature names {dates}")
    if rank and not by_name and 2 * sum(name.count(";") > 1 for name in features) > len(features):
        lineages = {name: name for name in features}
    placed = not by_name and bool(lineages) and not lineages.keys().isdisjoint(features)
    if by_name:
        table, note = _one_rank(table, rank)
    elif placed and rank:
        paths = [tuple(ranked(lineages.get(name, "")).split(";")) for name in features]
        table, note = _added_up(table, paths, _depth_of(rank, table, paths), ";")
    elif "|" in text:
        table, note = _unstratified(table)
    return table, [*notes, note] if note else notes, by_name or placed


def _ends_in_total(table: Table) -> bool:
    """Whether the last feature is the sum of the others, whatever the language of its name."""
    if min(len(table.samples), len(table.features) - 1) < 3 or count_lineages(table.features[-1:]):
        return False
    values = dense(table.values[:8])
    totals = np.nansum(values[:, :-1], axis=1)
    return bool(totals.all() and np.allclose(values[:, -1], totals, rtol=2e-3, atol=0))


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
    wanted = None if rank is None else _depth_of(rank, table, paths)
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
    return _added_up(table, paths, wanted, joint)


def _depth_of(rank: str, table: Table, paths: Sequence[tuple[str, ...]]) -> int:
    present = sorted({_depth(part) for path in paths for part in path} - {-1})
    if (depth := _NAMES.index(rank)) not in present:
        raise UsageError(
            f"Table '{table.name}' has no rank '{rank}'. Give --rank as one of "
            f"{listed((_NAMES[depth] for depth in present), 9)}."
        )
    return depth


def _added_up(
    table: Table, paths: Sequence[tuple[str, ...]], depth: int, joint: str
) -> tuple[Table, str]:
    summed = table.summed([joint.join(_down_to(path, depth)) for path in paths])
    return summed, (
        f"added {len(paths):,} lineages up to {len(summed.features):,} at rank {_NAMES[depth]}."
    )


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

"""Which way round a sheet is, and which of its columns holds the ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from oncokit.errors import DataError, UsageError
from oncokit.io.lineages import count_lineages
from oncokit.io.sheet import Sheet
from oncokit.io.spelling import (
    group_unit,
    is_text,
    letters,
    listed,
    names_features,
    names_samples,
    near_misses,
    paired,
    repeated,
    suggestion,
)

TCGA_BARCODE = re.compile(r"TCGA[-.]\w\w[-.]\w{4}")
SPELL_ALIKE = (
    "Spell the ids alike in both; R's check.names, a spreadsheet and a profiler's suffix are the "
    "usual causes."
)
_MOST_ID_COLUMNS = 200
_FEATURE_NAME = re.compile(
    r"K\d{5}(:|\||$)|UniRef\d|ENS[A-Z]*[GT]\d{11}|[a-z]{3}-(mi[rR]|let)-|(?i:otu|asv)_?\d"
)
_COUNTER = re.compile(r"(Unnamed: \d+|X|\.\.\.\d+|level_0)(\.\d+)?|#?|(?i:index|row|n[or]\.?)")


def count_feature_names(names: Sequence[str]) -> int:
    """How many are lineages, KOs, OTUs, miRNAs or the like."""
    return count_lineages(names) + len(list(filter(_FEATURE_NAME.match, names)))


@dataclass(frozen=True)
class Hints:
    """What the options and the model say about every table."""

    id: str | None
    patterns: tuple[re.Pattern[str], ...]
    samples_in: str | None
    named: frozenset[str]
    known: frozenset[str]

    def matches(self, name: str) -> bool:
        return any(pattern.search(name) for pattern in self.patterns)


@dataclass(frozen=True)
class Ids:
    """A run of cells that may be the sample ids: a column, or the header (`column` None)."""

    column: int | None
    name: str
    cells: Sequence[str]
    # 2 where the column's name says so; 0 for what may be mere row numbers.
    trust: int = 1


@dataclass(frozen=True)
class Layout:
    """`names` is the column that holds the sample ids, or else the feature names."""

    samples_in: str
    names: int


def metadata_ids(sheet: Sheet, id: str | None) -> list[Ids]:
    """The columns of a metadata sheet that may hold the sample ids."""
    if id in sheet.header:
        column = sheet.header.index(id)
        return [Ids(column, sheet.header[column], sheet.columns([column])[0], 2)]
    found = _candidates(sheet, range(min(len(sheet.header), _MOST_ID_COLUMNS)))
    if any(ids.trust == 2 for ids in found):
        found = [ids for ids in found if ids.trust]
    return found


def _candidates(sheet: Sheet, columns: Sequence[int]) -> list[Ids]:
    found = []
    for column, cells in zip(columns, sheet.columns(columns), strict=True):
        name = sheet.header[column]
        trust = 2 if names_samples(name) else 0 if are_row_numbers(name, cells) else 1
        if trust == 2 or column == 0 or 2 * len(set(cells)) > sum(map(bool, cells)):
            found.append(Ids(column, name, cells, trust))
    return found


def are_row_numbers(name: str, cells: Sequence[str]) -> bool:
    """Whether a column is a counter that R, pandas or a typist put before the table."""
    return bool(_COUNTER.fullmatch(name)) and all(c.isdecimal() and str(int(c)) == c for c in cells)


def _table_ids(sheet: Sheet, hints: Hints) -> list[Ids]:
    """The columns of a table that may name its rows, the likeliest first."""
    if hints.id in sheet.header:
        return metadata_ids(sheet, hints.id)
    first, width = sheet.row(0), len(sheet.header)
    edges = sorted({*range(min(width, 50)), *range(max(0, width - 50), width)})
    columns = [j for j in edges if j == 0 or is_text(first[j]) or names_samples(sheet.header[j])]
    found = _candidates(sheet, columns)
    # Row numbers must not pair two tables by position while real ids stand beside them.
    real = [
        ids
        for ids in found[1:]
        if ids.trust == 2 or (ids.name not in hints.named and len(set(ids.cells)) == len(ids.cells))
    ]
    label_first = found[0].name in hints.named and len(set(found[0].cells)) < len(sheet)
    if real and (found[0].trust == 0 or label_first):
        found = real
    return sorted(found, key=lambda ids: ids.trust != 2)


def _best(pairs: Sequence[tuple[Ids, Ids]]) -> list[tuple[Ids, Ids]]:
    """The pairs that join best: trusted names first, unless they join under half as many."""
    scored = [(len(set(a.cells).intersection(b.cells) - {""}), a, b) for a, b in pairs]
    most = max((overlap for overlap, _, _ in scored), default=0)
    good = [(n, a, b) for n, a, b in scored if n and 2 * n >= most]
    trust = max((b.trust for _, _, b in good), default=0)
    good = [(n, a, b) for n, a, b in good if b.trust == trust]
    return [(a, b) for _, a, b in sorted(good, key=lambda s: (-s[1].trust, -s[0]))]


def find_layout(sheet: Sheet, hints: Hints, metadata: Sequence[Ids]) -> Layout | None:
    """Decide from the metadata's ids, the options, the model, or the format; None if none can."""
    if len(sheet.header) < 2:
        raise DataError(f"{sheet.source} has names and no values. Check that it is complete.")
    down = _table_ids(sheet, hints)
    across = Ids(None, "the header", sheet.header[1:])
    options = {"rows": down, "columns": [across]}.get(hints.samples_in or "", [*down, across])
    features = _feature_names(sheet, down, metadata)
    if metadata:
        best = _best([(ours, theirs) for ours in options for theirs in metadata])
        if not best:
            raise no_overlap(sheet.source, options, "the metadata", metadata)
        if best[0][0] is across and _is_sample(sheet.header[features], [best[0][1]]):
            raise DataError(
                f"{sheet.source}: the first column is the sample '{sheet.header[features]}'. "
                "Add a column of feature names before it."
            )
        if len({ours is across for ours, _ in best}) == 1:
            ids = best[0][0]
            if ids.column is None:
                return Layout("columns", features)
            patients = group_unit(ids.name) and repeated(ids.cells) and ids.name != hints.id
            return Layout("rows", (down[0].column or 0) if patients else ids.column)
        down = [ours for ours, _ in best if ours is not across]
    samples_in = hints.samples_in or _guess(sheet, hints, features)
    if samples_in == "columns":
        return Layout("columns", features)
    if samples_in is None:
        return None
    ids = down[0]
    if not metadata and ids.name != hints.id and ids.trust == 1 and ids.name:
        measured = ids.name in hints.known or not any(map(is_text, ids.cells))
        if measured and (ids.name in hints.known or hints.matches(ids.name)):
            raise UsageError(
                f"{sheet.source}: the first column, '{ids.name}', is a feature. "
                "Add a column of sample ids, or name it with --id."
            )
    return Layout("rows", ids.column or 0)


def _feature_names(sheet: Sheet, down: Sequence[Ids], metadata: Sequence[Ids]) -> int:
    """The first column, unless it holds row numbers or a sample. Numbered OTUs keep theirs."""
    corner = sheet.header[0]
    later = [ids for ids in down if ids.column]
    if not later or is_text(sheet.row(0)[0]):
        return 0
    if len(later) == len(down) and later[0].column == 1:
        return 1
    if _is_sample(corner, metadata):
        return later[0].column or 0
    if not corner or names_features(corner) or "id" in corner.lower():
        return 0
    named = (ids.column for ids in later if names_features(ids.name))
    return next(named, 0) or 0


def _is_sample(name: str, metadata: Sequence[Ids]) -> bool:
    return bool(name) and any(name in ids.cells for ids in metadata)


def _guess(sheet: Sheet, hints: Hints, names: int) -> str | None:
    header, first_column = sheet.header[1:], sheet.columns([names])[0]

    def votes(names: Sequence[str]) -> tuple[int, ...]:
        return (
            len(hints.known.intersection(names)),
            len(hints.named.intersection(names)) + (hints.id in names),
            sum(map(hints.matches, names)) if hints.patterns else 0,
            2 * count_lineages(names[:1000]) > len(names[:1000]),
            2 * sum(map(bool, map(_FEATURE_NAME.match, names[:50]))) > len(names[:50]),
            not (names and TCGA_BARCODE.match(names[0])),
        )

    for across, down in zip(votes(header), votes(first_column), strict=True):
        if across > 2 * down:
            return "rows"
        if down > 2 * across:
            return "columns"
    if names_features(sheet.header[names]):
        return "columns"
    said = [
        name
        for name in (*sheet.header[:2], header[-1])
        if names_samples(name) and letters(name) != "id"
    ]
    if said or sheet.header[0] in (hints.id, *hints.named):
        return "rows"
    return sheet.samples_in


def unknown_layout(sheet: Sheet) -> UsageError:
    return UsageError(
        f"{sheet.source}: cannot tell whether the samples are the rows "
        f"({listed(sheet.columns([0])[0], 3)}) or the columns ({listed(sheet.header[1:], 3)}). "
        "Say which with --samples-in rows or --samples-in columns."
    )


def choose_ids(source: str, candidates: Sequence[Ids], samples: Sequence[str]) -> Ids:
    """The metadata column that holds these samples' ids."""
    ours = Ids(None, "", samples)
    best = [ids for _, ids in _best([(ours, ids) for ids in candidates])]
    if not best:
        raise no_overlap("the tables", [ours], source, candidates)
    wanted = set(samples)
    for other in best[1:]:
        pairs = zip(best[0].cells, other.cells, strict=True)
        as_many = len(wanted.intersection(other.cells)) == len(wanted.intersection(best[0].cells))
        if as_many and any(a != b and a in wanted for a, b in pairs):
            raise UsageError(
                f"{source}: the columns '{best[0].name}' and '{other.name}' both match the sample "
                "ids, in different rows. Name the right one with --id."
            )
    return best[0]


class NoOverlapError(DataError):
    """Two files share no sample id."""


def no_overlap(source: str, ours: Sequence[Ids], other: str, theirs: Sequence[Ids]) -> DataError:
    problem = f"No sample id in {source} is in {other}."
    for mine in ours:
        for ids in sorted(theirs, key=lambda ids: -ids.trust)[:10]:
            if pairs := near_misses(mine.cells, ids.cells):
                return NoOverlapError(f"{problem} Near misses: {paired(pairs)}. {SPELL_ALIKE}")
    seen = " or ".join(listed(ids.cells, 3) for ids in (ours[0], *ours[1:][-1:]))
    return NoOverlapError(
        f"{problem} The one has {seen}; the other has {listed(theirs[0].cells, 3)}. Check that "
        "the files belong together, or name the id column with --id."
    )


def check_id_exists(id: str | None, sheets: Sequence[Sheet]) -> None:
    if id is not None and sheets and not any(id in sheet.header for sheet in sheets):
        names = [name for sheet in sheets for name in sheet.header[:_MOST_ID_COLUMNS] if name]
        sources = " or ".join(sheet.source for sheet in sheets)
        raise UsageError(f"--id: there is no column '{id}' in {sources}. {suggestion(id, names)}")

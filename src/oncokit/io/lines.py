"""Text as lines of cells: the separator found, quotes gone, and nothing copied until asked for."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from oncokit.errors import DataError
from oncokit.io.files import as_text

_SEPARATORS = "\t;,| "
# Stands in for the separator once quotes are gone, since cells may then hold the original.
_UNIT = "\x1f"
_PROBED_LINES = 40
_ONE_SAMPLE = 8  # the most columns that a file of one sample has
_NEWLINE = ord("\n")
# The apostrophe that keeps a spreadsheet from running a cell as a formula.
_GUARDED = re.compile(r"'+(?:[=@\t\r]|[+-].)")


@dataclass(frozen=True, eq=False)
class Lines:
    """Some lines of `data`. Each ends at a newline; `numbers` count from 1, for messages."""

    data: bytes
    separator: str
    starts: np.ndarray
    ends: np.ndarray
    numbers: np.ndarray
    widths: np.ndarray  # cells
    marks: np.ndarray  # a bit for each byte of `data`, set at separators
    semicolons: bool

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> str:
        return self.data[self.starts[index] : self.ends[index]].decode()

    def __iter__(self) -> Iterator[str]:
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return (self.data[start:end].decode() for start, end in spans)

    def take(self, rows: np.ndarray | slice) -> "Lines":
        fields = ("starts", "ends", "numbers", "widths")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def first_bytes(self) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8)[self.starts]

    def cells(self, index: int) -> list[str]:
        return tidy(self[index].split(self.separator))

    @cached_property
    def first_ends(self) -> np.ndarray:
        """Where each line's first cell ends: at the lowest of the next 64 separator bits."""
        word, bit = self.starts >> 6, (self.starts & 63).astype(np.uint64)
        window = self.marks[word] >> bit | self.marks[word + 1] << (64 - bit)
        ends = self.starts + np.bitwise_count(~window & (window - 1))
        far = np.flatnonzero((window == 0) & (self.widths > 1))
        ends[far] = [self.data.index(ord(self.separator), at) for at in ends[far].tolist()]
        return np.where(self.widths > 1, ends, self.ends)

    def holding(self, character: str, *, skip_first: bool) -> list[int]:
        """The lines that have this character, in any cell or in any but the first."""
        if character.encode() not in self.data:
            return []
        words = _bits(np.frombuffer(self.data, np.uint8), ord(character))
        edges = np.stack([self.first_ends if skip_first else self.starts, self.ends])
        return np.flatnonzero(np.not_equal(*_count_before(words, edges))).tolist()

    def without_columns(self, columns: Collection[int]) -> "Lines":
        rows = (
            [c for j, c in enumerate(line.split(self.separator)) if j not in columns]
            for line in self
        )
        data = "".join(self.separator.join(cells) + "\n" for cells in rows).encode()
        return replace(_indexed(data, self.separator, self.semicolons), numbers=self.numbers)

    def first_cells(self) -> list[str]:
        """As `cells(i)[0]` for every line, but with no Python loop over them."""
        data, ends = np.frombuffer(self.data, np.uint8), self.first_ends
        lengths = ends - self.starts + 1
        edges = np.cumsum(lengths)
        joined = data[np.repeat(ends + 1 - edges, lengths) + np.arange(lengths.sum())]
        joined[edges - 1] = _NEWLINE
        read = _last_names if self.widths[0] <= _ONE_SAMPLE and len(self) < 100_000 else _names
        return list(read(joined.tobytes()))


def _names(joined: bytes) -> list[str]:
    text = joined.decode()
    cells = text.split("\n")[:-1]
    return (
        tidy(cells) if " " in text or "'" in text or "\t" in text or not text.isascii() else cells
    )


# A folder's files list the same names. Shared, they are hashed once and compare at once.
_last_names = lru_cache(1)(_names)


def tidy(cells: Sequence[str]) -> list[str]:
    """Without surrounding space, or the apostrophe that guards `=cmd()` in a written table."""
    cells = list(map(str.strip, cells))
    if "'" in "".join(cells):
        return [cell[1:].strip() if _GUARDED.match(cell) else cell for cell in cells]
    return cells


def split_lines(content: bytes | str, source: str, separator: str | None = None) -> Lines:
    """The lines that hold anything."""
    data = content.encode() if isinstance(content, str) else content
    if not data.isascii() or b"\0" in data:  # names that look the same must match
        text = unicodedata.normalize("NFC", as_text(data, source))
        data = text.replace("\xa0", " ").replace("\u200b", "").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.endswith(b"\n"):
        data += b"\n"
    if data.isspace():
        raise DataError(f"{source} is empty. Check that the export finished.")
    separator = separator or _find_separator(data, source)
    semicolons = separator == ";"
    if separator == " ":
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    if b'"' in data:
        data = _plainly_unquoted(data, separator) or _unquoted(data, separator, source)
        separator = _UNIT
    lines = _indexed(data, separator, semicolons)
    keep = lines.ends - lines.starts >= lines.widths
    filled = re.compile(rf"[^\s{re.escape(separator)}]").search
    first = lines.first_bytes()
    for index in np.flatnonzero(keep & ((first <= ord(" ")) | (first == ord(separator)))).tolist():
        keep[index] = filled(lines[index]) is not None
    if not keep.any():
        raise DataError(f"{source} has only empty cells. Check that the export finished.")
    return lines if keep.all() else lines.take(keep)


def _indexed(data: bytes, separator: str, semicolons: bool) -> Lines:
    array = np.frombuffer(data, np.uint8)
    ends, marks = _positions(array, _NEWLINE), _bits(array, ord(separator))
    starts = np.concatenate([[0], ends[:-1] + 1])
    widths = 1 + np.diff(_count_before(marks, ends), prepend=0)
    return Lines(data, separator, starts, ends, np.arange(len(ends)) + 1, widths, marks, semicolons)


def _bits(array: np.ndarray, byte: int) -> np.ndarray:
    """A bit for each position that holds `byte`, in 64-bit words."""
    words, step = np.zeros(len(array) // 64 + 2, "<u8"), 1 << 18
    for start in range(0, len(array), step):
        packed = np.packbits(array[start : start + step] == byte, bitorder="little")
        words.view(np.uint8)[start // 8 :][: len(packed)] = packed
    return words


def _positions(array: np.ndarray, byte: int) -> np.ndarray:
    step = 1 << 18
    starts = range(0, len(array), step)
    return np.concatenate([np.flatnonzero(array[at : at + step] == byte) + at for at in starts])


def _count_before(words: np.ndarray, positions: np.ndarray) -> np.ndarray:
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word, bit = positions >> 6, (positions & 63).astype(np.uint64)
    return totals[word] - np.bitwise_count(words[word] >> bit)


def usual_width(widths: Sequence[int]) -> int:
    """The commonest width above one, and of equally common ones the latest: titles come first."""
    if len(set(widths)) == 1:
        return widths[0]
    common = Counter(width for width in reversed(widths) if width > 1).most_common(1)
    return common[0][0] if common else 1


def opening_lines(data: bytes) -> Iterator[str]:
    """The lines that are not blank, one at a time, from the last of any opening comments."""
    comment: list[str] = []
    start, opening = 0, True
    while start < len(data):
        end = data.find(b"\n", start) % (len(data) + 1)
        line, start = data[start:end].decode(errors="replace"), end + 1
        if opening and line.startswith("#"):
            comment = [line]
        elif line and not line.isspace():
            yield from [*comment, line]
            comment, opening = [], False
    yield from comment


def _find_separator(data: bytes, source: str) -> str:
    """The one under which most lines agree. Lineages hold `;` and `|`, but headers do not."""
    probe, size = [], 0
    for line in islice(opening_lines(data), _PROBED_LINES):
        probe.append(re.sub(r'"[^"]*"', "q", line) if '"' in line else line)
        if (size := size + len(line)) > 100_000 and len(probe) >= 6:
            break
        if len(probe) == 10 and all("\t" in each for each in probe):
            break
    best, best_score = "", 0.0
    for separator in _SEPARATORS:
        if separator in "| " and best:
            break
        counted_lines = [" ".join(line.split()) for line in probe] if separator == " " else probe
        widths = [line.count(separator) + 1 for line in counted_lines]
        width = usual_width(widths)
        if width == 1 or (separator != "\t" and widths.count(1) > 0.8 * len(widths)):
            continue
        if separator == "\t" and widths.count(1) <= len(widths) / 2:
            return separator
        first = widths.index(width)
        r_header = first > 0 and widths[first - 1] == width - 1 > 1
        if (score := widths.count(width) + r_header / 2) > best_score:
            best, best_score = separator, score
    if not best:
        raise DataError(
            f"{source} has one column only. Separate the columns with tabs, commas or semicolons."
        )
    return best


def _plainly_unquoted(data: bytes, separator: str) -> bytes | None:
    """The quick way, where quotes enclose whole cells that hold no quote and no newline."""
    array, edges = np.frombuffer(data, np.uint8), (ord(separator), _NEWLINE)
    quotes = _positions(array, ord('"'))
    opens, closes = quotes[::2], quotes[1::2]
    if len(quotes) % 2 or not np.isin(array[np.append(opens - 1, closes + 1)], edges).all():
        return None
    separators, newlines = (
        np.diff(_count_before(_bits(array, byte), quotes))[::2] for byte in edges
    )
    if newlines.any():
        return None
    out = bytearray(data.replace(separator.encode(), _UNIT.encode()))
    for start, end in zip(opens[separators > 0], closes[separators > 0], strict=True):
        out[start:end] = data[start:end]
    return bytes(out).replace(b'"', b"")


def _unquoted(data: bytes, separator: str, source: str) -> bytes:
    text = data.decode().split("\n")
    remaining = enumerate(text, 1)
    usual = usual_width([line.count(separator) + 1 for line in text[:_PROBED_LINES]]) - 1

    def record(first: str) -> Iterator[str]:
        yield first
        for _, line in remaining:  # reached only while a quote is open
            if line.count(separator) == first.count(separator) == usual > 0 and separator != " ":
                raise csv.Error("it would take in the next row")
            yield " " + line

    padding = re.compile(rf'(?<=[^"{re.escape(separator)}]") +(?={re.escape(separator)}|$)')
    lines: list[str] = []
    for number, line in remaining:
        lines += [""] * (number - 1 - len(lines))  # the lines that a quoted cell ran over
        if '"' not in line or (line.startswith("#") and separator not in line):
            lines.append(line.replace(separator, _UNIT))
            continue
        if '" ' in line and separator != " ":
            line = padding.sub("", line)
        reader = csv.reader(record(line), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            lines.append(_UNIT.join(next(reader)))
        except csv.Error as error:
            if not line.startswith("#"):
                raise DataError(
                    f"{source}, line {number}: a quote does not close at the end of its cell "
                    f"({error}). Close or remove it."
                ) from error
            lines.append(line.replace(separator, _UNIT))
    return "\n".join([*lines, ""]).encode()

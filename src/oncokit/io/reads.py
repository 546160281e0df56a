"""FASTA and FASTQ, plain or compressed, as chunks of base codes."""

import io
import lzma
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from xopen import xopen

from oncokit.errors import DataError
from oncokit.kernels.records import FAULTS, OTHER, parse_fasta, parse_fastq

CHUNK = 1 << 21  # bytes of text
LONGEST = 1 << 29  # bytes in a record that must be held whole
MATE = re.compile(r"^(.*)([._-][Rr]?)1(?=[._])")  # in the name of a first mate's file
_LETTERS = np.frombuffer(b"ACGTN", np.uint8)
_CODES = bytes({65: 0, 67: 1, 71: 2, 84: 3, 85: 3}.get(byte & 0xDF, OTHER) for byte in range(256))
_UNREADABLE: Any = EOFError, OSError, zlib.error, isal_zlib.error, lzma.LZMAError
_FORMATS = {
    "alignments": rb"BAM\x01|CRAM[\x01-\x04]|@(HD|SQ|RG|PG|CO)\t",
    "fastq": b"@",
    "fasta": b">",
}


@dataclass(frozen=True, eq=False)
class Reads:
    """A, C, G and T or U are 0 to 3 in `codes`; any other base is 4, and a 4 follows each read.

    Read i is codes[offsets[i] : offsets[i + 1] - 1]. With `continued`, the first read is a further
    piece of the last chunk's last.
    """

    codes: np.ndarray
    offsets: np.ndarray
    continued: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets) - 1

    @classmethod
    def of(cls, sequences: Sequence[str]) -> "Reads":
        offsets = np.cumsum([0, *(len(sequence) + 1 for sequence in sequences)])
        return cls(encode("N".join([*sequences, ""])), offsets)


def encode(sequence: str) -> np.ndarray:
    return np.frombuffer(bytearray(sequence, "ascii", "replace").translate(_CODES), np.uint8)


def decode(codes: np.ndarray) -> str:
    return _LETTERS[codes].tobytes().decode()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        if reason := getattr(error, "strerror", None):
            raise DataError(f"Cannot read {path}: {reason}.") from error
        raise DataError(f"{path} is truncated or damaged ({error}). Copy it again.") from error


@contextmanager
def open_reads(path: Path) -> Iterator[BinaryIO]:
    """The file's text. It is opened by number, so that its content decides, and not its name."""
    with (
        _explained(path),
        path.open("rb", buffering=0) as raw,
        io.BufferedReader(io.FileIO(raw.fileno(), closefd=False)) as nameless,
        xopen(nameless, "rb", threads=0) as stream,
    ):
        yield stream


def _start(stream: BinaryIO) -> tuple[bytes, str | None]:
    """The first bytes, from the first record on; and their format."""
    text = stream.read(1 << 12).removeprefix(b"\xef\xbb\xbf").lstrip()
    while text[:1] in (b"#", b";"):
        text = text.partition(b"\n")[2].lstrip()
    return text, next((name for name, mark in _FORMATS.items() if re.match(mark, text)), None)


def format_of(path: Path) -> str | None:
    """By its content: `fasta`, `fastq`, `alignments` (BAM, SAM or CRAM), or None for any other."""
    with open_reads(path) as stream:
        return _start(stream)[1]


def _opening(stream: BinaryIO, path: Path) -> bytes:
    text, found = _start(stream)
    if found == "alignments":
        raise DataError(f"{path} holds alignments, not FASTA or FASTQ. Convert it: samtools fastq")
    if text and not found:
        raise DataError(
            f"{path} is not FASTA or FASTQ: it starts with {text[:20]!r}, not with '>' or '@'."
        )
    if b"\r" in text.partition(b"\n")[0].rstrip():
        raise DataError(f"{path} ends its lines with CR alone. Convert it with: tr '\\r' '\\n'")
    return text


def _first_name(path: Path) -> bytes:
    """The first read's id, without a mate's /1 or /2."""
    with open_reads(path) as stream:
        name = b"".join(_opening(stream, path).split()[:1])
    return name.removesuffix(b"/1").removesuffix(b"/2")


def mates_among(files: Sequence[Path]) -> tuple[tuple[int, int], ...]:
    """Files whose names differ only as _1 and _2 do, and whose first reads have one name."""
    position = {path: index for index, path in enumerate(files)}
    pairs = []
    for index, path in enumerate(files):
        mate = path.with_name(MATE.sub(r"\g<1>\g<2>2", path.name))
        if mate != path and mate in position and _first_name(path) == _first_name(mate):
            pairs.append((index, position[mate]))
    return tuple(pairs)


def read_chunks(
    path: str | Path, *, size: int = CHUNK, overlap: int | None = None
) -> Iterator[Reads]:
    """The reads in about `size` bytes of text at a time; none for an empty file.

    Each chunk has arrays of its own. With `overlap`, a FASTA record longer than a chunk comes in
    pieces that share that many bases; without, the chunk grows to hold it.
    """
    path = Path(path)
    with open_reads(path) as stream:
        text = bytearray(_opening(stream, path))
        fasta, held, line, continued = text[:1] == b">", len(text), 1, False
        while held or line > 1:
            if held > LONGEST:
                raise DataError(f"{path}, line {line:,}: a record is over {LONGEST >> 20} MB long.")
            if len(text) < held + size // 2 + 2:
                text = text[:held] + bytes(max(size, held) + 2)
            got = stream.readinto(memoryview(text)[held:-1])  # type: ignore[attr-defined]
            held += got
            if not got and held and text[held - 1] != 10:
                text[held], held = 10, held + 1
            end = text.rfind(b"\n>" if fasta and got else b"\n", 0, held) + 1
            carry = b""
            cut = fasta and got and not end and overlap is not None and held > size // 2
            if cut := cut and _in_sequence(text, held):
                text[held], held, end = 10, held + 1, held + 1
            used = 0
            while used < end:
                view = np.frombuffer(text, np.uint8, end - used, used)
                reads, taken, lines, fault = _parse(view, fasta, continued)
                if fault:
                    raise DataError(f"{path}, line {line + lines:,}: {FAULTS[fault]}.")
                if not taken:
                    break
                used, line, continued = used + taken, line + lines, bool(cut)
                if cut:
                    shared = reads.codes[max(len(reads.codes) - 1 - (overlap or 0), 0) : -1]
                    carry = f">\n{decode(shared)}".encode()
                    line -= 2  # the newline and the header that the cut added
                if len(reads):
                    yield reads
            rest = carry + text[used:held]
            text[: len(rest)], held = rest, len(rest)
            if not got:
                if held:
                    raise DataError(
                        f"{path} is truncated: it ends within the record at line {line:,}. Copy "
                        "it again."
                    )
                return


def _in_sequence(text: bytearray, held: int) -> bool:
    """Whether the text ends in a line of bases, and not in a header or a comment."""
    start = text.rfind(b"\n", 0, held) + 1
    return start < held and text[start] not in b">;"


def _parse(text: np.ndarray, fasta: bool, continued: bool) -> tuple[Reads, int, int, int]:
    codes = np.empty(len(text) + 1, np.uint8)
    offsets = np.empty(len(text) // 16 + 2, np.int64)
    offsets[0] = 0
    count, used, lines, fault = (parse_fasta if fasta else parse_fastq)(text, codes, offsets)
    return Reads(codes[: offsets[count]], offsets[: count + 1], continued), used, lines, fault


def check_mates(paths: Sequence[Path], reads: Sequence[int]) -> None:
    """Refuse two mate files with different numbers of reads."""
    if len(set(reads)) > 1:
        raise DataError(
            f"{paths[0]} has {reads[0]:,} reads and its mate {paths[1]} has {reads[1]:,}. One is "
            "incomplete, or they are not a pair."
        )


def read_sequences(path: str | Path) -> list[tuple[str, str]]:
    """The header and the sequence (in ACGTN) of each record of a reference or a marker file."""
    path = Path(path)
    with open_reads(path) as stream:
        text = _opening(stream, path) + stream.read()
    sequences = []
    for reads in read_chunks(path):
        bases = decode(reads.codes)
        sequences += [bases[low : high - 1] for low, high in pairwise(reads.offsets.tolist())]
    lines = text.decode(errors="replace")
    headers = (
        re.findall("\n(>.*)", f"\n{lines}")
        if text[:1] == b">"
        else [line for line in lines.split("\n") if line.strip()][::4]
    )
    return list(zip([header[1:].strip() for header in headers], sequences, strict=False))

"""Alignments as batches of columns. Neither the header nor the records are ever held whole.

BAM is decoded here, since htslib keeps every reference's name in memory and pysam makes an object
of every record. pysam turns SAM into BAM.
"""

import struct
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from isal import igzip, isal_zlib
from isal.igzip_lib import IsalError

from oncokit.errors import DataError
from oncokit.kernels.bam import FIXED, scan_records, scan_references

PAIRED, PROPER, UNMAPPED, MATE_UNMAPPED, REVERSE = 0x1, 0x2, 0x4, 0x8, 0x10
SECOND, SECONDARY, FAILED, SUPPLEMENTARY = 0x80, 0x100, 0x200, 0x800

_BLOCK_START = b"\x1f\x8b\x08\x04"
_LAST_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_CHUNK = 2 << 20  # bytes inflated at a time


@dataclass(frozen=True, eq=False)
class Alignments:
    """One entry per record. The bases are in `data` from `bases_at`, two to a byte."""

    name: np.ndarray  # a 64-bit hash
    flag: np.ndarray
    reference: np.ndarray  # a position in the header
    start: np.ndarray  # from 0
    span: np.ndarray  # on the reference
    template: np.ndarray
    edits: np.ndarray  # the NM tag, plus one for every four clipped bases
    bases_at: np.ndarray
    bases: np.ndarray
    data: np.ndarray


@dataclass(frozen=True, eq=False)
class References:
    """A run of the header's references. `digest` adds up over runs, whatever their order."""

    first: int
    names: pa.Array
    lengths: np.ndarray
    digest: int


def is_bam(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(1 << 12)
    try:
        return isal_zlib.decompressobj(31).decompress(head, 4) == b"BAM\1"
    except IsalError:  # type: ignore[misc]
        return False


@contextmanager
def as_bam(path: Path, *, header_only: bool = False) -> Iterator[Path]:
    """`path` itself, or a temporary BAM of the same alignments."""
    if is_bam(path):
        yield path
        return
    import pysam

    with tempfile.TemporaryDirectory(prefix="oncokit-") as folder:
        copy = Path(folder) / path.name
        verbosity = pysam.set_verbosity(0)
        try:
            with pysam.AlignmentFile(str(path), check_sq=False) as source:
                if not source.nreferences:
                    raise ValueError("it lists no references")
                if source.is_cram:
                    raise ValueError("it is CRAM; convert it with samtools view -b")
                with pysam.AlignmentFile(str(copy), "wbu", template=source) as target:
                    for record in () if header_only else source:
                        target.write(record)
        except (OSError, ValueError) as error:
            raise DataError(
                f"{path} cannot be read as BAM or SAM ({error}). Give an aligner's whole output, "
                f"with its header. SAM also needs room for a copy in {tempfile.gettempdir()}."
            ) from error
        finally:
            pysam.set_verbosity(verbosity)
        yield copy


def read_references(path: Path, threads: int = 1) -> Iterator[References]:
    """The references in a BAM file's header."""
    with closing(_Stream(path, threads)) as stream:
        yield from stream.references()


def read_alignments(path: Path, threads: int = 1) -> Iterator[Alignments]:
    """Every record of a BAM file, mapped or not."""
    with closing(_Stream(path, threads)) as stream:
        references = sum(len(run.lengths) for run in stream.references())
        while True:
            room = len(stream.data) // FIXED
            names, columns = np.empty(room, np.uint64), np.empty((8, room), np.int32)
            count, used = scan_records(stream.data, references, names, columns)
            if count < 0:
                raise _damaged(path, "a record is malformed")
            if count:
                yield Alignments(names[:count], *columns[:, :count], stream.data)  # type: ignore[call-arg]
            stream.data = stream.data[used:]
            if not stream.extend(needed=bool(len(stream.data))):
                return


def _damaged(path: Path, how: str) -> DataError:
    return DataError(f"{path} is truncated or damaged: {how}. Copy it again, or align again.")


def _chunks(path: Path) -> Iterator[bytes]:
    """Runs of whole compressed blocks."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_LAST_BLOCK), 0))
        if file.read() != _LAST_BLOCK:
            raise _damaged(path, "it lacks BAM's end-of-file mark")
        file.seek(0)
        blocks, size = [], 0
        while head := file.read(18):
            whole = len(head) == 18 and head.startswith(_BLOCK_START)
            if not whole or (length := int.from_bytes(head[16:], "little") + 1) < 26:
                raise _damaged(path, f"no block starts at byte {file.tell() - len(head):,}")
            blocks += [head, file.read(length - 18)]
            size += int.from_bytes(blocks[-1][-4:], "little")
            if size >= _CHUNK:
                yield b"".join(blocks)
                blocks, size = [], 0
        yield b"".join(blocks)


class _Stream:
    """A BAM file's inflated bytes. `data` is what has been inflated and not yet used."""

    def __init__(self, path: Path, threads: int) -> None:
        self.path, self.threads = path, threads
        self.data = np.empty(0, np.uint8)
        self._chunks = _chunks(path)
        self._pool = ThreadPoolExecutor(threads)
        self._ahead: deque[Future[bytes]] = deque()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def extend(self, *, needed: bool = True) -> bool:
        while len(self._ahead) < 2 * self.threads and (chunk := next(self._chunks, None)):
            self._ahead.append(self._pool.submit(igzip.decompress, chunk))
        if not self._ahead:
            if needed:
                raise _damaged(self.path, "it ends in the middle of a record")
            return False
        try:
            more = self._ahead.popleft().result()
        except (OSError, EOFError, IsalError) as error:  # type: ignore[misc]
            raise _damaged(self.path, str(error)) from error
        self.data = np.concatenate([self.data, np.frombuffer(more, np.uint8)])
        return True

    def _number_after(self, skipped: int) -> int:
        while len(self.data) < skipped + 4:
            dropped = min(skipped, len(self.data))
            self.data, skipped = self.data[dropped:], skipped - dropped
            self.extend()
        (number,) = struct.unpack_from("<I", self.data.data, skipped)
        self.data = self.data[skipped + 4 :]
        return number

    def references(self) -> Iterator[References]:
        total, first = self._number_after(self._number_after(4)), 0  # past the magic and the text
        while first < total:
            room = min(total - first, len(self.data) // 9)
            text, offsets = np.empty_like(self.data), np.zeros(room + 1, np.int64)
            lengths = np.empty(room, np.int64)
            count, used, digest = scan_references(self.data, text, offsets, lengths)
            if count < 0:
                raise _damaged(self.path, "its header is malformed")
            self.data = self.data[used:]
            buffers = pa.py_buffer(offsets), pa.py_buffer(text)
            names = pa.LargeStringArray.from_buffers(count, *buffers)
            try:
                names.validate(full=True)
            except pa.ArrowInvalid as error:
                raise _damaged(self.path, "a reference's name is not UTF-8") from error
            yield References(first, names, lengths[:count], digest)
            if (first := first + count) < total:
                self.extend()

"""K-mer tables on disk: a folder of Parquet partitions, and `_table.json`, written last."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from isal.isal_zlib import crc32

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.errors import DataError
from oncokit.kernels.kmers import NO_KMER
from oncokit.kernels.spelling import spell
from oncokit.sequence.kmers import batched
from oncokit.sequence.longtables import read_parquet

FORMAT = 1
MANIFEST = "_table.json"
_SCHEMA = pa.schema([pa.field("kmer", pa.uint64(), False), pa.field("count", pa.uint32(), False)])
_ROW = 16  # bytes that a loaded row takes
_REMEDY = "Delete its folder, and run the same command again."


@dataclass(frozen=True)
class Partition:
    """One file. `crc` is of all of it: Parquet's own leave headers out, and cuDF ignores them."""

    path: Path
    rows: int
    crc: int | None

    def __len__(self) -> int:
        return self.rows

    def content(self) -> bytes:
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror}. {_REMEDY}") from error
        if self.crc not in (None, crc32(content)):
            raise DataError(f"{self.path} is damaged: it has changed since it was made. {_REMEDY}")
        return content


@dataclass(frozen=True)
class KmerTable:
    """`rows`, `sizes` (bytes) and `crcs` are per partition; `reads` and `checksums` per input file.

    spectrum[i] is how many k-mers occur from 2**i to 2**(i + 1) - 1 times.
    """

    folder: Path
    key: str
    k: int
    total: int
    rows: list[int]
    sizes: list[int]
    reads: list[int]
    checksums: list[int]
    spectrum: list[int]
    crcs: list[int] = field(default_factory=list)

    @classmethod
    def open(cls, folder: Path) -> "KmerTable | None":
        """The table, if it is there, whole and in this format."""
        try:
            record = json.loads((folder / MANIFEST).read_bytes())
            table = cls(folder, **record["table"])
            sizes = [partition.path.stat().st_size for partition in table.partitions]
        except (OSError, ValueError, LookupError, TypeError):
            return None
        sound = not table.crcs or record.get("crc") == _crc_of(record["table"])
        return table if record.get("format") == FORMAT and sizes == table.sizes and sound else None

    def save(self) -> None:
        table = {name: value for name, value in asdict(self).items() if name != "folder"}
        record = {"format": FORMAT, "table": table, "crc": _crc_of(table)}
        (self.folder / MANIFEST).write_text(json.dumps(record))

    @property
    def distinct(self) -> int:
        return sum(self.rows)

    def partition(self, number: int) -> Partition:
        crc = self.crcs[number] if self.crcs else None
        return Partition(partition_file(self.folder, number), self.rows[number], crc)

    @property
    def partitions(self) -> list[Partition]:
        return list(map(self.partition, range(len(self.rows))))


def _crc_of(record: object) -> int:
    return crc32(json.dumps(record).encode())


def partition_file(folder: Path, partition: int) -> Path:
    return folder / f"{partition:04}.parquet"


def write_partition(path: Path, kmers: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """Returns the file's size and CRC."""
    columns = [
        pa.Array.from_buffers(column.type, len(array), [None, pa.py_buffer(array)])
        for column, array in zip(_SCHEMA, (kmers, counts), strict=True)
    ]
    room = pa.allocate_buffer(13 * len(kmers) + 4096)  # a row takes 12 bytes and a bit at most
    sink = pa.FixedSizeBufferWriter(room)
    pq.write_table(
        pa.Table.from_arrays(columns, schema=_SCHEMA), sink, row_group_size=1 << 26,
        compression="none", use_dictionary=False, write_statistics=False, store_schema=False,
        column_encoding={"kmer": "PLAIN", "count": "DELTA_BINARY_PACKED"},
        write_batch_size=1 << 14, data_page_size=1 << 17,
    )  # fmt: skip
    content = room[: sink.tell()]
    return path.write_bytes(content), crc32(content)


def read_partitions(
    partitions: Sequence[Partition], xp: ModuleType = np, memory: int = 0
) -> Iterator[list[Array]]:
    """Each one's k-mers and counts. On a GPU, about `memory` bytes' worth are read at once."""
    for batch in batched(iter(partitions), 0 if xp is np else memory // _ROW):
        try:
            yield from read_parquet([own.content() for own in batch], list(map(len, batch)), xp)
        except (OSError, pa.ArrowInvalid) as error:
            raise DataError(f"Cannot read {batch[0].path} ({error}). {_REMEDY}") from error


def aligned_slices(
    partitions: Sequence[Partition], size: int, memory: int, xp: ModuleType = np
) -> Iterator[tuple[Array, Array, list[int]]]:
    """The partitions' k-mers and counts end to end, and each one's share, a key range at a time.

    Ranges ascend, and hold about `size` rows. Files are read again as `memory` demands.
    """
    if not (rows := sum(map(len, partitions))):
        return
    passes = -(-rows * _ROW // memory)
    slices = -(-rows // (size * passes))
    read = partial(read_partitions, partitions, xp, memory // 4)
    loaded = list(read()) if passes == 1 else []
    every = max(rows // (256 * slices * passes), 1)
    sample = np.concatenate([to_host(keys[::every].copy()) for keys, _ in loaded or read()])
    bounds = np.sort(sample)[np.arange(slices * passes) * len(sample) // (slices * passes)]
    bounds = np.append(bounds, NO_KMER)
    for low in range(0, slices * passes, slices):
        own = bounds[low : low + slices + 1]
        if passes > 1:
            loaded.clear()
            for columns in read():
                span = slice(*_places(columns[0], own[[0, -1]]))
                loaded.append([column[span].copy() for column in columns])
        cuts = zip(*(_places(keys, own) for keys, _ in loaded), strict=True)
        for starts, ends in pairwise(cuts):
            spans = list(zip(loaded, starts, ends, strict=True))
            keys, counts = (xp.concatenate([t[i][a:b] for t, a, b in spans]) for i in (0, 1))
            yield keys, counts, [b - a for _, a, b in spans]


def _places(keys: Array, bounds: np.ndarray) -> list[int]:
    xp = namespace(keys)
    return to_host(xp.searchsorted(keys, xp.asarray(bounds))).tolist()


def dump(table: KmerTable, file: BinaryIO, memory: int) -> None:
    """A line for each k-mer, in alphabetical order: its bases, a tab and its count."""
    for keys, counts, _ in aligned_slices(table.partitions, 1 << 18, memory):
        order = np.argsort(keys)
        text = np.empty(len(keys) * (table.k + 12), np.uint8)
        file.write(text[: spell(keys[order], counts[order], table.k, text)].data)

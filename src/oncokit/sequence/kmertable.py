"""K-mer tables on disk: a folder of Parquet partitions, and `_table.json`, written last."""

import importlib.util
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oncokit.compute.arrays import Array
from oncokit.errors import DataError
from oncokit.kernels.kmers import NO_KMER
from oncokit.kernels.spelling import spell

FORMAT = 1
MANIFEST = "_table.json"
_SCHEMA = pa.schema([pa.field("kmer", pa.uint64(), False), pa.field("count", pa.uint32(), False)])
_ROW = 16  # bytes that a loaded row takes


@dataclass(frozen=True)
class KmerTable:
    """`rows` and `sizes` (bytes) are per partition; `reads` and `checksums` per file of reads.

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

    @classmethod
    def open(cls, folder: Path) -> "KmerTable | None":
        """The table, if it is there, whole and in this format."""
        try:
            record = json.loads((folder / MANIFEST).read_bytes())
            table = cls(folder, **record["table"])
            sizes = [partition_file(folder, p).stat().st_size for p in range(len(table.rows))]
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return table if record.get("format") == FORMAT and sizes == table.sizes else None

    def save(self) -> None:
        table = {name: value for name, value in asdict(self).items() if name != "folder"}
        (self.folder / MANIFEST).write_text(json.dumps({"format": FORMAT, "table": table}))

    @property
    def distinct(self) -> int:
        return sum(self.rows)

    @property
    def files(self) -> list[Path]:
        return [partition_file(self.folder, partition) for partition in range(len(self.rows))]


def partition_file(folder: Path, partition: int) -> Path:
    return folder / f"{partition:04}.parquet"


def write_partition(path: Path, kmers: np.ndarray, counts: np.ndarray) -> int:
    """Returns the file's size."""
    columns = [
        pa.Array.from_buffers(field.type, len(array), [None, pa.py_buffer(array)])
        for field, array in zip(_SCHEMA, (kmers, counts), strict=True)
    ]
    pq.write_table(
        pa.Table.from_arrays(columns, schema=_SCHEMA), str(path), row_group_size=1 << 26,
        compression="none", use_dictionary=False, write_statistics=False, store_schema=False,
        column_encoding={"kmer": "PLAIN", "count": "DELTA_BINARY_PACKED"},
        write_batch_size=1 << 14, data_page_size=1 << 17,
    )  # fmt: skip
    return path.stat().st_size


def read_partition(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        with pq.ParquetFile(str(path), pre_buffer=False) as file:
            table = file.read(use_threads=False)
    except (OSError, pa.ArrowInvalid) as error:
        raise DataError(
            f"Cannot read {path} ({error}). Delete its folder, and run the same command again."
        ) from error
    return table[0].to_numpy(), table[1].to_numpy()


def aligned_slices(
    files: Sequence[Path], rows: int, size: int, memory: int, xp: ModuleType = np
) -> Iterator[tuple[Array, Array, list[int]]]:
    """The files' k-mers and counts end to end, and each file's share, one key range at a time.

    Ranges ascend, and hold about `size` of the `rows`. Files are read again as `memory` demands.
    """
    if not rows:
        return
    if xp is not np and rows <= size and importlib.util.find_spec("cudf"):
        import cudf

        frame = cudf.read_parquet(list(map(str, files)))  # decoded on the device, in one call
        shares = [pq.read_metadata(file).num_rows for file in files]
        yield frame["kmer"].values, frame["count"].values, shares
        return
    passes = -(-rows * _ROW // memory)
    slices = -(-rows // (size * passes))
    loaded = [read_partition(file) for file in files] if passes == 1 else []
    every = max(rows // (256 * slices * passes), 1)
    sample = np.concatenate(
        [keys[::every].copy() for keys, _ in loaded or map(read_partition, files)]
    )
    bounds = np.sort(sample)[np.arange(slices * passes) * len(sample) // (slices * passes)]
    bounds = np.append(bounds, NO_KMER)
    for low in range(0, slices * passes, slices):
        own = bounds[low : low + slices + 1]
        if passes > 1:
            loaded.clear()
            for keys, counts in map(read_partition, files):
                span = slice(*np.searchsorted(keys, own[[0, -1]]))
                loaded.append((keys[span].copy(), counts[span].copy()))
        cuts = np.array([np.searchsorted(keys, own) for keys, _ in loaded]).T.tolist()
        for starts, ends in pairwise(cuts):
            spans = list(zip(loaded, starts, ends, strict=True))
            keys, counts = (np.concatenate([t[i][a:b] for t, a, b in spans]) for i in (0, 1))
            yield xp.asarray(keys), xp.asarray(counts), [b - a for _, a, b in spans]


def dump(table: KmerTable, file: BinaryIO, memory: int) -> None:
    """A line for each k-mer, in alphabetical order: its bases, a tab and its count."""
    for keys, counts, _ in aligned_slices(table.files, table.distinct, 1 << 18, memory):
        order = np.argsort(keys)
        text = np.empty(len(keys) * (table.k + 12), np.uint8)
        file.write(text[: spell(keys[order], counts[order], table.k, text)].data)

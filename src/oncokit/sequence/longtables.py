"""Reading and grouping tables of many rows: by cuDF on a GPU that has it, and else as arrays."""

import io
from collections.abc import Sequence
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from oncokit.compute.arrays import Array, namespace
from oncokit.compute.devices import import_rapids
from oncokit.kernels import tallies
from oncokit.kernels.kmers import NO_KMER

MOST_ROWS = (1 << 31) - 1  # cuDF indexes in 32 bits


def cudf_for(xp: ModuleType, rows: int) -> ModuleType | None:
    """cuDF, if it is installed and can take a table of `rows` on this device."""
    if xp is np or not 0 < rows <= MOST_ROWS:
        return None
    try:
        return import_rapids("cudf")
    except ImportError:
        return None


def read_parquet(files: Sequence[bytes], rows: Sequence[int], xp: ModuleType) -> list[list[Array]]:
    """Each file's columns, which hold no nulls, on the device. `rows` are the files' lengths.

    Files come as bytes, since cuDF takes a path for a pattern, and `a=b` in it for a column.
    """
    if cudf := cudf_for(xp, sum(rows)):
        xp.get_default_memory_pool().free_all_blocks()  # cuDF cannot draw on CuPy's pool
        frame = cudf.read_parquet([io.BytesIO(f) for f, n in zip(files, rows, strict=True) if n])
        columns, ends = [frame[name].values for name in frame.columns], np.cumsum(rows).tolist()
        return [[c[end - n : end] for c in columns] for n, end in zip(rows, ends, strict=True)]
    tables = (pq.ParquetFile(pa.BufferReader(file)).read(use_threads=False) for file in files)
    return [[xp.asarray(column.to_numpy()) for column in table] for table in tables]


def group_sizes(keys: Array) -> tuple[Array, Array]:
    """The distinct k-mers, ascending, and how many rows each has."""
    xp = namespace(keys)
    if cudf := cudf_for(xp, len(keys)):
        sizes = cudf.DataFrame({"key": keys}).groupby("key", sort=True).size()
        return sizes.index.values, sizes.values
    return count_keys(xp.concatenate([keys, xp.zeros(1, np.uint64)]))


def group_sums(keys: Array, *columns: Array) -> list[Array]:
    """For each distinct key, ascending: one of its rows, and each column's sum in int64."""
    xp = namespace(keys)
    if cudf := cudf_for(xp, len(keys)):
        named = {f"sum{number}": column for number, column in enumerate(columns)}
        how = {"row": "min"} | dict.fromkeys(named, "sum")
        frame = cudf.DataFrame({"key": keys, "row": xp.arange(len(keys)), **named})
        groups = frame.groupby("key", sort=True).agg(how)
        return [groups[name].values for name in how]
    order, bounds = runs(keys)
    return [order[bounds[:-1]], *(xp.diff(running(column[order])[bounds]) for column in columns)]


def running(values: Array) -> Array:
    """The sums before each value, and of all, in int64."""
    xp = namespace(values)
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(values, dtype=np.int64)])


def runs(keys: Array) -> tuple[Array, Array]:
    """The order that sorts `keys`, and the bounds of the runs of equal keys in it."""
    xp = namespace(keys)
    order = xp.argsort(keys)
    ordered, edge = keys[order], xp.ones(len(keys) + 1, bool)
    edge[1:-1] = ordered[1:] != ordered[:-1]
    return order, xp.flatnonzero(edge)


def count_keys(keys: Array) -> tuple[Array, Array]:
    """The distinct k-mers, ascending, and their counts. Sorts `keys`, whose last place is spare."""
    xp = namespace(keys)
    keys[-1:] = NO_KMER
    keys[:-1].sort()
    block = 4096 if xp is np else 4
    blocks = -(-(len(keys) - 1) // block)
    ended = xp.zeros(blocks + 1, np.int64)
    tallies.count_runs(blocks, keys, block, ended[1:])
    through = xp.cumsum(ended)
    size = int(through[-1])
    distinct, ends = xp.empty(size, np.uint64), xp.empty(size + 1, np.uint32)
    ends[:1] = 0
    tallies.write_runs(blocks, keys, block, through, distinct, ends)
    return distinct, ends[1:] - ends[:-1]

"""Exact k-mer counts of any amount of reads, in bounded memory.

Reads become records, grouped by partition, that spill to disk when memory is full. Each
partition is then expanded, sorted and reduced on its own.
"""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import IO

import numpy as np

from oncokit.compute.arrays import Array, to_host
from oncokit.sequence.kmers import (
    add_counts,
    batched,
    by_partition,
    count_records,
    padded,
    to_records,
)

_RECORD = 16  # bytes
_EXPANDED = 500  # bytes that counting a record can take


@dataclass(frozen=True)
class Workspace:
    """What one task may use: a device's namespace, bytes, threads and a folder to spill to."""

    xp: ModuleType
    memory: int
    threads: int
    folder: Path


class Counter:
    """`add` reads, and then take each `partition`, from any number of threads."""

    def __init__(self, k: int, partitions: int, space: Workspace, spill: IO[bytes]) -> None:
        self.k, self.partitions, self.space, self._spill = k, partitions, space, spill
        on_host = space.xp is np
        # Bytes for each thread's working arrays; records have the rest.
        self._share = (
            min(space.memory // (2 * space.threads), 1 << 28) if on_host else space.memory // 2
        )
        self._room = space.memory - self._share * (space.threads if on_host else 1)
        self._batch = min(1 << 18 if on_host else 1 << 26, self._share // 32)  # bases
        self._stage = min(max(512 * partitions, 1 << 16), self._share // 128)  # records
        self._held: list[tuple[Array, list[int]]] = []  # records, and where partitions start
        self._spilled: list[np.ndarray] = []  # where partitions start in the file
        self._lock = threading.Lock()
        self._bytes = self._resident = 0

    def add(self, sources: Iterable[Iterator[np.ndarray]]) -> None:
        """Count every source's chunks of codes. Threads take turns to read from each."""
        waiting = deque((source, threading.Lock()) for source in sources)
        failed = threading.Event()

        def chunks() -> Iterator[np.ndarray]:
            while not failed.is_set():
                with self._lock:
                    if not waiting:
                        return
                    first = [waiting[i] for i in range(min(len(waiting), self.space.threads))]
                    source, lock = turn = min(first, key=lambda each: each[1].locked())
                with lock:
                    codes = next(source, None)
                if codes is not None:
                    yield codes
                    continue
                with self._lock:
                    if turn in waiting:
                        waiting.remove(turn)

        def work() -> None:
            try:
                self._gather(chunks())
            except BaseException:
                failed.set()
                raise

        try:
            threads = self.space.threads if self.space.xp is np else min(self.space.threads, 2)
            with ThreadPoolExecutor(threads) as pool:
                helpers = [pool.submit(work) for _ in range(1, threads)]
                work()  # here, where an interrupt arrives
                for helper in helpers:
                    helper.result()
        finally:
            waiting.clear()

    def _gather(self, chunks: Iterator[np.ndarray]) -> None:
        staged, size = [], 0
        for batch in batched(chunks, self._batch):
            staged.append(to_records(padded(batch, self.space.xp), self.k, self.partitions))
            size += len(staged[-1][0])
            if size >= self._stage:
                self.keep(staged)
                staged, size = [], 0
        if size:
            self.keep(staged)

    def keep(self, staged: list[tuple[Array, Array]]) -> None:
        """Group records by partition, and hold them."""
        records, starts = by_partition(staged, self.partitions)
        with self._lock:
            self._held.append((records, starts))
            size = records.nbytes + 40 * len(starts)
            if self._resident == len(self._held) - 1 and size < self._room - self.space.memory // 8:
                self._resident, self._room = self._resident + 1, self._room - size
                return
            self._bytes += size
            if self._bytes > self._room:
                self._write_out()

    def _write_out(self) -> None:
        """Spill all but the resident records, which came first and stay."""
        starts = [self._spill.tell()]
        for partition in range(self.partitions):
            for piece in self._held_pieces(partition, self._resident):
                self._spill.write(to_host(piece).data)
            starts.append(self._spill.tell())
        self._spill.flush()
        self._spilled.append(np.array(starts))
        self._held, self._bytes = self._held[: self._resident], 0

    def _held_pieces(self, partition: int, first: int = 0) -> Iterator[Array]:
        for records, starts in self._held[first:]:
            if starts[partition] < starts[partition + 1]:
                yield records[starts[partition] : starts[partition + 1]]

    def _pieces(self, partition: int, most: int) -> Iterator[Array]:
        for starts in self._spilled:
            low, high = starts[partition : partition + 2].tolist()
            for at in range(low, high, most * _RECORD):
                content = os.pread(self._spill.fileno(), min(most * _RECORD, high - at), at)
                yield self.space.xp.asarray(np.frombuffer(content, np.uint64).reshape(-1, 2))
        for piece in self._held_pieces(partition):
            yield from (piece[at : at + most] for at in range(0, len(piece), most))

    def partition(self, partition: int) -> tuple[Array, Array]:
        """Its distinct k-mers, ascending, and their counts."""
        xp, most = self.space.xp, min(max(self._share // _EXPANDED, 16), 1 << 25)
        parts = []
        for batch in batched(self._pieces(partition, most), most):
            parts.append(count_records(xp.concatenate(batch), self.k))
            if len(parts) > 1 and sum(len(keys) for keys, _ in parts[1:]) >= len(parts[0][0]):
                parts = [add_counts(parts)]
        if len(parts) > 1:
            return add_counts(parts)
        return parts[0] if parts else (xp.empty(0, np.uint64), xp.empty(0, np.uint32))


@contextmanager
def open_counter(k: int, partitions: int, space: Workspace) -> Iterator[Counter]:
    """Its spill file has no name, so not even a crash leaves it behind."""
    with tempfile.TemporaryFile(buffering=1 << 20, dir=space.folder) as spill:
        yield Counter(k, partitions, space, spill)

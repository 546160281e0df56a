"""In how many samples each RNA occurs. Samples are read a few at a time, into one tally."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.oncrna import loci, sequences
from oncokit.assays.oncrna.profiling import NEEDS
from oncokit.assays.oncrna.rnas import locus_names
from oncokit.compute.devices import cores
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Work
from oncokit.io.intervals import read_intervals
from oncokit.io.reads import Reads, decode
from oncokit.sequence.adapters import Trimming
from oncokit.sequence.trimming import SHORTEST

Files = Sequence[tuple[Path, str]]  # each with its checksum


@dataclass(frozen=True, eq=False)
class Presence:
    """Sorted, distinct keys, and the number of samples that hold each."""

    keys: np.ndarray
    counts: np.ndarray

    @classmethod
    def one(cls, keys: np.ndarray) -> "Presence":
        return cls(keys, np.ones(len(keys), np.int64))

    @classmethod
    def of(cls, samples: Iterable[np.ndarray]) -> "Presence":
        return sum(map(cls.one, samples), cls.one(np.empty(0, np.uint64)))

    def _find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = np.searchsorted(self.keys, keys)
        known = places < len(self.keys)
        known[known] = self.keys[places[known]] == keys[known]
        return places, known

    def count(self, keys: np.ndarray) -> np.ndarray:
        places, known = self._find(keys)
        counts = np.zeros(len(keys), np.int64)
        counts[known] = self.counts[places[known]]
        return counts

    def __add__(self, other: "Presence") -> "Presence":
        places, known = self._find(other.keys)
        new = places[~known]
        counts = np.insert(self.counts, new, 0)
        counts[places + np.cumsum(~known) - ~known] += other.counts
        return Presence(np.insert(self.keys, new, other.keys[~known]), counts)

    def where(self, keep: np.ndarray) -> "Presence":
        return Presence(self.keys[keep], self.counts[keep])


def _few_at_a_time(
    runner: Runner, stage: str, work: Work, shared: Any, tasks: Sequence[Any]
) -> Iterator[Arrays]:
    size = 2 * max(cores(), 4) * len(runner.pool.devices)
    for low in range(0, len(tasks), size):

        def progress(stage: str, done: int, _: int, before: int = low) -> None:
            runner.progress(stage, before + done, len(tasks))

        part = Runner(runner.pool, runner.checkpoints, progress)
        yield from part.map(stage, work, shared, tasks[low : low + size], needs=NEEDS)


class Sequences:
    """RNAs as distinct inserts, whose keys are hashes."""

    def __init__(self, runner: Runner, trimming: Trimming) -> None:
        self.runner, self.trimming = runner, trimming
        self.kits: dict[str, set[str]] = {}  # of each group of samples
        self._simple = Presence.of([])
        self._bases: dict[int, bytes] = {}

    def _samples(self, stage: str, files: Files, spelled: bool) -> Iterator[Arrays]:
        tasks = [(*file, spelled) for file in files]
        work = sequences.list_sequences
        for sample in _few_at_a_time(self.runner, stage, work, self.trimming, tasks):
            self.kits.setdefault(stage, set()).add(str(sample["kit"]))
            self._simple += Presence.one(sample["simple"])
            yield sample

    def read(self, stage: str, files: Files) -> Iterator[np.ndarray]:
        return (sample["keys"] for sample in self._samples(stage, files, False))

    def frequent(self, stage: str, files: Files, least: int, common: Presence) -> Presence:
        """The tally; and remember the bases of those, not `common`, that reach `least` samples."""
        seen = Presence.of([])
        for sample in self._samples(stage, files, True):
            keys, codes = sample["keys"], sample["codes"]
            seen += Presence.one(keys)
            rows = np.flatnonzero((seen.count(keys) == least) & (common.count(keys) == 0))
            spans = (sample[name][rows].tolist() for name in ("keys", "firsts", "lengths"))
            text = codes.tobytes()
            self._bases |= {key: text[at : at + n] for key, at, n in zip(*spans, strict=True)}
        return seen

    def first_steps(self, seen: int) -> dict[str, int]:
        return {
            f"Distinct sequences of {SHORTEST} nt or more": seen + len(self._simple.keys),
            "Not of low complexity": seen,
        }

    def names(self, keys: np.ndarray) -> list[str]:
        return [decode(np.frombuffer(self._bases[key], np.uint8)) for key in keys.tolist()]

    def annotated(self, keys: np.ndarray, path: Path) -> np.ndarray:
        return sequences.annotated(Reads.of(self.names(keys)), path, cores())


class Loci:
    """RNAs as the stretches that any sample's reads cover, whose keys are their row numbers."""

    def __init__(self, runner: Runner, files: Files) -> None:
        self.runner = runner
        self.kits: dict[str, set[str]] = {}
        coverage = loci.Coverage()
        covers = _few_at_a_time(runner, "Finding loci", loci.cover, None, files)
        for sample, (path, _) in zip(covers, files, strict=True):
            coverage.add(sample, path)
        self.loci = coverage.loci()

    def read(self, stage: str, files: Files) -> Iterator[np.ndarray]:
        for sample in _few_at_a_time(self.runner, stage, loci.count_loci, self.loci, files):
            yield sample["columns"][sample["counts"] > 0].astype(np.uint64)

    def frequent(self, stage: str, files: Files, least: int, common: Presence) -> Presence:
        return Presence.of(self.read(stage, files))

    def first_steps(self, seen: int) -> dict[str, int]:
        return {f"Loci of reads of {SHORTEST} nt or more, not of low complexity": seen}

    def names(self, keys: np.ndarray) -> list[str]:
        return locus_names(self.loci.iloc[keys])

    def annotated(self, keys: np.ndarray, path: Path) -> np.ndarray:
        return loci.overlapping(self.loci, read_intervals(path), path)[keys]

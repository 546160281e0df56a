"""Simulated metagenomes with planted fragments: for the demo, the tests and the benchmarks."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip

from oncokit.assays.kmers.classification import classify
from oncokit.assays.kmers.discovery import discover
from oncokit.assays.kmers.profiling import profile
from oncokit.io.runfolder import open_folder
from oncokit.io.write import delimited
from oncokit.report.result import Result
from oncokit.stats.ranks import mann_whitney


@dataclass(frozen=True, eq=False)
class Community:
    """Genomes and fragments, as codes. A fragment of sign 1 is commoner in cases.

    The first `inserted` fragments lie within the first genome, which has their `coverage`; the rest
    are free. Other genomes vary tenfold and more about `depth`.
    """

    genomes: Sequence[np.ndarray]
    fragments: Sequence[np.ndarray]
    signs: Sequence[int]
    inserted: int = 0
    coverage: float = 10.0
    depth: float = 3.0
    length: int = 150
    error: float = 0.005

    def reads(self, carried: np.ndarray, rng: np.random.Generator, scale: float = 1) -> np.ndarray:
        """(reads, length) codes of a sample that has these fragments."""
        sources = [*self.genomes, *self.fragments]
        typical = np.random.default_rng(0).lognormal(-0.5, 1, len(self.genomes))
        coverages = np.concatenate(
            [
                self.depth * typical * rng.lognormal(-0.3, 0.8, len(typical)),
                self.coverage * carried * rng.uniform(0.8, 1.2, len(carried)),
            ]
        )
        if self.inserted:
            host, *rest = np.array_split(self.genomes[0], self.inserted + 1)
            for fragment, present, flank in zip(self.fragments, carried, rest, strict=False):
                host = np.concatenate([host, fragment[: len(fragment) * present], flank])
            sources[0], coverages[0] = host, self.coverage * rng.uniform(0.8, 1.2)
            coverages[len(self.genomes) :][: self.inserted] = 0
        parts = []
        for source, coverage in zip(sources, coverages * scale, strict=True):
            windows = np.lib.stride_tricks.sliding_window_view(source, self.length)
            count = rng.poisson(coverage * len(source) / self.length)
            parts.append(windows[rng.integers(len(windows), size=count)])
        reads = rng.permutation(np.concatenate(parts))
        reads[::2] = 3 - reads[::2, ::-1]
        wrong = rng.integers(reads.size, size=rng.binomial(reads.size, self.error))
        reads.flat[wrong] = (reads.flat[wrong] + rng.integers(1, 4, len(wrong))) % 4
        return reads

    def cohort(
        self, cases: int, controls: int, rng: np.random.Generator,
        shares: tuple[float, float] = (0.8, 0.1),
    ) -> Iterator[tuple[bool, np.ndarray]]:  # fmt: skip
        """Whether each sample is a case, and its reads. `shares` of the classes are carriers."""
        for sign, count in ((1, cases), (-1, controls)):
            carriers = [round(shares[own != sign] * count) for own in self.signs]
            carried = np.array([rng.permutation(count) < n for n in carriers], bool)
            for sample in carried.reshape(len(carriers), count).T:
                yield sign > 0, self.reads(sample, rng)


def fastq(reads: np.ndarray, rng: np.random.Generator, first: int = 0) -> bytes:
    """Gzip FASTQ, with qualities in four bins, as recent instruments write them."""
    count, length = reads.shape
    text = np.full((count, 2 * length + 16), ord("\n"), np.uint8)
    text[:, :2], text[:, length + 13] = np.frombuffer(b"@r", np.uint8), ord("+")
    text[:, 2:11] = (first + np.arange(count))[:, None] // 10 ** np.arange(8, -1, -1) % 10 + 48
    text[:, 12 : length + 12] = np.frombuffer(b"ACGT", np.uint8)[reads]
    bins = np.frombuffer(b"F" * 232 + b":" * 16 + b"," * 7 + b"#", np.uint8)
    text[:, length + 15 : -1] = bins[rng.integers(256, size=reads.shape, dtype=np.uint8)]
    return igzip.compress(text.tobytes(), 2, mtime=0)


def random_community(
    rng: np.random.Generator, genomes: Sequence[int], fragments: Sequence[int], **options: Any
) -> Community:
    """Random sequences of these lengths. Every third fragment is commoner in controls."""
    drawn = [[rng.integers(4, size=n, dtype=np.uint8) for n in own] for own in (genomes, fragments)]
    signs = [-1 if number % 3 == 2 else 1 for number in range(len(fragments))]
    return Community(drawn[0], drawn[1], signs, **options)


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Discovers markers in one cohort, and validates them in two more and on another disease."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(300, 1800, 9).tolist()
    community = random_community(rng, [6000] * 6, lengths, inserted=3, coverage=8, length=100)
    plans = {
        "discovery": [("A", "CRC", 30, 30, (0.8, 0.1))],
        "validation": [
            ("B", "CRC", 20, 20, (0.6, 0.25)),
            ("C", "CRC", 20, 20, (0.6, 0.3)),
            ("C", "IBD", 0, 12, (0.6, 0.3)),
        ],
    }
    files: dict[str, bytes] = {}
    for sheet, cohorts in plans.items():
        rows: list[tuple[str, ...]] = []
        for cohort, disease, cases, controls, shares in cohorts:
            for sick, reads in community.cohort(cases, controls, rng, shares):
                name = f"{cohort}{len(rows) + 1:03}"
                path = f"reads/{name}.fastq.gz"
                files[f"input/{path}"] = fastq(reads, rng)
                rows.append((name, path, disease if sick or not cases else "control", cohort))
        frame = pd.DataFrame(rows, columns=["sample", "reads", "diagnosis", "cohort"])
        files[f"input/{sheet}.tsv"] = delimited(frame)
    with open_folder(out, force=force) as folder:
        folder.write_inputs(files)
    options |= {"force": force}
    outcome: dict[str, Any] = {"label": "diagnosis", "case": "CRC", "control": "control"}
    discover(out / "input/discovery.tsv", out=out / "discover", **outcome, **options)
    sheet_path = out / "input/validation.tsv"
    profile(out / "discover", sheet_path, out=out / "profile", **options)
    return classify(out / "profile", metadata=sheet_path, seed=seed, out=out, **outcome, **options)


def exercise() -> None:
    """Launch each of this assay's kernels on the CPU, and the rank test's in both precisions."""
    rng = np.random.default_rng(0)
    community = random_community(rng, [600], [300], length=60, error=0.001)
    with tempfile.TemporaryDirectory() as folder:
        rows = []
        for number, (sick, reads) in enumerate(community.cohort(7, 7, rng, (1, 0))):
            rows.append((f"s{number}", Path(folder, f"{number}.fq.gz"), str(sick)))
            rows[-1][1].write_bytes(fastq(reads, rng))
        sheet = pd.DataFrame(rows, columns=["sample", "reads", "sick"]).astype(str)
        discover(sheet, label="sick", case="True", device="cpu", threads=1)
    for samples in (12, 150):
        for dtype in (np.float32, np.float64):
            values = rng.poisson(3, (samples, 40)).astype(dtype)
            values[3, ::4] = np.nan
            mann_whitney(values, np.arange(samples) % 3 == 0)

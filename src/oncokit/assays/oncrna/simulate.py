"""Simulated tissues and sera, as reads and as counts, for the demo, benchmarks and tests."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.assays.oncrna.discovery import library
from oncokit.assays.oncrna.procedure import BaggedLogistic
from oncokit.assays.oncrna.profiling import profile
from oncokit.assays.oncrna.training import train
from oncokit.compute.site import Site
from oncokit.io.reads import Reads, decode, encode
from oncokit.io.runfolder import open_folder
from oncokit.io.table import Table
from oncokit.io.write import delimited
from oncokit.report.result import Result
from oncokit.sequence.adapters import KITS
from oncokit.sequence.trimming import trim, word_keys
from oncokit.validate.splits import Design, Scheme

READ = 50
_BEHIND = "AACTCCAGTCACATCACGATCTCGTATGCCGTCTTCTGCTTGAAAAAAAAAA"
_STAGES = np.array(["I", "II", "III", "IV"])


@dataclass(frozen=True, eq=False)
class Pool:
    """RNAs, each as the read that it gives: (rnas, READ) bases, of which `lengths` are its own."""

    reads: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rnas: int, rng: np.random.Generator) -> "Pool":
        usual = rng.normal(22, 1.2, rnas).round()
        lengths = np.where(rng.random(rnas) < 0.6, usual, rng.integers(16, 36, rnas)).astype(int)
        behind = np.arange(READ) - lengths[:, None]
        adapter = encode(KITS["truseq"].adapter + _BEHIND)[behind.clip(0)]
        return cls(
            np.where(behind < 0, rng.integers(4, size=behind.shape, dtype=np.uint8), adapter),
            lengths,
        )

    def sequences(self, rows: np.ndarray) -> list[str]:
        return [decode(self.reads[row, : self.lengths[row]]) for row in rows]

    def fastq(self, counts: np.ndarray, rng: np.random.Generator, errors: float = 0.002) -> bytes:
        """So many reads of each RNA, in a random order, with substitutions and binned qualities."""
        bases = self.reads[rng.permutation(np.repeat(np.arange(len(counts)), counts))]
        wrong = rng.integers(bases.size, size=rng.binomial(bases.size, errors))
        bases.ravel()[wrong] ^= rng.integers(1, 4, len(wrong), np.uint8)
        line = b"@SIM:1:1101:00000000\n%b\n+\n%b\n" % (bytes(READ), b"F" * READ)
        text = np.tile(np.frombuffer(line, np.uint8), (len(bases), 1))
        text[:, 12:20] += (
            np.arange(len(bases))[:, None] // 10 ** np.arange(7, -1, -1) % 10
        ).astype(np.uint8)
        text[:, 21 : 21 + READ] = np.frombuffer(b"ACGT", np.uint8)[bases]
        poor = rng.integers(bases.size, size=bases.size // 20)
        text[poor // READ, 24 + READ + poor % READ] = rng.choice(
            np.frombuffer(b":,", np.uint8), len(poor)
        )
        return text.tobytes()


def patients(
    cases: int, controls: int, rng: np.random.Generator, prefix: str = "P"
) -> pd.DataFrame:
    """Annotations by sample, with each one's tumour `burden`, which is 0 in controls."""
    sick = rng.permutation(np.arange(cases + controls) < cases)
    stage = rng.choice(4, len(sick), p=[0.35, 0.3, 0.2, 0.15])
    size = (stage + rng.integers(-1, 2, len(sick))).clip(0, 3) + 1
    subtypes = ["Luminal A", "Luminal B", "HER2", "Triple negative"]
    columns = {
        "diagnosis": np.where(sick, "cancer", "control"),
        "stage": np.where(sick, _STAGES[stage], ""),
        "t_category": np.where(sick, np.char.add("T", size.astype(str)), ""),
        "subtype": np.where(sick, rng.choice(subtypes, len(sick)), ""),
        "burden": sick * rng.lognormal(0.15 * stage, 0.8),
    }
    return pd.DataFrame(
        columns, pd.Index([f"{prefix}{i + 1:03}" for i in range(len(sick))], name="sample")
    )


def simulate_counts(
    cases: int = 96, controls: int = 95, rnas: int = 250_332,
    *, effect: float = 1.3, seed: int = 0, cohort: int = 0,
) -> tuple[Table, pd.DataFrame]:  # fmt: skip
    """Sparse counts and annotations with `depth`; by default, of the poster's size and sparsity.

    `seed` fixes the library and `cohort` the people. Tumours shed one RNA in ten.
    """
    population, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, cohort])
    rates, shed = population.lognormal(-5.05, 1.2, rnas), population.random(rnas) < 0.1
    people = patients(cases, controls, rng, chr(65 + cohort % 26))
    scale = rng.lognormal(0, 0.3, len(people))
    rows = []
    for burden, depth in zip(people.pop("burden"), scale, strict=True):
        mean = rates * (1 + effect * burden * shed) * depth * rng.lognormal(0, 0.1)
        rows.append(sparse.csr_array(rng.poisson(mean)[None]))
    names = tuple(f"oncRNA_{index + 1}" for index in range(rnas))
    table = Table("counts", tuple(people.index), names, sparse.vstack(rows, format="csr"))
    return table, people.assign(depth=(17.7e6 * scale).astype(int))


def simulate_reads(seed: int = 0, depth: int = 3000) -> dict[str, bytes]:
    """Sample sheets and reads of two tissues with their tumours, and of three sets of sera.

    Beside RNAs that every tissue holds and noise, each cancer has 200 of its own. Twenty of those
    are annotated, and twenty more are in everyone's blood.
    """
    rng = np.random.default_rng(seed)
    pool, kind = (
        Pool.of(4700, rng),
        np.repeat(["usual", "breast", "lung", "noise"], [300, 200, 200, 4000]),
    )
    usual = (kind == "usual") * rng.lognormal(0, 1.5, len(kind))
    usual = 0.8 * usual / usual.sum() + 2e-5 * (kind == "noise")
    own = {
        name: (kind == name) * rng.lognormal(0, 0.5, len(kind)) / 3000
        for name in ("breast", "lung")
    }
    blood = usual + 3e-5 * np.isin(kind, list(own))
    blood[320:340] = 1e-3
    tissues = pd.DataFrame(
        [
            (f"{organ}_{state}_{i + 1:02}", organ, state)
            for organ in own
            for state in ("tumour", "normal")
            for i in range(12)
        ],
        columns=["sample", "tissue", "type"],
    ).set_index("sample")
    shares = {
        name: usual + own[organ] * (state == "tumour") * (rng.random(len(kind)) < 0.7) * 3
        for name, organ, state in tissues.itertuples()
    }
    sheets = {"tissues": tissues, "controls": patients(0, 6, rng, "C")[["burden"]]}
    sheets |= {"sera": patients(60, 60, rng), "new-sera": patients(10, 10, rng, "N")}
    for sheet in list(sheets.values())[1:]:
        shares |= {
            name: blood + 0.15 * load * own["breast"] for name, load in sheet.pop("burden").items()
        }
    files = {}
    for name, share in shares.items():
        counts = rng.poisson(share * depth * rng.lognormal(0, 0.2))
        files[f"reads/{name}.fastq.gz"] = gzip.compress(pool.fastq(counts, rng), 1, mtime=0)
    for name, sheet in sheets.items():
        sheet.insert(0, "reads", "reads/" + sheet.index + ".fastq.gz")
        files[f"{name}.tsv"] = delimited(sheet.reset_index())
    known = enumerate(pool.sequences(np.arange(320)))
    return files | {"annotated.fasta": "".join(f">known_{i}\n{s}\n" for i, s in known).encode()}


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Builds a library in `out`/library and counts sera in `out`/profile, then trains on them."""
    with open_folder(out, force=force) as folder:
        folder.write_inputs({f"input/{name}": data for name, data in simulate_reads(seed).items()})
    inputs, options = out / "input", options | {"force": force}
    library(
        inputs / "tissues.tsv", label="type", case="tumour", exclude=inputs / "annotated.fasta",
        controls=inputs / "controls.tsv", out=out / "library", **options,
    )  # fmt: skip
    profile(out / "library", metadata=inputs / "sera.tsv", out=out / "profile", **options)
    return train(
        out / "profile", label="diagnosis", case="cancer", strata=["stage", "subtype"], seed=seed,
        out=out, **options,
    )  # fmt: skip


def exercise() -> None:
    """Launch each of this assay's kernels on the CPU, on tiny inputs."""
    rng = np.random.default_rng(0)
    lines = Pool.of(60, rng).fastq(np.full(60, 2), rng, errors=0.05).decode().split()
    reads = Reads.of([*lines[1::4], "", "ACGTN" * 9])
    trim(reads, replace(KITS["nextflex"], umi=6))
    word_keys(reads.codes, np.arange(200), 18)
    x = sparse.csr_array(rng.poisson(0.3, (40, 50)) * rng.random((40, 50)))
    design = Design(np.arange(40) % 2, np.arange(40), Scheme(3), 0)
    BaggedLogistic(x, members=4).fit([design.fold(0), design.everyone()], Site("cpu"))

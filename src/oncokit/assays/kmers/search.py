"""The stages of discovery, for several contrasts at once, which share each pass over the data."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oncokit.assays.kmers import abundance, budget, extension
from oncokit.assays.kmers.samples import Sample
from oncokit.assays.kmers.testing import STEPS, Contrast, Screen, screen_partition
from oncokit.compute.digest import digest
from oncokit.compute.resources import Resources
from oncokit.compute.runner import Runner
from oncokit.errors import OncokitError, UsageError
from oncokit.io.reads import decode
from oncokit.io.runfolder import STATE
from oncokit.sequence.kmers import batched, check_k
from oncokit.sequence.kmertable import KmerTable
from oncokit.stats.ranks import mann_whitney
from oncokit.validate.splits import seed_for

LEAST_K = 15
_AT_ONCE = 12  # contrasts
_PANEL = 4_000_000  # bases of markers measured at once


@dataclass(frozen=True)
class Criteria:
    """The options that decide what a marker is."""

    k: int = 31
    fdr: float = 0.05
    min_prevalence: float = 0.1
    min_length: int = 200
    seed: int = 0

    def __post_init__(self) -> None:
        check_k(self.k, LEAST_K)
        seed_for(self.seed, ())
        if not 0 < self.fdr <= 0.5:
            raise UsageError(f"--fdr is above 0 and at most 0.5, such as 0.05, not {self.fdr}.")
        if not 0 <= self.min_prevalence <= 1:
            raise UsageError(f"--min-prevalence is 0 to 1, such as 0.1, not {self.min_prevalence}.")
        if self.min_length < self.k:
            raise UsageError(f"--min-length is at least k, {self.k}, not {self.min_length}.")


@dataclass(frozen=True, eq=False)
class Found:
    """One contrast's markers, best first. abundances: (all samples, markers).

    `signs` are 1 where cases have more. `z` is the median of a marker's k-mers'; `auc` and `p` are
    of its abundance. `facts` count what each stage kept.
    """

    sequences: list[str]
    signs: np.ndarray
    z: np.ndarray
    auc: np.ndarray
    p: np.ndarray
    abundances: np.ndarray
    facts: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Search:
    """Counted samples, and where work on them runs."""

    samples: Sequence[Sample]
    tables: Sequence[KmerTable]
    criteria: Criteria
    runner: Runner
    resources: Resources
    home: Path

    def run(self, contrasts: Sequence[Contrast], top: int | None = None) -> list[Found]:
        # Checkpoints name this folder, so none is trusted once the files in it are gone.
        work = self.home / STATE / "kmers"
        own = next(work.glob("*/"), work / uuid.uuid4().hex[:12])
        found = []
        try:
            for low in range(0, len(contrasts), _AT_ONCE):
                batch = contrasts[low : low + _AT_ONCE]
                folder = own / digest((self.tables, batch, self.criteria))
                folder.mkdir(parents=True, exist_ok=True)
                found += self._batch(batch, folder, top)
        except OSError as error:
            raise OncokitError(
                f"Cannot use {work}: {error.strerror}. Fix that, or delete that folder, and run "
                "the same command again."
            ) from error
        shutil.rmtree(work)
        return found

    def _batch(self, contrasts: Sequence[Contrast], folder: Path, top: int | None) -> list[Found]:
        criteria, run, needs = self.criteria, self.runner.map, budget.task_needs(self.resources)
        screen = Screen(self.tables, contrasts, criteria.min_prevalence, criteria.fdr, folder)
        partitions = range(len(self.tables[0].rows))
        screened = run("Testing", screen_partition, screen, partitions, needs=needs)
        tested = np.sum([each["tested"] for each in screened], axis=0).tolist()
        distinct = np.sum([each["distinct"] for each in screened])
        heavy = max(needs, extension.NEEDS)
        tasks = list(enumerate(tested))
        shorts = run("Assembling", extension.short_markers, screen, tasks, needs=heavy)
        seeds = [[short.pop(f"seeds{sign}") for sign in extension.SIGNS] for short in shorts]
        wanted = {
            int(sample)
            for contrast, own in zip(contrasts, seeds, strict=True)
            for sign, kmers in zip(extension.SIGNS, own, strict=True)
            for sample in (contrast.samples(cases=sign > 0) if len(kmers) else ())
        }
        every = np.unique(np.concatenate([kmers for own in seeds for kmers in own]))
        recruits = [(number, self.samples[number]) for number in sorted(wanted)]
        run("Recruiting", extension.recruit, (every, criteria.k, folder), recruits, needs=needs)
        extensions = [
            extension.Extension(index, int(short["threshold"]), seeds[index], criteria.min_length)
            for index, short in enumerate(shorts)
        ]
        longs = run("Extending", extension.long_markers, screen, extensions, needs=heavy)
        spelled = [decode(long.pop("codes")).split("N")[:-1] for long in longs]
        panel = tuple(sorted({sequence for own in spelled for sequence in own}))
        blocks = [np.zeros((len(self.tables), 0))]
        for part in batched(iter(panel), _PANEL):
            shared = tuple(part), criteria.k
            rows = run("Ranking", abundance.from_table, shared, self.tables, needs=needs)
            blocks.append(np.stack([row["abundances"] for row in rows]))
        values = np.concatenate(blocks, axis=1)
        column = {sequence: index for index, sequence in enumerate(panel)}
        found = []
        for index, (contrast, own) in enumerate(zip(contrasts, spelled, strict=True)):
            facts = shorts[index] | longs[index] | {"distinct": distinct, "tested": tested[index]}
            levels = values[:, [column[sequence] for sequence in own]]
            found.append(_ranked(contrast, own, levels, facts, top))
        return found


def _ranked(
    contrast: Contrast, sequences: list[str], levels: np.ndarray, facts: dict, top: int | None
) -> Found:
    signs, z = facts.pop("signs"), facts.pop("scores") / STEPS
    test = mann_whitney(contrast.pooled(levels), contrast.cases, strata=contrast.strata)
    order = sorted(range(len(signs)), key=lambda i: (-signs[i] * test.z[i], -z[i], sequences[i]))
    facts["long"] = np.array(len(order))
    order = order[:top]
    return Found(
        [sequences[i] for i in order], signs[order], z[order], test.auc[order], test.p[order],
        levels[:, order], facts,
    )  # fmt: skip

"""From reads per reference to relative activities of strains, higher ranks and functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.assays.quantification.catalogue import Lineage, Taxonomy, names_strain
from oncokit.assays.quantification.sample import effective_lengths
from oncokit.io.alignments import as_bam, read_references
from oncokit.io.lineages import RANKS

UNCLASSIFIED, UNGROUPED = "UNCLASSIFIED", "UNGROUPED"  # table readers know these as remainders


@dataclass(frozen=True, eq=False)
class Level:
    """values: (samples, names)."""

    names: Sequence[str]
    values: np.ndarray

    def summed(self, members: Sequence[int], groups: Sequence[str]) -> "Level":
        """Column `members[i]` goes to `groups[i]`. One that is in several is split equally."""
        codes, names = pd.factorize(np.array(groups, object), sort=True)
        shares = 1 / np.bincount(members)[members]
        matrix = sparse.csr_array((shares, (members, codes)), (len(self.names), len(names)))
        return Level(list(names), self.values @ matrix)

    def relative(self) -> "Level":
        return Level(self.names, self.values / self.values.sum(axis=1, keepdims=True))


def per_base(reads: Level, lengths: np.ndarray, fragments: Sequence[np.ndarray]) -> Level:
    spans = np.stack([effective_lengths(lengths, sizes) for sizes in fragments])
    return Level(reads.names, reads.values / spans).relative()


def by_function(activities: Level, pairs: Sequence[tuple[int, str]]) -> Level:
    members = [place for place, _ in pairs]
    rest = np.setdiff1d(np.arange(len(activities.names)), members).tolist()
    return activities.summed(members + rest, [name for _, name in pairs] + [UNGROUPED] * len(rest))


def by_rank(
    reads: Level, lengths: np.ndarray, fragments: Sequence[np.ndarray],
    taxonomy: Taxonomy, path: Path,
) -> dict[str, Level]:  # fmt: skip
    """A genome's activity is its reads over its whole length, contigs that drew no read included.

    `path` is any of the alignment files. A reference with no strain is a genome of its own.
    """
    own = [
        lineage if names_strain(lineage) else (*lineage, ("strain", name))
        for name, lineage in zip(reads.names, taxonomy.lineages, strict=True)
    ]
    genomes = {lineage: index for index, lineage in enumerate(dict.fromkeys(own))}
    members = np.array([genomes[lineage] for lineage in own])
    idle = pd.Index(list(taxonomy.contigs.keys() - set(reads.names))).sort_values()
    idle_lengths = _lengths(path, idle)
    listed = idle_lengths > 0  # a taxonomy may cover more than the catalogue
    owners = np.append(members, [genomes[taxonomy.contigs[name]] for name in idle[listed]])
    contigs = np.append(lengths, idle_lengths[listed])
    rates = [
        np.bincount(members, row)
        / np.bincount(owners.astype(int), effective_lengths(contigs, sizes))
        for row, sizes in zip(reads.values, fragments, strict=True)
    ]
    activities = Level([""] * len(genomes), np.stack(rates)).relative()
    unlisted = {lineage for lineage, given in zip(own, taxonomy.lineages, strict=True) if not given}
    named = {rank for lineage in genomes for rank, _ in lineage}
    return {
        rank: activities.summed(
            list(genomes.values()),
            [UNCLASSIFIED if lineage in unlisted else _name(lineage, rank) for lineage in genomes],
        )
        for rank in reversed(RANKS)
        if rank in named
    }


def _name(lineage: Lineage, rank: str) -> str:
    """The lineage down to `rank`, as MetaPhlAn writes it."""
    ranks = list(RANKS)
    parts = [part for part in lineage if ranks.index(part[0]) <= ranks.index(rank)]
    if parts and parts[-1][0] != rank:
        parts.append((rank, f"{parts[-1][1]}_unclassified"))
    return "|".join(f"{RANKS[level]}__{name}" for level, name in parts) or UNCLASSIFIED


def _lengths(path: Path, names: pd.Index) -> np.ndarray:
    """Each reference's length in a file's header, or 0."""
    lengths = np.zeros(len(names), np.int64)
    if len(names):
        with as_bam(path, header_only=True) as bam:
            for run in read_references(bam):
                places = names.get_indexer(run.names.to_numpy(zero_copy_only=False))
                lengths[places[places >= 0]] = run.lengths[places >= 0]
    return lengths

"""Simulated paired reads of close strains, with their alignments, for the demo and the tests."""

import gzip
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.assays.quantification.pipeline import quantify
from oncokit.io import alignments as bam
from oncokit.io.reads import decode
from oncokit.io.runfolder import open_folder
from oncokit.io.write import delimited
from oncokit.report.result import Result
from oncokit.sequence.em import fit_mixture
from oncokit.sequence.equivalence import classify

READ, FRAGMENT = 75, 200
_GENERA = ("Streptococcus", "Veillonella", "Prevotella", "Fusobacterium")


@dataclass(frozen=True, eq=False)
class Community:
    """genomes: (species, strains, bases). Genome contig c runs from `cuts[c]` to `cuts[c + 1]`."""

    genomes: np.ndarray
    cuts: np.ndarray

    @classmethod
    def of(
        cls, species: int = 8, strains: int = 3, contigs: int = 4, apart: float = 0.01,
        seed: int = 0,
    ) -> "Community":  # fmt: skip
        """Strains of one species differ at about `apart` of their bases."""
        rng = np.random.default_rng([seed, 0])
        cuts = np.cumsum([0, *rng.integers(600, 3000, contigs)])
        ancestors = rng.integers(4, size=(species, 1, cuts[-1]), dtype=np.uint8)
        genomes = ancestors.repeat(strains, axis=1)
        for low in range(0, species, 2500):  # a mutation's draw takes eight bytes a base
            genomes[low : low + 2500] = _mutated(genomes[low : low + 2500], apart / 2, rng)
        return cls(genomes, cuts)

    @property
    def names(self) -> list[str]:
        shape = *self.genomes.shape[:2], len(self.cuts) - 1
        return [f"sp{a + 1}_{chr(65 + b)}_contig{c + 1}" for a, b, c in np.ndindex(shape)]

    @property
    def lengths(self) -> np.ndarray:
        return np.resize(np.diff(self.cuts), len(self.names))

    def fasta(self) -> bytes:
        rows = self.genomes.reshape(-1, self.cuts[-1])
        contigs = (piece for row in rows for piece in np.split(row, self.cuts[1:-1]))
        return "".join(
            f">{n}\n{decode(c)}\n" for n, c in zip(self.names, contigs, strict=True)
        ).encode()

    def taxonomy(self) -> pd.DataFrame:
        species, strain = (np.array([name.split("_")[i] for name in self.names]) for i in (0, 1))
        genus = [_GENERA[(int(name[2:]) - 1) % len(_GENERA)] for name in species]
        frame = pd.DataFrame({"reference": self.names, "domain": "Bacteria", "genus": genus})
        frame["species"] = frame["genus"] + " " + species
        return frame.assign(strain=frame["species"] + " " + strain)

    def sample(self, activity: np.ndarray, pairs: int, rng: np.random.Generator) -> "Sample":
        """Pairs from strains of these activities, (species, strains), with 0.3% errors."""
        source = rng.choice(activity.size, pairs, p=activity.ravel() / activity.sum())
        reads = np.empty((pairs, 2, READ), np.uint8)
        pieces = np.array_split(np.arange(pairs), pairs // 20_000 + 1)
        records = (self._align(piece, source[piece], reads, rng) for piece in pieces)
        content = bam_bytes(self.names, self.lengths, records)
        return Sample(content, reads, np.bincount(source, minlength=activity.size))

    def _align(
        self, numbers: np.ndarray, source: np.ndarray, reads: np.ndarray, rng: np.random.Generator
    ) -> bytes:
        """Fill in these reads, and give their records against every strain of their species."""
        pairs, strains = len(numbers), self.genomes.shape[1]
        places = np.diff(self.cuts) - FRAGMENT + 1
        contig = rng.choice(len(places), pairs, p=places / places.sum())
        start = rng.integers(places[contig])[:, None] + [0, FRAGMENT - READ]
        window = (self.cuts[contig, None] + start)[:, None, :, None] + np.arange(READ)
        species, every = source // strains, np.arange(strains)
        homologues = self.genomes[species[:, None, None, None], every[:, None, None], window]
        reads[numbers] = own = _mutated(homologues[np.arange(pairs), source % strains], 0.003, rng)
        qualities = rng.choice(np.array([37] * 8 + [25, 11], np.uint8), own.shape)
        references = (species[:, None] * strains + every) * len(places) + contig[:, None]
        flags = np.where(every[:, None], bam.SECONDARY, 0) + np.array([99, 147])
        return record_bytes(
            read=numbers.repeat(2 * strains),
            flag=np.resize(flags, 2 * references.size),
            reference=references.repeat(2),
            start=start.repeat(strains, axis=0),
            edits=(homologues != own[:, None]).sum(axis=3),
            bases=own.repeat(strains, axis=0).reshape(-1, READ),
            qualities=qualities.repeat(strains, axis=0).reshape(-1, READ),
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """reads: (pairs, 2, bases), both mates on the forward strand. `truth`: each strain's pairs."""

    bam: bytes
    reads: np.ndarray
    truth: np.ndarray

    def fastq(self, mate: int) -> bytes:
        reads = 3 - self.reads[:, 1, ::-1] if mate else self.reads[:, 0]
        text = "".join(f"@r{i}\n{decode(read)}\n+\n{'I' * READ}\n" for i, read in enumerate(reads))
        return gzip.compress(text.encode(), 1, mtime=0)


def _mutated(bases: np.ndarray, rate: float, rng: np.random.Generator) -> np.ndarray:
    changes = (rng.random(bases.shape) < rate) * rng.integers(1, 4, bases.shape, np.uint8)
    return (bases + changes) % 4


def bam_bytes(names: Sequence[str], lengths: np.ndarray, records: Iterable[bytes]) -> bytes:
    """A BAM file of these references and records."""
    pairs = list(zip(names, lengths.tolist(), strict=True))
    text = "@HD\tVN:1.5\tSO:unsorted\n" + "".join(f"@SQ\tSN:{n}\tLN:{size}\n" for n, size in pairs)

    def number(value: int) -> bytes:
        return value.to_bytes(4, "little")

    listing = (number(len(n.encode()) + 1) + n.encode() + b"\0" + number(size) for n, size in pairs)
    header = [b"BAM\1", number(len(text.encode())), text.encode(), number(len(pairs)), *listing]
    pieces, size = chain([b"".join(header)], records), 0xFF00
    blocks = (piece[low : low + size] for piece in pieces for low in range(0, len(piece), size))
    return b"".join(map(_bgzf_block, chain(blocks, [b""])))


def _bgzf_block(data: bytes) -> bytes:
    """A gzip member whose header holds its size. An empty one ends a BAM file."""
    body = zlib.compress(data, 2, wbits=31)[10:]
    header = bytes.fromhex("1f8b08040000000000ff060042430200")
    return header + (len(body) + 17).to_bytes(2, "little") + body


def record_bytes(
    *, read: np.ndarray, flag: np.ndarray, reference: np.ndarray, start: np.ndarray,
    edits: np.ndarray, bases: np.ndarray, qualities: np.ndarray,
) -> bytes:  # fmt: skip
    """BAM records of ungapped alignments, in pairs `FRAGMENT` long. bases: (records, length)."""
    count, length = bases.shape
    nibbles = np.pad(np.uint8(1) << bases, ((0, 0), (0, length % 2)))
    reverse = flag.ravel() & bam.REVERSE != 0
    fields: list[tuple[str, Any]] = [
        ("<i4", 0), ("<i4", reference), ("<i4", start), ("u1", 10), ("u1", 255), ("<u2", 4680),
        ("<u2", 1), ("<u2", flag), ("<i4", length), ("<i4", reference),
        ("<i4", start.ravel() + np.where(reverse, -1, 1) * (FRAGMENT - length)),
        ("<i4", np.where(reverse, -FRAGMENT, FRAGMENT)),
        ("(9,)u1", 48 + read[:, None] // 10 ** np.arange(8, -1, -1) % 10), ("u1", 0),
        ("<u4", length << 4),
        (f"({nibbles.shape[1] // 2},)u1", nibbles[:, ::2] << 4 | nibbles[:, 1::2]),
        (f"({length},)u1", qualities), ("S3", b"NMC"), ("u1", edits),
    ]  # fmt: skip
    records = np.zeros(count, [("", kind) for kind, _ in fields])
    for index, (kind, values) in enumerate(fields):
        records[f"f{index}"] = values if kind[0] == "(" else np.ravel(values)
    records["f0"] = records.itemsize - 4
    return records.tobytes()


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Also writes the genomes and one sample's reads, to try an aligner on."""
    community, rng = Community.of(seed=seed), np.random.default_rng([seed, 1])
    usual = rng.lognormal(0, 1, community.genomes.shape[:2])
    names = [f"S{i + 1:02}" for i in range(20)]
    sick = np.arange(len(names)) % 2
    files, truth = {}, []
    for name, case in zip(names, sick, strict=True):
        activity = usual * rng.lognormal(0, 0.4, usual.shape)
        activity[3::4] *= 1 + 4 * case
        sample = community.sample(activity, 4000, rng)
        files[f"input/{name}.bam"] = sample.bam
        truth.append(sample.truth / sample.truth.sum())
        if name == names[0]:
            files |= {f"input/{name}_{mate + 1}.fastq.gz": sample.fastq(mate) for mate in (0, 1)}
    taxonomy = community.taxonomy()
    # Each contig stands for a gene, whose function the strains of a species share.
    kos = [f"K{int(name[2]) % 5 * 10 + int(name[-1]):05}" for name in community.names]
    frames = {
        "taxonomy": taxonomy,
        "functions": pd.DataFrame({"reference": community.names, "ko": kos}),
        "metadata": pd.DataFrame(
            {"sample": names, "diagnosis": np.where(sick, "cancer", "control")}
        ),
        "truth": pd.DataFrame(
            truth, pd.Index(names, name="sample"), taxonomy["strain"].unique()
        ).reset_index(),
    }
    files |= {f"input/{name}.tsv": delimited(frame) for name, frame in frames.items()}
    with open_folder(out, force=force) as folder:
        folder.write_inputs(files | {"input/genomes.fasta": community.fasta()})
    return quantify(
        [out / f"input/{name}.bam" for name in names],
        taxonomy=out / "input/taxonomy.tsv",
        functions=out / "input/functions.tsv",
        out=out,
        force=force,
        **options,
    )


def exercise() -> None:
    """Launch each of this assay's kernels on the CPU, on tiny inputs."""
    rng = np.random.default_rng(0)
    reference, mate, edits = (rng.integers(most, size=600) for most in (6, 2, 8))
    classes = classify(rng.geometric(0.02, 600), reference << 32 | mate << 16 | edits)
    bounds = np.append(classes.firsts, len(classes.entries))
    odds = 0.5 ** (classes.entries & 0xFF)
    fit_mixture(sparse.csr_array((odds, classes.entries >> 8, bounds)), classes.counts)

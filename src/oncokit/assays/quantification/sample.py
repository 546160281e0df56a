"""One file of alignments, to estimated reads for each reference that was hit."""

from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.compute.site import Arrays, Site
from oncokit.errors import DataError
from oncokit.io.alignments import as_bam, read_alignments, read_references
from oncokit.sequence.em import fit_mixture
from oncokit.sequence.equivalence import Classes, Tally, collapse

PER_EDIT = 0.01  # how much less likely each further edit makes an alignment
DIVERGENCE = 0.015  # edits per base, past which a reference is not the strain in the sample


def quantify_file(divergence: float, task: tuple[Path, str], site: Site) -> Arrays:
    """task: the file and its checksum. Names come as UTF-8, each followed by a newline."""
    path = task[0]
    with as_bam(path) as bam:
        classes, tally = collapse(read_alignments(bam, site.threads), site.xp, site.threads)
        if classes is None:
            raise DataError(
                f"{path} has no aligned reads ({tally.unaligned:,} are unaligned). Check the "
                "alignment, or leave this sample out."
            )
        columns, hit = pd.factorize(classes.entries >> 8, sort=True)
        names, pieces, digest = [], [], 0
        for run in read_references(bam, site.threads):
            low, high = np.searchsorted(hit, [run.first, run.first + len(run.lengths)])
            names += run.names.take(hit[low:high] - run.first).to_pylist()
            pieces.append(run.lengths[hit[low:high] - run.first])
            digest += run.digest
    lengths = np.concatenate(pieces)
    return estimate(classes, columns, lengths, tally, divergence, site.xp, site.threads) | {
        "names": np.frombuffer("".join(f"{name}\n" for name in names).encode(), np.uint8),
        "lengths": lengths,
        "catalogue": np.array(digest),
        "fragments": np.trim_zeros(tally.fragments, "b"),
        "aligned": classes.counts.sum(),
        "unaligned": np.array(tally.unaligned),
        "ambiguous": classes.counts[classes.sizes > 1].sum(),
        "classes": np.array(len(classes.counts)),
    }


def estimate(
    classes: Classes, columns: np.ndarray, lengths: np.ndarray, tally: Tally, divergence: float,
    xp: ModuleType = np, threads: int = 1,
) -> Arrays:  # fmt: skip
    """`columns` gives each entry's position in `lengths`.

    Edits favour a reference only if it matches the reads that fit it best closely. Otherwise the
    strain in the sample is not in the catalogue, and its edits are no sequencing errors.
    """
    extra, bounds = classes.entries & 0xFF, np.append(classes.firsts, len(columns))
    shape = len(classes.counts), len(lengths)
    best = sparse.csr_array(((extra == 0) * 1.0, columns, bounds), shape)
    bases = 2 * (best.T @ classes.counts) * tally.bases / max(tally.mates, 1)
    close = best.T @ classes.edits < divergence * bases
    weighed = best @ close > 0
    odds = (PER_EDIT ** np.arange(extra.max() + 1))[extra * np.repeat(weighed, classes.sizes)]
    odds /= effective_lengths(lengths, tally.fragments)[columns]
    mixture = fit_mixture(
        sparse.csr_array((odds, columns, bounds), shape), classes.counts, xp, threads
    )
    return {
        "reads": mixture.reads,
        "steps": np.array(mixture.steps),
        "converged": np.array(mixture.converged),
        "weighed": classes.counts[weighed].sum(),
    }


def effective_lengths(lengths: np.ndarray, fragments: np.ndarray) -> np.ndarray:
    """Where a fragment can start: the length, less the mean fragment that fits, plus one."""
    fragments = np.append(fragments, 0)
    longest = np.minimum(lengths, len(fragments) - 1)
    fitting = np.cumsum(fragments)[longest]
    bases = np.cumsum(fragments * np.arange(len(fragments)))[longest]
    return np.maximum(lengths + (fitting > 0) - bases / np.maximum(fitting, 1), 1)

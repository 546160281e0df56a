"""`oncokit quantify`: the EM beside a plain SciPy EM over reads, and the command beside salmon."""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import DATA, Timing, best, command, parser, program, row
from scipy import sparse

import oncokit
from oncokit.assays.quantification.simulate import Community, exercise
from oncokit.compute.arrays import device_namespace
from oncokit.compute.devices import cores
from oncokit.sequence.em import TOLERANCE, fit_mixture
from oncokit.sequence.equivalence import classes_of

READS = {"small": 1_000_000, "paper": 10_000_000, "large": 100_000_000}
REFERENCES = {"small": 5_000, "paper": 50_000, "large": 500_000}
PAIRS = {"small": 50_000, "paper": 400_000, "large": 4_000_000}
STRAINS = 10
FEW, MOST_STEPS = 2000, 10_000
PIECE = 250_000  # reads, which is about a million alignments


def alignments(reads, references, bridges):
    """Pieces of (read, reference). Strains of a species share reads by their likeness, and
    `bridges` of all reads also align to another species, as ribosomal RNA does."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(0, 2, references) * (rng.random(references) < 0.5)
    likeness = rng.beta(1, 1.5, (references // STRAINS, STRAINS)).astype(np.float32)
    for _ in range(reads // PIECE):
        source = rng.permutation(
            np.repeat(np.arange(references), rng.multinomial(PIECE, activity / activity.sum()))
        )
        species, strain = np.divmod(source, STRAINS)
        hit = rng.random((PIECE, STRAINS), np.float32) < likeness[species]
        hit[np.arange(PIECE), strain] = True
        read, other = np.nonzero(hit)
        far = np.flatnonzero(rng.random(PIECE) < bridges)
        elsewhere = (source[far] + STRAINS * rng.integers(1, 4, len(far))) % references
        yield (
            np.append(read, far).astype(np.int32),
            np.append(species[read] * STRAINS + other, elsewhere).astype(np.int32),
        )


def plain_steps(matrix, counts, most):
    """The textbook EM, to the same tolerance. Returns the reads and the steps taken."""
    reads, transposed = np.full(matrix.shape[1], counts.sum() / matrix.shape[1]), matrix.T
    for step in range(1, most + 1):  # noqa: B007
        reads, before = reads * (transposed @ (counts / (matrix @ reads))), reads
        reads[reads < 1e-100] = 0  # denormal numbers would slow it unfairly
        if np.abs(reads - before).max() < TOLERANCE:
            break
    return reads, step


def em(size, device, bridges):
    xp, references = device_namespace(device), REFERENCES[size]
    lengths = np.random.default_rng(1).uniform(500, 3000, references)
    sample, simulating = [], []

    def shares():
        start = time.perf_counter()
        for read, reference in alignments(READS[size], references, bridges):
            if len(sample) < 4:
                odds = 1 / lengths[reference]
                sample.append(sparse.csr_array((odds, (read, reference)), (PIECE, references)))
            names = read.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # as hashed names are
            hits = reference.astype(np.int64) << 32
            simulating.append(time.perf_counter() - start)
            yield names, hits
            start = time.perf_counter()

    exercise()  # compiles
    classes_of([(np.ones(1, np.uint64), np.zeros(1, np.int64))], xp)
    start = time.perf_counter()
    classes = classes_of(shares(), xp, cores())
    columns, counts = (classes.entries >> 8).astype(np.int32), classes.counts
    bounds = np.append(classes.firsts, len(columns)).astype(np.int32)
    del classes
    weights = sparse.csr_array(
        (1 / lengths[columns], columns, bounds), (len(bounds) - 1, references)
    )
    collapsing = time.perf_counter() - start - sum(simulating)
    fits = []
    fitting = best(
        lambda: fits.append(fit_mixture(weights, counts, xp, cores())),
        1 + (size == "small" or device == "gpu"),
    )
    print(
        f"# {len(counts):,} classes in {collapsing:.2f} s; {fits[0].steps:,} steps in "
        f"{fitting.seconds:.2f} s; converged: {fits[0].converged}"
    )
    linked = "species linked" if bridges else "species apart"
    job = f"Classes and EM, {READS[size]:,} reads on {references:,} references, {linked}"
    ours = Timing(collapsing + fitting.seconds)
    if device == "gpu":
        return row(job, ours)
    # Plain EM takes the same steps over classes as over reads. They are counted on a few species,
    # and the whole problem needs as many as its slowest.
    few = np.maximum.reduceat(columns, bounds[:-1]) < FEW
    _, steps = plain_steps(weights[few][:, :FEW], counts[few], MOST_STEPS)
    ending = " and not yet converged" * (steps == MOST_STEPS)
    print(f"# plain EM on {FEW} of the references: {steps:,} steps{ending}")
    matrix = sparse.vstack(sample, format="csr")
    each = best(lambda: plain_steps(matrix, np.ones(matrix.shape[0]), 5), 2).seconds / 5
    theirs = Timing(each * steps * READS[size] / matrix.shape[0])
    return row(job, ours, "SciPy EM over reads", theirs, target="10×", extrapolated=True)


def whole(job, bam, fasta, device, repeats=2):
    ours = command("quantify", bam, "--device", device, repeats=repeats)
    if device == "gpu" or not shutil.which("salmon"):
        return row(job, ours)
    words = "salmon", "quant", "-t", fasta, "-l", "A", "-a", bam, "-o", "out", "-p", cores()
    row(job, ours, "salmon quant -a", theirs := program(*words), target="1×")
    call = best(lambda: oncokit.quantify(bam, device=device), repeats)
    return row("the same: Python", call, "salmon quant -a", theirs)


def main():
    options = parser(__doc__)
    options.add_argument("--only", choices=("em", "command"))
    given = options.parse_args()
    if given.only != "command":
        for bridges in (0.002,) if given.size == "large" else (0, 0.002):
            em(given.size, given.device, bridges)
    if given.only == "em":
        return
    bee = DATA.absolute() / "reads/multimap/bee_viruses.bam"
    if bee.exists() and given.device == "cpu":
        whole("`quantify`, 10,000 real pairs on 4 viruses", bee, bee.with_suffix(".fa"), "cpu")
    rng = np.random.default_rng(0)
    community = Community.of(species=REFERENCES[given.size] // 20, strains=5)
    pairs = PAIRS[given.size] // (4 if given.device == "gpu" else 1)
    with tempfile.TemporaryDirectory() as folder:
        bam, fasta = Path(folder, "sample.bam"), Path(folder, "references.fasta")
        activity = rng.lognormal(0, 2, community.genomes.shape[:2])
        bam.write_bytes(community.sample(activity, pairs, rng).bam)
        fasta.write_bytes(community.fasta())
        job = f"`quantify`, {10 * pairs:,} records on {len(community.names):,} references"
        whole(job, bam, fasta, given.device, 1 if given.size == "large" else 2)


if __name__ == "__main__":
    main()

"""`oncokit oncrna`: counting beside cutadapt and dictionaries; training beside scikit-learn."""

import importlib.util
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import Timing, best, command, parser, program, row, tries
from isal import igzip
from threadpoolctl import threadpool_limits

import oncokit
from oncokit.assays.oncrna.expression import per_million
from oncokit.assays.oncrna.simulate import Pool, simulate_counts
from oncokit.compute.devices import cores
from oncokit.io.h5ad import h5ad_bytes
from oncokit.learn.engines import Library
from oncokit.sequence.adapters import KITS

RNAS, MEMBERS = 250_332, 100
READS = {"small": 1_000_000, "paper": 17_700_000, "large": 177_000_000}
SAMPLES = {"small": 60, "paper": 191, "large": 1910}
DISTINCT = 1_770_000  # reads that are simulated; a larger file repeats them

# cutadapt writes FASTA into a pipe, so that nothing is stored or compressed between the two.
PEER = """
import subprocess, sys
from collections import Counter
from itertools import islice
library, reads, adapter, cores = sys.argv[1:]
wanted = set(islice(open(library, "rb"), 1, None, 2))
words = ["-j", cores, "-a", adapter, "-m", "15", "--discard-untrimmed", "--quiet", "--fasta", reads]
trimmer = subprocess.Popen([sys.executable, "-m", "cutadapt", *words], stdout=subprocess.PIPE)
counts = Counter(filter(wanted.__contains__, islice(trimmer.stdout, 1, None, 2)))
assert trimmer.wait() == 0 and counts
"""
TISSUE_READS = {"small": 10_000, "paper": 100_000, "large": 1_000_000}
LIBRARY_PEER = """
import subprocess, sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from scipy.stats import false_discovery_control, hypergeom
adapter, cores, *files = sys.argv[1:]
def present(path):
    words = ["-a", adapter, "-m", "15", "--discard-untrimmed", "--quiet", "--fasta", path]
    return set(subprocess.check_output([sys.executable, "-m", "cutadapt", *words]).split()[1::2])
tumours, normals = Counter(), Counter()
for index, found in enumerate(ThreadPoolExecutor(int(cores)).map(present, files)):
    (tumours if index < 12 else normals).update(found)
a, b = np.array([(n, normals[rna]) for rna, n in tumours.items() if n > 1 >= normals[rna]]).T
p = hypergeom.sf(np.arange(13)[:, None] - 1, 24, np.arange(13)[:, None] + [0, 1], 12)
false_discovery_control(p[a, b])
"""


def write_reads(folder, reads):
    """Serum: a few abundant RNAs, a long tail, and 2% from the library. Returns one copy."""
    rng = np.random.default_rng(0)
    pool = Pool.of(2 * RNAS, rng)
    shares = np.append(rng.lognormal(0, 1, RNAS), rng.lognormal(0, 3, RNAS))
    shares[:RNAS] *= 0.02 * shares[RNAS:].sum() / shares[:RNAS].sum()
    counts = rng.multinomial(min(reads, DISTINCT), shares / shares.sum())
    member = igzip.compress(pool.fastq(counts, rng), 3)
    with (folder / "reads.fastq.gz").open("wb") as file:
        for _ in range(max(reads // DISTINCT, 1)):
            file.write(member)
    records = enumerate(pool.sequences(np.arange(RNAS)))
    (folder / "library.fasta").write_text("".join(f">rna{i}\n{s}\n" for i, s in records))
    (folder / "sheet.tsv").write_text("sample\treads\nserum\treads.fastq.gz\n")
    return member


def profiling(folder, size, device):
    member, library = write_reads(folder, READS[size]), folder / "library.fasta"
    job = f"`oncrna profile`, {READS[size]:,} reads against {RNAS:,} sequences"
    sheet = folder / "sheet.tsv"
    if device == "gpu":
        for each in ("cpu", "gpu"):
            work = lambda: oncokit.oncrna.profile(library, metadata=sheet, device=each)  # noqa: B023, E731
            row(f"{job}, in Python, on the {each}", best(work, 2))
        return
    ours = command("oncrna", "profile", library, "--metadata", sheet)
    if not importlib.util.find_spec("cutadapt"):
        return row(job, ours)
    # The peer is timed on two smaller files, and the line through them is extended.
    sample, adapter = folder / "sample.fastq.gz", KITS["truseq"].adapter
    times = []
    for copies in (1, 1 if size == "small" else 3):
        sample.write_bytes(member * copies)
        times.append(program(sys.executable, "-c", PEER, library, sample, adapter, cores()).seconds)
    more = max(READS[size] // DISTINCT - 1, 0)
    theirs = Timing(times[0] + more * (times[1] - times[0]) / 2)
    row(job, ours, "cutadapt and a dictionary", theirs, target="3×", extrapolated=size != "small")
    call = best(lambda: oncokit.oncrna.profile(library, metadata=sheet), tries(size))
    row("the same: Python", call, "cutadapt and a dictionary", theirs, extrapolated=size != "small")


def library(folder, size, device):
    """Twelve tumours and twelve normals. A tenth of the RNAs are in half of the tumours alone."""
    rng, reads = np.random.default_rng(0), TISSUE_READS[size]
    pool, shares = Pool.of(RNAS, rng), rng.lognormal(0, 2.5, RNAS)
    names = [f"{kind}{number}" for kind in ("tumour", "normal") for number in range(12)]
    for name in names:
        own = shares * ((np.arange(RNAS) % 10 > 0) | (rng.random(RNAS) < 0.5 * ("tumour" in name)))
        text = pool.fastq(rng.multinomial(reads, own / own.sum()), rng)
        (folder / f"{name}.fq.gz").write_bytes(igzip.compress(text, 1))
    rows = "".join(f"{name}\t{name}.fq.gz\t{name[:6]}\n" for name in names)
    (sheet := folder / "sheet.tsv").write_text(f"sample\treads\ttype\n{rows}")
    words = "--metadata", sheet, "--label", "type", "--case", "tumour", "--device", device
    ours = command("oncrna", "library", *words, repeats=tries(size))
    options = {"label": "type", "case": "tumour", "device": device}
    call = best(lambda: oncokit.oncrna.library(sheet, **options), tries(size))
    peer, theirs = "", None
    if device == "cpu" and importlib.util.find_spec("cutadapt"):
        files = [folder / f"{name}.fq.gz" for name in names]
        peer = "cutadapt, sets and SciPy"
        theirs = program(
            sys.executable, "-c", LIBRARY_PEER, KITS["truseq"].adapter, cores(), *files
        )
    row(f"`oncrna library`, 24 tissues of {reads:,} reads", ours, peer, theirs)
    row("the same: Python", call, peer, theirs)


def scikit_learn_fold(x, y, members):
    """One of the 31 models: the filter, scaling and some members, on sparse or dense features."""
    rng = np.random.default_rng(0)

    def prepare():
        cases, controls = ((x[y == k] > 0).sum(axis=0) for k in (1, 0))
        keep = (cases + controls > 0.03 * len(y)) & (cases / y.sum() > controls / (1 - y).sum())
        own = x[:, keep]
        return own.multiply(1 / np.sqrt((own * own).mean(axis=0) - own.mean(axis=0) ** 2)).tocsr()

    def fit(features):
        for _ in range(members):
            weights = rng.multinomial(len(y), np.full(len(y), 1 / len(y)))
            model = Library("sklearn").logistic(1.0).set_params(tol=1e-4)  # its default
            model.fit(features[weights > 0], y[weights > 0], weights[weights > 0])

    features = prepare()
    forms = features, features.toarray() - features.mean(axis=0)
    with threadpool_limits(1):
        fitting = min(best(lambda f=f: fit(f), 2).seconds for f in forms)
    return best(prepare, 1).seconds + fitting * MEMBERS / members


def training(folder, size, device):
    samples = SAMPLES[size]
    table, people = simulate_counts(samples - samples // 2, samples // 2, RNAS)
    options = {"metadata": people, "label": "diagnosis", "case": "cancer", "device": device}
    job = f"{samples:,} × {RNAS:,}, 31 ensembles of {MEMBERS}"
    ours = best(lambda: oncokit.oncrna.train(table, **options), 1 if size == "large" else 2)
    if device == "gpu":
        row(f"`oncrna.train`, {job}, on the gpu", ours)
        on_cpu = best(lambda: oncokit.oncrna.train(table, **options | {"device": "cpu"}), 2)
        return row(f"`oncrna.train`, {job}, on the cpu", on_cpu)
    x = per_million(table.values, people["depth"].to_numpy()).log1p()
    y = (people["diagnosis"] == "cancer").to_numpy().astype(int)
    shares = {0.64: 25, 0.8: 5, 1: 1}  # of the samples: inner folds, outer folds, the final model
    seconds = sum(
        times * scikit_learn_fold(x[: int(share * samples)], y[: int(share * samples)], 5)
        for share, times in shares.items()
    )
    theirs = Timing(seconds / cores())  # as if its fits spread over the cores with no loss
    row(f"`oncrna.train`, {job}", ours, "scikit-learn", theirs, target="20×", extrapolated=True)
    (folder / "counts.h5ad").write_bytes(h5ad_bytes(table, people))
    words = "oncrna", "train", folder / "counts.h5ad", "--label", "diagnosis", "--case", "cancer"
    whole = command(*words, "--strata", "stage", repeats=1)
    row(
        "`oncrna train`, the same with its report",
        whole,
        "scikit-learn's fits alone",
        theirs,
        target="under 1 GB",
        extrapolated=True,
    )


def main():
    options = parser(__doc__)
    options.add_argument("--only", choices=("library", "profiling", "training"))
    given = options.parse_args()
    for job in (library, profiling, training):
        if given.only in (None, job.__name__):
            with tempfile.TemporaryDirectory() as folder:
                job(Path(folder), given.size, given.device)


if __name__ == "__main__":
    main()

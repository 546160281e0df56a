"""The k-mer commands beside KMC, Jellyfish, Bowtie 2 and scikit-learn; the rank test beside SciPy.

Reads are 150 bp with 0.5% errors, in gzip FASTQ, from 20 random genomes of uneven abundance.
"""

import os
import shutil
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Timing, best, command, parser, program, row, tries
from isal import igzip

import oncokit
from oncokit.assays.kmers.budget import partitions_for
from oncokit.assays.kmers.simulate import fastq, random_community
from oncokit.compute.arrays import device_namespace
from oncokit.compute.devices import cores
from oncokit.sequence.counting import Workspace, open_counter
from oncokit.sequence.kmers import padded, to_records
from oncokit.stats.ranks import mann_whitney

READS = {"small": 100_000, "paper": 1_000_000, "large": 10_000_000}
SAMPLE_READS = {"small": 5_000, "paper": 50_000, "large": 500_000}
PROFILED = {"small": 40, "paper": 200, "large": 2000}
PEER_SAMPLES = 8
FOREST = """
import sys, pandas as pd
from scipy.stats import mannwhitneyu
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
x, y = (pd.read_csv(path, sep="\\t", index_col=0) for path in sys.argv[1:])
best = SelectKBest(lambda x, y: -mannwhitneyu(x[y], x[~y]).pvalue, k=70)
model = make_pipeline(best, RandomForestClassifier(500))
cross_val_predict(model, x.values, y["label"].values == "case", cv=10, n_jobs=-1)
"""


def draw(reads, rng):
    """Blocks of reads, at a mean coverage of 2.5 for each million."""
    community = random_community(rng, [3_000_000] * 20, [], depth=0.25)
    while reads > 0:
        block = community.reads(np.zeros(0), np.random.default_rng([0, reads]))[:reads]
        reads -= len(block)
        yield block


def write_reads(path, reads):
    rng = np.random.default_rng(0)
    if not path.exists():
        with path.open("wb") as file:
            for number, block in enumerate(draw(reads, rng)):
                file.write(fastq(block, rng, number * 1_000_000))
    return path


def write_cohort(folder, reads, each=20):
    """Five-fold coverage, with 1% of the bases planted in every case and no control."""
    sheet, rng, bases = folder / "sheet.tsv", np.random.default_rng(1), reads * 30
    if not sheet.exists():
        folder.mkdir(exist_ok=True)
        fragments = rng.integers(300, 3000, max(bases // 165_000, 2)).tolist()
        community = random_community(rng, [bases // 20] * 20, fragments, depth=5)
        rows = []
        for number, (sick, block) in enumerate(community.cohort(each, each, rng, (1, 0))):
            (folder / f"s{number}.fq.gz").write_bytes(fastq(block, rng))
            rows.append((f"s{number}", f"s{number}.fq.gz", "case" if sick else "control"))
        frame = pd.DataFrame(rows, columns=["sample", "reads", "label"])
        frame.to_csv(sheet, sep="\t", index=False)
    return sheet


def kmc(path):
    return program("kmc", "-k31", "-m4", f"-t{cores()}", "-ci1", "-cs4294967295", path, "db", ".")


def jellyfish(path, reads):
    count = f"jellyfish count -C -m31 -s{reads * 60} -t{cores()} -o db /dev/stdin"
    return program("sh", "-c", f'gzip -dc "$0" | {count}', path)


def counting(folder, size, device):
    reads = READS[size]
    path = write_reads(folder / f"{reads}.fq.gz", reads)
    ours = command("kmers", "count", path, "--device", device, repeats=1 if size == "large" else 2)
    job = f"`kmers count`, {reads:,} reads, whole command"
    if device == "gpu" or not shutil.which("kmc"):
        return row(job, ours)
    row(job, ours, "KMC", theirs := kmc(path), target="2×" if size != "small" else "")
    with tempfile.TemporaryDirectory() as out:
        call = best(lambda: oncokit.kmers.count(path, out=tempfile.mkdtemp(dir=out)), tries(size))
    row("the same: Python", call, "KMC", theirs)
    if shutil.which("jellyfish") and size != "large":
        row(job, ours, "Jellyfish", jellyfish(path, reads))


def discovery(folder, size, device):
    reads = SAMPLE_READS[size]
    sheet = write_cohort(folder / f"cohort-{reads}", reads)
    job = f"`kmers discover`, 20 + 20 samples of about {reads:,} reads"
    if device == "gpu":
        for _ in range(2):  # the first compiles
            marks = {}
            start = time.perf_counter()
            oncokit.kmers.discover(
                sheet, label="label", case="case", device=device,
                progress=lambda stage, *_, marks=marks: marks.update({stage: time.perf_counter()}),
            )  # fmt: skip
        seconds = np.diff([start, *marks.values()])
        print("# " + ", ".join(f"{name} {s:.2f} s" for name, s in zip(marks, seconds, strict=True)))
        return row(job, Timing(time.perf_counter() - start))
    options = "--label", "label", "--case", "case", "--device", device
    ours = command("kmers", "discover", "--metadata", sheet, *options, repeats=1)
    if not shutil.which("kmc"):
        return row(f"{job}, whole command", ours)
    files = sorted(sheet.parent.glob("*.fq.gz"), key=os.path.getsize)
    sampled = files[2 :: len(files) // PEER_SAMPLES]
    theirs = Timing(sum(kmc(path).seconds for path in sampled) * len(files) / len(sampled))
    row(f"{job}, whole command", ours, "KMC, counting only", theirs, target="1×", extrapolated=True)
    call = best(lambda: oncokit.kmers.discover(sheet, label="label", case="case"), tries(size))
    row("the same: Python", call, "KMC, counting only", theirs, extrapolated=True)


def profiling(folder, size, device):
    """The markers are reads of the first sample, which the others share."""
    reads = SAMPLE_READS[size]
    sheet, markers = write_cohort(folder / f"cohort-{reads}", reads), folder / "markers.fasta"
    files = sorted(sheet.parent.glob("*.fq.gz"))
    with igzip.open(files[0], "rt") as file:
        markers.write_text("".join(f">m{i}\n{s}" for i, s in enumerate(islice(file, 1, 4000, 4))))
    ours = command("kmers", "profile", markers, "--metadata", sheet, "--device", device)
    call = best(lambda: oncokit.kmers.profile(markers, sheet, device=device), tries(size))
    peer, theirs = "", None
    if device == "cpu" and shutil.which("bowtie2"):
        program("bowtie2-build", "-q", markers, folder / "index")
        words = "bowtie2", "--very-fast", "--no-unal", "-p", cores(), "-x", folder / "index", "-U"
        each = np.mean([program(*words, path).seconds for path in files[:4]])
        peer, theirs = "Bowtie 2, aligning only", Timing(each * len(files))
    job = f"`kmers profile`, 1,000 markers in 40 samples of about {reads:,} reads"
    row(job, ours, peer, theirs, extrapolated=True)
    row("the same: Python", call, peer, theirs, extrapolated=True)


def classification(folder, size, device):
    rng, count = np.random.default_rng(0), PROFILED[size]
    sick = pd.Series(np.arange(count) % 2, [f"s{i}" for i in range(count)]).rename_axis("sample")
    values = rng.lognormal(sick.to_numpy()[:, None] * rng.normal(0, 0.2, 500), 1)
    values *= rng.random(values.shape) < 0.7
    table, metadata = folder / "profile.tsv", folder / "labels.tsv"
    pd.DataFrame(values, sick.index).add_prefix("marker_").to_csv(table, sep="\t")
    sick.map(["control", "case"].__getitem__).rename("label").to_csv(metadata, sep="\t")
    options = {"metadata": metadata, "label": "label", "case": "case", "device": device}
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    ours = command("kmers", "classify", table, *words)
    call = best(lambda: oncokit.kmers.classify(table, **options), tries(size))
    peer, theirs = "", None
    if device == "cpu":
        peer = "a scikit-learn script, with no report"
        theirs = program(sys.executable, "-c", FOREST, table, metadata)
    row(f"`kmers classify`, {count:,} samples × 500 markers, 10 folds", ours, peer, theirs)
    row("the same: Python", call, peer, theirs)


def on_device(folder, size, device):
    """From codes on the device to sorted counts on the device."""
    xp, reads = device_namespace(device), READS["paper" if size == "large" else size]
    reads *= 2 if device == "gpu" else 1
    codes = np.pad(np.concatenate(list(draw(reads, np.random.default_rng(0)))), [(0, 0), (0, 1)])
    codes[:, -1] = 4
    kmers, step = reads * 120, 400_000 if device == "gpu" else 3_000
    batches = [padded([codes[i : i + step].ravel()], xp) for i in range(0, reads, step)]
    partitions, together = partitions_for(kmers, 1, device, 3 << 30), 1 if device == "gpu" else 16
    space, stages = Workspace(xp, 3 << 30, 1, folder), {}
    for _ in range(2):
        with open_counter(31, partitions, space) as counter:

            def split(counter=counter):
                for i in range(0, len(batches), together):
                    counter.keep([to_records(b, 31, partitions) for b in batches[i : i + together]])

            def count(counter=counter):
                assert sum(int(counter.partition(p)[1].sum()) for p in range(partitions)) == kmers

            stages = {"records": best(split, 1).seconds, "sort and reduce": best(count, 1).seconds}
    total = sum(stages.values())
    print("# " + ", ".join(f"{name} {seconds:.3f} s" for name, seconds in stages.items()))
    where = "the GPU" if device == "gpu" else "one core"
    job = (
        f"{kmers / 1e6:,.0f} million 31-mers on {where}: {kmers / total / 1e9:.2f} billion a second"
    )
    row(job, Timing(total), target="2 billion a second" if device == "gpu" else "")


def rank_test(folder, size, device):
    from scipy.stats import mannwhitneyu

    rng, features = np.random.default_rng(0), 10_000 if size == "small" else 100_000
    for samples in (40, 200):
        values = rng.lognormal(size=(samples, features)) * (rng.random((samples, features)) < 0.7)
        cases, there = np.arange(samples) % 2 == 0, device_namespace(device).asarray(values)
        ours = best(lambda x=there, y=cases: mann_whitney(x, y).p)
        job = f"Mann-Whitney, {samples} samples × {features:,} features, one thread"
        if device == "gpu":
            row(job, ours)
            continue
        theirs = best(lambda x=values, y=cases: mannwhitneyu(x[y], x[~y]), 2)
        row(job, ours, "SciPy", theirs, target="5×")


JOBS = {
    "count": counting, "discover": discovery, "profile": profiling, "classify": classification,
    "device": on_device, "ranks": rank_test,
}  # fmt: skip

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", choices=JOBS, action="append")
    options.add_argument("--keep", type=Path, help="a folder in which inputs stay, for reuse")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = (given.keep or Path(scratch)).absolute()
        inputs.mkdir(exist_ok=True)
        for name in given.only or JOBS:
            JOBS[name](inputs, given.size, given.device)

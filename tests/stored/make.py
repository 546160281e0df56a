"""Makes the files that every later version must open: `python tests/stored/make.py [NAME ...]`.

They are all simulated. Once a version is released, add folders; never make an old one again.
`diagnosis` is a model that judges novelty by distance alone, and `count` a table with no checksums.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import oncokit
from oncokit.assays.ftir.simulate import simulate_table
from oncokit.assays.kmers.simulate import fastq, random_community
from oncokit.assays.microbiome.simulate import simulate
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated
from oncokit.assays.oncrna.simulate import simulate_counts
from oncokit.web.store import Sample, Store

HERE = Path(__file__).parent
QUICK = {"cv": 2, "device": "cpu", "threads": 1}
CANCER = {"label": "diagnosis", "case": "cancer"}


def microbiome(train, **options):
    old, new = (simulate(n, n, 24, 2, effect=3, cohort=c) for c, n in enumerate((14, 2)))
    result = train(old.species, metadata=old.metadata, bootstraps=50, **CANCER, **QUICK, **options)
    return result, new.species.join(new.metadata[options.get("covariates", [])])


def oncrna(_):
    (old, about), (new, more) = (
        simulate_counts(n, n, 1000, effect=3, cohort=c) for c, n in enumerate((30, 2))
    )
    result = oncokit.oncrna.train(old, metadata=about, members=5, **CANCER, **QUICK)
    return result, new.to_frame().join(more["depth"])


def kmers(folder):
    rng = np.random.default_rng(0)
    community = random_community(rng, [600], [300], length=60, error=0.001)
    people = list(community.cohort(8, 8, rng, (1, 0)))
    sheet = pd.DataFrame({"sample": [f"s{number}" for number in range(len(people))]})
    sheet["reads"] = [str(folder / f"{name}.fastq.gz") for name in sheet["sample"]]
    sheet["diagnosis"] = ["cancer" if sick else "control" for sick, _ in people]
    for path, (_, reads) in zip(sheet["reads"], people, strict=True):
        Path(path).write_bytes(fastq(reads, rng))
    oncokit.kmers.discover(sheet[2:], out=folder / "markers", device="cpu", **CANCER)
    oncokit.kmers.profile(folder / "markers", sheet[2:], out=folder / "profile", device="cpu")
    result = oncokit.kmers.classify(folder / "profile", metadata=sheet[2:], **CANCER, **QUICK)
    return result, Path(sheet["reads"][0])


def ftir(_):
    def spectra(count, patients):
        table = simulate_table(count, patients)
        return table.iloc[:, [0, 1, *range(4, table.shape[1], 12)]].round(4)

    result = oncokit.ftir.train(
        spectra(42, range(2)), label="tissue", members=3, amide_range="none", **QUICK
    )
    return result, spectra(7, range(2, 3)).drop(columns="tissue").set_index(
        pd.Index(list("abcdefg"))
    )


def mirna(train, size, **options):
    old, new = (
        treated(n, 40, cancers=("OV", "LGG", "STAD"), cohort=c) for c, n in enumerate((size, 1))
    )
    result = train(old.counts, metadata=old.metadata, **QUICK, **options)
    return result, new.counts.join(new.metadata) if "treatment" in options else new.counts


MODELS = {
    "signature": lambda _: microbiome(oncokit.signature),
    "compare-svm": lambda _: microbiome(oncokit.compare, model="svm"),
    "compare-combined": lambda _: microbiome(oncokit.compare, model="combined", covariates=["sex"]),
    "oncrna": oncrna,
    "kmers": kmers,
    "ftir": ftir,
    "diagnosis-angles": lambda _: mirna(oncokit.mirna.diagnose, 12, label="cancer_type"),
    "prognosis": lambda _: mirna(oncokit.mirna.prognosis, 30, **COLUMNS),
}


def keep_model(folder):
    with tempfile.TemporaryDirectory() as scratch:
        result, new = MODELS[folder.name](Path(scratch))
        result.model.save(folder / "model.oncokit")
        if isinstance(new, Path):
            new = shutil.copy(new, folder / "input.fastq.gz")
        else:
            new.to_csv(new := folder / "input.tsv", sep="\t", index_label="sample")
    scores = oncokit.predict(folder, new).tables["predictions"]
    scores.to_csv(folder / "expected.tsv", sep="\t", index=False)


def keep_store(folder):
    store = Store(folder / "store.db", create=True)
    store.adopt(oncokit.load_model(HERE / "diagnosis"))
    store.contribute(Sample({"hsa-mir-21": 12.0, "hsa-mir-22": None}, {"sex": "female"}, "OV"))


def keep_count(folder):
    """A run folder with its ledger, and in it a k-mer table."""
    with tempfile.TemporaryDirectory() as scratch:
        (reads := Path(scratch, "reads.fasta")).write_text(">1\nAAAAAAAAAAAAAAAAC\n")
        oncokit.kmers.count(reads, k=15, out=folder, device="cpu", threads=1)
    for name in (".oncokit/lock", "report.html", "results.json"):
        (folder / name).unlink()


if __name__ == "__main__":
    makers = dict.fromkeys(MODELS, keep_model) | {"web": keep_store, "count-crc": keep_count}
    for name in sys.argv[1:] or makers:
        shutil.rmtree(HERE / name, ignore_errors=True)
        (HERE / name).mkdir()
        makers[name](HERE / name)

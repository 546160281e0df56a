"""Each size limit is in the manual, and input past it is refused."""

import pkgutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oncokit
from oncokit.assays.ftir.simulate import envi_header, simulate_table
from oncokit.assays.ftir.tissue import WAVENUMBERS, simulate_cube
from oncokit.assays.microbiome.simulate import simulate
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated
from oncokit.assays.oncrna.simulate import simulate_counts
from oncokit.errors import OncokitError
from oncokit.io.files import Upload
from oncokit.io.reads import read_chunks
from oncokit.web.consultant import Consultant
from oncokit.web.schemas import Details
from oncokit.web.store import Sample, Store

TESTS = Path(__file__).parent
STORED = TESTS / "stored"
CANCER = {"label": "diagnosis", "case": "cancer", "device": "cpu"}


def written(name, content):
    Path(name).write_bytes(content)
    return Path(name)


def microbiome(command, **options):
    cohort = simulate(6, 6, 40, 2)
    return getattr(oncokit, command)(cohort.species, metadata=cohort.metadata, **CANCER, **options)


def mirna(command, **options):
    cohort = treated(30, 40, cancers=("OV", "LGG", "STAD"))
    getattr(oncokit.mirna, command)(cohort.counts, metadata=cohort.metadata, cv=2, **options)


def oncrna():
    counts, metadata = simulate_counts(10, 10, 1000)
    oncokit.oncrna.train(counts, metadata=metadata, **CANCER)


def spectra():
    oncokit.ftir.train(simulate_table(14, range(2)), label="tissue", device="cpu")


def cube():
    values, mask = simulate_cube((12, 12), 0)
    np.save("mask.npy", mask + 1)
    written("cube.dat", values.astype("<f4").tobytes())
    return written("cube.hdr", envi_header((12, 12), WAVENUMBERS))


def sheet():
    oncokit.ftir.train(written("s.csv", f"sample,cube,mask\ns,{cube()},mask.npy\n".encode()))


def archive():
    np.savez("cube.npz", np.ones((2, 2, 9)))
    oncokit.ftir.open_spectra("cube.npz")


def workbook():
    pd.DataFrame({"sample": ["a", "b"], "x": 1}).to_excel("book.xlsx")
    oncokit.convert("book.xlsx")


def consult():
    consultant = Consultant(oncokit.load_model(STORED / "diagnosis"))
    consultant.consult(consultant.read(Upload("s", b"hsa-mir-1,5\nhsa-mir-2,7\n")), Details())


def contribute():
    for _ in range(2):
        Store("store.db", create=True).contribute(Sample({}, {}))


def profile():
    reads = pd.DataFrame({"sample": ["s"], "reads": [str(STORED / "kmers/input.fastq.gz")]})
    oncokit.kmers.profile(written("m.fasta", b">m\n" + b"ACGTT" * 9), reads, device="cpu")


def library():
    reads = pd.DataFrame({"sample": ["s"], "reads": [str(STORED / "kmers/input.fastq.gz")]})
    rnas = b">a\n" + b"ACGTT" * 5 + b"\n>b\n" + b"GGCAT" * 5
    oncokit.oncrna.profile(written("l.fasta", rnas), metadata=reads, device="cpu")


def quantify():
    rows = "".join(f"{g}\t0\t{g}\t1\t1\t4M\t*\t0\t0\tACGT\t*\n" for g in "gh")
    sam = written("a.sam", f"@SQ\tSN:g\tLN:90\n@SQ\tSN:h\tLN:90\n{rows}".encode())
    oncokit.quantify([sam], device="cpu")


signature, compare = partial(microbiome, "signature"), partial(microbiome, "compare")
diagnose, prognosis = (
    partial(mirna, "diagnose", label="cancer_type"),
    partial(mirna, "prognosis", **COLUMNS),
)

# The constant, its value, its page and the words there, and a job that passes a limit of 1.
LIMITS = [
    ("io.files.MAX_BYTES", 2 << 30, "inputs", "2 GiB",
     lambda: oncokit.convert(STORED / "signature/input.tsv")),
    ("io.workbooks._MOST_CELLS", 50e6, "inputs", "50 million cells", workbook),
    ("io.model.MOST_BYTES", 8 << 30, "formats", "8 GB",
     lambda: oncokit.load_model(STORED / "ftir")),
    ("io.reads.LONGEST", 512 << 20, "kmers", "512 MB",
     lambda: list(read_chunks(written("r", b">a\nAC")))),
    ("io.cubefiles.MOST_LOADED_BYTES", 4 << 30, "ftir", "4 GB", archive),
    ("io.masks.MOST_TISSUES", 64, "ftir", "64 classes", sheet),
    ("io.spectra.MOST_PIXELS", 200e6, "ftir", "200 million pixels",
     lambda: oncokit.ftir.ratio(cube(), "1650/1540")),
    ("io.spectralist.MOST_VALUES", 500e6, "ftir", "500 million values", spectra),
    ("assays.ftir.preprocessing.MOST_BANDS", 2000, "ftir", "2,000 wavenumbers", spectra),
    ("assays.ftir.dataset.MOST_SPECTRA", 5e6, "ftir", "5 million training spectra", sheet),
    ("assays.ftir.training.MOST_FOLDS", 1000, "ftir", "1,000 folds", spectra),
    ("assays.ftir.committee.MOST_MEMBERS", 200, "ftir", "200 members", spectra),
    ("assays.microbiome.intake.MOST_VALUES", 2e9, "signature", "2 billion cells", signature),
    ("assays.microbiome.intake.MOST_RANK", 20e3, "signature", "20,000 samples or", signature),
    ("assays.microbiome.training.MOST_BOOTSTRAPS", 1e6, "signature", "million bootstraps",
     signature),
    ("assays.microbiome.comparison.MOST_SAMPLES", 20e3, "compare", "20,000 samples",
     partial(compare, cv=2)),
    ("assays.microbiome.comparison.MOST_VALUES", 300e6, "compare", "300 million values",
     partial(compare, cv=2)),
    ("assays.microbiome.covariates.MOST_LEVELS", 50, "compare", "50 levels",
     partial(compare, cv=2, covariates="smoking")),
    ("assays.microbiome.description.MOST_SAMPLES", 20e3, "describe", "20,000 samples",
     partial(microbiome, "describe")),
    ("validate.splits.MOST_REPEATS", 1000, "validation", "up to 1,000",
     partial(signature, cv="2x2")),
    ("validate.study.MOST_PERMUTATIONS", 1e6, "validation", "up to a million",
     partial(signature, permutations=2)),
    ("assays.mirna.diagnosis.MOST_SAMPLES", 200e3, "mirna", "200,000 samples", diagnose),
    ("assays.mirna.diagnosis.MOST_CLASSES", 200, "mirna", "200 classes", diagnose),
    ("assays.mirna.expression.MOST_VALUES", 500e6, "mirna", "500 million values", diagnose),
    ("learn.cfs.MOST_FEATURES", 10e3, "mirna", "10,000 filtered", partial(diagnose, select=5)),
    ("assays.mirna.treatment.training.MOST_SAMPLES", 30e3, "treatment", "30,000 samples",
     prognosis),
    ("assays.mirna.treatment.patients.MOST_CANCERS", 500, "treatment", "500 cancers", prognosis),
    ("assays.mirna.treatment.patients.MOST_REGIMENS", 2000, "treatment", "2,000 regimens",
     prognosis),
    ("assays.mirna.treatment.clinical.MOST_LEVELS", 200, "treatment", "200 categories", prognosis),
    ("assays.oncrna.training.MOST_SAMPLES", 20e3, "oncrna", "20,000 samples", oncrna),
    ("assays.oncrna.training.MOST_MEMBERS", 10e3, "oncrna", "10,000 members", oncrna),
    ("assays.oncrna.rnas.MOST_RNAS", 20e6, "oncrna", "20 million RNAs", library),
    ("assays.kmers.profiling.MOST_BASES", 20e6, "kmers", "20 million bases", profile),
    ("assays.quantification.pipeline.MOST_VALUES", 500e6, "quantify", "500 million", quantify),
    ("web.consultant.MOST_FEATURES", 40e3, "web", "40,000", consult),
    ("web.store.MOST_CONTRIBUTIONS", 20e3, "web", "20,000 contributions", contribute),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "value", "page", "words", "job"), LIMITS, ids=[row[0] for row in LIMITS]
)
def test_a_limit_is_stated_and_kept(name, value, page, words, job, monkeypatch, tmp_path):
    assert pkgutil.resolve_name(f"oncokit.{name}") == value
    assert words in " ".join((TESTS.parent / f"docs/{page}.md").read_text("utf-8").split())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(f"oncokit.{name}", 1)
    with pytest.raises(OncokitError, match=r"limit|(over|to|most|have) [01]\b"):
        job()

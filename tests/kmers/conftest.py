import numpy as np
import pandas as pd
import pytest

from oncokit import kmers
from oncokit.assays.kmers.simulate import fastq, random_community


@pytest.fixture(scope="session")
def write_cohort():
    def write(folder, samples, prefix="s", **columns):
        """A sheet of (is a case, reads) pairs."""
        folder.mkdir(exist_ok=True)
        rng, rows = np.random.default_rng(0), []
        for number, (sick, reads) in enumerate(samples):
            name = f"{prefix}{number:02}"
            (folder / f"{name}.fq.gz").write_bytes(fastq(reads, rng))
            rows.append((name, f"{name}.fq.gz", "CRC" if sick else "control"))
        frame = pd.DataFrame(rows, columns=["sample", "reads", "label"]).assign(**columns)
        frame.to_csv(folder / f"{prefix}.tsv", sep="\t", index=False)
        return folder / f"{prefix}.tsv"

    return write


@pytest.fixture(scope="session")
def community():
    rng = np.random.default_rng(1)
    return random_community(rng, [1200, 1500], [400, 600, 500], inserted=1, length=100)


@pytest.fixture(scope="session")
def sheet(community, write_cohort, tmp_path_factory):
    samples = community.cohort(16, 16, np.random.default_rng(2), (0.9, 0.06))
    patients = [f"P{number}" for number in range(32)]
    return write_cohort(tmp_path_factory.mktemp("reads"), samples, patient=patients)


@pytest.fixture(scope="session")
def discovery(sheet):
    return kmers.discover(sheet, label="label", case="CRC", out=sheet.parent / "discovery")

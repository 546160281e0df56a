import pytest

from oncokit.assays.mirna.treatment import prognosis
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated


@pytest.fixture(scope="session")
def cohort():
    return treated(160, 60, cancers=("OV", "LGG", "STAD"), treatment=2.5)


@pytest.fixture(scope="session")
def later():
    return treated(30, 60, cancers=("OV", "LGG", "STAD"), treatment=2.5, cohort=1)


@pytest.fixture(scope="session")
def train():
    def run(counts, metadata, **options):
        return prognosis(
            counts, metadata=metadata, **COLUMNS | {"cv": 3, "device": "cpu"} | options
        )

    return run


@pytest.fixture(scope="session")
def result(cohort, train):
    return train(cohort.counts, cohort.metadata)

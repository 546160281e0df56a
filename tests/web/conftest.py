import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from starlette.testclient import TestClient

from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.treatment import prognosis
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated
from oncokit.web.app import create_app
from oncokit.web.guards import Access
from oncokit.web.store import Store

CANCERS = ("OV", "LGG", "STAD", "KIRP")


@pytest.fixture(scope="session")
def people():
    """`people(n)` is the nth cohort from one population; the models were trained on the 0th."""
    return lambda cohort, size=15: treated(size, 120, cancers=CANCERS, biology=2.5, cohort=cohort)


@pytest.fixture(scope="session")
def models(people):
    cohort = people(0, 60)
    both = {"metadata": cohort.metadata, "cv": 2, "device": "cpu"}
    return [
        diagnose(cohort.counts, label="cancer_type", **both).model,
        prognosis(cohort.counts, **COLUMNS, **both, where={"cancer_type": CANCERS[:3]}).model,
    ]


@pytest.fixture(scope="session")
def sample(people):
    """An ovarian tumour's counts."""
    return people(1).counts.iloc[0].dropna().astype(int).rename("count").rename_axis("miRNA")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store.db", create=True)


@pytest.fixture
def connect(models, store):
    """A client of an app in this process; no socket is opened."""

    def make(access=None, served=models):
        return TestClient(create_app(served, store, access or Access()), "http://localhost:8000")

    return make


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture(scope="session")
def running(models, tmp_path_factory):
    """Starts `oncokit serve` on a free loopback port, and gives its address and process."""
    paths = [tmp_path_factory.mktemp("model") / "model.oncokit" for _ in models]
    for model, path in zip(models, paths, strict=True):
        model.save(path)

    @contextmanager
    def start(folder, arguments=paths):
        command = [sys.executable, "-m", "oncokit", "serve", *arguments, "--port", "0"]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                said = ""
                for line in process.stdout:
                    if address := re.search(r"http://127\.0\.0\.1:\d+", said := said + line):
                        break
                assert address, said
                yield address[0], process
            finally:
                process.kill()

    return start

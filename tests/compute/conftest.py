import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from oncokit.assays.microbiome.simulate import simulate


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


class Cluster:
    """Real `dask scheduler` and `dask worker` processes on loopback."""

    def __init__(self, folder):
        self.folder, self.file, self.processes = folder, folder / "scheduler.json", []
        self.scheduler = self._start("scheduler", "--port", "0")
        wait_for(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def _start(self, *words):
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command = [sys.executable, "-m", "dask", *words, *loopback, "--scheduler-file", self.file]
        path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": path},
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def add_workers(self, count, *words):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            before = client.nthreads().keys()
            options = "--nthreads", "1", "--no-nanny", *words
            workers = [self._start("worker", *options) for _ in range(count)]
            wait_for(lambda: len(client.nthreads().keys() - before) == count)
        return workers

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("dask"))
    yield started
    started.stop()


@pytest.fixture(scope="session")
def job(tmp_path_factory, device):
    """The words of a small signature command that has many tasks."""
    folder, cohort = tmp_path_factory.mktemp("inputs"), simulate(14, 16, 60, 2, effect=2)
    cohort.species.to_csv(folder / "species.tsv", sep="\t")
    cohort.metadata.to_csv(folder / "metadata.tsv", sep="\t")
    return [
        "signature", str(folder / "species.tsv"), "--metadata", str(folder / "metadata.tsv"),
        "--label", "diagnosis", "--case", "cancer", "--bootstraps", "100", "--permutations", "30",
        "--device", device,
    ]  # fmt: skip


@pytest.fixture(scope="session")
def same_as_alone(job, tmp_path_factory):
    """Asserts that a run folder holds just what `job` gives in one undisturbed process."""
    from oncokit.cli import main

    expected = tmp_path_factory.mktemp("alone")
    assert main([*job, "--out", str(expected)]) == 0

    def check(folder):
        for name in ("predictions.tsv", "signature.tsv", "permutations.tsv", "model.oncokit"):
            assert (Path(folder) / name).read_bytes() == (expected / name).read_bytes(), name

    return check

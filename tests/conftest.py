import importlib.util
import os
from pathlib import Path

import pytest
from hypothesis import settings

from oncokit.cli import main
from oncokit.compute.devices import gpu_problem

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DEVICE = os.environ.get("ONCOKIT_TEST_DEVICE", "cpu")


def require(present, reason):
    """Skip where something optional is absent, except in CI, which must have it all."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """The folder of real public data."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ONCOKIT_DATA", default))
    require(folder.is_dir(), f"no real data at {folder}: set ONCOKIT_DATA")
    return folder


@pytest.fixture(scope="session")
def device():
    """The device under test: "cpu", or "gpu" with ONCOKIT_TEST_DEVICE=gpu."""
    return DEVICE


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and DEVICE != "gpu":
        pytest.skip("needs a GPU: set ONCOKIT_TEST_DEVICE=gpu")


@pytest.fixture
def gpu(device):
    """CuPy on a real GPU if one is under test, else a stand-in on which `device="gpu"` works."""
    if device == "gpu":
        yield importlib.import_module("cupy")
        return
    require(importlib.util.find_spec("cupy"), "needs the gpu-checks extra")
    with importlib.import_module("nogpu.standin").stand_in_gpu() as fake:
        yield fake


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs a command in-process, in an empty folder. Returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


def pytest_sessionstart():
    if DEVICE == "gpu" and (problem := gpu_problem()):
        pytest.exit(f"ONCOKIT_TEST_DEVICE=gpu, but {problem}", returncode=1)

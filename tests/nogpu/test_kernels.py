"""Every kernel, in every signature that it is launched with, through the CUDA compilers.

While working on one assay, name it in ONCOKIT_TEST_ASSAYS and pick its kernels with -k.
"""

import importlib
import importlib.util
import os
import pkgutil
import shutil
from collections import defaultdict

import pytest
from conftest import require

import oncokit.assays
import oncokit.kernels
from oncokit.assays.diagnostics import recorded_launches, replay_on_gpu
from oncokit.kernels.launch import KERNELS
from oncokit.kernels.recording import signature_of

for module in pkgutil.iter_modules(oncokit.kernels.__path__):
    if module.name != "cuda":
        importlib.import_module(f"oncokit.kernels.{module.name}")

each_kernel = pytest.mark.parametrize("name", sorted(KERNELS))
pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def launches():
    found = defaultdict(lambda: defaultdict(list))
    for assay in os.environ.get("ONCOKIT_TEST_ASSAYS", "").split() or oncokit.assays.names():
        for launch in recorded_launches(assay):
            found[launch.kernel.name][signature_of(launch.before)].append(launch)
    return found


@pytest.fixture
def compilers():
    require(importlib.util.find_spec("cupy"), "needs the gpu-checks extra")
    require(shutil.which("g++"), "needs g++")
    return importlib.import_module("nogpu.compilers")


@each_kernel
def test_some_assay_exercises_it(name, launches):
    assert launches[name]


@each_kernel
def test_compiles_for_hopper(name, launches, compilers):
    for first, *_ in launches[name].values():
        assert compilers.cubin(first).startswith(b"\x7fELF")


@each_kernel
def test_its_cuda_source_agrees_with_the_cpu(name, launches, compilers, tmp_path_factory):
    for alike in launches[name].values():
        library = compilers.host_library(alike[0], tmp_path_factory.mktemp("kernel"))
        for launch in alike:
            assert launch.disagreement(compilers.run_on_host(library, launch)) is None


@pytest.mark.gpu
@each_kernel
def test_a_real_gpu_agrees_with_the_cpu(name, launches):
    for alike in launches[name].values():
        assert [replay_on_gpu(launch) for launch in alike] == [None] * len(alike)


def test_a_wrong_result_is_noticed(launches):
    (launch, *_), *_ = launches["bootstrap.draw"].values()
    assert "`out` differ" in launch.disagreement(launch.before)

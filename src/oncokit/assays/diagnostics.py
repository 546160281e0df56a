"""`oncokit doctor`: what is installed, and whether the GPU computes what the CPU does."""

import importlib
import pkgutil
import platform
from dataclasses import dataclass
from importlib import metadata
from itertools import chain

import numpy as np

from oncokit import __version__, assays, kernels
from oncokit.compute import devices
from oncokit.compute.arrays import device_namespace, on_gpu, to_host
from oncokit.compute.resources import Resources
from oncokit.kernels.recording import Launch, recording

_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "dask", "distributed")
_GPU_LIBRARIES = ("cupy", "cuml", "cudf", "dask-cuda")


@dataclass(frozen=True, repr=False)
class Checkup:
    """`kernels` maps each kernel to how the GPU disagreed with the CPU, or to None."""

    versions: dict[str, str]
    cpu: str
    gpu: str
    compared: bool
    kernels: dict[str, str | None]

    @property
    def healthy(self) -> bool:
        return not any(self.kernels.values())

    def __repr__(self) -> str:
        good = "GPU agrees with CPU" if self.compared else "runs on the CPU; no GPU to compare"
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        width = max(map(len, self.kernels))
        checks = [f"  {name:<{width}}  {fault or good}" for name, fault in self.kernels.items()]
        return "\n".join([versions, f"CPU: {self.cpu}", f"GPU: {self.gpu}", "Kernels:", *checks])


def recorded_launches(assay: str) -> list[Launch]:
    """Real launches of an assay's kernels, from its smallest job."""
    for module in pkgutil.iter_modules(kernels.__path__):
        if module.name != "cuda":
            importlib.import_module(f"{kernels.__name__}.{module.name}")
    with recording() as launches:
        assays.load(assay).exercise()
    return launches


def replay_on_gpu(launch: Launch) -> str | None:
    xp = device_namespace("gpu")
    args = [xp.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in launch.before]
    launch.kernel(launch.items, *args)
    return launch.disagreement([to_host(arg) if on_gpu(arg) else arg for arg in args])


def _versions() -> dict[str, str]:
    installed = {(d.name or "").lower().replace("_", "-"): d for d in metadata.distributions()}
    wanted = [n for n in sorted(installed) if n in _LIBRARIES or n.startswith(_GPU_LIBRARIES)]
    found = {name: installed[name].version for name in wanted}
    return {"oncokit": __version__, "python": platform.python_version(), **found}


def doctor(*, device: str = "auto") -> Checkup:
    """Run every kernel, which also fills the caches of compiled code."""
    compared = devices.choose_device(Resources(device=device).device) == "gpu"
    faults: dict[str, str | None] = {}
    for launch in chain.from_iterable(map(recorded_launches, assays.names())):
        name = launch.kernel.name
        faults[name] = faults.get(name) or (replay_on_gpu(launch) if compared else None)
    if compared:
        free = devices.free_memory("gpu") / (1 << 30)
        gpu = f"{devices.gpu_count()} × {devices.device_name('gpu')}, {free:.1f} GB free"
    elif device == "cpu":
        gpu = "not tried"
    else:
        gpu = f"none. {devices.gpu_problem()}. {devices.INSTALL_GPU}."
    cpu = f"{devices.cores()} cores, {devices.free_memory('cpu') / (1 << 30):.1f} GB free"
    return Checkup(_versions(), cpu, gpu, compared, dict(sorted(faults.items())))

"""Choosing a device, and how much of it there is."""

import functools
import importlib.util
import platform
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from oncokit.compute.arrays import device_namespace
from oncokit.errors import UsageError

INSTALL_GPU = (
    "With an NVIDIA GPU, run pip install '.[cuda13]' in oncokit's folder ('.[cuda12]' for a driver "
    "older than 580)"
)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LEAST_MEMORY = 16 << 20
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def gpu_count() -> int:
    """How many GPUs are visible. Opens none, so that workers started later can each take one."""
    if importlib.util.find_spec("cupy") is None:
        return 0
    try:
        return int(device_namespace("gpu").cuda.runtime.getDeviceCount())
    except (ImportError, RuntimeError):
        return 0


@functools.cache
def gpu_problem() -> str | None:
    """Why no GPU can be used, or None if one compiles a kernel and multiplies matrices."""
    if importlib.util.find_spec("cupy") is None:
        return "CuPy is not installed"
    try:
        square = device_namespace("gpu").ones((2, 2))
        float((square @ square + 1).sum())
    except Exception as error:  # CuPy has no common base for driver, compiler and library errors
        return f"CuPy cannot use a GPU ({str(error).strip().splitlines()[0]})"
    return None


def import_rapids(name: str) -> ModuleType:
    """A module of cuML or cuDF, whose import would swap CuPy's pool for one that keeps nothing."""
    cuda = device_namespace("gpu").cuda
    allocator = cuda.get_allocator()
    try:
        return importlib.import_module(name)
    finally:
        cuda.set_allocator(allocator)


def choose_device(wanted: str) -> str:
    """ "cpu" or "gpu", for a --device of "auto", "cpu" or "gpu"."""
    if wanted == "cpu":
        return "cpu"
    problem = gpu_problem()
    if problem and wanted == "gpu":
        raise UsageError(f"--device gpu: {problem}. {INSTALL_GPU}; or use --device cpu.")
    return "cpu" if problem else "gpu"


def device_name(device: str) -> str:
    if device == "cpu":
        return f"{platform.machine()} CPU"
    cuda = device_namespace("gpu").cuda
    return cuda.runtime.getDeviceProperties(cuda.runtime.getDevice())["name"].decode()


def cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def free_memory(device: str) -> int:
    if device == "gpu":
        cupy = device_namespace("gpu")
        return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
    import psutil

    used = psutil.Process().memory_info().rss
    return max(min([psutil.virtual_memory().available, *(x - used for x in _quotas())]), 1 << 26)


def _quotas() -> Iterator[int]:
    """The memory limits of a container or a batch job, which the machine's figure ignores."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, path = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            for group in (Path(path), *Path(path).parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((_CGROUPS / controller / group.relative_to("/") / name).read_text())


def parse_memory(size: str | int) -> int:
    """Bytes, from a size such as `4GB`, `500 MiB` or `1.5g`."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]?)(i?b)?", str(size).strip().lower())
    amount = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if amount < _LEAST_MEMORY:
        raise UsageError(f"--memory takes a size of 16MB or more, such as 4GB, not '{size}'.")
    return amount

"""One Python body, compiled by Numba for the CPU and by cupyx.jit for the GPU.

A body is `def name(start, stop, step, ...)` and loops over `range(start, stop, step)`. It is called
as `name(items, ...)`, and runs where its arrays are. Bodies allocate nothing.
"""

import functools
import inspect
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from oncokit.kernels import intrinsics

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "_nrt": False}

KERNELS: dict[str, "Kernel"] = {}
DEVICE_FUNCTIONS: set[Callable[..., Any]] = set()


def device_function(function: F) -> F:
    """Make `function` callable from kernels."""
    DEVICE_FUNCTIONS.add(function)
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def callees(function: Callable[..., Any]) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The device functions that `function` calls directly, with the names it knows them by."""
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if inspect.isfunction(value) and value in DEVICE_FUNCTIONS:
            yield name, value


def _source_files(function: Callable[..., Any]) -> set[str]:
    return {function.__code__.co_filename}.union(*(_source_files(f) for _, f in callees(function)))


class _QuickCache(FunctionCache):
    """Loads machine code without first importing the compiler's library, which takes 0.1 s."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def _cached(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    # Numba's disk cache watches only the function's own file, so name it after all that it uses.
    files = sorted(_source_files(function) | {intrinsics.__file__, __file__})
    stamp = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{stamp:08x}"
    compiled = numba.njit(nogil=True, **options)(named)
    with suppress(RuntimeError):  # neither the install nor the home folder can be written to
        compiled._cache = _QuickCache(named)
    return compiled


def cpu_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a sequential loop, such as a parser's, that has no use for a GPU."""
    return _cached(function, error_model="numpy")


class Kernel:
    """A compiled loop over work items."""

    def __init__(self, body: Callable[..., None], *, team: bool) -> None:
        self.body = body
        self.team = team
        self.name = f"{body.__module__.rpartition('.')[2]}.{body.__name__}"
        self.__doc__ = body.__doc__
        KERNELS[self.name] = self

    @functools.cached_property
    def cpu(self) -> Callable[..., None]:
        return _cached(self.body, **_OPTIONS)

    @functools.cached_property
    def gpu(self) -> Callable[..., None]:
        from oncokit.kernels.cuda import CudaKernel

        return CudaKernel(self.body, team=self.team)

    def bind(self, items: int, *args: Any) -> Callable[[], None]:
        """The launch as a function of no arguments, for loops that repeat it."""
        if any(hasattr(type(arg), "__cuda_array_interface__") for arg in args):
            if any(isinstance(arg, np.ndarray) for arg in args):
                raise TypeError(f"{self.name} was given both host and device arrays")
            return functools.partial(self.gpu, items, *args)
        return functools.partial(self.cpu, 0, items, 1, *args)

    def __call__(self, items: int, *args: Any, threads: int = 1) -> None:
        """Run the body on `items` work items; on the CPU, in `threads` equal shares."""
        launch = self.bind(items, *args)
        threads = min(threads, items)
        if threads <= 1 or any(hasattr(type(arg), "__cuda_array_interface__") for arg in args):
            return launch()
        cuts = [items * share // threads for share in range(threads + 1)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda low, high: self.cpu(low, high, 1, *args), cuts[:-1], cuts[1:]))


def kernel(body: Callable[..., None]) -> Kernel:
    """A kernel in which one GPU thread takes each item."""
    return Kernel(body, team=False)


def team_kernel(body: Callable[..., None]) -> Kernel:
    """A kernel in which one GPU warp takes each item; see `intrinsics`."""
    return Kernel(body, team=True)

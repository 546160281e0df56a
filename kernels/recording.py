"""Real launches, recorded on the CPU, to replay on another compiler and compare."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncokit.kernels.launch import KERNELS, Kernel

_KEPT = (1, 3, 10)  # launches of each signature; an iterative kernel has several phases
_TOLERANCE = {2: 1e-2, 4: 2e-3, 8: 1e-7}  # by a float's bytes, relative to the array's largest
_CANCELLED = 1e-12  # a converged gradient is nothing but rounding


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel's arguments before and after it ran on the CPU."""

    kernel: Kernel
    items: int
    before: tuple[Any, ...]
    after: tuple[Any, ...]

    def disagreement(self, after: Sequence[Any]) -> str | None:
        """How another run's arguments, as host arrays, differ from the CPU's, if they do."""
        names = self.kernel.body.__code__.co_varnames[3:]
        for name, ours, theirs in zip(names, self.after, after, strict=False):
            if not isinstance(ours, np.ndarray) or not ours.size:
                continue
            if ours.dtype.kind == "f":
                scale = np.abs(ours[np.isfinite(ours)]).max(initial=0)
                slack = max(_TOLERANCE[ours.itemsize] * scale, _CANCELLED)
                same = np.isclose(ours, theirs, rtol=0, atol=slack, equal_nan=True)
            else:
                same = ours == theirs
            if not same.all():
                return f"{(~same).sum():,} of {same.size:,} values of `{name}` differ"
        return None


def signature_of(args: Sequence[Any]) -> tuple[str, ...]:
    """What a kernel is compiled for: each argument's type, and an array's dimensions."""
    return tuple(f"{np.asarray(arg).dtype}{'[]' * np.ndim(arg)}" for arg in args)


def _copies(args: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(arg.copy(order="K") if isinstance(arg, np.ndarray) else arg for arg in args)


@contextmanager
def recording() -> Iterator[list[Launch]]:
    """Collect a few launches of each kernel and signature. Run the work on one thread."""
    launches: list[Launch] = []
    counts: Counter[tuple] = Counter()

    def recorder(kernel: Kernel, compiled: Callable[..., None]) -> Callable[..., None]:
        def launch(start: int, stop: int, step: int, *args: Any) -> None:
            key = kernel.name, signature_of(args)
            counts[key] += bool(stop)
            before = _copies(args) if stop and counts[key] in _KEPT else None
            compiled(start, stop, step, *args)
            if before:
                launches.append(Launch(kernel, stop, before, _copies(args)))

        return launch

    originals = {kernel: kernel.cpu for kernel in KERNELS.values()}
    try:
        for kernel, compiled in originals.items():
            kernel.cpu = recorder(kernel, compiled)
        yield launches
    finally:
        for kernel, compiled in originals.items():
            kernel.cpu = compiled

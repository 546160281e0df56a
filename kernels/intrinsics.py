"""The few operations that differ between the CPU and the GPU; `cuda.py` has their GPU twins.

A team kernel gives each work item to one CPU thread, or to the 32 lanes of one GPU warp. Its
scalar code runs alike on every lane, `across` deals a loop's indices out to the lanes, and
`total` adds up what the lanes found. On the CPU a team has one lane, and LLVM vectorises the loop.
"""

import math
from typing import Any

import numpy as np
from numba import intp, types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

Array = Any  # a NumPy or CuPy array
Scalar = Any  # a number whose width follows the arrays beside it

across = range
sqrt = np.sqrt
log = np.log
fabs = np.fabs
floor = np.floor


@register_jitable
def lane() -> int:
    """This lane's number within its team."""
    return 0


@register_jitable
def total(value: Scalar) -> Scalar:
    """The sum of `value` over the team, on every lane."""
    return value


@register_jitable
def least(value: Scalar) -> Scalar:
    """The smallest `value` in the team, on every lane."""
    return value


@register_jitable
def sync() -> None:
    """Make each lane's writes visible to the rest of its team."""


@register_jitable
def float_bits(value: Scalar) -> Scalar:
    """A float32's bits as an int32. Integer minima vectorise where those of floats do not."""
    return np.float32(value).view(np.int32)


@intrinsic
def atomic_add(context: Any, array: Any, index: Any, value: Any) -> Any:
    """array[index] += value, safe among threads; returns the old value. One dimension only."""

    def generate(target: Any, builder: Any, signature: Any, args: Any) -> Any:
        view = target.make_array(array)(target, builder, args[0])
        position = target.cast(builder, args[1], index, intp)
        pointer = cgutils.get_item_pointer(target, builder, array, view, [position])
        operation = "fadd" if isinstance(array.dtype, types.Float) else "add"
        addend = target.cast(builder, args[2], value, array.dtype)
        return builder.atomic_rmw(operation, pointer, addend, "monotonic")

    return array.dtype(array, index, value), generate


def exp(x: Scalar) -> Scalar:
    """e**x for |x| < 80, to a few units in the last place. Unlike libm's, it vectorises."""
    return np.exp(x)


@overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _vectorisable_exp(x):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
    single = x.bitwidth == 32
    real: Any = np.float32 if single else np.float64
    whole: Any = np.int32 if single else np.int64
    bias, shift, degree = (127, 23, 7) if single else (1023, 52, 13)
    series = tuple(real(1 / math.factorial(n)) for n in range(degree, -1, -1))
    # ln 2 in two parts, the first of which multiplies by a small integer exactly.
    high, low = real(0.693359375), real(-2.1219444005469058e-4)
    per_octave = real(1 / math.log(2))

    def implementation(x):  # type: ignore[no-untyped-def]
        octaves = np.rint(x * per_octave)
        rest = x - octaves * high - octaves * low
        value = real(0)
        for coefficient in series:
            value = value * rest + coefficient
        return value * whole((np.int32(octaves) + bias) << shift).view(real)

    return implementation

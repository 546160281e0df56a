"""Array code takes its namespace from its input; these move arrays between the two."""

from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Array = Any  # a NumPy or CuPy array


def on_gpu(array: object) -> bool:
    return hasattr(type(array), "__cuda_array_interface__")


def device_namespace(device: str) -> ModuleType:
    """NumPy for "cpu" and CuPy for "gpu"."""
    if device == "cpu":
        return np
    import cupy

    return cupy


def namespace(array: Array) -> ModuleType:
    return device_namespace("gpu" if on_gpu(array) else "cpu")


def is_sparse(matrix: object) -> TypeGuard["csr_array"]:
    """Tells without importing SciPy."""
    return hasattr(type(matrix), "tocsr")


def dense_in(xp: ModuleType, matrix: Array) -> Array:
    """A sparse or dense matrix as an array of this namespace."""
    return xp.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def is_device_frame(item: object) -> bool:
    return hasattr(type(item), "to_cupy")


def unframed(item: Any) -> Any:
    """A cuDF frame or series as a CuPy array, with NaN for nulls; anything else as it is."""
    # Given an `na_value`, cuDF goes column by column, and refuses nulls among integers.
    return item.to_cupy() if is_device_frame(item) else item


def to_host(array: Array) -> np.ndarray:
    if is_device_frame(array):
        return array.to_numpy()
    return array.get() if on_gpu(array) else np.asarray(array)


def first_true(mask: Array) -> tuple[Array, Array]:
    """Pack each row's True positions to the left, in order.

    mask: (rows, columns). Returns positions and whether each is real, both (rows, most True in
    any row, at least 1). The padding positions are distinct, and False in `mask`.
    """
    xp = namespace(mask)
    counts = mask.sum(axis=1)
    width = max(int(counts.max()), 1)
    positions = xp.argsort(~mask, axis=1, kind="stable")[:, :width]
    return xp.ascontiguousarray(positions), xp.arange(width) < counts[:, None]


def take_rows(stack: Array, positions: Array) -> Array:
    """stack[p, positions[p]] for each p; stack: (problems, rows, ...)."""
    return stack[namespace(stack).arange(len(stack))[:, None], positions]


def put_rows(stack: Array, positions: Array, values: Array) -> None:
    """The inverse of `take_rows`."""
    stack[namespace(stack).arange(len(stack))[:, None], positions] = values

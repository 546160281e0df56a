"""A key for a job's data and settings, the same in every process."""

import dataclasses
import hashlib
import pickle
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, is_sparse, namespace, on_gpu


def _row_hashes(array: Array) -> np.ndarray:
    """64 bits for each row of a device array, which itself stays there. SplitMix64 mixes them."""
    xp = namespace(array)
    raw = xp.ascontiguousarray(xp.atleast_2d(array))
    words = raw.view(f"u{raw.itemsize}").astype(np.uint64).reshape(len(raw), -1)
    words += xp.arange(1, words.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    return words.sum(axis=1).get()


class _Hasher(pickle.Pickler):
    """Pickles contents alone: what an object has cached, or shares with another, does not count."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (str, int, float, tuple, list):
            return None
        if on_gpu(value):
            return str(value.dtype), value.shape, _row_hashes(value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            content = np.ascontiguousarray(value).ravel().view(np.uint8)
            return str(value.dtype), value.shape, hashlib.sha256(content.data).digest()
        if is_sparse(value):
            rows = value.tocsr()
            return rows.shape, rows.indptr, rows.indices, rows.data
        if isinstance(value, PurePath):
            return "path", str(value)
        if isinstance(value, set | frozenset):
            return sorted(map(digest, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return type(value).__qualname__, fields
        return None


def digest(value: object) -> str:
    total = hashlib.sha256()
    hasher = _Hasher(SimpleNamespace(write=total.update), protocol=4)
    hasher.fast = True
    hasher.dump(value)
    return total.hexdigest()[:32]

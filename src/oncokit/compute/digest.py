"""A key for a job's data and settings, the same in every process."""

import dataclasses
import hashlib
import pickle
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from oncokit.compute.arrays import on_gpu


class _Hasher(pickle.Pickler):
    """Pickles contents alone: what an object has cached, or shares with another, does not count."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (str, int, float, tuple, list):
            return None
        if on_gpu(value):
            value = value.get()
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            content = np.ascontiguousarray(value).ravel().view(np.uint8)
            return str(value.dtype), value.shape, hashlib.sha256(content.data).digest()
        if sparse.issparse(value):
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

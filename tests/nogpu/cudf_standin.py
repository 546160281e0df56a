"""A stand-in for cuDF: pandas underneath, with cuDF's refusals, and the stand-in GPU's arrays.

Where the real cuDF is installed, every name must exist there and every call bind to its signature.
"""

import importlib.util
import inspect
import io
import sys
import types
from contextlib import contextmanager
from importlib.machinery import ModuleSpec

import numpy as np
import pandas as pd
from nogpu.standin import DeviceArray

REAL = importlib.import_module("cudf") if importlib.util.find_spec("cudf") else None
calls = []  # such as "DataFrame.to_pandas", in order


def _called(name, *args, **keywords):
    calls.append(name)
    if REAL:
        owner, _, method = name.rpartition(".")
        home = REAL.core.groupby.groupby if owner.endswith("GroupBy") else REAL
        function = getattr(getattr(home, owner) if owner else home, method)
        inspect.signature(function).bind(*[None] * bool(owner), *args, **keywords)


def _unwrap(value):
    if isinstance(value, _Proxy | DeviceArray):
        return value.host
    if isinstance(value, dict):
        return {name: _unwrap(item) for name, item in value.items()}
    return value


def _wrap(value):
    for kind, host in ((DataFrame, pd.DataFrame), (Series, pd.Series), (Index, pd.Index)):
        if isinstance(value, host):
            return kind.of(value)
    return value


class _Proxy:
    """Has only what cuDF has in `same`, which behaves as pandas' does."""

    __array_ufunc__ = None
    same = ""

    def __init__(self, *args, **keywords):
        _called(f"{type(self).__name__}.__init__", *args, **keywords)
        self.host = getattr(pd, type(self).__name__)(*map(_unwrap, args), **_unwrap(keywords))

    @classmethod
    def of(cls, host):
        made = object.__new__(cls)
        made.host = host
        return made

    def __getattr__(self, name):
        if name not in self.same.split():
            raise AttributeError(name)
        if REAL:
            getattr(getattr(REAL, type(self).__name__), name)
        if not inspect.ismethod(value := getattr(self.host, name)):
            return value if name in ("columns", "dtypes") else _wrap(value)

        def call(*args, **keywords):
            _called(f"{type(self).__name__}.{name}", *args, **keywords)
            return _wrap(value(*map(_unwrap, args), **_unwrap(keywords)))

        return call

    def __array__(self, *args, **keywords):
        raise TypeError("cuDF does not convert to a host array implicitly")

    def __iter__(self):
        raise TypeError("a cuDF object is not iterable")

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        return _wrap(self.host[_unwrap(key)])

    def to_pandas(self, **keywords):
        _called(f"{type(self).__name__}.to_pandas", **keywords)
        return self.host.copy()

    def to_numpy(self, **keywords):
        _called(f"{type(self).__name__}.to_numpy", **keywords)
        return self.host.to_numpy(**keywords).copy()

    def to_cupy(self, **keywords):
        """A frame's array is in Fortran order, as cuDF's is."""
        _called(f"{type(self).__name__}.to_cupy", **keywords)
        array = np.array(self.host.to_numpy(**keywords), order="F")
        if array.dtype.kind not in "iufb":
            raise TypeError("CuPy has no arrays of text or objects")
        return DeviceArray(array)

    @property
    def values(self):
        return self.to_cupy()


class Index(_Proxy):
    same = "dtype name names ndim nlevels shape astype"


class Series(_Proxy):
    same = "dtype index name ndim shape astype isna to_frame"


class DataFrame(_Proxy):
    same = "columns dtypes index ndim shape T astype drop reset_index select_dtypes set_index take"

    def __iter__(self):
        return iter(self.host)

    def groupby(self, by, **keywords):
        _called("DataFrame.groupby", by, **keywords)
        return DataFrameGroupBy(self.host.groupby(by, **keywords), keywords.get("sort", False))


class DataFrameGroupBy:
    """cuDF hashes, so groups come in no order unless asked for. It sums integers as int64."""

    def __init__(self, host, ordered):
        self.host, self.ordered = host, ordered

    def _done(self, result):
        return _wrap(result if self.ordered else result.sample(frac=1, random_state=0))

    def size(self):
        _called("DataFrameGroupBy.size")
        return self._done(self.host.size())

    def agg(self, how):
        _called("DataFrameGroupBy.agg", how)
        sums = [name for name, own in how.items() if own == "sum"]
        result = self.host.agg(how)
        return self._done(result.astype({n: np.int64 for n in sums if result[n].dtype.kind == "u"}))


def read_parquet(sources, **keywords):
    """Takes buffers only, since cuDF reads a path as a pattern, and `a=b` in it as a column."""
    _called("read_parquet", sources, **keywords)
    if not sources or not all(isinstance(source, io.BytesIO) for source in sources):
        raise TypeError("give a list of BytesIO")
    frames = [pd.read_parquet(source, **keywords) for source in sources]
    return DataFrame.of(pd.concat(frames, ignore_index=True))


def from_pandas(host):
    return _wrap(host.copy())


@contextmanager
def stand_in_cudf():
    """Within this and `stand_in_gpu`, cuDF is installed. Yields it; `calls` lists its uses."""
    fake = types.ModuleType("cudf")
    fake.__spec__, fake.calls = ModuleSpec("cudf", None), calls
    for offered in (DataFrame, Series, Index, read_parquet, from_pandas):
        setattr(fake, offered.__name__, offered)
    calls.clear()
    sys.modules["cudf"] = fake
    try:
        yield fake
    finally:
        del sys.modules["cudf"]
        if REAL:
            sys.modules["cudf"] = REAL

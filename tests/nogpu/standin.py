"""A stand-in GPU: NumPy underneath, with CuPy's refusals, names and keywords."""

import inspect
import operator
import sys
import types
from contextlib import contextmanager
from unittest import mock

import numpy as np

from oncokit.compute import devices
from oncokit.kernels.launch import Kernel

BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"


def unwrap(value, *, host_allowed=False):
    if isinstance(value, DeviceArray):
        return value.host
    if isinstance(value, np.ndarray) and value.ndim and not host_allowed:
        raise TypeError("a host array was given to a device operation")
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, host_allowed=host_allowed) for item in value)
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))  # even a sum stays on the device
    return tuple(map(wrap, value)) if isinstance(value, tuple) else value


def on_device(function, real=None):
    try:
        signature = inspect.signature(real)
    except (TypeError, ValueError):
        signature = None

    def call(*args, **keywords):
        if signature:
            signature.bind(*args, **keywords)
        if keywords.keys() & {"where", "initial"}:
            raise TypeError("CuPy's reductions take neither where= nor initial=")
        return wrap(function(*unwrap(args), **{k: unwrap(v) for k, v in keywords.items()}))

    return call


class DeviceArray:
    __array_ufunc__ = None
    __cuda_array_interface__ = None
    real_type = None

    def __init__(self, host):
        self.host = host

    def __array__(self, *args, **keywords):
        raise TypeError("a device array was given to a host operation")

    def get(self):
        return self.host.copy()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        getattr(self.real_type, name)
        value = getattr(self.host, name)
        return on_device(value) if callable(value) else wrap(value)

    def __getitem__(self, index):
        return wrap(self.host[unwrap(index, host_allowed=True)])

    def __setitem__(self, index, value):
        self.host[unwrap(index, host_allowed=True)] = unwrap(value)

    def __len__(self):
        return len(self.host)

    def __iter__(self):
        return map(wrap, self.host)


def _forward(name, finish):
    def method(self, *other):
        return finish(getattr(self.host, name)(*unwrap(other)))

    setattr(DeviceArray, name, method)


for _name in ("bool", "int", "float"):
    _forward(f"__{_name}__", operator.pos if _name != "bool" else bool)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs"):
    _forward(f"__{_name}__", wrap)
for _name in BINARY.split():
    for _side in ("", "r", "i"):
        _forward(f"__{_side}{_name}__", wrap)


class Namespace(types.ModuleType):
    def __init__(self, host, real):
        super().__init__(real.__name__)
        self.__spec__, self._host, self._real = real.__spec__, host, real

    def asarray(self, array, dtype=None):
        host = array.host if isinstance(array, DeviceArray) else np.array(array)
        return DeviceArray(np.asarray(host, dtype))

    def __getattr__(self, name):
        real = getattr(self._real, name)
        if name == "ndarray":
            return DeviceArray
        host = getattr(self._host, name)
        if inspect.ismodule(host):
            return Namespace(host, real)
        return on_device(host, real) if callable(host) and not isinstance(host, type) else host


@contextmanager
def stand_in_gpu(free=8 << 30):
    """Within this, `device="gpu"` works in this process. Yields the stand-in for `cupy`."""
    import cupy

    DeviceArray.real_type = cupy.ndarray
    fake = Namespace(np, cupy)
    fake.cuda = mock.Mock()
    fake.cuda.runtime.getDeviceCount.return_value = 1
    fake.cuda.runtime.getDeviceProperties.return_value = {"name": b"stand-in GPU"}
    fake.cuda.runtime.memGetInfo.return_value = free, free
    fake.get_default_memory_pool = lambda: mock.Mock(free_bytes=lambda: 0)

    def launcher(kernel):
        return lambda items, *args: kernel.cpu(0, items, 1, *unwrap(args))

    devices.gpu_problem.cache_clear()
    sys.modules["cupy"] = fake
    try:
        with mock.patch.object(Kernel, "gpu", property(launcher)):
            yield fake
    finally:
        sys.modules["cupy"] = cupy
        devices.gpu_problem.cache_clear()

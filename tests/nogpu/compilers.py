"""A kernel's CUDA C, compiled by NVRTC, or by g++ and run on the host."""

import ctypes
import subprocess
from pathlib import Path
from unittest import mock

import cupy
import numpy as np
from cuda.bindings import nvrtc
from cuda.pathfinder import find_nvidia_header_directory
from cupyx.jit import _compile, _cuda_typerules, _cuda_types

from oncokit.kernels.cuda import BLOCK

CUPY_HEADERS = Path(cupy.__file__).parent / "_core" / "include"


def _c_type(arg):
    if isinstance(arg, np.ndarray):
        return _cuda_types.CArray(arg.dtype, arg.ndim, arg.flags.c_contiguous, True)
    return _cuda_typerules.get_ctype_from_scalar("numpy", arg)


def transpile(launch):
    types = tuple(map(_c_type, (launch.items, *launch.before)))
    entry = launch.kernel.gpu.raw._func
    qualifiers = ['extern "C"', "__global__"]
    # Translating a shuffle asks the driver how wide a warp is.
    with mock.patch.object(cupy._core, "_full_mask", lambda: 0xFFFFFFFF, create=True):
        return _compile.transpile(entry, qualifiers, "numpy", types, _cuda_types.void), types


def cubin(launch):
    source, _ = transpile(launch)
    folders = [CUPY_HEADERS, find_nvidia_header_directory("cudart")]
    folders += [CUPY_HEADERS / "cupy" / "_cccl" / part for part in ("libcudacxx", "thrust", "cub")]
    flags = [*source.options, "-arch=sm_90", "-ftz=true", "--device-as-default-execution-space"]
    flags = [flag.encode() for flag in [*flags, *(f"-I{folder}" for folder in folders)]]
    headers = ("complex.cuh", "carray.cuh", "atomics.cuh", "math_constants.h")
    text = "".join(f"#include <cupy/{header}>\n" for header in headers) + source.code
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], [])
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not failed, log.decode()
    binary = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, binary)
    return bytes(binary)


def host_library(launch, folder):
    source, types = transpile(launch)
    arguments = ", ".join(f"*({kind}*)args[{i}]" for i, kind in enumerate(types))
    team = str(launch.kernel.team).lower()
    (folder / "cupy").mkdir()
    for needs_a_gpu in ("cuda_workaround.h", "float16.cuh"):
        (folder / "cupy" / needs_a_gpu).touch()
    (folder / "kernel.cpp").write_text(
        f'#include "warp.h"\n{source.code}\n'
        'extern "C" int launch(unsigned blocks, void** args) {\n'
        f"  auto body = [=] {{ {source.func_name}({arguments}); }};\n"
        f"  return warp::launch(blocks, {BLOCK}, {team}, body);\n"
        "}\n"
    )
    includes = [f"-I{path}" for path in (folder, Path(__file__).parent, CUPY_HEADERS)]
    command = ["g++", "-std=c++17", "-O0", "-w", "-shared", "-fPIC", *includes]
    built = subprocess.run(
        [*command, "kernel.cpp", "-o", "kernel.so"], cwd=folder, capture_output=True, text=True
    )
    assert built.returncode == 0, built.stderr[:3000]
    return ctypes.CDLL(str(folder / "kernel.so"))


def run_on_host(library, launch):
    """The arguments after the launch."""
    after = [a.copy(order="K") if isinstance(a, np.ndarray) else a for a in launch.before]
    packed = [
        # A CArray is a pointer, a size, the shape and the strides.
        np.array([arg.ctypes.data, arg.size, *arg.shape, *arg.strides], np.int64)
        if isinstance(arg, np.ndarray)
        else np.array(arg)
        for arg in (launch.items, *after)
    ]
    pointers = (ctypes.c_void_p * len(packed))(*(each.ctypes.data for each in packed))
    # Two blocks are fewer than most launches need, which tries the loop over the grid too.
    assert library.launch(2, pointers), "the lanes of a warp did not all reach the same barriers"
    return after

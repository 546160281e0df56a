"""Turns a kernel's Python body into a CUDA kernel, through cupyx.jit."""

import ast
import inspect
import linecache
import warnings
from collections.abc import Callable
from typing import Any

import cupy
from cupyx import jit
from cupyx.jit._cuda_types import Scalar
from cupyx.jit._internal_types import BuiltinFunc, Data
from numpy import int32, int64

from oncokit.kernels import intrinsics
from oncokit.kernels.launch import callees

WARP = 32
BLOCK = 128  # threads; whole warps
MAX_BLOCKS = 1 << 20


def _lane() -> Any:
    return int64(jit.threadIdx.x) & 31


def _total(value: Any) -> Any:
    for level in range(5):
        value += jit.shfl_xor_sync(0xFFFFFFFF, value, int32(16 >> level), width=WARP)
    return value


def _least(value: Any) -> Any:
    for level in range(5):
        value = min(value, jit.shfl_xor_sync(0xFFFFFFFF, value, int32(16 >> level), width=WARP))
    return value


class _FloatBits(BuiltinFunc):
    def call(self, env: Any, value: Any) -> Data:
        return Data(f"__float_as_int({Data.init(value, env).code})", Scalar(int32))


def _compile(function: Callable[..., Any], *, device: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # cupyx.jit calls itself experimental
        return jit.rawkernel(mode="numpy", device=device)(function)


TWINS = {
    "lane": _compile(_lane, device=True),
    "total": _compile(_total, device=True),
    "least": _compile(_least, device=True),
    "float_bits": _FloatBits(),
    "sync": jit.syncwarp,
    "atomic_add": jit.atomic_add,
    **{name: getattr(cupy, name) for name in ("exp", "fabs", "floor", "log", "sqrt")},
}


class _ForCuda(ast.NodeTransformer):
    """Deals `across` loops out to the lanes, and keeps local names clear of C++'s own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.locals = function.__code__.co_varnames

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(f"{node.arg}_")

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Name(f"{node.id}_", node.ctx) if node.id in self.locals else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.func, ast.Name) and node.func.id == "across"):
            return node
        low, high = ["0", *map(ast.unparse, node.args)][-2:]
        return ast.parse(f"range(({low}) + lane(), {high}, {WARP})", mode="eval").body


def _define(source: str, name: str, scope: dict[str, Any]) -> Callable[..., Any]:
    # cupyx.jit reads a function's source, so it must be where `inspect` looks.
    file = f"<cuda {scope['__name__']}.{name}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), scope)
    return scope[name]


def _translate(function: Callable[..., Any], done: dict[Any, Any]) -> Any:
    """The GPU twin of a body or device function; `done` keeps one twin of each per kernel."""
    if function not in done:
        scope = dict(function.__globals__, lane=TWINS["lane"])
        scope |= {n: twin for n, twin in TWINS.items() if scope.get(n) is getattr(intrinsics, n)}
        scope |= {name: _translate(callee, done) for name, callee in callees(function)}
        tree = _ForCuda(function).visit(ast.parse(inspect.getsource(function)))
        tree.body[0].decorator_list = []
        twin = _define(ast.unparse(tree) + "\n", function.__name__, scope)
        done[function] = _compile(twin, device=True)
    return done[function]


class CudaKernel:
    """Launches a body with one thread, or one warp, per item."""

    def __init__(self, body: Callable[..., None], *, team: bool) -> None:
        self.lanes = WARP if team else 1
        shift = self.lanes.bit_length() - 1
        names = ", ".join(f"arg{i}" for i in range(body.__code__.co_argcount - 3))
        entry = f"launch_{body.__name__}"
        source = (
            f"def {entry}(items_, {names}):\n"
            f"    body_(int64(jit.grid(1)) >> {shift}, items_,"
            f" int64(jit.gridsize(1)) >> {shift}, {names})\n"
        )
        scope = {"__name__": body.__module__, "jit": jit, "int64": int64}
        scope["body_"] = _translate(body, {})
        self.raw = _compile(_define(source, entry, scope), device=False)

    def blocks(self, items: int) -> int:
        return min(-(-items * self.lanes // BLOCK), MAX_BLOCKS)

    def __call__(self, items: int, *args: Any) -> None:
        if items:
            self.raw((self.blocks(int(items)),), (BLOCK,), (int64(items), *args))

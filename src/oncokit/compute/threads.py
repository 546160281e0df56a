"""Threads within one task."""

import functools
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS rounds differently on different numbers of threads, so it always gets one."""
    return _libraries(len(sys.modules)).limit(limits=1)


@functools.lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can bring a new one."""
    return ThreadpoolController()


def spread(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`work` on each item, on up to `threads` threads. After a failure, no more of them start."""
    if min(threads, len(items)) <= 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))

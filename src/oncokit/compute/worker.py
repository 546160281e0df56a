"""What runs on a Dask worker. A run's data is installed once, and tasks name it by a token."""

import pickle
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from oncokit.compute.site import Arrays, Site, Work

_MOST_RUNS = 4  # clients that were killed never say goodbye


@dataclass
class _Run:
    site: Site
    limits: Any
    shared: dict[str, Any] = field(default_factory=dict)


_runs: OrderedDict[str, _Run] = OrderedDict()
_lock = threading.Lock()


def join(run: str, device: str, memory: int | None, neighbours: int) -> tuple[str, str]:
    """Pick this worker's device. Returns its kind and name."""
    with _lock:
        if run not in _runs:
            # Dask gives each task a thread, so BLAS must not start more.
            _runs[run] = _Run(Site(device, memory, neighbours=neighbours), threadpool_limits(1))
            while len(_runs) > _MOST_RUNS:
                _runs.popitem(last=False)
        return _runs[run].site.device, _runs[run].site.name


def install(run: str, token: str, payload: bytes) -> None:
    if token not in _runs[run].shared:
        _runs[run].shared[token] = pickle.loads(payload)


def execute(run: str, token: str, work: Work, task: Any, needs: int) -> Arrays | str:
    """The task's result; or this worker's address, if it is new and has not had the data."""
    state = _runs.get(run)
    if state is None or token not in state.shared:
        from distributed import get_worker

        return get_worker().address
    return state.site.run(work, state.shared[token], task, needs)


def leave(run: str) -> None:
    with _lock:
        state = _runs.pop(run, None)
        if state and not _runs:
            state.limits.restore_original_limits()


def missing(paths: list[Path]) -> list[Path]:
    return [path for path in paths if not path.exists()]

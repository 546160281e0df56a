"""Runs tasks on threads or on Dask behind one interface, skipping those already checkpointed."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from oncokit import __version__
from oncokit.compute.checkpoints import Checkpoints
from oncokit.compute.devices import cores
from oncokit.compute.digest import digest
from oncokit.compute.resources import Progress, Resources
from oncokit.compute.site import Arrays, Site, Work
from oncokit.compute.threads import one_blas_thread
from oncokit.errors import DataError


class Pool(Protocol):
    """Where tasks run."""

    devices: list[tuple[str, str]]  # each worker's kind of device, and its name

    def run(
        self, work: Work, shared: Any, tasks: Mapping[int, Any], needs: int
    ) -> Iterator[tuple[int, Arrays]]:
        """Each task's result, as it finishes."""

    def unseen(self, paths: Sequence[Path]) -> list[tuple[str, Path]]:
        """The workers and paths that they cannot see."""


class ThreadPool:
    """In this process: a task per core, or one at a time on the GPU."""

    def __init__(self, resources: Resources) -> None:
        self.site = Site(resources.device, resources.memory)  # type: ignore[arg-type]
        self.threads = resources.threads or cores()
        self.devices = [(self.site.device, self.site.name)]

    def run(
        self, work: Work, shared: Any, tasks: Mapping[int, Any], needs: int
    ) -> Iterator[tuple[int, Arrays]]:
        width = 1 if self.site.device == "gpu" else max(min(self.threads, len(tasks)), 1)
        self.site.threads = self.threads // width
        with one_blas_thread():
            if width == 1:
                for index, task in tasks.items():
                    yield index, self.site.run(work, shared, task, needs)
                return
            executor = ThreadPoolExecutor(width)
            try:
                submit = executor.submit
                futures = {
                    submit(self.site.run, work, shared, t, needs): i for i, t in tasks.items()
                }
                for future in as_completed(futures):
                    yield futures.pop(future), future.result()
            finally:
                executor.shutdown(wait=False, cancel_futures=True)

    def unseen(self, paths: Sequence[Path]) -> list[tuple[str, Path]]:
        return [("this machine", path) for path in paths if not path.exists()]


class Runner:
    """What a pipeline sees of threads, Dask and checkpoints."""

    def __init__(
        self, pool: Pool, checkpoints: Checkpoints | None = None, progress: Progress | None = None
    ) -> None:
        self.pool = pool
        self.checkpoints = checkpoints
        self.progress = progress or (lambda stage, done, total: None)
        kinds = sorted({kind for kind, _ in pool.devices})
        self.device = "+".join(kinds)  # "cpu", "gpu", or "cpu+gpu" on a mixed cluster
        self.resumed = 0  # tasks that came from checkpoints
        self._digests: dict[int, tuple[Any, str]] = {}

    def map(
        self, stage: str, work: Work, shared: Any, tasks: Sequence[Any], *, needs: int = 0
    ) -> list[Arrays]:
        """`work(shared, task, site)` for each task, in order.

        `work` is a module-level function that returns host arrays. `shared` goes to each worker
        once, and must not change afterwards. With the task it must determine the result, since the
        two are the checkpoint's key: give a file's checksum beside its path. `needs` is one task's
        peak memory in bytes.
        """
        results: dict[int, Arrays] = {}
        keys: list[str] = []
        if self.checkpoints:
            if id(shared) not in self._digests:  # holding `shared` keeps its id from being reused
                self._digests[id(shared)] = shared, digest(shared)
            data = self._digests[id(shared)][1]
            job = digest((__version__, self.device, work.__module__, work.__name__, data))
            keys = [job + digest(task) for task in tasks]
            found = ((index, self.checkpoints.get(key)) for index, key in enumerate(keys))
            results = {index: arrays for index, arrays in found if arrays is not None}
            self.resumed += len(results)
        self.progress(stage, len(results), len(tasks))
        if pending := {index: task for index, task in enumerate(tasks) if index not in results}:
            with closing(self.pool.run(work, shared, pending, needs)) as finished:  # type: ignore[type-var]
                for index, arrays in finished:
                    results[index] = arrays
                    if self.checkpoints:
                        self.checkpoints.put(keys[index], arrays)
                    self.progress(stage, len(results), len(tasks))
        return [results[index] for index in range(len(tasks))]

    def require_paths(self, paths: Sequence[Path]) -> None:
        """For jobs whose workers read files: stop now unless every worker sees every path."""
        if unseen := self.pool.unseen(paths):
            worker, path = unseen[0]
            raise DataError(
                f"{path} cannot be seen from {worker} ({len(unseen)} such cases). Workers read "
                "these files themselves: put them where all see them under the same path."
            )


@contextmanager
def open_runner(resources: Resources, checkpoints: Path | None = None) -> Iterator[Runner]:
    """In-process, unless the options or several GPUs call for Dask."""
    with ExitStack() as stack:
        pool: Pool
        if resources.distributed:
            from oncokit.compute.cluster import open_cluster

            pool = stack.enter_context(open_cluster(resources))
        else:
            pool = ThreadPool(resources)
        store = stack.enter_context(closing(Checkpoints(checkpoints))) if checkpoints else None
        yield Runner(pool, store, resources.progress)

"""Tasks on a Dask cluster: a local one that is started here, or one that the user names."""

import asyncio
import importlib.util
import json
import logging
import pickle
import pkgutil
import queue
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, Security
from distributed.comm import CommClosedError, connect

from oncokit import __version__
from oncokit.compute import worker
from oncokit.compute.devices import INSTALL_GPU, choose_device, cores, gpu_count
from oncokit.compute.resources import Resources
from oncokit.compute.site import Arrays, Work
from oncokit.errors import OncokitError, UsageError

CONNECT_SECONDS = 5
WORKER_SECONDS = 60  # how long a cluster may be without any worker
_LOST = (ConnectionError, CommClosedError, CancelledError)


class DaskPool:
    """Only this client submits tasks. Results come back to it and are not kept on workers."""

    def __init__(self, client: Client, resources: Resources) -> None:
        self.client = client
        self.resources = resources
        self.run_id = uuid.uuid4().hex
        self._payloads: dict[int, tuple[Any, str, bytes]] = {}
        self._installed: set[tuple[str, str]] = set()
        self._wait_for_a_worker()
        self.devices = list(self._join(list(client.nthreads())).values())

    def _wait_for_a_worker(self) -> None:
        deadline = time.monotonic() + WORKER_SECONDS
        while not self.client.nthreads():
            if time.monotonic() > deadline:
                raise OncokitError(
                    f"The Dask scheduler at {self.client.scheduler.address} has had no worker for "
                    f"{WORKER_SECONDS} s. Start some, and run the same command again."
                )
            time.sleep(0.1)

    def _ask(self, addresses: Sequence[str], function: Any, *args: Any) -> dict[str, Any]:
        """Call `function` on workers, leaving out those that have just died."""
        answers = self.client.run(function, *args, workers=list(addresses), on_error="return")
        return {a: value for a, value in answers.items() if not isinstance(value, OSError)}

    def _join(self, addresses: Sequence[str]) -> dict[str, tuple[str, str]]:
        # resolve_name is in the standard library, so even a worker with no oncokit can answer.
        for address, version in self._ask(
            addresses, pkgutil.resolve_name, "oncokit:__version__"
        ).items():
            if version != __version__:
                has = "no oncokit" if isinstance(version, Exception) else f"oncokit {version}"
                raise UsageError(
                    f"The Dask worker at {address} has {has}, and this is oncokit {__version__}. "
                    "Install the same version on every worker."
                )
        hosts = Counter(address.rpartition(":")[0] for address in self.client.nthreads())
        options = self.resources.device, self.resources.memory, max(hosts.values(), default=1)
        return _raise_any(self._ask(addresses, worker.join, self.run_id, *options))

    def _install(self, shared: Any, addresses: Sequence[str]) -> str:
        if id(shared) not in self._payloads:  # holding `shared` keeps its id from being reused
            self._payloads[id(shared)] = shared, uuid.uuid4().hex, pickle.dumps(shared, protocol=5)
        _, token, payload = self._payloads[id(shared)]
        if new := [address for address in addresses if (address, token) not in self._installed]:
            if joined := list(self._join(new)):
                _raise_any(self._ask(joined, worker.install, self.run_id, token, payload))
            self._installed.update((address, token) for address in new)
        return token

    def run(
        self, work: Work, shared: Any, tasks: Mapping[int, Any], needs: int
    ) -> Iterator[tuple[int, Arrays]]:
        threads = self.client.nthreads()
        token = self._install(shared, list(threads))
        waiting = deque(tasks)
        running: dict[Any, int] = {}
        finished: queue.SimpleQueue = queue.SimpleQueue()
        bounces: Counter[str] = Counter()
        try:
            while waiting or running:
                # A few tasks per thread keep workers busy, and the scheduler's graph small.
                window = 4 * sum(threads.values()) + 32
                while waiting and len(running) < window:
                    index = waiting.popleft()
                    future = self.client.submit(
                        worker.execute, self.run_id, token, work, tasks[index], needs,
                        key=f"oncokit-{uuid.uuid4().hex}",
                    )  # fmt: skip
                    running[future] = index
                    future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=2)
                except queue.Empty:
                    self._wait_for_a_worker()
                    continue
                index, result = running.pop(future), future.result()
                if isinstance(result, str):
                    bounces[result] += 1
                    if bounces[result] % window == 0:  # restarted under the same address
                        self._installed.discard((result, token))
                    self._install(shared, [result])
                    waiting.appendleft(index)
                    threads = self.client.nthreads()
                else:
                    yield index, result
        except KilledWorker as error:
            raise OncokitError(
                "One task killed every worker that tried it, most likely for lack of memory. "
                "Set --memory below the workers' limit, and run the same command again."
            ) from error
        except Exception as error:
            if self.client.status == "running" and not isinstance(error, _LOST):
                raise
            raise OncokitError(
                "Lost the Dask scheduler. Finished work is kept: run the same command again."
            ) from error
        finally:
            with suppress(Exception):
                self.client.cancel(list(running))

    def unseen(self, paths: Sequence[Path]) -> list[tuple[str, Path]]:
        answers = _raise_any(self._ask(list(self.client.nthreads()), worker.missing, list(paths)))
        return [(f"the worker at {a}", path) for a, lost in answers.items() for path in lost]

    def close(self) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.run(worker.leave, self.run_id, on_error="ignore")


def _raise_any(answers: dict[str, Any]) -> dict[str, Any]:
    for address, answer in answers.items():
        if isinstance(answer, OncokitError):
            raise type(answer)(f"On the Dask worker at {address}: {answer}")
        if isinstance(answer, Exception):
            raise answer
    return answers


def local_cluster_options(resources: Resources, gpus: int) -> dict[str, Any]:
    """Keywords for `LocalCUDACluster` where there are GPUs to use, else for `LocalCluster`."""
    workers = resources.workers or gpus
    return {
        "n_workers": min(workers, gpus) if gpus else workers,
        "threads_per_worker": 1 if gpus else resources.threads or max(cores() // workers, 1),
        "host": "127.0.0.1",
        "dashboard_address": None,
        # Without a dashboard the scheduler still serves health pages, by default on every address.
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        "worker_dashboard_address": None,
        "memory_limit": 0,  # tasks budget their own memory, and results never pile up on workers
        "silence_logs": logging.CRITICAL,
    }


def _local_cluster(resources: Resources) -> Any:
    gpus = 0 if resources.device == "cpu" else gpu_count()
    if gpus == 0:
        choose_device(resources.device)  # refuses --device gpu before any process starts
        return LocalCluster(**local_cluster_options(resources, 0))
    options = local_cluster_options(resources, gpus)
    if importlib.util.find_spec("dask_cuda"):
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster(**options)
    if resources.workers and options["n_workers"] > 1:
        raise UsageError(f"Using several GPUs needs dask-cuda. {INSTALL_GPU}.")
    return LocalCluster(**options | {"n_workers": 1})


async def _greet(address: str) -> None:
    """A client would wait for ever on a port that is open but silent."""
    security = Security().get_connection_args("client")
    (await asyncio.wait_for(connect(address, **security), CONNECT_SECONDS)).abort()


def _connect(scheduler: str) -> Client:
    address = scheduler
    if Path(scheduler).is_file():
        try:
            address = json.loads(Path(scheduler).read_bytes())["address"]
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(f"--scheduler: {scheduler} is not a Dask scheduler file.") from error
    elif not scheduler.rpartition(":")[2].isdigit():
        raise UsageError(
            f"--scheduler: '{scheduler}' is neither a file nor an address such as tcp://host:8786."
        )
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs a loop
            thread.submit(asyncio.run, _greet(address)).result()
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # whatever else holds the port may answer with anything
        raise OncokitError(
            f"No Dask scheduler answers at {address}. Check the address and that "
            "`dask scheduler` is running, or leave out --scheduler."
        ) from error


@contextmanager
def open_cluster(resources: Resources) -> Iterator[DaskPool]:
    with ExitStack() as stack:
        client = resources.client
        if resources.scheduler:
            client = stack.enter_context(_connect(str(resources.scheduler)))
        elif client is None:
            quiet = {
                "distributed.worker.profile.enabled": False,
                "distributed.admin.tick.limit": "1h",
                # Dask's setting hands each freed array back to the system, to be faulted in again.
                "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
            }
            stack.enter_context(dask.config.set(quiet))
            cluster = stack.enter_context(_local_cluster(resources))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        pool = DaskPool(client, resources)
        stack.callback(pool.close)
        yield pool

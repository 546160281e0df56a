"""One process's share of a run: its device, its memory and the data that it has loaded."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from oncokit.compute.arrays import device_namespace
from oncokit.compute.devices import choose_device, device_name, free_memory
from oncokit.errors import OncokitError

Arrays = dict[str, np.ndarray]
Work = Callable[[Any, Any, "Site"], Arrays]  # (what all tasks share, one task, where it runs)
T = TypeVar("T")

_SMALLEST_SHARE = 1 / 4096


class Site:
    """Handed to every task.

    `memory` is the budget in bytes. `share` is how much of its planned tile a task should hold at
    once: it starts at 1, and halves whenever memory runs out. `threads` is how many cores the task
    may use, which is more than one only while there are fewer tasks than cores.
    """

    def __init__(self, device: str, memory: int | None = None, *, neighbours: int = 1) -> None:
        self.device = choose_device(device)
        self.name = device_name(self.device)
        self.xp = device_namespace(self.device)
        rivals = 1 if self.device == "gpu" else neighbours
        self.memory = memory or int(0.8 * free_memory(self.device)) // rivals
        self.share = 1.0
        self.threads = 1
        self._loaded: dict[Hashable, Any] = {}
        self._loading = threading.RLock()
        self._room = threading.Condition()
        self._reserved = 0

    def load(self, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, once per run in this process: how data crosses to the device only once."""
        with self._loading:
            if key not in self._loaded:
                self._loaded[key] = make()
            return self._loaded[key]

    def run(self, work: Work, shared: Any, task: Any, needs: int) -> Arrays:
        """Run a task once `needs` bytes are free, and again with smaller tiles if they were not."""
        with self._reserve(self.memory if self.device == "gpu" else min(needs, self.memory)):
            while self.device == "gpu" and needs * self.share > self.memory:
                self.share /= 2
            while True:
                try:
                    return work(shared, task, self)
                except MemoryError as error:  # CuPy's OutOfMemoryError is one
                    if self.share <= _SMALLEST_SHARE:
                        remedy = "--device cpu" if self.device == "gpu" else "fewer features"
                        raise OncokitError(
                            f"The {self.name} has too little memory for even the smallest piece "
                            f"of this job ({error}). Free some, or try {remedy}."
                        ) from error
                    self.share /= 2

    @contextmanager
    def _reserve(self, amount: int) -> Iterator[None]:
        with self._room:
            self._room.wait_for(lambda: self._reserved + amount <= self.memory)
            self._reserved += amount
        try:
            yield
        finally:
            with self._room:
                self._reserved -= amount
                self._room.notify_all()

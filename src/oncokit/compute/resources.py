"""The options that say where work runs. None of them changes a result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

from oncokit.compute.devices import gpu_count, parse_memory
from oncokit.errors import UsageError

Progress = Callable[[str, int, int], None]  # the stage, tasks done and tasks in all


class ComputeOptions(TypedDict, total=False):
    """`Resources` as the keywords that every command's function takes."""

    device: str
    memory: str | int | None
    threads: int | None
    workers: int | None
    scheduler: str | None
    client: Any
    progress: Progress | None


@dataclass(frozen=True)
class Resources:
    """`memory` and `threads` are per worker; `client` is a `distributed.Client`."""

    device: str = "auto"
    memory: str | int | None = None
    threads: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    client: Any = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu", "gpu"):
            raise UsageError(f"--device is auto, cpu or gpu, not '{self.device}'.")
        if self.memory is not None:
            object.__setattr__(self, "memory", parse_memory(self.memory))
        for option, count in (("--threads", self.threads), ("--workers", self.workers)):
            if count is not None and not 1 <= count <= 1024:
                raise UsageError(f"{option} takes 1 to 1,024, not {count}.")
        if sum(given is not None for given in (self.workers, self.scheduler, self.client)) > 1:
            raise UsageError("Give one of --workers, --scheduler and a client, not several.")

    @property
    def distributed(self) -> bool:
        """Whether tasks go to Dask: as asked, or because there are several GPUs."""
        asked = self.workers or self.scheduler or self.client
        return bool(asked) or (self.device != "cpu" and gpu_count() > 1)

"""How `--memory` is shared among tasks, and how large a job will be."""

import shutil
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from oncokit.compute.devices import cores, parse_memory
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.site import Site
from oncokit.errors import OncokitError
from oncokit.io.reads import open_reads
from oncokit.sequence.counting import Workspace

T = TypeVar("T")
DEFAULT_MEMORY = "4GB"
MOST_PARTITIONS = 4096
_PYTHON = 400 << 20  # the interpreter and its libraries
_LANE = 128 << 20  # the least that is worth a thread
_ROW = 9  # bytes on disk


def resources_of(compute: ComputeOptions) -> Resources:
    return replace(Resources(**compute), memory=compute.get("memory") or DEFAULT_MEMORY)


def memory_notes(resources: Resources) -> list[str]:
    note = "Python and its libraries need about 400 MB, so --memory under 512MB was exceeded."
    return [note] * (parse_memory(resources.memory or DEFAULT_MEMORY) < _PYTHON + _LANE * 7 // 8)


def _lanes(memory: int) -> tuple[int, int]:
    """How many tasks may run at once, and the bytes for each."""
    usable = max(memory - _PYTHON, memory // 4) * 7 // 8  # the allocator holds some back
    lanes = min(max(usable // _LANE, 1), cores())
    return lanes, usable // lanes


def task_needs(resources: Resources) -> int:
    memory = parse_memory(resources.memory or DEFAULT_MEMORY)
    return memory // _lanes(memory)[0]


def workspace(site: Site, folder: Path) -> Workspace:
    lanes, each = _lanes(site.memory)
    threads = min(site.threads, lanes)
    memory = each * (lanes if site.device == "gpu" else threads)
    return Workspace(site.xp, int(memory * site.share), threads, folder)


def shared_by_tasks(site: Site, key: Hashable, make: Callable[[], T]) -> T:
    """As `site.load`, but only the latest is kept, since each stage has a large index."""
    lock, latest = site.load(__name__, lambda: (threading.Lock(), dict[Hashable, T]()))
    with lock:
        if key not in latest:
            latest.clear()
            latest[key] = make()
        return latest[key]


def expected_kmers(paths: Sequence[Path]) -> int:
    """A rough figure from the files' sizes. It shapes the work, and never a result."""
    total = 0.0
    for path in paths:
        with open_reads(path) as stream, path.open("rb") as raw:
            text = stream.read(16)
            packing = 1 if text == raw.read(16) else 4
        total += path.stat().st_size * packing * (0.8 if b">" in text[:4] else 0.38)
    return int(total)


def partitions_for(kmers: int, samples: int, device: str, memory: int) -> int:
    """Small enough to sort one sample's share in cache, and to merge all samples' in `memory`."""
    alone = kmers // samples // (1 << 20 if device == "cpu" else 1 << 24)
    together = kmers // min(max(memory // 16, 1 << 22), 1 << 25)
    return min(max(alone, together, 4), MOST_PARTITIONS)


def check_disk(folder: Path, kmers: int) -> list[str]:
    """Refuse a job that cannot fit, and say so of one that might not."""
    free, most = shutil.disk_usage(folder).free, kmers * _ROW
    sizes = (
        f"The counts will take {most / 8e9:,.1f} to {most / 1e9:,.1f} GB, and {folder} has "
        f"{free / 1e9:,.1f} GB free."
    )
    if free < most / 8:
        raise OncokitError(f"{sizes} Free some, or choose an --out on a larger disk.")
    return [sizes] * (free < most)

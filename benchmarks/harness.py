"""What every benchmark shares: its options, its clocks and the rows that it prints."""

import argparse
import ctypes
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("ONCOKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
SIZES = ("small", "paper", "large")
HEADER = (
    "| Job | oncokit | Peak memory | Peer | Its time | Speed-up | Target |\n" + "|---" * 7 + "|"
)

_CLEAR_PEAK = Path("/proc/self/clear_refs")
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    """`memory` is in bytes: a program's peak resident size, or how far a call raised it."""

    seconds: float
    memory: int | None = None


def parser(description: str | None) -> argparse.ArgumentParser:
    """`--device` and `--size`; a script may add its own options."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    options.add_argument("--size", choices=SIZES, default="paper")
    return options


def peer_library(device: str) -> str | None:
    """Who fits the peer's models: scikit-learn, or on a GPU cuML where it is installed."""
    if device == "cpu":
        return "sklearn"
    return "cuml" if importlib.util.find_spec("cuml") else None


def tries(size: str) -> int:
    """How often to time a job. A large one is timed once, with whatever it still has to load."""
    return 1 if size == "large" else 2


def best(work: Callable[[], object], repeats: int = 3) -> Timing:
    """The quickest of a few calls, which leaves out compiling. Waits for the GPU, if in use."""
    times, before = [], None
    if _CLEAR_PEAK.exists():  # not in every sandbox
        ctypes.CDLL(None).malloc_trim(0)  # or the call could reuse freed memory unseen
        _CLEAR_PEAK.write_text("5")
        before = _peak()
    for _ in range(repeats):
        _wait_for_gpu()
        start = time.perf_counter()
        work()
        _wait_for_gpu()
        times.append(time.perf_counter() - start)
    return Timing(min(times), before and _peak() - before)


def _peak() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def _wait_for_gpu() -> None:
    if (cupy := sys.modules.get("cupy")) and cupy.is_available():
        cupy.cuda.Device().synchronize()


def program(*words: object, repeats: int = 1, env: Mapping[str, str] | None = None) -> Timing:
    """Any program, each time in a new empty folder, so that nothing resumes. Give full paths."""
    timings = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                [sys.executable, "-S", "-c", _MEASURE, *map(str, words)],
                cwd=folder, env={**os.environ, **(env or {})}, capture_output=True, text=True,
            )  # fmt: skip
        if done.returncode:
            raise RuntimeError(f"{words} failed:\n{done.stderr[-2000:]}")
        seconds, memory = done.stdout.split()
        timings.append(Timing(float(seconds), int(memory)))
    return min(timings, key=lambda timing: timing.seconds)


def command(*words: object, repeats: int = 2, env: Mapping[str, str] | None = None) -> Timing:
    """An oncokit command, from the start of Python to the finished report."""
    return program(sys.executable, "-m", "oncokit", *words, repeats=repeats, env=env)


def _duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 100 else f"{seconds:,.0f} s"


def row(
    job: str,
    ours: Timing,
    peer: str = "",
    theirs: Timing | None = None,
    *,
    target: str = "",
    extrapolated: bool = False,
) -> None:
    """Print one row of a Markdown table. `extrapolated`: the peer ran a sample of the job."""
    memory = f"{ours.memory / 2**20:,.0f} MB" if ours.memory else ""
    time_taken = speed_up = ""
    if theirs:
        time_taken = _duration(theirs.seconds) + " (extrapolated)" * extrapolated
        ratio = theirs.seconds / ours.seconds
        speed_up = f"{ratio:.1f}×" if ratio < 20 else f"{ratio:,.0f}×"
    cells = job, _duration(ours.seconds), memory, peer, time_taken, speed_up, target
    print(f"| {' | '.join(cells)} |", flush=True)

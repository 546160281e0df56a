"""What the terminal shows: progress while work runs, and a summary after it."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import oncokit


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bars:
        stages: dict[str, Any] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=total, completed=done)
            bars.update(stages[stage], completed=done, total=total)

        yield update


def say(text: str, prefix: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else sys.maxsize
    print(textwrap.fill(prefix + text, width, subsequent_indent="  " * bool(prefix)))


def summarise(result: Any) -> None:
    for note in result.notes:
        say(note, "Note: ")
    say(result.summary)
    width = max(map(len, result.headline), default=0)
    for label, estimate in result.headline.items():
        print(f"  {label:<{width}}  {estimate}")
    for warning in result.warnings:
        say(warning, "Warning: ")
    if result.engine:
        print(f"Ran on: {', '.join(result.hardware)}; engine {result.engine}")
    print(f"Report: {result.path / 'report.html'}")


def runs(function: str, *, progress: bool = True) -> Callable[..., None]:
    """A command's action: call `oncokit.<function>`, and summarise its result."""

    def action(**options: Any) -> None:
        with progress_bars() as bars:
            extra = {"progress": bars} if progress else {}
            result = attrgetter(function)(oncokit)(**options, **extra)
        summarise(result)

    return action

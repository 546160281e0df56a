from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer

import oncokit
from oncokit.cli import options as o
from oncokit.cli.terminal import say


def convert(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Files to read.")],
    out: Annotated[Path, o.text("FILE", "The table to write: .tsv or .csv, and .gz.")],
    force: o.Force = False,
) -> None:
    """Write any input as one table with samples in rows."""


def _run(**options: Any) -> None:
    frame = oncokit.convert(**options)
    for note in frame.attrs["notes"]:
        say(note, "Note: ")
    print(f"Wrote {options['out']}: {len(frame):,} rows and {frame.shape[1]:,} columns.")


def register(app: Typer) -> None:
    o.add_command(app, convert, _run, o.reading)

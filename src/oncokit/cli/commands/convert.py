from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Typer

from oncokit.cli import options as o
from oncokit.cli import spectra
from oncokit.cli.terminal import say


def convert(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Tables, folders or spectra.")],
    out: Annotated[Path, o.text("FILE", ".tsv or .csv, with or without .gz; .parquet; .h5ad.")],
    force: o.Force = False,
) -> None:
    """Write any input as one table with samples in rows."""


def _run(**options: Any) -> None:
    from oncokit.io.convert import tidy_cohort

    cohort = tidy_cohort(**options)
    for note in cohort.notes:
        say(note, "Note: ")
    samples, features = cohort.tables[0].values.shape
    print(
        f"Wrote {options['out']}. Samples: {samples:,}; features: {features:,}; annotations: "
        f"{cohort.annotations.shape[1]:,}."
    )


def register(app: Typer) -> None:
    o.add_command(app, convert, _run, o.reading, spectra.files)

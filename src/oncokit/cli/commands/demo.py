from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs


def demo(
    assay: Annotated[str, Argument(metavar="[ASSAY]", help="The assay to run.")] = "microbiome",
    out: o.Out = Path("oncokit-demo"),
    force: o.Force = False,
    seed: o.Seed = 0,
) -> None:
    """Simulate a cohort as input files, and analyse it."""


def register(app: Typer) -> None:
    o.add_command(app, demo, runs("demo"), o.compute)

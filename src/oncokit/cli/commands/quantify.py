from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs


def quantify(
    alignments: Annotated[
        list[Path], Argument(metavar="BAM", help="One BAM or SAM file per sample, in any order.")
    ],
    taxonomy: Annotated[
        Path | None, o.text("FILE", "Each reference with its strain and lineage.")
    ] = None,
    functions: Annotated[Path | None, o.text("FILE", "Each gene with its KOs.")] = None,
    divergence: Annotated[
        float | None,
        o.text(
            "X", "Use edits to tell apart references this close to their reads (0.015); 0: never."
        ),
    ] = None,
    out: o.Out = Path("oncokit-quantify"),
    force: o.Force = False,
) -> None:
    """Turn multi-mapped alignments into strain, species and KO tables."""


def register(app: Typer) -> None:
    o.add_command(app, quantify, runs("quantify"), o.compute)

from pathlib import Path
from typing import Annotated

from typer import Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs


def signature(
    tables: o.Tables,
    label: o.Label,
    case: o.Case,
    control: o.Control = None,
    out: o.Out = Path("oncokit-signature"),
    force: o.Force = False,
    bootstraps: Annotated[int, o.text("N", "Bootstrap fits in each fold.")] = 1000,
    c: Annotated[float, o.text("X", "Inverse strength of the L2 penalty.", "--c")] = 1.0,
    annotations: Annotated[Path | None, o.text("FILE", "Two columns: feature, category.")] = None,
    engine: o.Engine = "auto",
    cv: o.Cv = "loo",
) -> None:
    """Select and cross-validate a signature from count tables."""


def register(app: Typer) -> None:
    o.add_command(app, signature, runs("signature"), o.validation, o.reading, o.compute)

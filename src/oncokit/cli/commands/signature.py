from pathlib import Path
from typing import Annotated

from typer import Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs

Bootstraps = Annotated[int, o.text("N", "The signature's bootstrap fits in each fold.")]
Transform = Annotated[
    str, o.text("NAME", "clr for counts and abundances; log or none for other measurements.")
]


def signature(
    tables: o.Tables,
    label: o.Label,
    case: o.Case,
    control: o.Control = None,
    out: o.Out = Path("oncokit-signature"),
    force: o.Force = False,
    transform: Transform = "clr",
    bootstraps: Bootstraps = 1000,
    c: Annotated[str, o.text("X", "Inverse strength of the L2 penalty, or auto.", "--c")] = "1",
    annotations: Annotated[Path | None, o.text("FILE", "Two columns: feature, category.")] = None,
    engine: o.Engine = "auto",
    cv: o.Cv = "loo",
) -> None:
    """Select and cross-validate a signature from count tables."""


def register(app: Typer) -> None:
    o.add_command(app, signature, runs("signature"), *o.CLASSIFIER)

from pathlib import Path
from typing import Annotated

from typer import Typer

from oncokit.cli import options as o
from oncokit.cli.commands.signature import Bootstraps, Transform
from oncokit.cli.terminal import runs

_MODELS = "ensemble, forest, ridge, lasso, svm, differential or combined"


def compare(
    tables: o.Tables,
    label: o.Label,
    case: o.Case,
    control: o.Control = None,
    out: o.Out = Path("oncokit-compare"),
    force: o.Force = False,
    covariates: Annotated[
        list[str] | None, o.text("A,B", "Columns for a clinical-only and a combined model.")
    ] = None,
    model: Annotated[
        str, o.text("NAME", f"The model to report and save, fixed in advance: {_MODELS}.")
    ] = "ensemble",
    transform: Transform = "clr",
    bootstraps: Bootstraps = 1000,
    engine: o.Engine = "auto",
    cv: o.Cv = "10x3",
) -> None:
    """Compare several models on the same folds."""


def register(app: Typer) -> None:
    o.add_command(app, compare, runs("compare"), *o.CLASSIFIER)

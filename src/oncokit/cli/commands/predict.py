from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from oncokit.cli import commands
from oncokit.cli import options as o
from oncokit.cli.terminal import runs


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file, or its run folder.")],
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="The new samples.")],
    out: o.Out = Path("oncokit-predict"),
    force: o.Force = False,
    label: Annotated[str | None, o.text("COL", "The true outcome, for a validation.")] = None,
    case: Annotated[list[str] | None, o.text("A,B", "Cases. Default: as in training.")] = None,
    control: o.Control = None,
    group: o.Group = None,
    strata: o.Strata = None,
    feature_map: Annotated[
        Path | None, o.text("FILE", "Two columns: a name in the input, and in the model.")
    ] = None,
    absent: Annotated[
        str | None, o.text("zero|unmeasured", "What a feature that is not listed means.")
    ] = None,
    seed: o.Seed = 0,
) -> None:
    """Score new samples with a model; with --label, validate it."""


def register(app: Typer) -> None:
    own = [m.predict_options for m in commands.modules() if hasattr(m, "predict_options")]
    o.add_command(app, predict, runs("predict", progress=False), o.scoring_checks, o.reading, *own)

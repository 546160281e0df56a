from pathlib import Path
from typing import Annotated

from typer import Typer

from oncokit.cli import options as o
from oncokit.cli.commands.signature import Transform
from oncokit.cli.terminal import runs


def describe(
    tables: o.Tables,
    label: o.Label,
    case: o.Case,
    control: o.Control = None,
    out: o.Out = Path("oncokit-describe"),
    force: o.Force = False,
    adjust: Annotated[
        list[str] | None, o.text("COL", "Compare only within each study or batch. Repeatable.")
    ] = None,
    group: o.Group = None,
    transform: Transform = "clr",
    distance: Annotated[
        str | None, o.text("NAME", "bray-curtis (default), aitchison or jaccard.")
    ] = None,
    permutations: Annotated[int, o.text("N", "Permutations for PERMANOVA.")] = 999,
    brite: Annotated[Path | None, o.text("FILE", "KEGG's ko00001, to group KOs by.")] = None,
    annotations: Annotated[Path | None, o.text("FILE", "Two columns: feature, category.")] = None,
    seed: o.Seed = 0,
) -> None:
    """Compare two classes: diversity, ordination and differential features."""


def register(app: Typer) -> None:
    o.add_command(app, describe, runs("describe"), o.reading, o.compute)

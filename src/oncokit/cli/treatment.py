"""`oncokit mirna prognosis` and `oncokit mirna recommend`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from oncokit.cli import checks
from oncokit.cli import options as o
from oncokit.cli.terminal import runs

Table = Annotated[Path, Argument(metavar="TABLE", help="miRNA counts.")]


def prognosis(
    table: Table,
    label: o.Label,
    case: Annotated[list[str], o.text("A,B", "The label values that mean remission.")],
    cancer: Annotated[str, o.text("COL", "The column that holds the cancer type.")],
    treatment: Annotated[
        str, o.text("COL", "Regimens, such as 'chemotherapy, cisplatin; radiation'.")
    ],
    clinical: Annotated[list[str] | None, o.text("COL", "A clinical field. Repeatable.")] = None,
    control: o.Control = None,
    out: o.Out = Path("oncokit-prognosis"),
    force: o.Force = False,
    merge_distance: Annotated[
        int, o.text("N", "Merge regimens under N edits apart, even different drugs (paper: 25).")
    ] = 0,
    engine: o.Engine = "auto",
    cv: o.Cv = "10x10",
) -> None:
    """Predict remission from miRNA, clinical fields, cancer type and treatment."""


def recommend(
    model: Annotated[Path, Argument(metavar="MODEL", help="A prognosis model, or its folder.")],
    table: Table,
    cancer: Annotated[
        str | None, o.text("COL", "The cancer type. Default: as in training.")
    ] = None,
    out: o.Out = Path("oncokit-recommend"),
    force: o.Force = False,
) -> None:
    """Rank the three regimens with the highest predicted remission for each patient."""


def add_to(app: Typer) -> None:
    bundles = o.validation, checks.training, o.reading, o.compute
    o.add_command(app, prognosis, runs("mirna.prognosis"), *bundles)
    o.add_command(app, recommend, runs("mirna.recommend", progress=False), o.reading)

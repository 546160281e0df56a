"""Options that mean the same everywhere, declared once.

Options are the parameters of functions with no body: one for each command, and a few bundles
that commands share.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from oncokit.errors import UsageError


def _commas(values: list[str] | None) -> list[str]:
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def _conditions(values: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for value in values:
        column, _, allowed = value.partition("=")
        if not (column.strip() and _commas([allowed])):
            raise UsageError(f"--where takes COLUMN=VALUE or COLUMN=A,B, not '{value}'.")
        conditions.setdefault(column.strip(), []).extend(_commas([allowed]))
    return conditions


def text(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help)


Tables = Annotated[
    list[Path], Argument(metavar="TABLE", help="Tables, or folders of one file per sample.")
]
Metadata = Annotated[
    list[Path] | None, text("FILE", "One row per sample, joined by id. Repeatable.")
]
Label = Annotated[str, text("COL", "The column that holds the outcome.")]
Case = Annotated[list[str], text("A,B", "The label values that are cases.")]
Control = Annotated[
    list[str] | None, text("C,D", "The values that are controls, if several others exist.")
]
Group = Annotated[
    str | None,
    text("COL", "The unit never to split. Default: a patient column with repeats; or 'none'."),
]
Strata = Annotated[list[str] | None, text("COL", "Break results down by this. Repeatable.")]
Cv = Annotated[str, text("SPEC", "loo, loo-plain, 5, 10x10 (folds x repeats) or by:COL.")]
Specificity = Annotated[
    float | None, text("X", "Learn the threshold in training, for a specificity such as 0.95.")
]
Prevalence = Annotated[
    float | None, text("X", "The share of cases among those to be tested, for predictive values.")
]
Depth = Annotated[
    str | None, text("COL", "The column of sequencing depths. Default: each sample's total count.")
]
Seed = Annotated[int, text("N", "Fixes every random draw.")]
Engine = Annotated[str, text("NAME", "auto, batched, sklearn or cuml.")]
Out = Annotated[Path, text("DIR", "The run folder.")]
Force = Annotated[bool, Option("--force", help="Write even where other files or results are.")]


def reading(
    metadata: Metadata = None,
    id: Annotated[str | None, text("COL", "The id column, if overlap does not tell.")] = None,
    features: Annotated[
        list[str] | None, text("REGEX", "Which columns are features. Repeatable.")
    ] = None,
    where: Annotated[list[str] | None, text("COL=A,B", "Keep these samples. Repeatable.")] = None,
    samples_in: Annotated[str | None, text("rows|columns", "If the ids do not tell.")] = None,
    rank: Annotated[str | None, text("NAME", "The taxonomic rank. Default: species.")] = None,
) -> None:
    """How tables are read and joined."""


def validation(
    group: Group = None,
    strata: Strata = None,
    permutations: Annotated[int, text("N", "Rerun on N label permutations, for a p-value.")] = 0,
    seed: Seed = 0,
) -> None:
    """How a classifier is validated; `cv` has a default of its own in each command."""


def training_checks(
    specificity: Specificity = None, prevalence: Prevalence = None, depth: Depth = None
) -> None:
    """For a command that cross-validates a classifier."""


def scoring_checks(prevalence: Prevalence = None, depth: Depth = None) -> None:
    """For `oncokit predict`, where the threshold is the model's."""


def compute(
    device: Annotated[str, text("NAME", "auto, cpu or gpu.")] = "auto",
    memory: Annotated[str | None, text("SIZE", "A budget per worker, such as 4GB.")] = None,
    threads: Annotated[int | None, text("N", "Threads per worker. Default: all cores.")] = None,
    workers: Annotated[int | None, text("N", "Start a local Dask cluster of N workers.")] = None,
    scheduler: Annotated[str | None, text("ADDRESS", "A Dask scheduler, or its file.")] = None,
) -> None:
    """Where work runs."""


# For a command that cross-validates a classifier on tables.
CLASSIFIER = validation, training_checks, reading, compute

_PARSERS: dict[str, Callable[[Any], Any]] = {
    "case": _commas,
    "control": _commas,
    "covariates": _commas,
    "where": _conditions,
}


def add_command(
    app: Typer,
    declaration: Callable[..., None],
    action: Callable[..., None],
    *bundles: Callable[..., None],
) -> None:
    """Add a command with the name, help and options of `declaration`, and those of `bundles`.

    `action` gets the options that have a value, as keywords for a Python function.
    """

    def command(**given: Any) -> None:
        values = {name: value for name, value in given.items() if value not in (None, [])}
        action(**{k: _PARSERS[k](v) if k in _PARSERS else v for k, v in values.items()})

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for source in (declaration, *bundles)
        for parameter in inspect.signature(source).parameters.values()
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app.command(declaration.__name__, help=declaration.__doc__)(command)

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

import oncokit
from oncokit.cli import options as o
from oncokit.cli.terminal import say

Store = Annotated[Path | None, o.text("FILE", "The server's store. Default: oncokit-store.db.")]


def serve(
    models: Annotated[
        list[Path] | None,
        Argument(metavar="MODEL", help="A diagnosis model, a prognosis model, or both."),
    ] = None,
    demo: Annotated[bool, Option("--demo", help="Serve models of simulated data.")] = False,
    port: Annotated[int, o.text("N", "0 picks a free one.")] = 8000,
    host: Annotated[
        str, o.text("ADDRESS", "Any but loopback needs a token in ONCOKIT_TOKEN.")
    ] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, o.text("NAME", "Another name that it is reached by. Repeatable.")
    ] = None,
    store: Store = None,
) -> None:
    """Serve the miRNA diagnosis and treatment page, and its JSON API."""


def retrain(
    held_back: Annotated[Path, o.text("TABLE", "Labelled samples that no model was trained on.")],
    task: Annotated[str | None, o.text("NAME", "diagnosis or prognosis. Default: both.")] = None,
    store: Store = None,
) -> None:
    """Add confident contributions to the served models, if that makes them no worse."""


def show(store: Store = None) -> None:
    """List the model versions and the contributions."""


def restore(
    version: Annotated[int, Argument(help="Its number, from `oncokit store show`.")],
    store: Store = None,
) -> None:
    """Serve an earlier version of a model again."""


def export(
    version: Annotated[int, Argument(help="Its number, from `oncokit store show`.")],
    out: Annotated[Path, o.text("FILE", "The model file to write.")],
    store: Store = None,
) -> None:
    """Write a version to a model file, for `oncokit predict`."""


def delete(
    receipt: Annotated[str, Argument(help="As given to the uploader.")], store: Store = None
) -> None:
    """Erase a contribution, from the store and from every model trained on it."""


def _says(function: str) -> Any:
    def action(**options: Any) -> None:
        from oncokit import web

        outcome = getattr(web, function)(**options)
        for item in outcome if isinstance(outcome, list) else [outcome]:
            (print if function == "show" else say)(str(item))

    return action


def register(app: Typer) -> None:
    o.add_command(app, serve, lambda **options: oncokit.serve(**options))
    o.add_command(app, retrain, _says("retrain"), o.reading)
    group = Typer(help="Model versions and contributions of a server.", no_args_is_help=True)
    for command in (show, restore, export, delete):
        o.add_command(group, command, _says(command.__name__))
    app.add_typer(group, name="store")

"""The command line, and the one place where errors become messages and exit statuses."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from oncokit import __version__
from oncokit.cli import commands
from oncokit.errors import ConvergenceWarning, OncokitError


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"oncokit {__version__}")
        raise typer.Exit


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Cancer classifiers from biomarker data, validated honestly. For research use only.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )

    @app.callback()
    def _options(
        version: Annotated[
            bool, typer.Option("--version", callback=_show_version, help="Show the version.")
        ] = False,
        debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
    ) -> None:
        pass

    for module in commands.modules():
        module.register(app)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    debug = "--debug" in arguments  # wherever it stands
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the summary says it
            build_app()([word for word in arguments if word != "--debug"], prog_name="oncokit")
    except SystemExit as stop:
        if stop.code == 130:
            print("Interrupted. The same command goes on from here.", file=sys.stderr)
        return int(stop.code or 0)
    except (OncokitError, OSError, MemoryError) as error:
        if debug:
            raise
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        return getattr(error, "status", 1)
    return 0


def run() -> None:
    """The `oncokit` program."""
    # Tasks are the unit of parallelism, and idle BLAS threads spin while they wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make a great many objects that never die; looking through them is time lost.
    gc.set_threshold(1_000_000, 20, 100)
    # Freeing them at exit is time lost too. Registered first, this runs after all other clean-up.
    status: int | None = None
    atexit.register(lambda: status is None or _leave(status))
    status = main()
    if status:  # tasks still running on threads could take minutes, and nothing awaits them
        _leave(status)


def _leave(status: int) -> NoReturn:
    sys.stdout.flush()
    os._exit(status)

from typing import Annotated

from typer import Typer

import oncokit
from oncokit.cli import options as o
from oncokit.errors import OncokitError


def doctor(
    device: Annotated[str, o.text("NAME", "auto, cpu, or gpu to insist on one.")] = "auto",
) -> None:
    """Show devices and versions, and check each kernel."""


def _run(device: str) -> None:
    checkup = oncokit.doctor(device=device)
    print(checkup)
    if not checkup.healthy:
        raise OncokitError("The GPU disagrees with the CPU. Use --device cpu, and report this.")


def register(app: Typer) -> None:
    o.add_command(app, doctor, _run)

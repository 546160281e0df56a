"""Options of the commands that read spectra."""

from pathlib import Path
from typing import Annotated

from oncokit.cli.options import text

Classes = Annotated[Path | None, text("FILE", "Two columns: a mask's value or colour, its tissue.")]
PerImage = Annotated[int | None, text("N", "Spectra to draw from each image; 0 takes all.")]
AmideRange = Annotated[
    str | None, text("LOW,HIGH", "The Amide I absorbance to keep, or 'none'. Usually 0.1,2.")
]
Units = Annotated[
    str | None, text("NAME", "absorbance, transmittance or percent, if spectra do not say.")
]
Wavenumbers = Annotated[Path | None, text("FILE", "One to a line, for a cube that holds none.")]


def files(units: Units = None, wavenumbers: Wavenumbers = None) -> None:
    """What a file of spectra may leave unsaid."""


def preprocessing(
    amide_range: AmideRange = None,
    range: Annotated[
        str | None, text("LOW,HIGH", "The wavenumbers to keep, or 'none'. Default: 900,1800.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        text("LOW,HIGH", "Wavenumbers to drop, or 'none'. Repeatable. Default: 1350,1500."),
    ] = None,
    baseline: Annotated[str | None, text("NAME", "rubberband (default) or none.")] = None,
    normalise: Annotated[str | None, text("NAME", "vector (default) or none.")] = None,
) -> None:
    """The steps before any ratio is taken."""

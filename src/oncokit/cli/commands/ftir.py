from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from oncokit.cli import options as o
from oncokit.cli import spectra as s
from oncokit.cli.terminal import runs

CubePath = Annotated[Path, Argument(metavar="CUBE", help="A cube, or any file of its set.")]
PixelSize = Annotated[float | None, o.text("UM", "A pixel's side in µm, if the file lacks it.")]


def train(
    inputs: Annotated[
        list[Path] | None,
        Argument(metavar="INPUT", help="Files of spectra, or a sheet of sample, cube and mask."),
    ] = None,
    label: Annotated[
        str | None, o.text("COL", "The column of classes. Default: the masks.")
    ] = None,
    case: Annotated[list[str] | None, o.text("A,B", "Compare these with controls only.")] = None,
    control: o.Control = None,
    out: o.Out = Path("oncokit-ftir"),
    force: o.Force = False,
    metadata: o.Metadata = None,
    id: Annotated[str | None, o.text("COL", "The id column.")] = None,
    where: Annotated[list[str] | None, o.text("COL=A,B", "Keep these rows. Repeatable.")] = None,
    classes: s.Classes = None,
    per_image: s.PerImage = None,
    members: Annotated[int, o.text("N", "Metrics in each class's committee.")] = 24,
    vote: Annotated[str, o.text("NAME", "fitted, or equal: the top metrics alike.")] = "fitted",
    cv: Annotated[
        str | None, o.text("SPEC", "5 (default), 10x10 (folds x repeats), loo or by:COL.")
    ] = None,
) -> None:
    """Find each tissue's best absorbance ratios, and cross-validate their committees."""


def map(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model file, or its run folder.")],
    cube: CubePath,
    out: o.Out = Path("oncokit-map"),
    force: o.Force = False,
    mask: Annotated[Path | None, o.text("FILE", "Annotations to compare the map with.")] = None,
    classes: s.Classes = None,
    pixel_size: PixelSize = None,
    amide_range: s.AmideRange = None,
) -> None:
    """Classify every pixel of a cube, and draw the tissue map."""


def ratio(
    cube: CubePath,
    metric: Annotated[str, Argument(metavar="METRIC", help="Two wavenumbers, as in 1252/1285.")],
    out: o.Out = Path("oncokit-ratio"),
    force: o.Force = False,
    pixel_size: PixelSize = None,
) -> None:
    """Draw one absorbance ratio over a cube."""


def predict_options(
    units: s.Units = None,
    wavenumbers: s.Wavenumbers = None,
    amide_range: s.AmideRange = None,
    classes: s.Classes = None,
    per_image: s.PerImage = None,
) -> None:
    """For FTIR models."""


def register(app: Typer) -> None:
    ftir = Typer(help="Tissue maps from infrared images, by metric analysis.", no_args_is_help=True)
    o.add_command(
        ftir, train, runs("ftir.train"), o.validation, s.preprocessing, s.files, o.compute
    )
    o.add_command(ftir, map, runs("ftir.map"), s.files, o.compute)
    o.add_command(ftir, ratio, runs("ftir.ratio"), s.preprocessing, s.files, o.compute)
    app.add_typer(ftir, name="ftir")

"""Tissue maps from infrared images, after "Metric-based analysis of FTIR data to discriminate
tissue types in oral cancer". Training loads on first use, so that maps start quickly."""

from functools import partial

from oncokit.assays.ftir.mapping import map_cube as map
from oncokit.assays.ftir.ratio_image import ratio
from oncokit.assays.ftir.scan import images
from oncokit.extras import on_first_use
from oncokit.io.cube import Cube
from oncokit.io.spectra import open_spectra

_HOMES = {"train": "training", "predict": "scoring", "demo": "simulate", "exercise": "simulate"}
__all__ = ["Cube", "demo", "exercise", "images", "map", "open_spectra", "predict", "ratio", "train"]
__getattr__ = partial(on_first_use, __name__, _HOMES)


def __dir__() -> list[str]:
    return __all__

"""Tissue maps from infrared images, after "Metric-based analysis of FTIR data to discriminate
tissue types in oral cancer"."""

from oncokit.assays.ftir.mapping import map_cube as map
from oncokit.assays.ftir.ratio_image import ratio
from oncokit.assays.ftir.scan import images
from oncokit.assays.ftir.scoring import predict
from oncokit.assays.ftir.simulate import demo, exercise
from oncokit.assays.ftir.training import train
from oncokit.io.cube import Cube
from oncokit.io.spectra import open_spectra

__all__ = ["Cube", "demo", "exercise", "images", "map", "open_spectra", "predict", "ratio", "train"]

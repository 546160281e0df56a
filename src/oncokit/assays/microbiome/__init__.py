"""Microbiome signatures, after "The salivary metatranscriptome as an accurate diagnostic indicator
of oral cancer"."""

from oncokit.assays.microbiome.scoring import predict
from oncokit.assays.microbiome.simulate import demo, exercise
from oncokit.assays.microbiome.training import signature

__all__ = ["demo", "exercise", "predict", "signature"]

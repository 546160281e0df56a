"""Microbial activity from multi-mapped alignments, after "The salivary metatranscriptome as an
accurate diagnostic indicator of oral cancer"."""

from oncokit.assays.quantification.pipeline import quantify
from oncokit.assays.quantification.simulate import demo, exercise

__all__ = ["demo", "exercise", "quantify"]

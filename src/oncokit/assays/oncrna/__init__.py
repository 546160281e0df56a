"""Orphan small RNAs, after "Detection of early-stage cancers using circulating orphan noncoding
RNAs in blood"."""

from oncokit.assays.oncrna.discovery import library
from oncokit.assays.oncrna.profiling import profile
from oncokit.assays.oncrna.scoring import predict
from oncokit.assays.oncrna.simulate import demo, exercise
from oncokit.assays.oncrna.training import train

__all__ = ["demo", "exercise", "library", "predict", "profile", "train"]

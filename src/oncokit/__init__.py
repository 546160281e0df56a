"""Cancer classifiers from biomarker data, validated honestly."""

__version__ = "0.1.0"

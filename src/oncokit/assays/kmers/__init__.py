"""K-mer markers from raw metagenomes, after "MetaMarker: a pipeline for de novo discovery of novel
metagenomic biomarkers". Names load on first use, so that counting starts quickly."""

import importlib
from typing import Any

_HOMES = {
    "count": "counting",
    "discover": "discovery",
    "profile": "profiling",
    "classify": "classification",
    "predict": "scoring",
    "demo": "simulate",
    "exercise": "simulate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""K-mer markers from raw metagenomes, after "MetaMarker: a pipeline for de novo discovery of novel
metagenomic biomarkers". Names load on first use, so that counting starts quickly."""

from functools import partial

from oncokit.extras import on_first_use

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
__getattr__ = partial(on_first_use, __name__, _HOMES)


def __dir__() -> list[str]:
    return __all__

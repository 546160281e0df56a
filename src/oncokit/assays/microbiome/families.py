"""The groups that features fall into: genus and phylum, KEGG levels, or the user's categories."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from oncokit.io.brite import ORTHOLOG, Levels
from oncokit.io.lineages import count_lineages, ranked, taxon

KEGG = ["kegg_level_1", "kegg_level_2", "kegg_level_3"]
# `Fusobacterium nucleatum`, `s__Parvimonas_micra`, `[Ruminococcus] gnavus`
_BINOMIAL = re.compile(r"(?:s__?)?(?:Candidatus[ _])?\[?([A-Z][a-z]{3,})\]?[ _][a-z]{2}")
_NAMELESS = re.compile(r"\s*(uncultured.*|unclassified|unidentified|metagenome)?\s*")
_PROBED = 1000


def families(
    features: Sequence[str],
    lineages: Mapping[str, str],
    brite: Mapping[str, list[Levels]],
    categories: Mapping[str, str],
) -> pd.DataFrame:
    """A row for each feature, and a column for each grouping that places any of them."""
    columns: dict[str, Sequence[str | None]] = {}
    probe = features[:: len(features) // _PROBED + 1]
    if any(name in lineages for name in probe) or 2 * count_lineages(probe) > len(probe):
        paths = [ranked(lineages[name]) if name in lineages else name for name in features]
        columns["phylum"] = [taxon(path, "phylum") for path in paths]
        columns["genus"] = [taxon(path, "genus") or _genus(path) for path in paths]
    elif 2 * sum(map(bool, map(_BINOMIAL.match, probe))) > len(probe):
        columns["genus"] = list(map(_genus, features))
    if brite:
        found = (ORTHOLOG.search(name) for name in features)
        places = [brite.get(ortholog[0], []) if ortholog else [] for ortholog in found]
        for level, name in enumerate(KEGG):
            columns[name] = [own[0][level] if own else None for own in places]
        columns["kegg_also_in"] = ["; ".join(p[2] for p in own[1:]) or None for own in places]
    if categories:
        columns["category"] = list(map(categories.get, features))
    used = {name: cells for name, cells in columns.items() if any(cells)}
    return pd.DataFrame(used, index=range(len(features)), dtype=object)


def _genus(name: str) -> str | None:
    found = _BINOMIAL.match(name)
    return found[1] if found else None


def short_name(feature: str, lineages: Mapping[str, str]) -> str:
    """How a figure names a feature: `...|g__Foo|s__Foo_bar` is `Foo bar`. Other names stay."""
    lineage = ranked(lineages[feature]) if feature in lineages else feature
    if not count_lineages([lineage]):
        return feature
    parts = [re.sub(r"^\s*[a-z]?__?", "", p).replace("_", " ") for p in re.split("[;|]", lineage)]
    named = [part for part in parts if not _NAMELESS.fullmatch(part)] or [feature]
    name = named[-1] if named[-1] == parts[-1] else f"{named[-1]} ({parts[-1] or 'unclassified'})"
    if name[0].islower() and len(named) > 1:  # Greengenes gives the epithet alone
        name = f"{named[-2]} {name}"
    return f"{name} [{feature}]" if feature in lineages and feature not in lineage else name


def grouping(frame: pd.DataFrame) -> tuple[str | None, str | None]:
    """The columns that give a bubble plot its headings and its rows; None where there is none."""
    present = {name for name in frame if frame[name].notna().any()}
    if "category" in present:
        return None, "category"
    if KEGG[2] in present:
        return KEGG[1], KEGG[2]
    return "phylum" if "phylum" in present else None, "genus" if "genus" in present else None

"""What a format gives when it says for itself which names are samples and which are features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from oncokit.errors import DataError
from oncokit.io.sheet import FrameSheet
from oncokit.io.spelling import dates_among, listed, repeated
from oncokit.io.table import Matrix, Table


@dataclass(frozen=True, eq=False)
class Dataset:
    """annotations: a row for each sample, in the table's order.
    lineages: the taxonomy of features that are named otherwise, such as OTUs.
    aliases: other spellings of all the sample ids, for metadata that uses one of those.
    kind: set where files of one sample each are merged with others of the same kind.
    detected_only: whether a feature that the file does not list is zero.
    files: for a folder, the files that were merged.
    """

    source: str
    table: Table
    annotations: pd.DataFrame | None = None
    lineages: Mapping[str, str] = field(default_factory=dict)
    aliases: Sequence[tuple[str, ...]] = ()
    notes: Sequence[str] = ()
    kind: str = ""
    detected_only: bool = False
    files: Sequence["Dataset"] = ()

    def as_metadata(self) -> FrameSheet:
        if self.annotations is None or self.annotations.columns.empty:
            raise DataError(f"{self.source} holds no sample annotations, so it is not metadata.")
        index = pd.Index(self.table.samples, name="sample")
        return FrameSheet.of(self.annotations.set_axis(index), self.source)


@dataclass(frozen=True, eq=False)
class Taxonomy:
    """A file that gives the lineage of each feature of another."""

    source: str
    lineages: Mapping[str, str]


def table_of(source: str, samples: Sequence[str], features: Sequence[str], values: Matrix) -> Table:
    """A table whose faults are reported against its file."""
    try:
        return Table(source, tuple(samples), tuple(features), values)
    except DataError:
        for what, names in (("sample id", samples), ("feature name", features)):
            if twice := repeated(names):
                remedy = dates_among(twice) or "Add the repeats up, or give each a name of its own."
                raise DataError(
                    f"{source}: the {what} {listed(twice)} occurs more than once. {remedy}"
                ) from None
        raise

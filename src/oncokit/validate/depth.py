"""How much was measured in each sample, and which samples hold almost nothing."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncokit.compute.arrays import is_sparse, namespace, to_host
from oncokit.errors import DataError
from oncokit.io.annotations import column_of
from oncokit.io.cohort import Cohort
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Table

ENOUGH = 100_000  # reads, but kept between these shares of the median depth:
NEAR_EMPTY = 0.01, 0.05
NEAR_BARE = 0.1  # of the median number of features detected


@dataclass(frozen=True, eq=False)
class Amounts:
    """Per sample, by name: `depths` (NaN where unknown), and numbers of features `detected`.

    Without `counts`, they come from values for which a small total or a zero is no sign of failure.
    """

    samples: tuple[str, ...]
    depths: dict[str, np.ndarray]
    detected: dict[str, np.ndarray]
    counts: bool = True

    @classmethod
    def of(
        cls, cohort: Cohort, column: str | None, known: np.ndarray | None = None,
        *, counts: bool = True,
    ) -> "Amounts":  # fmt: skip
        """Depth is `column`, or else `known`, or else the total of each table of counts."""
        if column is not None:
            return cls(cohort.samples, {"depth": _numbers(cohort, column)}, {})
        if known is not None:
            return cls(cohort.samples, {"depth": np.asarray(known, dtype=np.float64)}, {})
        depths, detected = {}, {}
        for table in cohort.tables:
            where = f" in {table.name}" * (len(cohort.tables) > 1)
            if ((cells := stored_cells(table)) < 0).any():
                continue
            found = to_host((table.values > 0).sum(axis=1))
            detected[f"number of features detected{where}"] = found
            if not (cells > namespace(cells).floor(cells)).any() and (cells > 1).any():
                depths[f"depth{where}"] = _totals(table)
        return cls(cohort.samples, depths, detected, counts)

    @property
    def medians(self) -> dict[str, float]:
        return {name: float(np.nanmedian(v)) for name, v in (self.depths | self.detected).items()}

    def near_empty(self, typical: Mapping[str, float] | None = None) -> dict[str, np.ndarray]:
        """A mask for each reason that applies. `typical` medians, from training, come first."""
        if not self.counts:
            return {}
        medians = self.medians | dict(typical or {})
        limits = {name: NEAR_BARE * medians[name] for name in self.detected} | {
            name: np.clip(ENOUGH, *np.multiply(NEAR_EMPTY, medians[name])) for name in self.depths
        }
        masks = {
            f"a {name} under {np.ceil(limits[name]):,.0f} (the median is {medians[name]:,.0f})": (
                values < limits[name]
            )
            for name, values in (self.depths | self.detected).items()
        }
        return {reason: mask for reason, mask in masks.items() if mask.any()}

    def flagged(self, typical: Mapping[str, float] | None = None) -> np.ndarray:
        """Which samples are nearly empty."""
        return np.any([np.zeros(len(self.samples)), *self.near_empty(typical).values()], axis=0)

    def warnings(
        self, typical: Mapping[str, float] | None = None, what: str = "score"
    ) -> list[str]:
        if not (masks := self.near_empty(typical)):
            return []
        names = np.array(self.samples, dtype=object)[self.flagged(typical)]
        return [
            f"{counted(len(names), 'sample')} {'is' if len(names) == 1 else 'are'} nearly empty, "
            f"with {' or '.join(masks)}: {listed(names, 4)}. Such a sample's {what} means "
            "little; consider leaving it out."
        ]


def stored_cells(table: Table) -> np.ndarray:
    """Every value, or of a sparse table those that are not zero."""
    return table.values.data if is_sparse(table.values) else table.values


def _totals(table: Table) -> np.ndarray:
    """Each sample's sum over what was measured."""
    values = table.values
    if not is_sparse(values):
        return to_host(namespace(values).nansum(values, axis=1))
    rows = np.repeat(np.arange(values.shape[0]), np.diff(values.indptr))
    return np.bincount(rows, np.nan_to_num(values.data), values.shape[0])


def _numbers(cohort: Cohort, name: str) -> np.ndarray:
    cells = column_of(cohort.annotations, name)
    # A depth is a whole number, so a separator before each three digits groups thousands.
    grouped = cells.str.fullmatch(r"\d{1,3}(([, ']\d{3})+|(\.\d{3}){2,})", na=False)
    plain = cells.mask(grouped, cells.str.replace(r"\D", "", regex=True))
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    bad = cells.notna().to_numpy() & ~(np.isfinite(numbers) & (numbers >= 0))
    if bad.any():
        raise DataError(
            f"--depth {name}: sample '{cells.index[bad][0]}' has '{cells[bad].iloc[0]}', which is "
            "not a number of reads. Correct it, or leave the cell empty."
        )
    if np.isnan(numbers).all():
        raise DataError(f"No sample has a value in '{name}'. Check --depth and the metadata.")
    return numbers

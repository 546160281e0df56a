"""From read counts to standardised profiles: what every miRNA model starts with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.errors import DataError, UsageError
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Table, check_counts
from oncokit.learn.imputation import Donors

MOST_ABSENT = 0.2  # of the samples, for a miRNA to be kept
MOST_UNMEASURED = 0.9  # of any one class
MOST_VALUES = 500_000_000  # samples × miRNAs
_HIGHEST_LOG = 45


def check_zeros(zeros: str) -> None:
    if zeros not in ("keep", "missing"):
        raise UsageError(f"--zeros is 'keep' or 'missing', not '{zeros}'.")


def on_log_scale(values: np.ndarray) -> np.ndarray:
    """Which samples hold logarithms: small numbers, not whole, and with no dominant miRNA."""
    logged = np.fmax.reduce(values, axis=1) <= _HIGHEST_LOG
    rows = np.nan_to_num(values[logged])
    totals = rows.sum(axis=1)
    shares = np.isclose(totals, 1, rtol=0.01) | np.isclose(totals, 100, rtol=0.01)
    even = rows.max(axis=1) * (rows > 0).sum(axis=1) < 15 * totals
    fractional = (rows != np.rint(rows)).any(axis=1)
    logged[logged] = fractional & ((rows < 0).any(axis=1) | (even & ~shares))
    return logged


def is_log_rpm(values: np.ndarray) -> np.ndarray:
    """Which samples are already log2(reads per million + 1), as UCSC Xena publishes them."""
    totals = np.nansum(np.exp2(np.minimum(values, _HIGHEST_LOG)) - 1, axis=1)
    return np.isclose(totals, 1e6, rtol=0.03) & ~(values < 0).any(axis=1)


def to_log_rpm(counts: np.ndarray) -> np.ndarray:
    values = counts.astype(np.float32)
    totals = np.sum(counts, axis=1, keepdims=True, where=counts > 0)
    values *= (1e6 / totals).astype(np.float32)
    values += 1
    return np.log2(values, out=values)


def log_rpm(table: Table) -> np.ndarray:
    """log2(reads per million + 1) in float32, with NaN where nothing was measured.

    Each sample is scaled by itself, so this may come before any split.
    """
    if len(table.samples) * len(table.features) > MOST_VALUES:
        raise DataError(
            f"{table!r} is past the limit of {MOST_VALUES:,} values. Narrow it with --features."
        )
    counts = table.dense()
    logged = on_log_scale(counts)
    if logged.any():
        if len(foreign := np.flatnonzero(logged)[~is_log_rpm(counts[logged])]):
            raise DataError(
                f"Table '{table.name}' seems to hold logarithms in "
                f"{counted(len(foreign), 'sample')}: "
                f"{listed((table.samples[i] for i in foreign), 3)}. Training needs read counts, "
                "reads per million, or log2(reads per million + 1)."
            )
        counts = counts.copy()
        counts[logged] = np.exp2(counts[logged]) - 1
    check_counts(table)
    return to_log_rpm(counts)


@dataclass(frozen=True, eq=False)
class Preparation:
    """A training set's filter, donors for imputation, and scaling.

    kept: column numbers, on the host. profiles: (training samples, kept) on the log scale, with
    their `gaps` imputed.
    """

    kept: np.ndarray
    profiles: Array
    gaps: Array
    mean: Array
    scale: Array
    zeros_missing: bool

    @cached_property
    def _donors(self) -> Donors:
        xp = namespace(self.profiles)
        return Donors(xp.where(self.gaps, np.float32("nan"), self.profiles), precise=True)

    def standardised(self, values: Array) -> Array:
        return (values - self.mean) / self.scale

    def completed(self, values: Array) -> Array:
        """Values of the kept miRNAs, imputed and standardised."""
        xp = namespace(values)
        if self.zeros_missing:
            values = xp.where(values == 0, np.float32("nan"), values)
        return self.standardised(self._donors.fill(values) if xp.isnan(values).any() else values)

    def transform(self, values: Array) -> Array:
        """`completed`, for values that have all of the training table's columns."""
        xp = namespace(values)
        return self.completed(xp.take(values, xp.asarray(self.kept), axis=1))

    def arrays(self) -> dict[str, np.ndarray]:
        names = ("kept", "profiles", "gaps", "mean", "scale", "zeros_missing")
        return {f"mirna_{name}": to_host(getattr(self, name)) for name in names}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Preparation":
        names = ("kept", "profiles", "gaps", "mean", "scale")
        kept, profiles, gaps, mean, scale = (arrays[f"mirna_{name}"] for name in names)
        return cls(kept, profiles, gaps, mean, scale, bool(arrays["mirna_zeros_missing"]))


def usable(values: Array, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which miRNAs are detected widely enough, and which of those a class leaves unmeasured."""
    xp = namespace(values)
    absent = len(values) - to_host((values > 0).sum(axis=0, dtype=np.int32))
    detected = absent <= MOST_ABSENT * len(values) + 1e-9
    telling = np.zeros_like(detected)
    doubtful = np.flatnonzero(detected & to_host(xp.isnan(values.sum(axis=0))))
    if len(doubtful):
        members = labels == np.unique(labels)[:, None]
        gaps = xp.isnan(values[:, xp.asarray(doubtful)]).astype(np.float32)
        counts = to_host(xp.asarray(members.astype(np.float32)) @ gaps)
        telling[doubtful] = (counts >= MOST_UNMEASURED * members.sum(axis=1)[:, None]).any(axis=0)
    return detected, telling


def prepare(
    values: Array, labels: np.ndarray, *, zeros: str = "keep", threads: int = 1
) -> tuple[Preparation, Array]:
    """Learn from training rows of `log_rpm`, and return those rows standardised.

    A miRNA that a class in `labels` leaves unmeasured is dropped: its gaps would name the class.
    """
    check_zeros(zeros)
    xp = namespace(values)
    detected, telling = usable(values, labels)
    kept = np.flatnonzero(detected & ~telling)
    if not len(kept):
        raise DataError(
            f"No miRNA is both above zero in {1 - MOST_ABSENT:.0%} of the training samples and "
            "measured in every class. Leave out samples that are nearly empty, or from another "
            "platform, with --where."
        )
    profiles = xp.take(values, xp.asarray(kept), axis=1)
    if zeros == "missing":
        profiles = xp.where(profiles == 0, np.float32("nan"), profiles)
    gaps = xp.isnan(profiles)
    if gaps.any():
        profiles = Donors(profiles).fill(profiles, threads=threads)
    mean = profiles.mean(axis=0, dtype=np.float64).astype(np.float32)
    x = profiles - mean
    scale = xp.sqrt((x * x).mean(axis=0, dtype=np.float64))
    scale = xp.where(scale > 1e-4, scale, 1).astype(np.float32)
    x /= scale
    return Preparation(kept, profiles, gaps, mean, scale, zeros == "missing"), x

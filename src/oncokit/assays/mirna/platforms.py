"""Profiles from another platform, put on the training set's scale one sample at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncokit.assays.mirna.expression import Preparation, is_log_rpm, on_log_scale
from oncokit.assays.mirna.names import match, mostly_mirnas, sister_loci, strangers, without_locus
from oncokit.errors import DataError, UsageError
from oncokit.io.model import Model
from oncokit.io.spelling import counted, listed
from oncokit.io.table import Table, check_counts
from oncokit.report.scoring import check_absent

SMALLEST_COHORT = 30
_REFUSE, _WARN = 0.5, 0.2  # shares of the model's miRNAs that are not measured
_WHOLE = 0.9  # of a typical sample's reads; with less, a total is no measure of depth


@dataclass(frozen=True, eq=False)
class Profiles:
    """(samples, kept miRNAs): `values` on the training scale with NaN, and `x` standardised.

    `ranked` marks the samples that were put on that scale by rank.
    """

    values: np.ndarray
    x: np.ndarray
    ranked: np.ndarray
    notes: list[str]
    warnings: list[str]

    @property
    def measured(self) -> np.ndarray:
        return ~np.isnan(self.values)


def only_mirnas(table: Table, known: Sequence[str] = ()) -> tuple[Table, list[str]]:
    """The table without the columns that are neither miRNAs nor `known` to a model, and a note.

    Where training's names are not mostly those of miRNAs, nothing tells which to leave out.
    """
    others = sorted(set(strangers(table.features)).difference(known))
    if not (0 < len(others) < len(table.features) and mostly_mirnas(known or table.features)):
        return table, []
    note = f"Left out {counted(len(others), 'feature')} not named as a miRNA: {listed(others, 4)}."
    return table.take(columns=~np.isin(table.features, others)), [note]


def read_profiles(
    model: Model, preparation: Preparation, table: Table, scale: str | None = None,
    *, absent: str = "unmeasured", used: np.ndarray | None = None,
) -> Profiles:  # fmt: skip
    """`used` are those of the model's kept miRNAs that it reads, if not all.

    `scale` is "counts" or "log"; by default each sample's values tell.
    """
    if scale not in (None, "auto", "counts", "log"):
        raise UsageError(f"--scale is auto, counts or log, not '{scale}'.")
    check_absent(absent)
    names = model.details["features"]
    table, notes = only_mirnas(table, model.details["table"])
    used = np.arange(len(names)) if used is None else used
    given = table.dense()
    told = scale in ("counts", "log")
    logged = np.full(len(given), scale == "log") if told else on_log_scale(given)
    check_counts(table.take(~logged) if logged.any() else table)
    amounts, ranked = given, logged.copy()
    if logged.any():
        ranked[logged] = ~is_log_rpm(given[logged])
        amounts = given.copy()
        amounts[logged] = np.exp2(given[logged].clip(-500, 500)) - ~ranked[logged, None]
    typical = np.exp2(preparation.mean.astype(np.float64))
    pairs = np.array(match(tuple(names), table.features), np.int64).reshape(-1, 2)
    listed_here = np.isin(np.arange(len(names)), pairs[:, 0])
    _check_coverage(names, used, listed_here, table)
    own = _gathered(amounts, pairs, typical)
    if absent == "zero":
        own[:, ~listed_here] = 0
    measured = ~np.isnan(own)
    lost = 1 - measured[:, used].mean(axis=1)
    if lost.max() > _REFUSE:
        raise DataError(
            f"Sample '{table.samples[lost.argmax()]}' has no value for {lost.max():.0%} of the "
            "model's miRNAs, so it cannot be scored. If empty cells mean zero, write 0 in them."
        )
    if (moved := _reallocated(names, own, preparation) & ~ranked).any():
        mature, codes = np.unique([*map(without_locus, table.features)], return_inverse=True)
        pooled = np.unique([(i, codes[j]) for i, j in pairs.tolist()], axis=0)
        everything = np.stack([codes, np.arange(len(codes))], axis=1)
        summed = _gathered(amounts[moved], everything, np.ones(len(mature)))
        own[moved] = np.where(listed_here, _gathered(summed, pooled, typical), own[moved])
    values = np.log2(own * (1e6 / np.nansum(amounts, axis=1, keepdims=True)) + 1)
    # A table that lacks abundant miRNAs inflates all the others' shares.
    ranked |= measured @ typical < _WHOLE * typical.sum()
    values[ranked] = _by_rank(own[ranked], preparation.profiles)
    values = values.astype(np.float32)
    shared = np.isin(np.arange(len(names)), pairs[np.bincount(pairs[:, 1])[pairs[:, 1]] > 1, 0])
    loci = np.isin(np.arange(len(names)), sister_loci(names))
    _reshare(names, values, measured & (shared | moved[:, None] & loci), preparation)
    if respelled := [(i, j) for i, j in pairs.tolist() if names[i] != table.features[j]]:
        i, j = respelled[0]
        notes.append(
            f"Matched {counted(len({i for i, _ in respelled}), 'miRNA')} under another name, such "
            f"as '{table.features[j]}' to '{names[i]}'."
        )
    if moved.any():
        notes.append(
            f"In {counted(int(moved.sum()), 'sample')}, reads that fit several loci were shared "
            "out unlike the training set's. They were pooled, and shared out as in the nearest "
            "training samples."
        )
    if ranked.any():
        notes.append(
            f"Put {counted(int(ranked.sum()), 'sample')} on the training set's scale by the ranks "
            "of their miRNAs, as they are on a log scale or lack abundant miRNAs."
        )
    if absent == "zero" and not listed_here.all():
        notes.append(f"Took {counted(int((~listed_here).sum()), 'unlisted miRNA')} as zero.")
    warnings: list[str] = []
    if lost.any():
        (warnings if lost.max() > _WARN else notes).append(
            f"Imputed up to {lost.max() * len(used):,.0f} of the model's {len(used):,} miRNAs in a "
            "sample, where they were not measured, from its nearest training samples."
        )
    return Profiles(values, preparation.completed(values), ranked, notes, warnings)


def _check_coverage(
    names: Sequence[str], used: np.ndarray, found: np.ndarray, table: Table
) -> None:
    if len(lacking := used[~found[used]]) > _REFUSE * len(used):
        raise DataError(
            f"Table '{table.name}' lacks {len(lacking):,} of the model's {len(used):,} miRNAs, "
            f"such as {listed((names[i] for i in lacking), 3)}; it has "
            f"{listed(table.features, 3)}. If those are probes or accessions, rename them with "
            "--feature-map."
        )


def _gathered(amounts: np.ndarray, pairs: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Arms add up to their precursor; precursors share a mature miRNA as they do in training."""
    ours, theirs = pairs[np.argsort(pairs[:, 0], kind="stable")].T
    shares = typical[ours] / np.bincount(theirs, typical[ours])[theirs]
    parts = amounts[:, theirs] * shares
    found, first = np.unique(ours, return_index=True)
    own = np.full((len(amounts), len(typical)), np.nan)
    seen = np.logical_or.reduceat(~np.isnan(parts), first, axis=1)
    own[:, found] = np.where(seen, np.add.reduceat(np.nan_to_num(parts), first, axis=1), np.nan)
    return own


def _reallocated(names: Sequence[str], own: np.ndarray, preparation: Preparation) -> np.ndarray:
    """Which samples' pipeline splits reads among a miRNA's loci in another way.

    GDC's splits them evenly, and that of TCGA's first releases gave nearly all to one locus.
    """
    one, other = np.array(sister_loci(names), np.int64).reshape(-1, 2).T
    usual = preparation.profiles[:, one] - preparation.profiles[:, other]
    ratios = np.log2(np.where(own[:, one] * own[:, other] > 0, own[:, one], np.nan) / own[:, other])
    far = np.abs(ratios - usual.mean(axis=0)) > np.maximum(5 * usual.std(axis=0), 3)
    return far.sum(axis=1) >= 3


def _reshare(
    names: Sequence[str], values: np.ndarray, shared: np.ndarray, preparation: Preparation
) -> None:
    """Split the `shared` loci's totals as the nearest training samples do, in place.

    A pipeline's split depends on the cancer, so the mean split would be a sign of no cancer at all.
    """
    rows, columns = np.flatnonzero(shared.any(axis=1)), np.flatnonzero(shared.any(axis=0))
    if not len(rows):
        return
    block, matures = np.ix_(rows, columns), np.array([*map(without_locus, names)])[columns]
    near = preparation.completed(np.where(shared[rows], np.float32("nan"), values[rows]))
    weights = np.exp2(near * preparation.scale + preparation.mean, dtype=float)[:, columns]
    own, sisters = shared[block], matures[:, None] == matures
    totals = np.where(own, np.exp2(values[block], dtype=float) - 1, 0) @ sisters
    amounts = totals * weights / np.maximum((own * weights) @ sisters, weights)
    values[block] = np.where(own, np.log2(amounts + 1), values[block])


def _by_rank(own: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Each value becomes the mean training value of its rank, among the miRNAs measured."""
    reference = training[:: -(-len(training) // 500)]
    ladders: dict[bytes, np.ndarray] = {}
    out = np.full(own.shape, np.nan)
    for row, mapped in zip(own, out, strict=True):
        measured = ~np.isnan(row)
        if (key := measured.tobytes()) not in ladders:
            ladders[key] = np.sort(reference[:, measured], axis=1).mean(axis=0, dtype=np.float64)
        _, ties, sizes = np.unique(row[measured], return_inverse=True, return_counts=True)
        mapped[measured] = (np.add.reduceat(ladders[key], np.cumsum(sizes) - sizes) / sizes)[ties]
    return out


def within_cohort(profiles: Profiles, preparation: Preparation) -> np.ndarray:
    """The paper's way: standardise each miRNA over the new cohort itself, then impute."""
    values = profiles.values
    if len(values) < SMALLEST_COHORT:
        raise UsageError(
            f"--standardise cohort needs {SMALLEST_COHORT} samples or more, of mixed cancers, and "
            f"there are {len(values)}. Leave it out, and each sample is scored by itself."
        )
    enough = profiles.measured.sum(axis=0) >= SMALLEST_COHORT // 2
    seen = values[:, enough].astype(np.float64)
    z = np.full(values.shape, np.nan)
    z[:, enough] = (seen - np.nanmean(seen, axis=0)) / np.maximum(np.nanstd(seen, axis=0), 1e-4)
    return preparation.completed((z * preparation.scale + preparation.mean).astype(np.float32))

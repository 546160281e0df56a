"""What `describe` measures in one table: diversity, ordination, and each feature's difference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from oncokit.assays.microbiome.candidates import TWOFOLD
from oncokit.assays.microbiome.contrast import Contrast
from oncokit.assays.microbiome.profiles import proportions
from oncokit.assays.microbiome.transforms import Profiles
from oncokit.compute.arrays import Array, to_host
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.stats import lefse, ordination

ALPHA = 0.05
_TILE_VALUES = {"cpu": 1 << 19, "gpu": 1 << 25}
_DRAWS_AT_ONCE = 5
_THREADS_PAY_FROM = 100_000  # values


@dataclass(frozen=True, eq=False)
class Community:
    """One table, and how it is to be compared."""

    profiles: Profiles
    contrast: Contrast
    distance: str
    permutations: int
    seed: int

    @property
    def is_composition(self) -> bool:
        return self.profiles.transform == "clr"

    @cached_property
    def shares(self) -> sparse.csr_array:
        shares = proportions(self.profiles.tables[0])
        shares.eliminate_zeros()
        return shares

    @cached_property
    def shares_by_feature(self) -> sparse.csr_array:
        return sparse.csr_array(self.shares.T)

    def tiles(self, device: str) -> list[range]:
        features = self.profiles.features
        width = max(_TILE_VALUES[device.partition("+")[0]] // len(self.contrast.units), 16)
        width = -(-features // -(-features // width))  # as many tiles, of equal width
        return [range(low, min(low + width, features)) for low in range(0, features, width)]

    def transformed(self, features: range | np.ndarray, site: Site) -> tuple[Array, Array]:
        """The values, (features, samples), and what stands in for a zero."""
        xp, everyone = site.xp, site.xp.arange(len(self.contrast.units))[None]

        def learn() -> tuple[Array, Array]:
            data = self.profiles.on(xp)
            replacement = data.learn(xp.ones(everyone.shape))
            return data.log_ratios(replacement, xp.full((1, 1), -1)), replacement.delta

        ratios, delta = site.load(("described", self.profiles.token), learn)
        return ratios.dense(xp.asarray(np.asarray(features)[None]), everyone)[0], delta

    def abundances(self, features: range | np.ndarray, site: Site) -> Array:
        """Relative abundances, (features, samples)."""
        rows = site.load(("shares", self.profiles.token), lambda: self.shares_by_feature)
        return site.xp.asarray(rows[np.asarray(features)].toarray())


def least_difference(transform: str) -> float:
    """Twofold, which only logarithms can tell."""
    return 0.0 if transform == "none" else TWOFOLD


def diversity(shares: sparse.csr_array) -> dict[str, np.ndarray]:
    """Each sample's indices. Shannon's is in nats, and a single feature counts as even."""
    richness, starts = np.diff(shares.indptr), shares.indptr[:-1]
    shannon = np.abs(np.add.reduceat(shares.data * np.log(shares.data), starts))
    return {
        "richness": richness,
        "shannon": shannon,
        "inverse_simpson": 1 / np.add.reduceat(shares.data**2, starts),
        "pielou": np.where(richness > 1, shannon / np.log(np.maximum(richness, 2)), 1.0),
    }


def ordinate(community: Community, _: None, site: Site) -> Arrays:
    """Principal coordinates of the samples, and PERMANOVA of the units."""
    contrast, tiles = community.contrast, community.tiles(site.device)
    samples = len(contrast.units)
    threads = site.threads if samples * community.profiles.features > _THREADS_PAY_FROM else 1
    if community.distance == "bray-curtis":
        squares = ordination.bray_curtis(community.shares, site.xp, threads) ** 2
    elif community.distance == "jaccard":
        squares = ordination.jaccard(community.abundances(tile, site) for tile in tiles) ** 2
    else:
        squares = ordination.squared_euclidean(community.transformed(t, site)[0] for t in tiles)
    products = ordination.gower(squares)
    points, shown = ordination.principal_coordinates(products)
    test = ordination.permanova(
        contrast.averaged(contrast.averaged(products).T).T, contrast.labels, contrast.blocks,
        community.permutations, community.seed, site.threads if samples > 100 else 1,
    )  # fmt: skip
    statistics = np.array([np.nan if test.f is None else test.f, test.r2, test.p])
    return {"points": points, "shown": shown, "permanova": statistics}


def compare_features(community: Community, features: range, site: Site) -> Arrays:
    xp, contrast = site.xp, community.contrast
    values, delta = community.transformed(features, site)
    values = contrast.averaged(values)
    test = contrast.test(values)
    level = contrast.centred(values) if contrast.blocks.any() else values
    control, case = (
        _medians(level[:, xp.asarray(np.flatnonzero(contrast.labels == k))]) for k in (0, 1)
    )
    found = {
        "mean_difference": to_host(values @ xp.asarray(contrast.weights)),
        "median_difference": to_host(case - control),
        "auc": test.auc,
        "u": test.u,
        "p_value": test.p,
        "delta": to_host(delta[0]),
    }
    if community.is_composition:
        shares = community.abundances(features, site)
        cases = contrast.labels[contrast.units]
        averages = np.column_stack([cases / cases.sum(), (1 - cases) / (1 - cases).sum()])
        present = to_host((shares > 0).astype(np.float64) @ xp.asarray(averages)).round(12)
        shares = contrast.averaged(shares)
        found |= {
            "prevalence_case": present[:, 0],
            "prevalence_control": present[:, 1],
            "abundance_difference": to_host(shares @ xp.asarray(contrast.weights)),
            # In single precision, equal proportions tie however their totals were rounded.
            "abundance_p_value": contrast.test(shares.astype(np.float32), continuity=False).p,
        }
    return found


def _medians(values: Array) -> Array:
    """Sorting is vectorised, and so several times quicker than NumPy's median."""
    values, middle = values.copy(order="C"), values.shape[1] // 2
    values.sort(axis=1)
    return (values[:, middle] + values[:, values.shape[1] - 1 - middle]) / 2


@dataclass(frozen=True, eq=False)
class _Discriminant:
    values: np.ndarray  # (units, features)
    labels: np.ndarray
    times: np.ndarray  # (draws, units)


def lda_scores(community: Community, features: np.ndarray, runner: Runner) -> np.ndarray:
    """LEfSe's scores of the features that passed its rank test."""
    if not len(features):
        return np.empty(0)
    contrast, seed = community.contrast, community.seed
    values = lefse.SCALE * contrast.averaged(community.shares_by_feature[features].toarray())
    values = lefse.jittered(np.ascontiguousarray(values.T), contrast.labels, seed)
    if contrast.blocks.any():
        values = np.ascontiguousarray(contrast.centred(values.T).T)
    step = _DRAWS_AT_ONCE if values.size > _THREADS_PAY_FROM else lefse.DRAWS
    tasks = [range(low, low + step) for low in range(0, lefse.DRAWS, step)]
    shared = _Discriminant(values, contrast.labels, lefse.draws(contrast.labels, seed))
    parts = runner.map("LEfSe", _effects, shared, tasks, needs=4 * values.nbytes)
    return lefse.score(np.concatenate([part["effects"] for part in parts]))


def _effects(shared: _Discriminant, draws: range, site: Site) -> Arrays:
    values, labels = site.xp.asarray(shared.values), shared.labels
    times = shared.times[draws.start : draws.stop]
    return {"effects": np.stack([lefse.effect(values, labels, each) for each in times])}


def feature_values(community: Community, features: np.ndarray, site: Site) -> Arrays:
    """For the heat map: (features, units), less the level of each feature in each block."""
    contrast = community.contrast
    values = contrast.centred(contrast.averaged(community.transformed(features, site)[0]))
    return {"values": to_host(values - values.mean(axis=1, keepdims=True))}

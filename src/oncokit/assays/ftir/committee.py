"""Each class's committee of metrics: how it is chosen and weighted, and how it votes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from oncokit.assays.ftir import metrics
from oncokit.assays.ftir.metrics import Half, Moments
from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.compute.site import Arrays
from oncokit.errors import UsageError
from oncokit.validate.splits import Design, Fold, Scheme

MOST_MEMBERS = 200
PARTS = ("pairs", "weights", "offset", "centre", "sharpness")
_LEADERS = 48  # per class, rescored exactly
_SCREENED = 1024  # spectra of each class and half, at the least, on which every metric is tried
_PARTNERS = 256  # wavenumbers whose best metric may join a committee
_VOTERS = 2048  # spectra of each class and half that weigh the votes
_RIDGE = 0.01
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Voting:
    """`vote` is "fitted" (chosen and weighted by least squares) or "equal" (the top metrics)."""

    members: int = 24
    vote: str = "fitted"

    def __post_init__(self) -> None:
        if not 1 <= self.members <= MOST_MEMBERS:
            raise UsageError(f"--members takes 1 to {MOST_MEMBERS}, not {self.members}.")
        if self.vote not in ("fitted", "equal"):
            raise UsageError(f"--vote is 'fitted' or 'equal', not '{self.vote}'.")


def probabilities(committees: Mapping[str, Array], logs: Array, threads: int = 1) -> Array:
    """(classes, spectra): each committee's probability over the sum of all."""
    xp = namespace(logs)
    pairs, weights, offset, centre, sharpness = (committees[name] for name in PARTS)
    owner = xp.arange(len(weights), dtype=np.int32)
    found = metrics.weighted_votes(logs, pairs, owner, weights, centre, sharpness, threads)
    found += offset[:, None]
    xp.maximum(found, _LEAST_PROBABILITY, out=found)
    found /= found.sum(axis=0)
    return found


def halves(fold: Fold, labels: np.ndarray) -> np.ndarray:
    """(2, training spectra) masks that keep groups whole, and have every class in both.

    A class that whole groups cannot put on both sides is divided by itself: by group if it has
    several, else by spectrum.
    """
    side = _sides(labels, fold.groups, fold.seed)
    masks = np.stack([~side, side])
    for k in range(labels.max() + 1):
        own = np.flatnonzero(labels == k)
        if len(own) == 1:
            masks[:, own] = True
        elif side[own].all() or not side[own].any():
            units = fold.groups[own] if np.ptp(fold.groups[own]) else own
            masks[1, own] = _sides(np.zeros_like(own), units, fold.seed)
            masks[0, own] = ~masks[1, own]
    return masks


def _sides(labels: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    codes = np.unique(groups, return_inverse=True)[1]
    return Design(labels, codes, Scheme(2), seed).assignment[0] == 1


def by_class(values: Array, columns: np.ndarray, labels: np.ndarray) -> tuple[Array, np.ndarray]:
    """These columns sorted by their labels, and where each class starts and ends."""
    order = namespace(values).asarray(columns[np.argsort(labels, stable=True)])
    return values.take(order, axis=1), np.append(0, np.bincount(labels).cumsum())


def divide(logs: Array, fold: Fold, labels: np.ndarray) -> tuple[Half, Half]:
    """Copies of the training spectra's halves, each with the other's densities to score it.

    logs: (bands, all spectra); labels: the fold's, as codes with none unused.
    """
    parts = [by_class(logs, fold.train[mask], labels[mask]) for mask in halves(fold, labels)]
    first, second = (Moments.of(*part) for part in parts)
    return Half(*parts[0], second), Half(*parts[1], first)


def fit(both: Sequence[Half], voting: Voting, seed: int, threads: int) -> Arrays:
    """The committees (`PARTS`), and the ranking, by the halves' mean AUC, that led to them."""
    xp, bands = namespace(both[0].logs), len(both[0].logs)
    pairs, count = metrics.all_pairs(bands), max(_LEADERS, voting.members)
    auc, margin = _screen(both, pairs, count, np.random.default_rng(seed), threads)

    def merit() -> np.ndarray:  # where many metrics are perfect, the widest margin leads
        return auc + 1e-9 * margin

    rows = np.arange(len(auc))[:, None]
    leaders = _best(merit(), count)
    auc[rows, leaders] = np.mean([metrics.exact_auc(h, pairs[leaders], threads) for h in both], 0)
    leaders = leaders[rows, _best(merit()[rows, leaders], leaders.shape[1])]
    if voting.vote == "equal":
        seats = leaders[:, : voting.members]
        weights, offset = np.full(seats.shape, 1 / seats.shape[1]), np.zeros(len(auc))
    else:
        candidates = np.hstack([leaders[:, :16], _best_partners(merit(), pairs, bands)])
        chosen, weights, offset = weigh(both, pairs[candidates], voting.members, threads)
        seats = candidates[rows, chosen]
    members = pairs[seats.ravel()]
    centre, sharpness = map(to_host, (both[1].judge + both[0].judge).densities(xp.asarray(members)))
    return {
        "pairs": members, "centre": centre, "sharpness": sharpness,
        "weights": weights.astype(np.float32), "offset": offset.astype(np.float32),
        "auc": auc, "leaders": leaders, "seats": seats,
    }  # fmt: skip


def _screen(
    both: Sequence[Half], pairs: np.ndarray, count: int, draw: np.random.Generator, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """AUCs and margins from histograms, (classes, pairs).

    Large classes are sampled at first. Every metric that could still be among a class's best
    `count` is then scored on all the spectra.
    """

    def scores(samples: Sequence[tuple[Half, Any]], among: np.ndarray) -> list[np.ndarray]:
        listed = namespace(both[0].logs).asarray(among)
        found = [metrics.screen(half, listed, threads, copies) for half, copies in samples]
        return [to_host(a + b).T / 2 for a, b in zip(*found, strict=True)]

    samples = [_sample(half, draw) for half in both]
    auc, margin = scores(samples, pairs)
    if any(copies.max() > 1 for _, copies in samples):
        # An AUC's variance is at most A(1 - A) over the smaller sample's size.
        error = np.sqrt((np.abs(auc * (1 - auc)) + 1 / _SCREENED) / (2 * _SCREENED))
        bar = np.take_along_axis(auc, _best(auc, count)[:, -1:], axis=1)
        close = np.flatnonzero((auc + 3 * error >= bar).any(axis=0))
        auc[:, close], margin[:, close] = scores([(half, None) for half in both], pairs[close])
    return auc, margin


def _sample(half: Half, draw: np.random.Generator) -> tuple[Half, np.ndarray]:
    """One in so many of each class's spectra, and those numbers."""
    sizes = np.diff(half.bounds)
    copies = np.maximum(sizes // _SCREENED, 1)
    drawn = [draw.choice(n, n // k, replace=False) for n, k in zip(sizes, copies, strict=True)]
    columns = np.sort(np.concatenate(drawn) + np.repeat(half.bounds[:-1], sizes // copies))
    return half.take(columns), copies


def _best(merit: np.ndarray, count: int) -> np.ndarray:
    """The positions of each row's highest values, best first."""
    count = min(count, merit.shape[1])
    top = np.sort(np.argpartition(-merit, count - 1, axis=1)[:, :count])
    order = np.argsort(-np.take_along_axis(merit, top, axis=1), stable=True)
    return np.take_along_axis(top, order, axis=1)


def _best_partners(merit: np.ndarray, pairs: np.ndarray, bands: int) -> np.ndarray:
    """Each wavenumber's best metric. The leaders alone are near copies of each other."""
    index = np.empty((bands, bands), np.intp)
    index[pairs[:, 0], pairs[:, 1]] = index[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
    others = index[~np.eye(bands, dtype=bool)].reshape(bands, -1)[:: -(-bands // _PARTNERS)]
    return others[np.arange(len(others)), merit[:, others].argmax(axis=2)]


def weigh(
    both: Sequence[Half], candidates: np.ndarray, members: int, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress membership of each class on its candidates' held-out votes, classes weighing alike.

    candidates: (classes, candidates, 2). Returns those chosen, their weights and the intercepts.
    """
    xp = namespace(both[0].logs)
    classes, count = candidates.shape[:2]
    thinned = [_thinned(half) for half in both]
    labels = np.concatenate([half.labels for half in thinned])
    share = 1 / (classes * np.bincount(labels)[labels])
    root, member = xp.asarray(np.sqrt(share), np.float32), xp.asarray(labels)
    pairs, grams, means = xp.asarray(candidates), [], []
    for k in range(classes):
        owner = xp.full(count, k, np.int32)
        table = xp.empty((count + 1, len(labels)), np.float32)
        edge = thinned[0].logs.shape[1]
        table[:-1, :edge] = metrics.votes(thinned[0], pairs[k], owner, threads)
        table[:-1, edge:] = metrics.votes(thinned[1], pairs[k], owner, threads)
        table[-1] = member == k
        means.append(table @ (root * root))
        table -= means[-1][:, None]
        table *= root
        grams.append(table @ table.T)
    mean = to_host(xp.stack(means)).astype(np.float64)
    chosen, weights = forward_selection(to_host(xp.stack(grams)).astype(np.float64), members)
    return chosen, weights, mean[:, -1] - (weights * np.take_along_axis(mean, chosen, 1)).sum(1)


def _thinned(half: Half) -> Half:
    spans = pairwise(half.bounds.tolist())
    columns = np.concatenate(
        [np.linspace(a, b - 1, min(b - a, _VOTERS)).round().astype(np.intp) for a, b in spans]
    )
    return half.take(columns)


def forward_selection(gram: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression that adds, one at a time, the column that lowers its loss most.

    gram: (problems, columns + 1, columns + 1), the covariances, with the target last. Returns the
    columns in order of entry and their coefficients, both (problems, most).
    """
    problems, count = len(gram), gram.shape[1] - 1
    rows, diagonal = np.arange(problems), np.arange(count)
    most = min(most, count)
    gram = gram.copy()
    gram[:, diagonal, diagonal] = gram[:, diagonal, diagonal] * (1 + _RIDGE) + 1e-9
    left, unexplained = gram[:, diagonal, diagonal], gram[:, -1, :-1].copy()
    factor = np.zeros((problems, most, count + 1))  # Cholesky's, pivoted by gain
    chosen = np.zeros((problems, most), np.intp)
    for step in range(most):
        gain = unexplained**2 / np.maximum(left, 1e-12)
        gain[rows[:, None], chosen[:, :step]] = -1
        # Gains that differ only by rounding, as those of a metric listed twice, go to the first.
        chosen[:, step] = best = (gain >= gain.max(1, keepdims=True) * (1 - 1e-3)).argmax(axis=1)
        known = (factor[rows, None, :, best] @ factor)[:, 0]
        factor[:, step] = new = (gram[rows, best] - known) / np.sqrt(left[rows, best])[:, None]
        left -= new[:, :-1] ** 2
        unexplained -= new[:, :-1] * new[:, -1:]
    triangle = np.take_along_axis(factor, chosen[:, None], axis=2)
    return chosen, np.linalg.solve(triangle, factor[:, :, -1:])[..., 0]

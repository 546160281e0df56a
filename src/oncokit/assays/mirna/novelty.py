"""How unlike the training set a profile is. Either of two measures withholds a diagnosis.

The distance to the nearest training sample finds a damaged or foreign profile; `validate.drift`
compares those residuals with the training set's own. It misses most unseen tissue, as tumours of
one type differ about as much as types do. So the second measure looks only along the directions
that tell the classes apart, and at angles, which a tumour's purity changes little.
"""

from collections.abc import Mapping

import numpy as np

from oncokit.validate import drift

WITHHELD = 0.03  # of new patients in the known classes, by the angle
FEWEST_CLASSES = 3  # two have one direction between them, and so no angle
# Another platform biases each miRNA in its own way, which moves even a typical sample away.
_PLATFORM_ALLOWANCE = 1.25
_RIDGE = 0.1  # of the mean variance within classes
_PARTS = 5
_PHANTOMS = 5  # typical samples, added to each class's own when its spread is judged
_MOST_ROWS = 1500
_MOST_PROBES = 2000  # in each part
_MOST_SCATTER = 5000
_BLOCK = 1 << 22


class Nearest:
    """training: (samples, miRNAs), standardised."""

    def __init__(self, training: np.ndarray) -> None:
        self.training = training
        self.squares = np.einsum("ij,ij->i", training, training)

    def search(self, x: np.ndarray, barred: np.ndarray | None = None) -> np.ndarray:
        """Each row's nearest training sample, of those that `barred` (x, training) allows."""
        found, size = np.empty(len(x), np.int64), max(_BLOCK // len(self.training), 1)
        for low in range(0, len(x), size):
            distances = (-2 * x[low : low + size]).astype(self.training.dtype) @ self.training.T
            distances += self.squares
            if barred is not None:
                distances[barred[low : low + size]] = np.inf
            found[low : low + size] = distances.argmin(axis=1)
        return found

    def residuals(self, x: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """x less its nearest training sample. Imputed values would make it look familiar."""
        found = x - self.training[self.search(x)]
        return found * measured / np.sqrt(measured.mean(axis=1, keepdims=True))


class Angles:
    """Training samples as directions from `centre`, in the space of `axes` (miRNAs, classes)."""

    def __init__(self, training: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> None:
        self.centre, self.axes = centre, axes
        self._nearest = Nearest(self._directions(training))

    def _directions(self, x: np.ndarray) -> np.ndarray:
        places = x @ self.axes - self.centre @ self.axes
        return places / np.maximum(np.linalg.norm(places, axis=1, keepdims=True), 1e-12)

    def gaps(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chord to the training sample at the least angle, and that sample's number."""
        directions = self._directions(x)
        nearest = self._nearest.search(directions)
        return np.linalg.norm(directions - self._nearest.training[nearest], axis=1), nearest


def discriminants(x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the classes' means, and Fisher's axes, scaled to unit variance within classes."""
    present, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = (codes == np.arange(len(present))[:, None]).astype(x.dtype) @ x / sizes[:, None]
    rows = slice(None, None, -(-len(x) // _MOST_SCATTER))
    within = x[rows] - means.astype(x.dtype)[codes[rows]]
    ridge = _RIDGE * max(np.einsum("ij,ij->", within, within, dtype=float) / x.shape[1], 1e-3)
    apart = (means - means.mean(axis=0)).T
    if x.shape[1] <= len(within):
        axes = np.linalg.solve(within.T @ within + ridge * np.eye(x.shape[1]), apart)
    else:  # Woodbury's identity
        gram = within @ within.T + ridge * np.eye(len(within))
        axes = (apart - within.T @ np.linalg.solve(gram, within @ apart)) / ridge
    spread, turn = np.linalg.eigh(apart.T @ axes)
    kept = spread > 1e-9 * spread[-1]
    return means.mean(axis=0), axes @ (turn[:, kept] * np.sqrt(len(within) / spread[kept]))


def reference(x: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """What a model keeps. Each limit comes from patients who were held out of its measure."""
    rows = slice(None, None, -(-len(x) // _MOST_ROWS))
    arrays = drift.reference(x[rows] - x[Nearest(x).search(x[rows], groups[rows, None] == groups)])
    if labels.max() + 1 < FEWEST_CLASSES:
        return arrays
    centre, axes = discriminants(x, labels)
    limits = _limits(x, labels, groups)
    return arrays | {"novelty_centre": centre, "novelty_axes": axes, "novelty_limits": limits}


def _limits(x: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each class, the widest gap at which a sample still counts as like its members."""
    _, first, codes = np.unique(groups, return_index=True, return_inverse=True)
    parts = (np.argsort(np.argsort(labels[first], kind="stable")) % _PARTS)[codes]
    found = []
    for part in np.unique(parts):
        rest, known = x[parts != part], labels[parts != part]
        held = np.flatnonzero(parts == part)
        held = held[:: -(-len(held) // _MOST_PROBES)]
        centre, axes = (a.astype(x.dtype) for a in discriminants(rest, known))
        gaps, nearest = Angles(rest, centre, axes).gaps(x[held])
        found.append((np.log(np.maximum(gaps, 1e-3)), labels[held], known[nearest]))
    gaps, own, beside = map(np.concatenate, zip(*found, strict=True))
    centred = gaps - np.median(gaps)
    sizes = np.bincount(own, minlength=labels.max() + 1)
    usual = np.array([np.median(centred[own == k]) if n else 0 for k, n in enumerate(sizes)])
    # Half of a class's own looseness: with all of it, loose classes would take in strangers.
    leeway = usual * sizes / (sizes + _PHANTOMS) / 2
    return np.exp(leeway + np.quantile(gaps - leeway[beside], 1 - WITHHELD, method="higher"))


class Novelty:
    """A model's two measures. training: its standardised profiles, in float64."""

    def __init__(self, arrays: Mapping[str, np.ndarray], training: np.ndarray) -> None:
        self.arrays, self.nearest, self.angles = arrays, Nearest(training), None
        if "novelty_axes" in arrays:
            self.angles = Angles(training, arrays["novelty_centre"], arrays["novelty_axes"])

    def of(self, x: np.ndarray, apart: drift.Drift | None, ranked: np.ndarray) -> np.ndarray:
        """The greater measure, as a multiple of its limit: past 1, name no cancer."""
        found = apart.distances / apart.limit if apart else np.zeros(len(x))
        if self.angles:
            gaps, nearest = self.angles.gaps(x)
            limits = self.arrays["novelty_limits"][self.arrays["labels"][nearest]]
            found = np.maximum(found, gaps / limits)
        return found / np.where(ranked, _PLATFORM_ALLOWANCE, 1)

"""SMOTE: new rows of the rarer class, each between one of its rows and a near neighbour."""

from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host

NEIGHBOURS = 5
_BLOCK = 1024  # rows whose distances are held at once


@dataclass(frozen=True, eq=False)
class Oversampled:
    """The real rows, then the new ones. `parents` gives the real row that each started from."""

    x: Array
    labels: np.ndarray
    parents: np.ndarray


def smote(x: Array, labels: np.ndarray, generator: np.random.Generator) -> Oversampled:
    """Even out two classes. x: (samples, features), on either device; labels: 0 or 1."""
    xp, sizes = namespace(x), np.bincount(labels, minlength=2)
    rare = np.flatnonzero(labels == sizes.argmin())
    wanted = int(sizes.max() - sizes.min()) * bool(len(rare))
    starts = np.resize(generator.permutation(len(rare)), wanted)  # every row equally often
    ends = starts
    if wanted and len(rare) > 1:
        near = _nearest(x[xp.asarray(rare)], min(NEIGHBOURS, len(rare) - 1))
        ends = near[starts, generator.integers(near.shape[1], size=wanted)]
    first, second = x[xp.asarray(rare[starts])], x[xp.asarray(rare[ends])]
    new = first + xp.asarray(generator.random((wanted, 1)).astype(x.dtype)) * (second - first)
    parents = np.concatenate([np.arange(len(labels)), rare[starts]])
    return Oversampled(xp.concatenate([x, new]), labels[parents], parents)


def _nearest(x: Array, count: int) -> np.ndarray:
    """(rows, count): each row's nearest other rows, in order of position."""
    xp, x = namespace(x), x.astype(np.float64)
    # A slight tilt breaks ties the same way on every device.
    half_norms = (x * x).sum(axis=1) / 2 + 1e-11 * xp.arange(len(x))
    found = []
    for low in range(0, len(x), _BLOCK):
        far = half_norms - x[low : low + _BLOCK] @ x.T
        own = xp.arange(len(far))
        far[own, own + low] = np.inf
        found.append(to_host(xp.argpartition(far, count - 1, axis=1)[:, :count]))
    return np.sort(np.concatenate(found), axis=1)

"""How unlike the training set a profile is.

A cohort of many cancers has no centre, so a sample is measured from its nearest training sample.
`validate.drift` then compares those residuals with the training set's own.
"""

import numpy as np

from oncokit.validate import drift

# Another platform biases each miRNA in its own way, which moves even a typical sample away.
_PLATFORM_ALLOWANCE = 1.25
_MOST_ROWS = 1500
_BLOCK = 1 << 22


class Nearest:
    """training: (samples, miRNAs), standardised."""

    def __init__(self, training: np.ndarray) -> None:
        self.training = training
        self.squares = np.einsum("ij,ij->i", training, training)

    def residuals(
        self, x: np.ndarray, measured: np.ndarray | None = None, barred: np.ndarray | None = None
    ) -> np.ndarray:
        """x less its nearest training sample, of those that `barred` (x, training) allows."""
        found, size = np.empty(x.shape, self.training.dtype), max(_BLOCK // len(self.training), 1)
        for low in range(0, len(x), size):
            block = x[low : low + size].astype(self.training.dtype)
            distances = self.squares - (2 * block) @ self.training.T
            if barred is not None:
                distances[barred[low : low + size]] = np.inf
            found[low : low + size] = block - self.training[distances.argmin(axis=1)]
        if measured is None:
            return found
        # Imputed values would make any sample look familiar.
        return found * measured / np.sqrt(measured.mean(axis=1, keepdims=True))


def reference(training: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """What a model keeps: the spread of residuals from the nearest other patient."""
    rows = slice(None, None, -(-len(training) // _MOST_ROWS))
    barred = groups[rows, None] == groups
    return drift.reference(Nearest(training).residuals(training[rows], barred=barred))


def unlike(apart: drift.Drift | None, ranked: np.ndarray) -> np.ndarray:
    """Which samples should be given no diagnosis."""
    if apart is None:
        return np.zeros(len(ranked), bool)
    return apart.distances > apart.limit * np.where(ranked, _PLATFORM_ALLOWANCE, 1)

"""Ridge and lasso with penalties chosen on inner folds. Folds and penalties are array axes."""

from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import Array, namespace, take_rows, to_host
from oncokit.learn.engines import logistic_solver
from oncokit.learn.lasso import fit_lasso

RIDGE_STEPS = np.logspace(-2, 2, 9)  # C times the features' total variance
LASSO_STEPS = np.geomspace(1.001, 0.03, 11)  # shares of the least penalty that selects nothing
DESCRIPTION = (
    "Penalties were chosen within each training part, by the held-out log loss of an inner "
    "cross-validation (5 folds, or whole studies where studies were held out)."
)


@dataclass(frozen=True)
class InnerFolds:
    """signs: (problems, samples), 1, -1 or 0 for padding; train, test: (problems, folds, samples).

    A problem with fewer folds than the rest is padded with folds that test nothing.
    """

    signs: Array
    train: Array
    test: Array

    @property
    def signed(self) -> Array:
        return self.signs[:, None] * self.train

    def choose(self, margins: Array) -> tuple[Array, Array]:
        """The best candidate of each problem, (problems, 1), and the held-out margins under it.

        margins: (problems, folds, candidates, samples). With no folds, it is the middle one.
        """
        xp = namespace(margins)
        held_out = (margins * self.test[:, :, None]).sum(axis=1)
        loss = xp.logaddexp(0, -held_out * self.signs[:, None]).sum(axis=2)
        off_centre = xp.abs(xp.arange(loss.shape[1]) - loss.shape[1] // 2)
        best = (loss + 1e-9 * off_centre).argmin(axis=1)[:, None]
        return best, take_rows(held_out, best)[:, 0]


@dataclass(frozen=True)
class Tuned:
    """One linear model for each problem, on the host. `held_out` has the inner folds' margins."""

    coef: np.ndarray
    intercept: np.ndarray
    c: np.ndarray
    held_out: np.ndarray
    unconverged: np.ndarray


def tune_ridge(xt: Array, inner: InnerFolds, engine: str = "batched") -> Tuned:
    """xt: (problems, features, samples), centred. The candidates follow its scale."""
    xp, (problems, folds, samples) = namespace(xt), inner.train.shape
    variance = to_host((xt * xt).sum(axis=(1, 2)) / xp.abs(inner.signs).sum(axis=1))
    grid = RIDGE_STEPS / np.where(variance > 0, variance, 1)[:, None]
    signed = inner.signed[:, :, None] * xp.asarray(grid)[:, None, :, None]
    solver = logistic_solver(engine, xt, np.tile(grid, folds))
    fits = solver.fit(signed.reshape(problems, -1, samples))
    margins = fits.coefficients().transpose(0, 2, 1) @ xt + fits.intercept[..., None]
    best, held_out = inner.choose(margins.reshape(signed.shape))
    c = take_rows(grid, to_host(best))
    solver = solver if engine == "batched" else logistic_solver(engine, xt, c)
    final = solver.fit((inner.signs * xp.asarray(c))[:, None], precise=True)
    missed = (~fits.converged).sum(axis=1) + ~final.converged[:, 0]
    found = final.coefficients()[..., 0], final.intercept[:, 0], c[:, 0], held_out, missed
    return Tuned(*map(to_host, found))


def tune_lasso(xt: Array, inner: InnerFolds, engine: str = "batched") -> Tuned:
    """xt: (problems, features, samples), centred and on comparable scales."""
    xp = namespace(xt)
    most = xp.abs(xt @ inner.signs[..., None]).max(axis=1) / 2
    grid = xp.maximum(most, 1e-6) * xp.asarray(LASSO_STEPS)
    xt = xt.astype(np.float32) if engine == "batched" else xt
    paths = fit_lasso(xt, inner.signed, grid, engine=engine)
    best, held_out = inner.choose(paths.margins)
    penalty = take_rows(grid, best)
    descent = xp.maximum(grid, penalty) if engine == "batched" else penalty
    final = fit_lasso(xt, inner.signs[:, None], descent, engine=engine, precise=True)
    missed = paths.unconverged.sum(axis=1) + final.unconverged[:, 0]
    found = final.coef[:, 0], final.intercept[:, 0], 1 / penalty[:, 0], held_out, missed
    return Tuned(*map(to_host, found))

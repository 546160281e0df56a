"""The batched L2 logistic solver: every fit is checked against its tolerance in float64."""

import warnings
from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import (
    Array,
    first_true,
    namespace,
    on_gpu,
    put_rows,
    take_rows,
    to_host,
    unframed,
)
from oncokit.errors import ConvergenceWarning, DataError
from oncokit.learn.newton import TOLERANCE, DualNewton, PrimalNewton

# Precision, goal and budget of products. Each attempt takes the fits that the last one left.
_ATTEMPTS = (
    (np.float32, 0.7 * TOLERANCE, 600),
    (np.float32, 0.3 * TOLERANCE, 200),
    (np.float64, 0.1 * TOLERANCE, 2000),
)
_PRECISE_ATTEMPTS = ((np.float64, 1e-9, 2000),)
_TALL = 2.5  # samples per feature above which the primal form is the faster
_CPU_TILE = 1 << 20  # weights solved at once


class BatchedLogistic:
    """A stack of problems, xt: (problems, features, samples), to be fitted under many weights.

    `gram` is the samples' products, from a caller that has a quicker way to them.
    """

    def __init__(self, xt: Array, gram: Array | None = None) -> None:
        self.xt = xt
        tall = xt.shape[2] > _TALL * xt.shape[1]
        self.form = PrimalNewton(xt) if tall else DualNewton(xt, gram)

    def fit(self, signed: Array, start: "Fits | None" = None, *, precise: bool = False) -> "Fits":
        """signed: (problems, fits, samples), C times the weights, negative for controls.

        `start` holds one fit per problem, near which the others are expected. `precise` goes on
        to nine digits, for fits whose predictions are reported.
        """
        xp = namespace(signed)
        problems, fits, samples = signed.shape
        state = xp.empty((problems, fits, self.form.width))
        intercept = xp.empty((problems, fits))
        converged = xp.empty((problems, fits), bool)
        columns = fits if on_gpu(signed) else max(_CPU_TILE // samples, 32)
        height = problems if on_gpu(signed) else max(1, min(columns, 128) // fits)
        columns = -(-fits // -(-fits // columns))
        attempts = _PRECISE_ATTEMPTS if precise else _ATTEMPTS
        with np.errstate(all="ignore"):  # a float32 attempt may overflow; the check catches it
            for low in range(0, problems, height):
                for left in range(0, fits, columns):
                    tile = slice(low, low + height), slice(left, left + columns)
                    solved = self._fit_tile(
                        xp.ascontiguousarray(signed[tile]), start, tile[0], attempts
                    )
                    state[tile], intercept[tile], converged[tile] = solved
            for problem, fit in np.argwhere(~to_host(converged)).tolist():
                at = problem, fit
                state[at], intercept[at], converged[at] = self._fit_exactly(problem, signed[at])
        if isinstance(self.form, DualNewton):
            return Fits(state, intercept, converged, self.xt, self.form.scale)
        return Fits(state, intercept, converged)

    def _fit_tile(
        self, signed: Array, start: "Fits | None", part: slice, attempts: tuple
    ) -> tuple[Array, Array, Array]:
        xp, form = namespace(signed), self.form
        if start is None:
            state = xp.zeros((*signed.shape[:2], form.width))
            intercept = _log_odds(signed)
            margins = intercept[..., None]
        else:
            margins = form.margins(start.state[part], start.intercept[part], part)
            state = xp.repeat(start.state[part], signed.shape[1], axis=1)
            intercept = xp.repeat(start.intercept[part], signed.shape[1], axis=1)
        margins = xp.broadcast_to(margins, signed.shape)
        dtype, goal, budget = attempts[0]
        form.improve(signed, state, intercept, margins, part, goal=goal, dtype=dtype, budget=budget)
        error, margins = form.check(signed, state, intercept, part)
        converged = error <= TOLERANCE
        for dtype, goal, budget in attempts[1:]:
            if converged.all():
                break
            left, _ = first_true(~converged)
            job = take_rows(signed, left), take_rows(state, left), take_rows(intercept, left)
            form.improve(
                *job, take_rows(margins, left), part, goal=goal, dtype=dtype, budget=budget
            )
            error, renewed = form.check(*job, part)
            for whole, rows in zip(
                (state, intercept, margins, converged),
                (job[1], job[2], renewed, error <= TOLERANCE),
                strict=True,
            ):
                put_rows(whole, left, rows)
        return state, intercept, converged

    def _fit_exactly(self, problem: int, signed: Array) -> tuple[Array, Array, Array]:
        """One stubborn fit, by exact Newton steps in the span of its samples."""
        xp = namespace(signed)
        directions, sizes, mixtures = xp.linalg.svd(self.xt[problem], full_matrices=False)
        rank = max(int((sizes > 1e-13 * sizes[0]).sum()), 1)
        form = PrimalNewton((sizes[:rank, None] * mixtures[:rank])[None])
        signed = xp.ascontiguousarray(signed)[None, None]
        state, intercept, everything = xp.zeros((1, 1, rank)), _log_odds(signed), slice(None)
        for _ in range(2):
            margins = form.margins(state, intercept, everything)
            form.improve(
                signed, state, intercept, margins, everything,
                goal=0.01 * TOLERANCE, dtype=np.float64, budget=2000,
            )  # fmt: skip
        error, _ = form.check(signed, state, intercept, everything)
        if isinstance(self.form, DualNewton):
            per_size = state[0, 0] / xp.maximum(sizes[:rank], 1e-300)
            solution = per_size @ mixtures[:rank] * self.form.scale[problem, 0]
        else:
            solution = directions[:, :rank] @ state[0, 0]
        return solution, intercept[0, 0], error[0, 0] <= TOLERANCE


def _log_odds(signed: Array) -> Array:
    xp = namespace(signed)
    return xp.log(xp.maximum(signed, 0).sum(axis=-1) / xp.maximum(-signed, 0).sum(axis=-1))


@dataclass(frozen=True)
class Fits:
    """Solutions, each array (problems, fits, ...).

    Wide fits keep their duals as `state`, with `xt` to turn them into coefficients on demand.
    """

    state: Array
    intercept: Array
    converged: Array
    xt: Array | None = None
    scale: Array = 1.0

    def coefficients(self) -> Array:
        """(problems, features, fits)."""
        state = self.state.transpose(0, 2, 1)
        return state if self.xt is None else self.xt @ state / self.scale

    def sign_source(self) -> tuple[Array, Array | None]:
        """float32 factors whose product, or the first alone, has the coefficients' signs."""
        state = self.state.transpose(0, 2, 1)
        if self.xt is None:
            return state, None
        return self.xt.astype(np.float32), state.astype(np.float32)


@dataclass(frozen=True)
class LogisticFit:
    """coef: (features, fits); intercept and converged: (fits,)."""

    coef: Array
    intercept: Array
    converged: Array


def warn_unconverged(count: int, fits: int) -> None:
    if count:
        warnings.warn(
            f"{count:,} of {fits:,} logistic fits did not reach their tolerance; lower C",
            ConvergenceWarning,
            stacklevel=3,
        )


def fit_logistic(
    x: Array, y: Array, weights: Array | None = None, *, c: Array = 1.0, precise: bool = False
) -> LogisticFit:
    """Minimise |coef|^2 / 2 + c * sum(weights * log loss) for each column of `weights`.

    x: (samples, features); y: 0 or 1, (samples,) or (samples, fits); weights: (samples,) or
    (samples, fits); c: a number or (fits,). The intercept is not penalised, as in scikit-learn.
    Runs where `x` is. Coefficients are within 1e-4 of the optimum, relative to their norm;
    `precise` aims at 1e-9.
    """
    x, y, weights = map(unframed, (x, y, weights))
    xp = namespace(x)
    x, y, c = xp.asarray(x, dtype=np.float64), xp.asarray(y), xp.asarray(c, dtype=np.float64)
    weights = xp.ones(len(x)) if weights is None else xp.asarray(weights, dtype=np.float64)
    if x.ndim != 2 or not x.size or len(y) != len(x) or len(weights) != len(x):
        raise DataError(
            f"x {x.shape}, y {y.shape} and weights {weights.shape} need a row per sample"
        )
    if not (xp.isfinite(x).all() and ((y == 0) | (y == 1)).all()):
        raise DataError("x must be finite, and y must be 0 or 1")
    if not all(xp.isfinite(a).all() for a in (weights, c)) or (weights < 0).any() or (c <= 0).any():
        raise DataError("weights must be finite and not negative, and c finite and positive")
    signs = 2.0 * y.reshape(len(x), -1) - 1
    signed = (signs * weights.reshape(len(x), -1) * c).T[None]
    lacking = np.flatnonzero(~to_host((signed > 0).any(axis=2) & (signed < 0).any(axis=2)))
    if len(lacking):
        raise DataError(f"fit {lacking[0]} gives weight to one class only")
    centre = x.mean(axis=0)
    solver = BatchedLogistic(xp.ascontiguousarray((x - centre).T)[None])
    shared = signs.shape[1] == 1 and signed.shape[1] > 1
    start = solver.fit(signed.mean(axis=1, keepdims=True)) if shared else None
    fits = solver.fit(signed, start, precise=precise)
    warn_unconverged(int((~fits.converged).sum()), signed.shape[1])
    coef = fits.coefficients()[0]
    return LogisticFit(coef, fits.intercept[0] - centre @ coef, fits.converged[0])

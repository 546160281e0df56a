"""Two forms of Newton's method for a stack of problems, each with many weightings.

Each fit minimises |coef|^2 / 2 + sum_i |signed_i| log(1 + exp(-sign(signed_i) margin_i)), with
margins = x @ coef + intercept. The objective, minimised over the intercept, is 1-strongly convex,
so the norm of its gradient bounds the distance to the true coefficients. `check` computes that
bound in float64; `improve` may work in float32.

Shapes: xt is (problems, features, samples); signed is (problems, fits, samples).
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from oncokit.compute.arrays import Array, namespace, on_gpu
from oncokit.kernels import logistic as kernels

TOLERANCE = 1e-4  # bound on |coef - true| / |coef|; the real error is far smaller

# A gradient under this share of the terms that cancel in it is rounding, even if coef is zero.
_ROUNDING = 1e-9
_CPU_SLOTS = 128  # fits in progress at once: enough for BLAS, few enough for the cache


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1)


def _transposed(stack: Array) -> Array:
    return stack.transpose(0, 2, 1)


class DualNewton:
    """For wide data: coef = x' dual, so that only the samples' Gram matrix is needed.

    A step solves (Gram + 1 / curvature) step = residual by conjugate gradients, preconditioned by
    the diagonal and the Gram matrix's leading directions. One product serves every fit.
    """

    def __init__(self, xt: Array, gram: Array | None = None) -> None:
        xp = namespace(xt)
        gram = _transposed(xt) @ xt if gram is None else gram
        samples = xp.arange(gram.shape[1])
        diagonal = gram[:, samples, samples]
        # With a mean diagonal of 1, float32 has the same range to work in at any scale of x.
        self.scale = diagonal.mean(axis=1)[:, None, None] + 1e-100
        self.gram = gram / self.scale
        diagonal = diagonal / self.scale[:, 0]
        leading = self._leading_directions(min(len(samples) // 32, 23))
        self.basis = xp.concatenate([xp.ones_like(diagonal)[:, None], leading], axis=1)
        rest = xp.maximum(diagonal - (leading**2).sum(axis=1), 0.01 * diagonal)
        self.diagonals = xp.stack([diagonal, rest], axis=1)
        self.width = len(samples)
        self._single = [a.astype(np.float32) for a in (self.gram, self.basis, self.diagonals)]

    def _leading_directions(self, rank: int) -> Array:
        """Rows v such that Gram - v'v is still positive semi-definite (Nyström's method)."""
        xp = namespace(self.gram)
        if rank == 0:
            return self.gram[:, :0]
        probes = xp.asarray(np.random.default_rng(0).normal(size=(1, rank, self.gram.shape[1])))
        probes = probes @ self.gram @ self.gram
        image = probes @ self.gram
        core = image @ _transposed(probes)
        jitter = 1e-12 * xp.abs(core).max(axis=(1, 2), keepdims=True) + 1e-100
        return xp.linalg.solve(xp.linalg.cholesky(core + jitter * xp.eye(rank)), image)

    def margins(self, state: Array, intercept: Array, part: slice) -> Array:
        return state @ self.gram[part] + intercept[..., None]

    def check(
        self, signed: Array, state: Array, intercept: Array, part: slice
    ) -> tuple[Array, Array]:
        """A bound on each fit's relative error, and its margins."""
        xp = namespace(state)
        margins = state @ self.gram[part]
        gradient, sums = xp.empty_like(state), xp.empty((*intercept.shape, 2))
        kernels.dual_gradient(
            intercept.size, _rows(signed * self.scale[part]), _rows(state), intercept.ravel(),
            _rows(margins), _rows(gradient), _rows(sums),
        )  # fmt: skip
        error = xp.abs(_dot(gradient @ self.gram[part], gradient))
        norm = xp.abs(sums[..., 1]) + _ROUNDING**2 * _dot(state, state) + 1e-300
        return xp.sqrt(error / norm + sums[..., 0] ** 2), margins

    def improve(
        self, signed: Array, state: Array, intercept: Array, margins: Array, part: slice,
        *, goal: float, dtype: type, budget: int,
    ) -> None:  # fmt: skip
        """Bring `state` and `intercept` nearer the optimum, in place."""
        xp = namespace(state)
        problems, fits, samples = signed.shape
        exact = (self.gram, self.basis, self.diagonals)
        gram, basis, diagonals = (a[part] for a in (self._single if dtype is np.float32 else exact))
        slots = fits if on_gpu(state) else -(-fits // -(-fits // _CPU_SLOTS))
        count, rank = problems * slots, basis.shape[1]
        directions, products = xp.zeros((2, problems, slots, samples), dtype)
        counters = np.zeros((count, kernels.COUNTERS), np.int64)
        counters[:, kernels.FIT] = np.arange(count) % slots
        counters[:, kernels.INNER] = -1
        counters = xp.asarray(counters)
        advance = kernels.advance_dual.bind(
            count, (signed * self.scale[part]).astype(dtype), state, intercept,
            margins.astype(dtype, order="C"), basis, diagonals, _rows(directions), _rows(products),
            xp.zeros((count, kernels.VECTORS, samples), dtype),
            xp.zeros((count, 2, rank, rank), dtype), xp.zeros((count, kernels.SCALARS), dtype),
            counters, dtype(goal), budget,
        )  # fmt: skip
        current = counters[:, kernels.FIT]
        advance()
        while current.min() < fits:
            for _ in range(4):  # asking costs a GPU more than a spare product does
                xp.matmul(directions, gram, out=products)
                advance()


class PrimalNewton:
    """For tall data: the state is the coefficients themselves.

    Steps come from conjugate gradients, preconditioned by the inverse Hessian at the fits' mean
    curvature. For a single fit that is the exact Hessian, so this is also the method of last
    resort.
    """

    def __init__(self, xt: Array) -> None:
        xp = namespace(xt)
        self.design = xp.concatenate([xt, xp.ones((len(xt), 1, xt.shape[2]))], axis=1)
        self.width = xt.shape[1]
        self.penalty = xp.asarray(np.arange(self.width + 1) < self.width)

    @cached_property
    def _single(self) -> Array:
        return self.design.astype(np.float32)

    def margins(self, state: Array, intercept: Array, part: slice) -> Array:
        return state @ self.design[part, :-1] + intercept[..., None]

    def _linearise(self, signed: Array, margins: Array) -> tuple[Array, Array]:
        pull, curvature = namespace(signed).empty((2, *signed.shape), signed.dtype)
        arrays = map(_rows, (signed, margins, pull, curvature))
        kernels.linearise(signed.shape[0] * signed.shape[1], *arrays)
        return pull, curvature

    def check(
        self, signed: Array, state: Array, intercept: Array, part: slice
    ) -> tuple[Array, Array]:
        """A bound on each fit's relative error, and its margins.

        With many samples the gradient overstates the error a thousandfold. The error is the
        Newton step, so bound that: any step's norm, plus that of the gradient that it leaves.
        """
        xp = namespace(state)
        margins = self.margins(state, intercept, part)
        pull, curvature = self._linearise(signed, margins)
        gradient = -(pull @ _transposed(self.design[part]))
        gradient[..., :-1] += state
        rounding = _ROUNDING**2 * _dot(pull, pull) * self._mean_square[part]
        norm = _dot(state, state) + rounding + 1e-300
        stiffness = curvature.sum(axis=-1)

        def bound(step: Array, residual: Array) -> Array:
            left = xp.sqrt(_dot(residual, residual * self.penalty))
            left += xp.abs(residual[..., -1]) * xp.sqrt(self._mean_square[part])
            size = xp.sqrt(_dot(step, step * self.penalty))
            shift = xp.abs(step[..., -1]) + xp.abs(residual[..., -1]) / stiffness
            return (size + left) / xp.sqrt(norm) + shift

        error = bound(xp.zeros_like(gradient), gradient)
        design, curvature = self._single[part], curvature.astype(np.float32)
        if (error <= TOLERANCE).all():
            return error, margins
        steps = self._steps(gradient, curvature, design, self._preconditioner(curvature, design))
        for step, residual, _, _ in islice(steps, 30):
            error = xp.fmin(error, bound(step, residual))
            if ((error <= TOLERANCE) | (bound(step, 0 * residual) > TOLERANCE)).all():
                break
        return error, margins

    @cached_property
    def _mean_square(self) -> Array:
        return (self.design[:, :-1] ** 2).sum(axis=1).mean(axis=1, keepdims=True)

    def _preconditioner(self, curvature: Array, design: Array) -> Array:
        xp = namespace(design)
        typical = xp.nan_to_num(curvature.mean(axis=1, keepdims=True), copy=False)
        weighted = design * xp.sqrt(typical)
        hessian = (weighted @ _transposed(weighted)).astype(np.float64)
        diagonal = xp.arange(self.width + 1)
        # The nudge covers the product's rounding, so that the matrix stays positive definite.
        nudge = 1 + 8 * float(np.finfo(design.dtype).eps)
        hessian[:, diagonal, diagonal] = hessian[:, diagonal, diagonal] * nudge + self.penalty
        hessian[:, -1, -1] += 1e-30
        return xp.linalg.inv(hessian)

    def _steps(
        self, gradient: Array, curvature: Array, design: Array, inverse: Array
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Ever better Newton steps: each with its residual, change of margins and error's share."""
        xp = namespace(design)
        residual = -gradient
        direction = residual @ inverse
        energy = initial = _dot(residual, direction) + 1e-300
        step, change = xp.zeros_like(gradient), xp.zeros_like(curvature)
        while True:
            along = direction.astype(design.dtype) @ design
            product = (along * curvature) @ _transposed(design) + direction * self.penalty
            length = (energy / (_dot(direction, product) + 1e-290))[..., None]
            step += length * direction
            along *= length.astype(design.dtype)
            change += along
            residual -= length * product
            guess = residual @ inverse
            renewed = _dot(residual, guess) + 1e-300
            yield step, residual, change, renewed / initial
            direction = guess + (renewed / energy)[..., None] * direction
            energy = renewed

    def improve(
        self, signed: Array, state: Array, intercept: Array, margins: Array, part: slice,
        *, goal: float, dtype: type, budget: int,
    ) -> None:  # fmt: skip
        """Bring `state` and `intercept` nearer the optimum, in place."""
        xp = namespace(state)
        design = (self._single if dtype is np.float32 else self.design)[part]
        signed, margins = signed.astype(dtype), margins.astype(dtype, order="C")
        theta = xp.concatenate([state, intercept[..., None]], axis=-1)
        live = xp.ones(intercept.shape, bool)
        lengths = xp.empty(intercept.shape, dtype)
        # A step errs by a tenth of its length, so in float32 the last one may exceed the goal.
        short = 3 * goal if dtype is np.float32 else goal
        inverse, spent = None, 0
        while budget > 0 and live.any():
            pull, curvature = self._linearise(signed, margins)
            coef = theta * self.penalty
            gradient = coef - pull @ _transposed(design)
            if inverse is None or signed.shape[1] < self.width // 2 or spent > 5:
                inverse = self._preconditioner(curvature, design)  # else the last still serves
            spent = 0
            steps = islice(self._steps(gradient, curvature, design, inverse), 2 * self.width + 10)
            for step, _, change, share in steps:  # noqa: B007
                spent += 1
                if not (live & (share > 0.01)).any():
                    break
            budget -= spent + 8  # with the gradient, the preconditioner and the line search
            linear, square = _dot(coef, step), _dot(step, step * self.penalty)
            kernels.line_search(
                lengths.size, _rows(signed), _rows(margins), _rows(change),
                linear.astype(dtype).ravel(), square.astype(dtype).ravel(), dtype(0),
                lengths.ravel(),
            )  # fmt: skip
            theta += xp.where(lengths[..., None] > 0, lengths[..., None] * step, 0)
            live &= (lengths > 0) & (square / _dot(coef, coef) + step[..., -1] ** 2 > short**2)
        state[...], intercept[...] = theta[..., :-1], theta[..., -1]

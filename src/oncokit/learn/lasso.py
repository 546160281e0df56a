"""L1 logistic regression along a path of penalties, for a stack of problems."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oncokit.compute.arrays import Array, namespace, to_host
from oncokit.kernels import lasso as kernels
from oncokit.learn.engines import Library

# Of the optimality conditions, relative to the penalty.
_TUNING, _FINAL = 5e-3, 2e-5


@dataclass(frozen=True)
class LassoPath:
    """margins: (problems, fits, penalties, samples). The rest are of the last penalty."""

    margins: Array
    coef: Array  # (problems, fits, features)
    intercept: Array
    unconverged: Array


def fit_lasso(
    xt: Array, signed: Array, penalties: Array, *, engine: str = "batched", precise: bool = False
) -> LassoPath:
    """Minimise penalty * |coef| + the sum of log losses, for falling penalties.

    xt: (problems, features, samples); signed: (problems, fits, samples), 1 for a case, -1 for a
    control and 0 to leave a sample out; penalties: (problems, penalties), each 1 / C.
    """
    if engine != "batched":
        return _fit_with(Library(engine), xt, signed, penalties)
    xp, (problems, fits, samples), features = namespace(xt), signed.shape, xt.shape[1]
    count, steps = problems * fits, penalties.shape[1]
    tolerances = np.full(steps, _TUNING, np.float32)
    tolerances[-1] = _FINAL if precise else _TUNING
    rows = signed.reshape(count, samples)
    intercept = xp.log((rows > 0).sum(axis=1) / (rows < 0).sum(axis=1)).astype(np.float32)
    coef, margins, vectors, notes = (
        xp.zeros((count, *shape), np.float32)
        for shape in ((features,), (steps, samples), (kernels.VECTORS, samples), (3, features))
    )
    missed = xp.zeros(count, np.int64)
    kernels.path(
        count, *(xp.ascontiguousarray(a, np.float32) for a in (xt, rows, penalties)),
        xp.asarray(tolerances), coef, intercept, margins, missed,
        vectors, xp.zeros((count, features), np.uint32), notes,
    )  # fmt: skip
    found = margins, coef, intercept, missed
    return LassoPath(*(a.reshape(problems, fits, *a.shape[1:]).astype(np.float64) for a in found))


def library_lasso(library: Library, c: float) -> Any:
    model = library.logistic(c).set_params(tol=1e-7)
    if library.engine == "cuml":
        return model.set_params(penalty="l1")
    if "alpha" in model.get_params():  # scikit-learn 1.10, which retires liblinear
        return model.set_params(l1_ratio=1, solver="newton-cd")
    # liblinear penalises its intercept, but hardly at this scale.
    return model.set_params(l1_ratio=1, solver="liblinear", intercept_scaling=1e3, random_state=0)


def _fit_with(library: Library, xt: Array, signed: Array, penalties: Array) -> LassoPath:
    xp, signs, penalties = namespace(xt), to_host(signed), to_host(penalties)
    coef = xp.zeros((*signs.shape[:2], penalties.shape[1], xt.shape[1]))
    intercept, missed = xp.zeros(coef.shape[:3]), np.zeros(signs.shape[:2])
    for problem, fit in np.ndindex(signs.shape[:2]):
        rows = np.flatnonzero(signs[problem, fit])
        x = library.array(xp.ascontiguousarray(xt[problem].T[xp.asarray(rows)]))
        y = library.array((signs[problem, fit, rows] > 0).astype(np.int32))
        for step, penalty in enumerate(penalties[problem]):
            model = library_lasso(library, 1 / penalty).fit(x, y)
            coef[problem, fit, step] = xp.asarray(model.coef_).ravel()
            intercept[problem, fit, step] = xp.asarray(model.intercept_).ravel()[0]
            missed[problem, fit] += to_host(model.n_iter_).max() >= model.max_iter
    margins = coef @ xt[:, None] + intercept[..., None]
    return LassoPath(margins, coef[:, :, -1], intercept[:, :, -1], xp.asarray(missed))

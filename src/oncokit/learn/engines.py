"""Engines: our batched solvers, or scikit-learn and cuML through one adapter."""

import importlib
import importlib.util
import inspect
from typing import Any, Protocol

import numpy as np

from oncokit.compute.arrays import Array, device_namespace, namespace, to_host
from oncokit.compute.devices import INSTALL_GPU, import_rapids
from oncokit.errors import UsageError
from oncokit.learn.logistic import BatchedLogistic, Fits

ENGINES = ("auto", "batched", "sklearn", "cuml")
_MAX_ITERATIONS = 10_000
# Past this many samples and features both, neither a Gram matrix nor a Hessian is cheap.
_LARGE = 4096


def svm_engine(wanted: str, device: str) -> str:
    """The engine that fits SVMs. Ours hands over by itself any kernel that it cannot hold."""
    if wanted not in ENGINES:
        raise UsageError(f"--engine is one of {', '.join(ENGINES)}, not '{wanted}'.")
    if wanted == "cuml" and device != "gpu":
        raise UsageError(f"--engine cuml needs a GPU for every worker. {INSTALL_GPU}.")
    return "batched" if wanted == "auto" else wanted


def choose_engine(wanted: str, device: str, *, samples: int, features: int) -> str:
    """The engine that fits logistic regressions of this shape."""
    if svm_engine(wanted, device) == wanted:
        return wanted
    tall = samples > features > _LARGE
    return "cuml" if tall and device == "gpu" and importlib.util.find_spec("cuml") else "batched"


class Library:
    """scikit-learn or cuML: the same estimators by the same names, on host or device arrays."""

    def __init__(self, engine: str) -> None:
        self.engine = engine

    def estimator(self, path: str) -> Any:
        """The class at a path such as `linear_model.LogisticRegression`."""
        module, _, name = path.rpartition(".")
        load = import_rapids if self.engine == "cuml" else importlib.import_module
        try:
            return getattr(load(f"{self.engine}.{module}"), name)
        except ImportError as error:
            raise UsageError(f"--engine {self.engine}: {error}. {INSTALL_GPU}.") from error

    def array(self, array: Array) -> Array:
        """The array where this library wants it."""
        return device_namespace("gpu").asarray(array) if self.engine == "cuml" else to_host(array)

    def logistic(self, c: float) -> Any:
        """L2 logistic regression, run to a tolerance at which the engines agree."""
        regression = self.estimator("linear_model.LogisticRegression")
        # scikit-learn 1.10 replaces C by its inverse, alpha.
        inverse = "alpha" in inspect.signature(regression).parameters
        penalty = {"alpha": 1 / c} if inverse else {"C": c}
        return regression(**penalty, tol=1e-10, max_iter=_MAX_ITERATIONS)

    def svc(self, c: float, kernel: str, gamma: float, tolerance: float = 1e-3) -> Any:
        """A support vector classifier; `kernel` is rbf, linear or precomputed."""
        return self.estimator("svm.SVC")(C=c, kernel=kernel, gamma=gamma, tol=tolerance)


class LogisticSolver(Protocol):
    """See `BatchedLogistic`."""

    xt: Array

    def fit(self, signed: Array, start: Fits | None = None, *, precise: bool = False) -> Fits: ...


class LibraryLogistic:
    """The batched solver's interface over a loop of library fits. Weights are whole numbers."""

    def __init__(self, xt: Array, library: Library, c: float | np.ndarray) -> None:
        self.xt, self.library, self.c = xt, library, c

    def fit(self, signed: Array, start: Fits | None = None, *, precise: bool = False) -> Fits:
        xp, weights = namespace(signed), to_host(signed)
        coef = xp.empty((*weights.shape[:2], self.xt.shape[1]))
        intercept = xp.empty(weights.shape[:2])
        converged = np.empty(weights.shape[:2], bool)
        costs = np.broadcast_to(self.c, weights.shape[:2])
        for problem, fits in enumerate(weights):
            x = self.library.array(xp.ascontiguousarray(self.xt[problem].T))
            for index, fit in enumerate(fits):
                c = float(costs[problem, index])
                # cuML takes weights rightly only when they sum to the row count, so repeat rows.
                rows = np.repeat(np.arange(len(fit)), np.rint(np.abs(fit) / c).astype(int))
                y = self.library.array((fit[rows] > 0).astype(np.int32))
                model = self.library.logistic(c).fit(x[self.library.array(rows)], y)
                coef[problem, index] = xp.asarray(model.coef_).ravel()
                intercept[problem, index] = xp.asarray(model.intercept_).ravel()[0]
                converged[problem, index] = to_host(model.n_iter_).max() < _MAX_ITERATIONS
        return Fits(coef, intercept, xp.asarray(converged))


def logistic_solver(
    engine: str, xt: Array, c: float | np.ndarray, gram: Array | None = None
) -> LogisticSolver:
    """`c` is one value, or a host array that broadcasts to (problems, fits)."""
    if engine == "batched":
        return BatchedLogistic(xt, gram)
    return LibraryLogistic(xt, Library(engine), c)

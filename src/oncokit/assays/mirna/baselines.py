"""The paper's other classifiers, from their libraries, on the same folds and miRNAs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncokit.assays.mirna.procedure import Expression, columns
from oncokit.compute.arrays import to_host
from oncokit.compute.site import Arrays, Site
from oncokit.learn.elimination import COST
from oncokit.learn.engines import Library
from oncokit.learn.forest import grow_forest, predict_forest
from oncokit.validate.loop import FoldResult, Plan, Procedure
from oncokit.validate.splits import Design, Fold

RADIAL, FOREST = "Radial SVM", "Random forest"
MODELS = ("Linear SVM", "Logistic regression", "LDA", "Naive Bayes", "kNN", FOREST)


def estimators(library: Library, samples: int) -> list[tuple[Library, Any]]:
    """In the order of MODELS, less the forest. cuML has no LDA."""
    host = Library("sklearn")
    return [
        (library, library.svc(COST, "linear", 1.0)),
        (library, library.logistic(1.0).set_params(tol=1e-4, max_iter=2000)),
        (host, host.estimator("discriminant_analysis.LinearDiscriminantAnalysis")()),
        (library, library.estimator("naive_bayes.GaussianNB")()),
        (library, library.estimator("neighbors.KNeighborsClassifier")(n_neighbors=min(5, samples))),
    ]


@dataclass(frozen=True, eq=False)
class Baselines(Procedure):
    """panels: the table's columns that the SVM used in each fold, by the fold's seed.

    A fold's summary has each model's `calls`, (held-out samples, models).
    """

    expression: Expression
    panels: Mapping[int, np.ndarray]
    engine: str
    forest_engine: str

    def plan(self, design: Design, device: str) -> Plan:
        return Plan(needs=40 * self.expression.values.size)

    def fit(
        self, folds: Sequence[Fold], site: Site, tallies: Sequence[Arrays] | None = None
    ) -> list[FoldResult]:
        return [self._fit(fold, site) for fold in folds]

    def _fit(self, fold: Fold, site: Site) -> FoldResult:
        preparation, *both = self.expression.prepared(fold, site)
        panel = np.flatnonzero(np.isin(preparation.kept, self.panels[fold.seed]))
        x, held_out = (columns(part, panel) for part in both)
        present, codes = np.unique(fold.labels, return_inverse=True)
        calls = []
        for library, model in estimators(Library(self.engine), len(x)):
            model.fit(library.array(x), library.array(codes.astype(np.int32)))
            calls.append(to_host(model.predict(library.array(held_out))).astype(np.int64))
        forest = grow_forest(
            x, codes, seed=fold.seed, engine=self.forest_engine, classes=len(present),
            threads=site.threads,
        )  # fmt: skip
        calls.append(predict_forest(forest, to_host(held_out)).argmax(axis=1))
        return FoldResult(np.zeros((len(held_out), 1)), {"calls": present[np.stack(calls, axis=1)]})

"""Cancer classifiers from biomarker data, validated honestly.

Names load on first use, so that importing the package, and `oncokit --help`, stay quick.
"""

import importlib
from typing import Any

from oncokit.extras import on_first_use

__version__ = "0.1.0"

_HOMES = {
    "signature": "assays.microbiome",
    "describe": "assays.microbiome.description",
    "compare": "assays.microbiome.comparison",
    "quantify": "assays.quantification",
    "serve": "web",
    "retrain": "web",
    "predict": "assays.dispatch",
    "demo": "assays.dispatch",
    "doctor": "assays.diagnostics",
    "convert": "io.convert",
    "load_model": "io.model",
    "Model": "io.model",
    "Table": "io.table",
    "Result": "report.result",
    "fit_logistic": "learn.logistic",
    "CenteredLogRatio": "learn.estimators",
    "VarianceFilter": "learn.estimators",
    "BootstrapSelector": "learn.estimators",
    "LogisticClassifier": "learn.estimators",
    "fit_svm": "learn.svm",
    "SupportVectorClassifier": "learn.svm_estimators",
    "NeighbourImputer": "learn.svm_estimators",
    "PanelSelector": "learn.svm_estimators",
    "OncokitError": "errors",
    "DataError": "errors",
    "UsageError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    assays = importlib.import_module("oncokit.assays")
    if name not in _HOMES and name in assays.names():
        return assays.load(name)
    return on_first_use(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return __all__

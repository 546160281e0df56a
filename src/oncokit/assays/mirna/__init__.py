"""Cancer type and treatment outcome from miRNA, after "MicroRNA based Pan-Cancer Diagnosis and
Treatment Recommendation"."""

import importlib
import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from oncokit.assays.mirna import prediction, simulate
from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.simulate import exercise
from oncokit.errors import UsageError
from oncokit.io.model import Model
from oncokit.report.result import Result

__all__ = ["demo", "diagnose", "exercise", "predict", "prognosis", "recommend"]


def _treatment() -> ModuleType:
    return importlib.import_module(f"{__name__}.treatment")


def __getattr__(name: str) -> Any:
    if name in ("prognosis", "recommend"):
        return getattr(_treatment(), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def predict(model: Model, inputs: Any, **options: Any) -> Result:
    """Score new samples with a diagnosis or a prognosis model."""
    task = model.details.get("task")
    score = _treatment().predict if task == "prognosis" else prediction.predict
    for name in options.keys() - inspect.signature(score).parameters.keys():
        raise UsageError(f"--{name.replace('_', '-')} does not apply to a miRNA {task} model.")
    return score(model, inputs, **options)


def demo(*, out: Path, **options: Any) -> Result:
    """A diagnosis run in `out`, and a prognosis run in `out`/prognosis."""
    result = simulate.demo(out=out, **options)
    _treatment().demo(out=out / "prognosis", **options)
    return result

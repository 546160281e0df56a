"""Cancer type and treatment outcome from miRNA, after "MicroRNA based Pan-Cancer Diagnosis and
Treatment Recommendation"."""

import inspect
from pathlib import Path
from typing import Any

from oncokit.assays.mirna import prediction, simulate, treatment
from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.simulate import exercise
from oncokit.assays.mirna.treatment import prognosis, recommend
from oncokit.errors import UsageError
from oncokit.io.model import Model
from oncokit.report.result import Result

__all__ = ["demo", "diagnose", "exercise", "predict", "prognosis", "recommend"]


def predict(model: Model, inputs: Any, **options: Any) -> Result:
    """Score new samples with a diagnosis or a prognosis model."""
    task = model.details.get("task")
    score = treatment.predict if task == "prognosis" else prediction.predict
    for name in options.keys() - inspect.signature(score).parameters.keys():
        raise UsageError(f"--{name.replace('_', '-')} does not apply to a miRNA {task} model.")
    return score(model, inputs, **options)


def demo(*, out: Path, **options: Any) -> Result:
    """A diagnosis run in `out`, and a prognosis run in `out`/prognosis."""
    result = simulate.demo(out=out, **options)
    treatment.demo(out=out / "prognosis", **options)
    return result

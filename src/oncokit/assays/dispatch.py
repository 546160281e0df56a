"""The commands that serve every assay."""

import inspect
from pathlib import Path
from typing import Any

from oncokit import assays
from oncokit.errors import DataError, UsageError
from oncokit.io.model import Model
from oncokit.report.result import Result, model_of


def predict(model: Model | Result | str | Path, inputs: Any, **options: Any) -> Result:
    """Score new samples with any model. With `label`, also validate the model on them.

    The options are those of `oncokit predict`. Nothing is refitted, so a sample scores the same
    alone as in a batch.
    """
    loaded = model_of(model)
    if loaded.assay not in assays.names():
        raise DataError(f"This oncokit has no assay '{loaded.assay}' for the model. Upgrade it.")
    score = assays.load(loaded.assay).predict
    known = inspect.signature(score).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
        for name in options.keys() - known.keys():
            raise UsageError(
                f"--{name.replace('_', '-')} does not apply to a {loaded.assay} model."
            )
    return score(loaded, inputs, **options)


def demo(assay: str = "microbiome", *, out: str | Path = "oncokit-demo", **options: Any) -> Result:
    """Simulate a cohort, write it to `out`/input as ordinary files, and run an assay on them."""
    owner = {"signature": "microbiome", "quantify": "quantification"}.get(assay, assay)
    return assays.load(owner).demo(out=Path(out), **options)

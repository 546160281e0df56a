"""What `predict` and `map` both take from a model."""

from dataclasses import replace
from typing import Any

import numpy as np

from oncokit.assays.ftir.committee import PARTS
from oncokit.assays.ftir.preprocessing import Preprocessing
from oncokit.errors import DataError
from oncokit.io.model import Model
from oncokit.io.spelling import listed


def _check(model: Model) -> None:
    """Kernels do not check their indices, so a stored model's arrays must fit each other."""
    arrays, classes = model.arrays, len(model.classes)
    seats = np.size(arrays.get("weights", ()))
    shapes = (seats, 2), (classes, seats // classes), (classes,), (seats, classes), (seats, classes)
    if [np.shape(arrays.get(name, ())) for name in PARTS] != list(shapes) or not np.isin(
        arrays["pairs"], np.arange(len(arrays.get("wavenumbers", ())))
    ).all():
        raise DataError("The model's arrays do not fit each other: it is damaged. Train it again.")


def stored_steps(model: Model, amide_range: Any) -> Preprocessing:
    """The model's preprocessing. Only the filter may change, since it changes no spectrum."""
    _check(model)
    steps = Preprocessing(**model.details["preprocessing"])
    return steps if amide_range is None else replace(steps, amide_range=amide_range)


def unvalidated(model: Model) -> list[str]:
    lone = model.details["not_validated"]
    return [f"Training could not validate the model for {listed(lone)}."] * bool(lone)

"""`oncokit predict` for an FTIR model: a class for each spectrum."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.ftir.committee import probabilities
from oncokit.assays.ftir.dataset import Reading, default_group, load_dataset
from oncokit.assays.ftir.stored import stored_steps, unvalidated
from oncokit.assays.ftir.training import fingerprints
from oncokit.io.cohort import MetadataInputs
from oncokit.io.model import Model
from oncokit.io.spectra import AxisInput
from oncokit.report.result import Result
from oncokit.report.scoring import Labels, Scores, report_scores


def predict(
    model: Model,
    inputs: Any,
    *,
    metadata: MetadataInputs = None,
    label: str | None = None,
    case: object = (),
    control: object = (),
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    units: str | None = None,
    wavenumbers: AxisInput = None,
    classes: str | Path | Mapping[Any, str] | None = None,
    per_image: int | None = None,
    amide_range: Any = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    prevalence: float | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """`inputs` are as for `train`. A sheet's masks are labels, so a sheet validates the model."""
    labels = Labels(label or "tissue", case, control, group, strata, seed, prevalence=prevalence)
    reading = Reading(metadata, id, where, units, wavenumbers, classes, per_image, seed)
    steps, arrays = stored_steps(model, amide_range), model.arrays
    named = labels.columns[0 if label else 1 :]
    data = load_dataset(inputs, reading, steps, label, named, arrays["wavenumbers"])
    labels = replace(
        labels, label=data.label, group=group or default_group(data.cohort, data.label)
    )
    scores = Scores(
        probabilities(arrays, np.log(data.spectra)).T.astype(np.float64),
        fingerprints(data.spectra, arrays["mean"]),
        len(data.wavenumbers),
        unvalidated(model),
        known=data.from_cubes(model.details["cubes"]),
    )
    settings = {
        "amide_range": steps.amide_range,
        "where": where,
        "units": units,
        "per_image": per_image,
    }
    return report_scores(model, data.cohort, scores, labels, settings, out, force)

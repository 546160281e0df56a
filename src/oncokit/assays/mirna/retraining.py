"""A diagnosis model refitted with more samples."""

from dataclasses import replace

import numpy as np

from oncokit.assays.mirna.procedure import level_arrays
from oncokit.assays.mirna.scoring import Diagnoser
from oncokit.compute.devices import free_memory
from oncokit.io.model import Model
from oncokit.learn.svm import Grid, fit_svm
from oncokit.validate.provenance import fingerprint


def retrained(model: Model, x: np.ndarray, labels: np.ndarray) -> Model:
    """x: rows of `Diagnoses.x`; labels: their positions in `model.classes`.

    The preprocessing, the panel, and each level's C, gamma and calibration stay as they are.
    """
    old, arrays = Diagnoser(model), dict(model.arrays)
    preparation, x = old.preparation, np.asarray(x, np.float32).reshape(-1, len(old.features))
    added = {
        "mirna_profiles": x * preparation.scale + preparation.mean,
        "mirna_gaps": np.ones(x.shape, bool),  # so that they are never donors
        "labels": np.asarray(labels, np.int64),
        "training_fingerprints": fingerprint(x),
    }
    arrays |= {name: np.concatenate([arrays[name], rows]) for name, rows in added.items()}
    everyone = preparation.standardised(arrays["mirna_profiles"]).take(old.panel, axis=1)
    for index, (level, was) in enumerate(old.svms.items()):
        svm = fit_svm(
            everyone, arrays["parents"][index, arrays["labels"]], [],
            classes=len(old.classes[level]), memory=free_memory("cpu") // 2,
            grid=Grid([float(was["svm_c"])], [float(was["svm_gamma"])], relative=False),
        )  # fmt: skip
        calibrated = replace(svm, slope=float(was["svm_slope"]), offsets=was["svm_offsets"])
        arrays |= level_arrays(index, calibrated)
    return replace(model, arrays=arrays).sealed()

"""What `signature` and `compare` share: from the user's files to a study, and on to a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oncokit.assays.microbiome import profiles, transforms
from oncokit.compute.site import Arrays
from oncokit.errors import DataError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import TableInputs, load_cohort
from oncokit.io.model import Model
from oncokit.io.outcome import define_outcome
from oncokit.io.table import Matrix
from oncokit.validate import drift
from oncokit.validate.provenance import remember
from oncokit.validate.study import Protocol, Study

MOST_VALUES = 2_000_000_000  # samples × features
MOST_RANK = 20_000  # the lesser of samples and features


@dataclass(frozen=True, eq=False)
class Intake:
    """`settings` are the options that said how to read, label, transform and validate."""

    study: Study
    settings: dict[str, Any]

    @classmethod
    def read(
        cls, tables: TableInputs, label: str, case: object, control: object, protocol: Protocol,
        transform: str, named: Sequence[str] = (), **reading: Any,
    ) -> "Intake":  # fmt: skip
        """`reading` goes to `load_cohort`; `named` are more annotations that options name."""
        transforms.described(transform)
        cohort = load_cohort(tables, named=[label, *protocol.columns, *named], **reading)
        cohort, labels, classes = define_outcome(cohort, label, case, control)
        cohort = profiles.detected_features(cohort, transform)
        study = Study.of(cohort, labels, classes, protocol, counts=transform != "none")
        settings = {
            "label": label, "case": as_values(case), "control": as_values(control or ()),
            "features": as_values(reading["features"]), "where": reading["where"],
            "rank": reading["rank"], "transform": transform,
        }  # fmt: skip
        intake = cls(study, settings | study.settings)
        samples, features = shape = intake.shape.values()
        if math.prod(shape) > MOST_VALUES or min(shape) > MOST_RANK:
            raise DataError(
                f"{samples:,} samples × {features:,} features is past the limit ({MOST_VALUES:,} "
                f"values, and {MOST_RANK:,} of whichever is fewer). Narrow them with --features or "
                "--where."
            )
        return intake

    @property
    def tables(self) -> list[Matrix]:
        return [table.values for table in self.study.cohort.tables]

    @property
    def shape(self) -> dict[str, int]:
        features = sum(table.shape[1] for table in self.tables)
        return {"samples": len(self.study.cohort.samples), "features": features}

    @property
    def identity(self) -> object:
        """The data that decide a result, for the run's key."""
        return [(t.features, t.values) for t in self.study.cohort.tables], self.study.identity

    def model(self, kind: str, arrays: Arrays, x: np.ndarray, details: Mapping[str, Any]) -> Model:
        """Adds to a fit's `arrays` what `predict` needs. x: its training values, centred."""
        study, transform = self.study, self.settings["transform"]
        arrays = arrays | profiles.description(self.tables, transform, arrays["delta"])
        prints = profiles.fingerprints(self.tables, transform, arrays)
        arrays |= remember(study.cohort, study.group, prints) | drift.reference(x)
        kept = ("label", "case", "control", "rank", "transform", "group")
        listing = [{"name": t.name, "features": list(t.features)} for t in study.cohort.tables]
        details = {**{name: self.settings[name] for name in kept}, "tables": listing, **details}
        return Model("microbiome", kind, study.classes, details, arrays)

"""`oncokit mirna recommend`, and `oncokit predict` for a prognosis model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.mirna.diagnosis import only_table
from oncokit.assays.mirna.names import spellings
from oncokit.assays.mirna.platforms import Profiles
from oncokit.assays.mirna.treatment.clinical import encode_fields
from oncokit.assays.mirna.treatment.patients import read_regimens
from oncokit.assays.mirna.treatment.scoring import Prognoser
from oncokit.compute.resources import Resources
from oncokit.errors import DataError
from oncokit.io.cohort import Cohort, TableInputs, load_cohort
from oncokit.io.model import Model
from oncokit.io.spelling import counted, listed
from oncokit.report.result import Result, model_of
from oncokit.report.run import start_run
from oncokit.report.scoring import Labels, Scores, report_scores
from oncokit.validate.provenance import fingerprint, overlap

if TYPE_CHECKING:
    from oncokit.report.frame import Section

_LISTED = 200


@dataclass(frozen=True, eq=False)
class Patients:
    """A new cohort, less those that the model cannot score."""

    cohort: Cohort
    profiles: Profiles
    clinical: np.ndarray
    cancers: list[str]
    warnings: list[str]


def read_patients(
    prognoser: Prognoser, table: TableInputs, cancer: str, *,
    treatment: str | None = None, named: Sequence[str] = (), **reading: Any,
) -> Patients:  # fmt: skip
    """Each patient must have a known cancer, and a regimen if that column is named."""
    named = [
        cancer,
        *filter(None, [treatment]),
        *(field.name for field in prognoser.fields),
        *named,
    ]
    cohort = load_cohort(
        table, named=named, known_features=spellings(prognoser.model.details["table"]), **reading
    )
    texts = cohort.annotations[cancer].to_numpy(object, na_value=None)
    cancers = np.array([prognoser.find_cancer(text) for text in texts], object)
    keep, warnings = pd.notna(cancers), []
    if not keep.all():
        strangers = listed(sorted({text or "(empty)" for text in texts[~keep]}))
        warnings.append(
            f"Left out {counted(int((~keep).sum()), 'sample')} whose '{cancer}' the model was not "
            f"trained on: {strangers}. It knows {listed(prognoser.regimens, 40)}."
        )
    if treatment and (empty := keep & (read_regimens(cohort.annotations[treatment]) == "")).any():
        warnings.append(f"Left out {counted(int(empty.sum()), 'sample')} with no '{treatment}'.")
        keep &= ~empty
    if not keep.any():
        raise DataError(f"No sample can be scored. {' '.join(warnings)}")
    cohort = cohort.take(keep)
    profiles = prognoser.read(only_table(cohort))
    clinical = encode_fields(prognoser.fields, cohort.annotations)
    return Patients(
        cohort, profiles, clinical, list(cancers[keep]), [*warnings, *profiles.warnings]
    )


def recommend(
    model: Model | Result | str | Path,
    table: TableInputs,
    *,
    cancer: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **reading: Any,
) -> Result:
    """Rank each patient's three best regimens by predicted remission: `result.recommendations`.

    The options are those of `oncokit mirna recommend`; `reading` takes `metadata`, `id`,
    `features`, `where` and `samples_in`. Clinical columns have the names that they had in training.
    """
    prognoser = Prognoser(model := model_of(model))
    cancer = cancer or model.details["cancer"]
    patients = read_patients(prognoser, table, cancer, **reading)
    cohort, profiles = patients.cohort, patients.profiles.x
    seen = overlap(dict(model.arrays), cohort, model.details["group"], fingerprint(profiles))
    flags = pd.DataFrame(
        {"outlier": prognoser.outliers(profiles), "in_training": seen.trained_on}, cohort.samples
    )
    rankings = prognoser.rank(profiles, patients.clinical, patients.cancers)
    frame = pd.DataFrame(
        {"sample": sample, "cancer": kind, "rank": place, **vars(option), "verdict": each.verdict}
        for sample, kind, each in zip(cohort.samples, patients.cancers, rankings, strict=True)
        for place, option in enumerate(each.options, 1)
    ).join(flags, on="sample")
    tied = sum(len(r.options) > 1 and not any(o.below_first for o in r.options) for r in rankings)
    doubts = {
        "outlier": "The figures are guesses for {} far from the training data: {}.",
        "in_training": "The figures reflect the patient's own outcome for {} seen in training: {}.",
    }
    warnings = patients.warnings + [
        text.format(counted(len(who), "sample"), listed(who, 4))
        for flag, text in doubts.items()
        if len(who := flags.index[flags[flag]])
    ]
    settings = {"cancer": cancer, "where": reading.get("where")}
    settings["model_sha256"] = model.sha256
    with start_run(
        "mirna recommend", settings, cohort.inputs, frame.to_csv(),
        resources=Resources(device="cpu"), out=out, force=force,
    ) as run:  # fmt: skip
        return run.finish(
            title=f"Regimens by predicted {model.classes[1]}",
            summary=(
                f"Ranked the regimens seen in each cancer, for {counted(len(rankings), 'sample')}."
                f" For {tied:,} of them the top regimens cannot be told apart. {prognoser.caveat}"
            ),
            samples=len(rankings),
            features=len(prognoser.features),
            sections=partial(_sections, frame, model.classes[1]),
            tables={"recommendations": frame},
            warnings=warnings,
            notes=[*cohort.notes, *patients.profiles.notes],
            extra={"not_told_apart": tied},
        )


def _sections(frame: pd.DataFrame, case: str) -> list["Section"]:
    from oncokit.report.frame import Paragraph, Section, Table

    samples = frame["sample"].unique()
    shown = frame[frame["sample"].isin(samples[:_LISTED])]
    first = shown["rank"] == 1
    figures = shown[["probability", "low", "high"]].to_numpy()
    listing = {
        "Sample": shown["sample"].where(first, ""),
        "Cancer": shown["cancer"].where(first, ""),
        "Regimen": shown["regimen"],
        f"Probability of {case}": [
            f"{p:.2f} ({low:.2f} to {high:.2f})" for p, low, high in figures
        ],
        "Patients": shown["patients"],
        "Against the first": np.where(first, "", np.where(shown["below_first"], "lower", "tied")),
    }
    text = (
        "“Patients” counts those in training with this cancer and regimen. Brackets hold 95% "
        "intervals from refitting the model on resampled patients, widened to what that many "
        "patients can show. A regimen is tied with the first unless their difference exceeds the "
        "same noise, allowing for the number of regimens."
    )
    which = "Each sample" if len(samples) <= _LISTED else f"The first {_LISTED} samples"
    table = Table(pd.DataFrame(listing), f"{which}, as in recommendations.tsv.")
    return [Section("Regimens", [Paragraph(text), table])]


def predict(
    model: Model,
    inputs: TableInputs,
    *,
    metadata: Any = None,
    label: str | None = None,
    case: object = (),
    control: object = (),
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    feature_map: str | Path | Mapping[str, str] | None = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    seed: int = 0,
    prevalence: float | None = None,
    depth: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """Each patient's probability of remission under the regimen that the metadata gives."""
    labels = Labels(label, case, control, group, strata, seed, prevalence, depth)
    prognoser, treatment = Prognoser(model), model.details["treatment"]
    patients = read_patients(
        prognoser, inputs, model.details["cancer"], treatment=treatment, named=labels.columns,
        metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
        rename=feature_map,
    )  # fmt: skip
    profiles, regimens = patients.profiles, read_regimens(patients.cohort.annotations[treatment])
    known = set(model.details["joins"]).union(*prognoser.regimens.values())
    if new := sorted(set(regimens) - known):
        patients.warnings.append(
            f"Training lacked {counted(len(new), 'regimen')}, scored here by likeness of spelling "
            f"to those that it had: {listed(new, 3)}."
        )
    rows = prognoser.rows(profiles.x, patients.clinical, patients.cancers, list(regimens))
    scores = Scores(
        prognoser.probabilities(rows), fingerprint(profiles.x), len(prognoser.features),
        patients.warnings, profiles.notes, inputs=profiles.x,
    )  # fmt: skip
    return report_scores(model, patients.cohort, scores, labels, {"where": where}, out, force)

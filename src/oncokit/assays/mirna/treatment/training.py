"""`oncokit mirna prognosis`: from a table to a validated model of remission."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from oncokit.assays.mirna.diagnosis import only_table
from oncokit.assays.mirna.expression import Preparation, log_rpm
from oncokit.assays.mirna.platforms import only_mirnas
from oncokit.assays.mirna.treatment import summary
from oncokit.assays.mirna.treatment.clinical import Field, encode_fields
from oncokit.assays.mirna.treatment.patients import eligible
from oncokit.assays.mirna.treatment.procedure import CancerAlone, Prognosis, final_task
from oncokit.assays.mirna.treatment.regimens import RegimenMap
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import MetadataInputs, TableInput, load_cohort
from oncokit.io.model import Model
from oncokit.io.outcome import define_outcome
from oncokit.learn.engines import svm_engine
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate, as_cells
from oncokit.validate import drift
from oncokit.validate.loop import scatter
from oncokit.validate.paired import compare_models, on_same_folds
from oncokit.validate.performance import measure, per_level
from oncokit.validate.predictions import Predictions
from oncokit.validate.provenance import fingerprint, remember
from oncokit.validate.study import Evaluation, Protocol, Study, evaluate

MOST_SAMPLES = 30_000
_ALL, _ALONE = "Everything", "Cancer type alone"
_WITHOUT = {"mirna": "Without miRNA", "treatment": "Without treatment"}


def prognosis(
    table: TableInput,
    *,
    label: str,
    case: object,
    cancer: str,
    treatment: str,
    clinical: str | Sequence[str] = (),
    control: object = (),
    metadata: MetadataInputs = None,
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    rank: str | None = None,
    cv: str | int = "10x10",
    group: str | None = None,
    strata: str | Sequence[str] = (),
    permutations: int = 0,
    seed: int = 0,
    specificity: float | None = None,
    prevalence: float | None = None,
    depth: str | None = None,
    merge_distance: int = 0,
    engine: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Predict remission (`case`) from miRNA, clinical fields, cancer type and treatment.

    The options are those of `oncokit mirna prognosis`. The table and metadata are paths or
    DataFrames indexed by sample id. With `out`, the run is checkpointed and saved there.
    """
    protocol = Protocol(cv, group, strata, permutations, seed, specificity, prevalence, depth)
    resources, clinical = Resources(**compute), list(dict.fromkeys(as_values(clinical or ())))
    roles = [label, cancer, treatment, *clinical]
    if len(set(roles)) < len(roles):
        raise UsageError("--label, --cancer, --treatment and --clinical must name other columns.")
    if merge_distance < 0:
        raise UsageError(f"--merge-distance takes 0 or more, not {merge_distance}.")
    cohort = load_cohort(
        table, metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
        rank=rank, named=[*roles, *protocol.columns],
    )  # fmt: skip
    counts, dropped = (only_table(cohort), []) if features else only_mirnas(only_table(cohort))
    cohort = replace(cohort, tables=(counts,)).with_notes(*dropped)
    cohort, labels, classes = define_outcome(cohort, label, case, control)
    chosen = eligible(cohort, cancer, treatment, group, merge_distance)
    patients, labels = chosen.frame, labels[chosen.keep]
    if len(np.unique(labels)) < 2:
        raise DataError(f"{' '.join(chosen.notes)} All that remain are {classes[labels[0]]}.")
    if len(labels) > MOST_SAMPLES:
        raise DataError(
            f"{len(labels):,} samples is past the limit, {MOST_SAMPLES:,}. Use --where."
        )
    study = Study.of(cohort.take(chosen.keep).with_notes(*chosen.notes), labels, classes, protocol)
    counts, annotations = only_table(study.cohort), study.cohort.annotations
    counts = counts.take(columns=np.argsort(counts.features))
    fields = [Field.of(annotations[name]) for name in clinical]
    method = Prognosis(
        log_rpm(counts), encode_fields(fields, annotations), [field.width for field in fields],
        pd.factorize(patients["cancer"], sort=True)[0], patients["regimen"].to_numpy(), engine,
    )  # fmt: skip
    outcome = {"label": label, "case": as_values(case), "control": as_values(control or ())}
    outcome |= {"cancer": cancer, "treatment": treatment}
    options = {"clinical": clinical, "merge_distance": merge_distance, "engine": engine}
    settings = (
        outcome | {"features": as_values(features), "where": where} | study.settings | options
    )
    data = counts.features, counts.values, method.clinical, patients.to_csv(), study.identity
    with start_run(
        "mirna prognosis", settings, cohort.inputs, data, resources=resources, out=out, force=force
    ) as run:
        method = replace(method, engine=svm_engine(engine, run.runner.device))
        evaluation = evaluate(replace(method, without=list(_WITHOUT)), study, run.runner, method)
        comparison, gains = _compare(method, evaluation, run.runner)
        metrics = evaluation.metrics | gains | _within_cancer(evaluation.predictions, method, seed)
        (final,) = run.runner.map("Final model", final_task, evaluation.job, [None])
        tables = {
            "predictions": evaluation.predictions.to_frame(),
            "comparison": comparison,
            "cancers": _cancers(evaluation.predictions, patients, seed),
            "regimens": _regimens(patients, labels),
            "merges": chosen.merges,
        }
        details = outcome | evaluation.model_details | {"joins": chosen.joins}
        details |= {"fields": list(map(vars, fields)), "gain": vars(gains["auc_gain_treatment"])}
        model = _model(study, patients, counts.features, final, details)
        warnings = [*study.warnings, *evaluation.warnings]
        if chosen.joins:
            warnings.append(
                f"--merge-distance is the paper's rule. It merged {len(chosen.joins):,} regimens "
                "into others by spelling alone, so a regimen's name may now stand for other drugs."
            )
        if unconverged := evaluation.total("unconverged"):
            warnings.append(f"{unconverged:,} SVM fits did not converge.")
        return run.finish(
            title=f"Prognosis: {classes[1]} against {classes[0]}",
            summary=summary.opening(study, patients, metrics),
            samples=len(labels),
            features=len(model.details["features"]),
            sections=partial(summary.sections, study, evaluation, metrics, tables),
            engine=method.engine,
            metrics=metrics,
            headlines=[n for n in ("auc", "auc_within_cancer", *list(gains)[1:]) if n in metrics],
            tables=tables | evaluation.tables,
            warnings=warnings,
            notes=study.cohort.notes,
            model=model,
            extra={"classes": study.class_sizes},
        )


def _compare(
    method: Prognosis, evaluation: Evaluation, runner: Runner
) -> tuple[pd.DataFrame, dict[str, Estimate]]:
    study = evaluation.study
    models = on_same_folds({_ALONE: CancerAlone(method.cancers)}, study, runner)
    for kind, name in _WITHOUT.items():
        stacked = np.concatenate([fold[f"without {kind}"] for fold in evaluation.summaries])
        models[name] = study.predictions(scatter(study.design, stacked))
    models[_ALL] = evaluation.predictions
    frame = compare_models(models, _ALL, seed=study.protocol.seed, metric="auc")
    rows = frame.set_index("model")
    metrics = {"auc_cancer_alone": Estimate(*rows.loc[_ALONE, ["value", "low", "high"]].tolist())}
    for kind, name in _WITHOUT.items():
        losses = rows.loc[name, ["difference", "difference_high", "difference_low"]].tolist()
        metrics[f"auc_gain_{kind}"] = Estimate.within(*(0 - loss for loss in losses))
    return frame, metrics


def _within_cancer(predictions: Predictions, method: Prognosis, seed: int) -> dict[str, Estimate]:
    """The AUC over pairs of one cancer, which knowing the cancer cannot raise."""
    studies = predictions.studies
    codes = 0 if studies is None else np.unique(studies, return_inverse=True)[1]
    parts = method.cancers + codes * (method.cancers.max() + 1)
    area = measure(replace(predictions, studies=parts), seed=seed).get("auc")
    return {"auc_within_cancer": area} if area else {}


def _cancers(predictions: Predictions, patients: pd.DataFrame, seed: int) -> pd.DataFrame:
    levels = pd.Categorical(patients["cancer"])
    parts = per_level(predictions, levels, seed=seed, borrow_controls=False)
    rows = [(name, p.cases + p.controls, p.cases, *as_cells(p.auc)) for name, p in parts.items()]
    return pd.DataFrame(rows, columns=["cancer", "samples", "cases", "auc", "low", "high"])


def _regimens(patients: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    """The commonest first."""
    frame = (
        patients.assign(case=labels)
        .groupby("regimen", as_index=False)
        .agg(
            patients=("patient", "nunique"),
            cancers=("cancer", "nunique"),
            case_share=("case", "mean"),
        )
    )
    frame[["x", "y", "z"]] = RegimenMap.of(list(frame["regimen"])).place(list(frame["regimen"]))
    return frame.sort_values("patients", ascending=False, kind="stable", ignore_index=True)


def _model(
    study: Study,
    patients: pd.DataFrame,
    names: Sequence[str],
    final: Arrays,
    details: dict[str, Any],
) -> Model:
    preparation = Preparation.from_arrays(final)
    profiles = preparation.standardised(preparation.profiles)
    seen = patients.groupby(["cancer", "regimen"])["patient"].nunique()
    details |= {
        "task": "prognosis",
        "group": study.group,
        "table": list(names),
        "features": [names[column] for column in preparation.kept],
        "regimens": {name: seen[name].to_dict() for name in seen.index.unique("cancer")},
    }
    arrays = final | drift.reference(profiles)
    arrays |= remember(study.cohort, study.group, fingerprint(profiles))
    return Model("mirna", "kernel", study.classes, details, arrays)

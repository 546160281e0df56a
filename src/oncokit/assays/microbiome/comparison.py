"""`oncokit compare`: several models on the same folds, under a headline fixed in advance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from oncokit.assays.microbiome import comparison_summary as summary
from oncokit.assays.microbiome import covariates as clinical
from oncokit.assays.microbiome import members
from oncokit.assays.microbiome.candidates import Candidates, Engines, final_task
from oncokit.assays.microbiome.importance import importance
from oncokit.assays.microbiome.intake import Intake
from oncokit.assays.microbiome.procedure import BootstrapSignature
from oncokit.assays.microbiome.training import check_bootstraps
from oncokit.assays.microbiome.transforms import Profiles
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import MetadataInputs, TableInputs
from oncokit.learn.engines import choose_engine, svm_engine
from oncokit.learn.forest import forest_engine
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import as_cells
from oncokit.validate.loop import Job, cross_validate, scatter
from oncokit.validate.paired import compare_models, headline_metric
from oncokit.validate.performance import per_study
from oncokit.validate.predictions import Predictions
from oncokit.validate.study import Protocol, Study, evaluate
from oncokit.validate.transfer import transfer

MOST_SAMPLES, MOST_VALUES = 20_000, 300_000_000  # kernels and folds are held dense
# The models that can be saved, each with its kind of file.
KINDS = {
    "ensemble": "ensemble", "combined": "ensemble", "forest": "tree", "svm": "kernel",
    **dict.fromkeys(members.LINEAR, "linear"),
}  # fmt: skip


def compare(
    tables: TableInputs,
    *,
    label: str,
    case: object,
    control: object = (),
    metadata: MetadataInputs = None,
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    rank: str | None = None,
    cv: str | int = "10x3",
    group: str | None = None,
    strata: str | Sequence[str] = (),
    permutations: int = 0,
    seed: int = 0,
    specificity: float | None = None,
    prevalence: float | None = None,
    depth: str | None = None,
    transform: str = "clr",
    covariates: str | Sequence[str] = (),
    model: str = "ensemble",
    bootstraps: int = 1000,
    engine: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Cross-validate several models on the same folds. `model` is the one reported and saved.

    The options are those of `oncokit compare`. Tables and metadata are paths or DataFrames
    indexed by sample id. With `out`, the run is checkpointed and saved there.
    """
    protocol = Protocol(
        cv, group, strata, permutations, seed,
        specificity=specificity, prevalence=prevalence, depth=depth,
    )  # fmt: skip
    resources, columns = Resources(**compute), _columns(covariates, label, model)
    check_bootstraps(bootstraps)
    intake = Intake.read(
        tables, label, case, control, protocol, transform, columns, metadata=metadata, id=id,
        features=features, where=where, samples_in=samples_in, rank=rank,
    )  # fmt: skip
    study, cohort = intake.study, intake.study.cohort
    _check_size(**intake.shape)
    coding = clinical.coding_of(cohort, columns)
    values = clinical.encoded(cohort, coding)
    names = [name for name in members.LABELS if columns or name not in ("clinical", "combined")]
    settings = intake.settings | {"covariates": columns, "model": model, "bootstraps": bootstraps}
    with start_run(
        "compare", settings | {"engine": engine}, cohort.inputs, (intake.identity, values),
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        runner, device = run.runner, run.runner.device
        linear = choose_engine(engine, device, **intake.shape)
        engines = Engines(linear, svm_engine(engine, device), forest_engine(engine, device))
        alone = Candidates(Profiles(intake.tables, transform), values, (model,), engines)
        every = (model, *(name for name in names if name not in (model, "signature")))
        method = replace(alone, models=every, explain=members.explained(model))
        evaluation = evaluate(method, study, runner, alone)
        paper = BootstrapSignature(intake.tables, 1.0, bootstraps, linear, transform)
        selected = cross_validate(Job(paper, study.design), runner)
        (final,) = runner.map("Final model", final_task, Job(alone, study.design), [model])
        scores = {name: _gathered(study, evaluation.summaries, name) for name in every}
        scores["signature"] = selected.probabilities
        models = {name: study.predictions(scores[name]) for name in names}
        frames = {
            "predictions": evaluation.predictions.to_frame(),
            "comparison": _comparison(models, model, seed),
            "model_predictions": _side_by_side(models),
            "importance": importance(study, evaluation.summaries),
        }
        if study.studies:
            frames["studies"] = _by_study(models | {model: evaluation.predictions}, seed)
            frames["transfer"] = transfer(alone, study, runner).reset_index(allow_duplicates=True)
        x, missed = final.pop("values"), int(final.pop("unconverged"))
        missed += evaluation.total("unconverged") + sum(
            s["unconverged"] for s in selected.summaries
        )
        details = {"model": model, "covariates": coding if model == "combined" else {}}
        metric = headline_metric(evaluation.predictions)
        return run.finish(
            title=f"Model comparison: {study.classes[1]} against {study.classes[0]}",
            summary=summary.opening(study, intake.shape["features"], frames["comparison"]),
            warnings=[
                *study.warnings,
                *evaluation.warnings,
                *clinical.gap_warnings(cohort, coding, study.design.labels),
                *summary.warnings(frames["comparison"], missed),
            ],
            notes=[*cohort.notes, *clinical.gap_notes(cohort, coding)],
            sections=partial(summary.sections, study, evaluation, frames, settings),
            engine=", ".join(dict.fromkeys(vars(engines).values())),
            metrics=evaluation.metrics,
            headlines=(metric, "sensitivity", "specificity", "permutation_p"),
            tables=evaluation.tables | frames,
            model=intake.model(KINDS[model], final, x, details | evaluation.model_details),
            extra={"classes": study.class_sizes, "model": model, **_records(frames, model)},
            **intake.shape,
        )


def _columns(covariates: str | Sequence[str], label: str, model: str) -> list[str]:
    columns = list(dict.fromkeys(as_values(covariates or ())))
    if model not in KINDS:
        raise UsageError(f"--model is one of {', '.join(KINDS)}, not '{model}'.")
    if model == "combined" and not columns:
        raise UsageError("--model combined needs --covariates.")
    if label in columns:
        raise UsageError(f"--covariates: '{label}' is the label.")
    return columns


def _check_size(samples: int, features: int) -> None:
    if samples > MOST_SAMPLES or samples * features > MOST_VALUES:
        raise DataError(
            f"{samples:,} samples × {features:,} features is past the limit of compare "
            f"({MOST_SAMPLES:,} samples, and {MOST_VALUES:,} values). Narrow them with --features "
            "or --where, or run signature."
        )


def _gathered(study: Study, summaries: Sequence[Arrays], name: str) -> np.ndarray:
    case = np.concatenate([fold[name] for fold in summaries])
    return scatter(study.design, np.stack([1 - case, case], axis=1))


def _comparison(models: Mapping[str, Predictions], headline: str, seed: int) -> pd.DataFrame:
    """Each model against the headline; then what the tables add to the covariates."""
    table = compare_models(models, headline, seed=seed)
    if "clinical" not in models:
        return table
    pair = {name: models[name] for name in ("combined", "clinical")}
    return pd.concat([table, compare_models(pair, "clinical", seed=seed)[:1]], ignore_index=True)


def _side_by_side(models: Mapping[str, Predictions]) -> pd.DataFrame:
    frame = models["ensemble"].to_frame()[["sample", "repeat", "fold", "label"]]
    return frame.assign(**{name: own.scores.ravel() for name, own in models.items()})


def _by_study(models: Mapping[str, Predictions], seed: int) -> pd.DataFrame:
    rows = []
    for name, predictions in models.items():
        for study, part in per_study(predictions, seed=seed).items():
            row = {"model": name, "study": study, "cases": part.cases, "controls": part.controls}
            for metric in ("auc", "sensitivity", "specificity"):
                figures = as_cells(getattr(part, metric))
                row |= zip((metric, f"{metric}_low", f"{metric}_high"), figures, strict=True)
            rows.append(row)
    return pd.DataFrame(rows)


def _records(frames: Mapping[str, pd.DataFrame], headline: str) -> dict[str, Any]:
    """The comparison and the headline's studies, for results.json."""

    def estimate(*figures: float) -> dict[str, float] | None:
        named = zip(("value", "low", "high"), figures, strict=True)
        return None if np.isnan(figures[0]) else dict(named)

    rows = frames["comparison"].query("reference == @headline").itertuples()
    records: dict[str, Any] = {"models": {}}
    for row in rows:
        records["models"][row.model] = {
            row.metric: estimate(row.value, row.low, row.high),
            "difference": estimate(row.difference, row.difference_low, row.difference_high),
        }
    if "studies" in frames:
        records["studies"] = {
            row["study"]: {"cases": row["cases"], "controls": row["controls"]}
            | {
                metric: estimate(row[metric], row[f"{metric}_low"], row[f"{metric}_high"])
                for metric in ("auc", "sensitivity", "specificity")
            }
            for row in frames["studies"].query("model == @headline").to_dict("records")
        }
    return records

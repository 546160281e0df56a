"""`oncokit signature`: from tables to a validated signature and its model."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from oncokit.assays.microbiome import summary
from oncokit.assays.microbiome.intake import Intake
from oncokit.assays.microbiome.procedure import BootstrapSignature, final_task
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.site import Arrays
from oncokit.errors import UsageError
from oncokit.io.cohort import MetadataInputs, TableInputs
from oncokit.io.mapping import read_mapping
from oncokit.io.spelling import is_number
from oncokit.learn.engines import choose_engine
from oncokit.learn.logistic import warn_unconverged
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.validate.study import Evaluation, Protocol, Study, evaluate

MOST_BOOTSTRAPS = 1_000_000


def signature(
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
    cv: str | int = "loo",
    group: str | None = None,
    strata: str | Sequence[str] = (),
    permutations: int = 0,
    seed: int = 0,
    specificity: float | None = None,
    prevalence: float | None = None,
    depth: str | None = None,
    transform: str = "clr",
    bootstraps: int = 1000,
    c: float | str = 1.0,
    annotations: str | Path | Mapping[str, str] | None = None,
    engine: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Select a logistic signature by bootstrap, and cross-validate the whole procedure.

    The options are those of `oncokit signature`. Tables and metadata are paths or DataFrames
    indexed by sample id. With `out`, the run is checkpointed and saved there.
    """
    protocol = Protocol(
        cv, group, strata, permutations, seed,
        specificity=specificity, prevalence=prevalence, depth=depth,
    )  # fmt: skip
    resources, penalty = Resources(**compute), _penalty(c)
    check_bootstraps(bootstraps)
    categories = {} if annotations is None else read_mapping(annotations)
    intake = Intake.read(
        tables, label, case, control, protocol, transform, metadata=metadata, id=id,
        features=features, where=where, samples_in=samples_in, rank=rank,
        on_device=resources.device != "cpu" and not resources.distributed,
    )  # fmt: skip
    study, shape = intake.study, intake.shape
    labels, classes = study.design.labels, study.classes
    settings = intake.settings | {"bootstraps": bootstraps, "c": penalty or "auto"}
    data = intake.identity, categories
    with start_run(
        "signature", settings | {"engine": engine}, study.cohort.inputs, data,
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        engine = choose_engine(engine, run.runner.device, **shape)
        method = BootstrapSignature(intake.tables, penalty, bootstraps, engine, transform)
        evaluation = evaluate(method, study, run.runner)
        selections = [fold["selected"] for fold in evaluation.summaries]
        times = np.bincount(np.concatenate(selections), minlength=shape["features"])
        chosen = np.flatnonzero(times == len(selections))
        (final,) = run.runner.map("Final model", final_task, evaluation.job, [chosen])
        selection = _selection(study, times / len(selections), categories)
        effects = _effects(selection.loc[chosen], final, labels)
        if transform != "clr":
            effects = effects.rename(columns={"median_clr_difference": "median_difference"})
        fits = _fits(evaluation, final, bootstraps, len(chosen))
        warn_unconverged(fits["unconverged"], fits["total"])
        ranked = selection.sort_values("fold_share", ascending=False, kind="stable")
        frames = {
            "predictions": evaluation.predictions.to_frame(),
            "signature": effects.sort_values("coefficient", key=lambda c: -c.abs(), kind="stable"),
            "selection": ranked,
        }
        frames = {name: frame.reset_index(drop=True) for name, frame in frames.items()}
        arrays = {name: final[name] for name in ("coef", "intercept", "mean", "delta")}
        arrays |= {"signature": chosen, "weight": abs(final["coef"]) * final["values"].std(axis=0)}
        extra = {"classes": study.class_sizes, "signature": len(chosen), "c": float(final["c"])}
        return run.finish(
            title=f"Microbiome signature: {classes[1]} against {classes[0]}",
            summary=summary.opening(study, shape["features"], len(chosen)),
            warnings=[*study.warnings, *summary.warnings(evaluation, fits, selection, categories)],
            notes=study.cohort.notes,
            sections=partial(summary.sections, study, evaluation, frames, final, settings),
            engine=engine,
            metrics=evaluation.metrics,
            tables=frames | evaluation.tables,
            model=intake.model("linear", arrays, final["values"], evaluation.model_details),
            extra=extra | {"fits": fits},
            **shape,
        )


def check_bootstraps(bootstraps: int) -> None:
    if not 1 < bootstraps <= MOST_BOOTSTRAPS:
        raise UsageError(f"--bootstraps takes 2 to {MOST_BOOTSTRAPS:,}, not {bootstraps:,}.")


def _penalty(c: float | str) -> float | None:
    """None where it is to be tuned."""
    if str(c).strip().lower() == "auto":
        return None
    if not (is_number(str(c).strip()) and 0 < float(c) < math.inf):
        raise UsageError(f"--c takes a positive number or 'auto', not {c}.")
    return float(c)


def _selection(study: Study, shares: np.ndarray, categories: Mapping[str, str]) -> pd.DataFrame:
    """The features that any fold selected, indexed by their position among all."""
    names = [(name, table.name) for table in study.cohort.tables for name in table.features]
    ever = np.flatnonzero(shares)
    frame = pd.DataFrame([names[j] for j in ever], index=ever, columns=["feature", "table"])
    frame["fold_share"] = shares[ever]
    if categories:
        frame["category"] = [categories.get(name) for name in frame["feature"]]
    return frame


def _effects(chosen: pd.DataFrame, final: Arrays, labels: np.ndarray) -> pd.DataFrame:
    cases, controls = (np.median(final["values"][labels == k], axis=0) for k in (1, 0))
    effects = chosen.copy()
    effects.insert(2, "coefficient", final["coef"])
    effects.insert(4, "median_clr_difference", cases - controls)
    effects.insert(5, "low_after_selection", final["low"])
    effects.insert(6, "high_after_selection", final["high"])
    return effects


def _fits(evaluation: Evaluation, final: Arrays, bootstraps: int, chosen: int) -> dict[str, int]:
    folds = len(evaluation.summaries) * (1 + evaluation.permutation_count)
    missed = evaluation.total("unconverged") + int(final["unconverged"])
    return {"total": (folds + bool(chosen)) * (bootstraps + 1), "unconverged": missed}

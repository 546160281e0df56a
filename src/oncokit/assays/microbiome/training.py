"""`oncokit signature`: from tables to a validated signature and its model."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from oncokit.assays.microbiome import profiles, summary
from oncokit.assays.microbiome.procedure import BootstrapSignature, final_task
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import MetadataInputs, TableInputs, load_cohort
from oncokit.io.mapping import read_mapping
from oncokit.io.model import Model
from oncokit.io.outcome import define_outcome
from oncokit.learn.engines import choose_engine
from oncokit.learn.logistic import warn_unconverged
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.validate.provenance import remember
from oncokit.validate.study import Evaluation, Protocol, Study, evaluate

MOST_BOOTSTRAPS = 1_000_000
MOST_VALUES = 2_000_000_000  # samples × features
MOST_RANK = 20_000  # the lesser of samples and features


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
    bootstraps: int = 1000,
    c: float = 1.0,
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
    protocol, resources = Protocol(cv, group, strata, permutations, seed), Resources(**compute)
    if not 1 < bootstraps <= MOST_BOOTSTRAPS:
        raise UsageError(f"--bootstraps takes 2 to {MOST_BOOTSTRAPS:,}, not {bootstraps:,}.")
    if not (math.isfinite(c) and c > 0):
        raise UsageError(f"--c takes a positive number, not {c}.")
    categories = {} if annotations is None else read_mapping(annotations)
    cohort = load_cohort(
        tables, metadata=metadata, id=id, features=features, where=where,
        samples_in=samples_in, rank=rank, named=[label, *protocol.columns],
    )  # fmt: skip
    cohort, labels, classes = define_outcome(cohort, label, case, control)
    study = Study.of(profiles.detected_features(cohort), labels, classes, protocol)
    read = study.cohort.tables
    shape = {"samples": len(labels), "features": sum(len(table.features) for table in read)}
    if math.prod(shape.values()) > MOST_VALUES or min(shape.values()) > MOST_RANK:
        raise DataError(
            f"{shape['samples']:,} samples × {shape['features']:,} features is past the limit "
            f"({MOST_VALUES:,} values, and {MOST_RANK:,} of whichever is fewer). Narrow them with "
            "--features or --where."
        )
    outcome = {"label": label, "case": as_values(case), "control": as_values(control or ())}
    reading = {"features": as_values(features), "where": where, "rank": rank}
    settings = outcome | reading | study.settings | {"bootstraps": bootstraps, "c": float(c)}
    data = [(table.features, table.values) for table in read], study.identity, categories
    with start_run(
        "signature", settings | {"engine": engine}, cohort.inputs, data,
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        engine = choose_engine(engine, run.runner.device, **shape)
        method = BootstrapSignature([table.values for table in read], float(c), bootstraps, engine)
        evaluation = evaluate(method, study, run.runner)
        selections = [fold["selected"] for fold in evaluation.summaries]
        times = np.bincount(np.concatenate(selections), minlength=shape["features"])
        chosen = np.flatnonzero(times == len(selections))
        (final,) = run.runner.map("Final model", final_task, evaluation.job, [chosen])
        selection = _selection(study, times / len(selections), categories)
        effects = _effects(selection.loc[chosen], final, labels)
        fits = _fits(evaluation, final, bootstraps, len(chosen))
        warn_unconverged(fits["unconverged"], fits["total"])
        ranked = selection.sort_values("fold_share", ascending=False, kind="stable")
        frames = {
            "predictions": evaluation.predictions.to_frame(),
            "signature": effects.sort_values("coefficient", key=lambda c: -c.abs(), kind="stable"),
            "selection": ranked,
        }
        frames = {name: frame.reset_index(drop=True) for name, frame in frames.items()}
        return run.finish(
            title=f"Microbiome signature: {classes[1]} against {classes[0]}",
            summary=summary.opening(study, shape["features"], len(chosen)),
            warnings=[*study.warnings, *summary.warnings(evaluation, fits, selection, categories)],
            notes=study.cohort.notes,
            sections=partial(summary.sections, study, evaluation, frames, final, settings),
            engine=engine,
            metrics=evaluation.metrics,
            tables=frames | evaluation.tables,
            model=_model(study, chosen, final, outcome | {"rank": rank}),
            extra={"classes": study.class_sizes, "signature": len(chosen), "fits": fits},
            **shape,
        )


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


def _model(study: Study, chosen: np.ndarray, final: Arrays, settings: dict) -> Model:
    tables = study.cohort.tables
    shares = [profiles.proportions(table.values) for table in tables]
    samples = len(study.cohort.samples)
    prevalence, typical = [], []
    for share, delta in zip(shares, final["delta"], strict=True):
        share.eliminate_zeros()
        present = np.bincount(share.indices, minlength=share.shape[1]) / samples
        logs = np.bincount(share.indices, np.log(share.data), share.shape[1]) / samples
        # As it would be at the sparsest sample's depth: a profile may honestly lack that much.
        richness = np.diff(share.indptr)
        prevalence.append(present * richness.min() / richness.mean())
        typical.append(np.exp(logs + (1 - present) * np.log(delta)))
    arrays = {
        **{name: final[name] for name in ("coef", "intercept", "mean", "delta")},
        "signature": chosen,
        "spread": final["values"].std(axis=0),
        "prevalence": np.concatenate(prevalence),
        "typical": np.concatenate(typical),
        "mean_share": np.concatenate([share.mean(axis=0) for share in shares]),
        **remember(study.cohort, study.group, profiles.fingerprints(shares)),
    }
    listing = [{"name": table.name, "features": list(table.features)} for table in tables]
    details = settings | {"group": study.group, "tables": listing}
    return Model("microbiome", "linear", study.classes, details, arrays)

"""`oncokit oncrna train`: from counts to a validated classifier and its threshold."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.assays.oncrna import summary
from oncokit.assays.oncrna.expression import (
    as_source,
    chose_library,
    depths,
    kits_of,
    load_counts,
    per_million,
)
from oncokit.assays.oncrna.procedure import SEEN_IN, BaggedLogistic, final_task
from oncokit.assays.oncrna.rnas import LOCUS, SEQUENCE
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.cohort import Cohort, MetadataInputs, TableInput
from oncokit.io.h5ad import read_h5ad
from oncokit.io.model import Model
from oncokit.io.outcome import define_outcome
from oncokit.io.spelling import counted, listed
from oncokit.learn.engines import choose_engine
from oncokit.learn.logistic import warn_unconverged
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate
from oncokit.stats.ranks import mann_whitney
from oncokit.validate import drift
from oncokit.validate.provenance import fingerprint, remember
from oncokit.validate.study import Protocol, Study, evaluate

MOST_MEMBERS = 10_000
MOST_SAMPLES = 20_000


def train(
    table: "TableInput | Result",
    *,
    label: str,
    case: object,
    control: object = (),
    metadata: MetadataInputs = None,
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    cv: str | int = 5,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    permutations: int = 0,
    seed: int = 0,
    specificity: float = 0.95,
    prevalence: float | None = None,
    depth: str | None = None,
    members: int = 100,
    c: float = 1.0,
    engine: str = "auto",
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Cross-validate an ensemble of logistic regressions on small RNA counts.

    The options are those of `oncokit oncrna train`. `table` is a path, a DataFrame or the result of
    `profile`. Depth is the annotation `depth`, or else each sample's total count.
    """
    options: dict[str, Any] = {"specificity": specificity, "prevalence": prevalence, "depth": depth}
    protocol = Protocol(cv, group, strata, permutations, seed, **options)
    resources = Resources(**compute)
    if not 1 <= members <= MOST_MEMBERS:
        raise UsageError(f"--members takes 1 to {MOST_MEMBERS:,}, not {members:,}.")
    if not (math.isfinite(c) and c > 0):
        raise UsageError(f"--c takes a positive number, not {c}.")
    source = as_source(table)
    cohort, depth = load_counts(
        source, depth, [label, *protocol.columns],
        metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
    )  # fmt: skip
    cohort, labels, classes, left_out = _independent(cohort, label, case, control)
    if len(labels) > MOST_SAMPLES:
        raise DataError(f"There are {len(labels):,} samples; the limit is {MOST_SAMPLES:,}.")
    (counts,), reads = cohort.tables, depths(cohort, depth)
    if depth is None:
        cohort = cohort.with_notes(
            "No column gives the sequencing depth, so each sample's total count stands for it. If "
            "the table holds only part of the reads, name their number with --depth."
        )
    gaps = np.isnan(np.asarray(counts.values.sum(axis=0)).ravel())
    if gaps.any():
        cohort = cohort.with_notes(
            f"Dropped {counted(int(gaps.sum()), 'RNA')} with empty cells, which mean not measured: "
            f"{listed((counts.features[j] for j in np.flatnonzero(gaps)), 3)}."
        )
    cpm = per_million(counts.values, reads)
    seen = np.bincount(cpm.indices, minlength=len(gaps)) * ~gaps
    if not len(detected := np.flatnonzero(seen)):
        raise DataError(
            f"No RNA of '{counts.name}' is counted in any sample and measured in all. Check the "
            "library; if empty cells mean zero, write 0 in them."
        )
    study = Study.of(cohort, labels, classes, protocol, depth=reads)
    frequent = seen > SEEN_IN * len(labels) + 1e-9
    content = _content(study, cpm @ (frequent * 1.0), cpm @ (~gaps * 1.0), reads)
    x = sparse.csr_array(cpm[:, detected].log1p())
    outcome = {"label": label, "case": as_values(case), "control": as_values(control or ())}
    settings = outcome | {"features": as_values(features), "where": where} | study.settings
    settings |= {"depth": depth, "members": members, "c": float(c), "engine": engine}
    data = counts.features, counts.values, study.identity
    with start_run(
        "oncrna train", settings, cohort.inputs, data, resources=resources, out=out, force=force
    ) as run:
        shape = {"samples": len(labels), "features": int(frequent.sum())}
        engine = choose_engine(engine, run.runner.device, **shape)
        method = BaggedLogistic(x, members, float(c), engine)
        evaluation = evaluate(method, study, run.runner)
        (final,) = run.runner.map("Final model", final_task, evaluation.job, [None])
        inputs = x[:, final["selected"]]
        names = [counts.features[j] for j in detected[final["selected"]]]
        missed = evaluation.total("unconverged") + int(final["unconverged"])
        fits = members * (len(evaluation.summaries) * (1 + evaluation.permutation_count) + 1)
        warn_unconverged(missed, fits)
        mean = inputs.mean(axis=0)
        spread = np.sqrt(np.maximum((inputs * inputs).mean(axis=0) - mean**2, 0))
        arrays = {"coef": final["coef"], "intercept": final["intercept"], "mean": mean}
        arrays |= {"spread": spread, **drift.reference(inputs)}
        arrays |= remember(study.cohort, study.group, fingerprint(inputs))
        details = outcome | {"group": study.group, "rnas": names, "depth": depth}
        details["kits"] = kits_of(cohort)
        details |= evaluation.model_details | (_how_counted(source, names) if depth else {})
        sizes = {
            "library": len(gaps),
            "detected": len(detected),
            "frequent": shape["features"],
            "per_fold": [int(fold["features"]) for fold in evaluation.summaries],
            "model": len(names),
        }
        p = _content_p(content, study)
        tables = {
            "predictions": evaluation.predictions.to_frame(),
            "content": content,
            "rnas": _rnas(names, inputs, labels, final["coef"] * spread),
        }
        return run.finish(
            title=f"Orphan small RNA classifier: {classes[1]} against {classes[0]}",
            summary=summary.training_opening(study, sizes),
            samples=len(labels),
            features=len(gaps),
            sections=partial(summary.training_sections, evaluation, tables, sizes, settings, p),
            engine=engine,
            metrics=evaluation.metrics | {"content_p": Estimate(p)},
            tables=tables | evaluation.tables,
            warnings=[
                *left_out,
                *study.warnings,
                *evaluation.warnings,
                *summary.fit_warnings(sizes, missed),
            ],
            notes=study.cohort.notes,
            model=Model("oncrna", "linear", classes, details, arrays),
            extra={"classes": study.class_sizes, "rnas": sizes},
        )


def _independent(
    cohort: Cohort, *outcome: Any
) -> tuple[Cohort, np.ndarray, tuple[str, ...], list[str]]:
    """As `define_outcome`, without the samples that the library was chosen from; and a warning.

    The library holds only RNAs that its normals and control sera lack, which would pass for signal.
    """
    cohort, labels, classes = define_outcome(cohort, *outcome)
    if not (chose := chose_library(cohort)).any():
        return cohort, labels, classes, []
    names = [sample for sample, own in zip(cohort.samples, chose, strict=True) if own]
    who = f"{counted(len(names), 'sample')} that took part in choosing the library"
    if np.bincount(labels[~chose], minlength=2).min() == 0:
        raise DataError(
            f"One class is empty without the {who}, such as {listed(names, 3)}. They cannot "
            "validate it: build the library from other samples, or without --controls."
        )
    return cohort.take(~chose), labels[~chose], classes, [f"Left out {who}: {listed(names, 4)}."]


def _content(
    study: Study, frequent: np.ndarray, every: np.ndarray, reads: np.ndarray
) -> pd.DataFrame:
    columns = {
        "sample": study.cohort.samples,
        "label": np.array(study.classes)[study.design.labels],
        "depth": reads,
        "content_cpm": frequent,
        "all_rnas_cpm": every,
    }
    return pd.DataFrame(columns)


def _content_p(content: pd.DataFrame, study: Study) -> float:
    """A group's samples of one class are averaged first, since they are not independent."""
    means = content["content_cpm"].groupby([study.design.labels, study.design.groups]).mean()
    cases = means.index.get_level_values(0).to_numpy() == 1
    return float(
        mann_whitney(means.to_numpy()[:, None].round(6), cases, alternative="greater").p[0]
    )


def _rnas(
    names: Sequence[str], inputs: sparse.csr_array, labels: np.ndarray, weights: np.ndarray
) -> pd.DataFrame:
    """The final model's RNAs, the weightiest first. Odds ratios have Haldane's half added."""
    cases, controls = ((inputs[labels == k] > 0).sum(axis=0) for k in (1, 0))
    odds = [(n + 0.5) / (np.sum(labels == k) - n + 0.5) for k, n in ((1, cases), (0, controls))]
    columns = {"rna": names, "cases": cases, "controls": controls, "odds_ratio": odds[0] / odds[1]}
    frame = pd.DataFrame(columns | {"coefficient_per_sd": weights})
    return frame.sort_values(
        "coefficient_per_sd", ascending=False, kind="stable", ignore_index=True
    )


def _how_counted(source: Any, names: Sequence[str]) -> dict[str, Any]:
    """What `profile` left in its file, with which `predict` can count reads as it did."""
    if not str(source).lower().endswith(".h5ad") or isinstance(source, pd.DataFrame):
        return {}
    file = read_h5ad(source)
    if not (kind := next((kind for kind in (SEQUENCE, LOCUS) if kind in file.var), None)):
        return {}
    umi = file.uns.get("umi")
    return {
        "kind": kind,
        "targets": [str(target) for target in file.var[kind].loc[names]],
        "chosen_with": file.uns.get("chosen_with", "").split(),
        "adapter": file.uns.get("adapter"),
        "umi": None if umi is None else int(umi),
    }

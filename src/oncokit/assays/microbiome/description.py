"""`oncokit describe`: diversity, ordination and differential features of two classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from oncokit.assays.microbiome import community as measures
from oncokit.assays.microbiome import description_summary as summary
from oncokit.assays.microbiome import profiles, transforms
from oncokit.assays.microbiome.community import ALPHA, Community, least_difference
from oncokit.assays.microbiome.contrast import Contrast
from oncokit.assays.microbiome.families import families
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.runner import Runner
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values
from oncokit.io.brite import read_brite
from oncokit.io.cohort import MetadataInputs, TableInputs, load_cohort
from oncokit.io.mapping import read_mapping
from oncokit.io.outcome import define_outcome, find_groups
from oncokit.io.spelling import listed
from oncokit.io.table import Table, compressed, dense
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.stats.estimate import Estimate
from oncokit.stats.ranks import benjamini_hochberg
from oncokit.validate.permutation import MOST_PERMUTATIONS
from oncokit.validate.splits import seed_for

MOST_SAMPLES = 20_000
MAPPED_FEATURES = 40
_DISTANCES = {True: ("bray-curtis", "aitchison", "jaccard"), False: ("euclidean",)}


@dataclass(frozen=True, eq=False)
class Findings:
    """One table's. `samples` has diversity and coordinates; `mapped` is (features, units)."""

    name: str
    samples: pd.DataFrame
    tests: pd.DataFrame
    differential: pd.DataFrame
    permanova: dict[str, Any]
    shown: np.ndarray
    delta: float
    mapped: pd.DataFrame


def describe(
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
    adjust: str | Sequence[str] = (),
    group: str | None = None,
    transform: str = "clr",
    distance: str | None = None,
    permutations: int = 999,
    brite: str | Path | None = None,
    annotations: str | Path | Mapping[str, str] | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Compare cases with controls in each table: its diversity, as a whole, and feature by feature.

    The options are those of `oncokit describe`. The result's frames are `differential`,
    `diversity`, `diversity_tests` and `ordination`.
    """
    resources, adjust = Resources(**compute), list(dict.fromkeys(as_values(adjust or ())))
    distance = _checked_distance(distance, transform)
    if not 1 <= permutations <= MOST_PERMUTATIONS:
        raise UsageError(f"--permutations takes 1 to {MOST_PERMUTATIONS:,}, not {permutations:,}.")
    categories = {} if annotations is None else read_mapping(annotations)
    hierarchy, checksum = ({}, "") if brite is None else read_brite(brite)
    grouped = [] if group is None or group.lower() == "none" else [group]
    cohort = load_cohort(
        tables, metadata=metadata, id=id, features=features, where=where,
        samples_in=samples_in, rank=rank, named=[label, *adjust, *grouped],
    )  # fmt: skip
    cohort, labels, classes = define_outcome(cohort, label, case, control)
    if len(labels) > MOST_SAMPLES:
        raise DataError(
            f"{len(labels):,} samples is past the limit of {MOST_SAMPLES:,}, since every pair has "
            "a distance. Narrow them with --where."
        )
    cohort = profiles.detected_features(cohort, transform)
    groups, group, _ = find_groups(cohort, group)
    contrast = Contrast.of(cohort, labels, classes, groups, adjust)
    stream = seed_for(seed, cohort.samples)
    stored = compressed if transform == "clr" else dense
    measured = (transforms.Profiles([stored(t.values)], transform) for t in cohort.tables)
    communities = [Community(each, contrast, distance, permutations, stream) for each in measured]
    settings = {
        "label": label, "case": as_values(case), "control": as_values(control or ()),
        "features": as_values(features), "where": where, "rank": rank, "adjust": adjust,
        "group": group, "transform": transform, "distance": distance,
        "permutations": permutations, "seed": seed,
    }  # fmt: skip
    inputs = {**cohort.inputs, **({str(brite): checksum} if brite else {})}
    names = repr([cohort.samples, classes, *(table.features for table in cohort.tables)])
    tokens = [each.profiles.token for each in communities]
    data = tokens, contrast, names, checksum, categories, dict(cohort.lineages)
    with start_run(
        "describe", settings, inputs, data, resources=resources, out=out, force=force
    ) as run:
        class_names = np.array(classes, dtype=object)[labels]
        found = [
            _describe_table(
                table, community, class_names, run.runner,
                families(table.features, cohort.lineages, hierarchy, categories),
            )
            for table, community in zip(cohort.tables, communities, strict=True)
        ]  # fmt: skip
        setup = summary.Setup(
            cohort, contrast, classes, settings, brite is not None, bool(categories)
        )
        minor = ("permanova_f", "permanova_r2:")  # with several tables, R² would crowd the page
        return run.finish(
            title=f"Description: {classes[1]} against {classes[0]}",
            summary=summary.opening(setup, found),
            warnings=summary.warnings(setup, found),
            notes=[*cohort.notes, *summary.notes(setup)],
            sections=partial(summary.sections, setup, found),
            samples=len(labels),
            features=sum(len(table.features) for table in cohort.tables),
            metrics=(metrics := _metrics(found)),
            headlines=[name for name in metrics if not name.startswith(minor)][:6],
            tables=_frames(found),
            extra={"classes": setup.sizes, "tables": {each.name: _record(each) for each in found}},
        )


def _checked_distance(distance: str | None, transform: str) -> str:
    transforms.described(transform)
    choices = _DISTANCES[transform == "clr"]
    if (name := (distance or choices[0]).lower().replace("braycurtis", "bray-curtis")) in choices:
        return name
    raise UsageError(
        f"With --transform {transform}, --distance takes {listed(choices)}, not '{distance}'."
    )


def _describe_table(
    table: Table, community: Community, classes: np.ndarray, runner: Runner, groups: pd.DataFrame
) -> Findings:
    count = len(table.samples)
    (whole,) = runner.map("Ordination", measures.ordinate, community, [None], needs=40 * count**2)
    tiles = community.tiles(runner.device)
    needs = 100 * count * len(tiles[0])
    parts = runner.map("Features", measures.compare_features, community, tiles, needs=needs)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    delta = float(columns.pop("delta")[0])
    frame = pd.DataFrame({"feature": table.features, "table": table.name, **columns})
    frame.insert(7, "q_value", benjamini_hochberg(columns["p_value"]))
    large = frame["mean_difference"].abs() >= least_difference(community.profiles.transform)
    frame.insert(8, "significant", large & (frame["q_value"] < ALPHA))
    indices = {}
    if community.is_composition:
        indices = measures.diversity(community.shares)
        passed = np.flatnonzero(columns["abundance_p_value"] < ALPHA)
        scores = np.full(len(frame), np.nan)
        scores[passed] = measures.lda_scores(community, passed, runner)
        frame["lda_score"] = np.copysign(scores, frame.pop("abundance_difference"))
    order = np.lexsort((-np.abs(columns["mean_difference"]), columns["p_value"]))
    frame = pd.concat([frame, groups], axis=1).iloc[order]
    best = (frame[frame["significant"]] if frame["significant"].sum() > 1 else frame)[
        :MAPPED_FEATURES
    ]
    (mapped,) = runner.map("Heat map", measures.feature_values, community, [best.index.to_numpy()])
    samples = {"sample": table.samples, "table": table.name, "label": classes, **indices}
    f, r2, p = whole["permanova"].tolist()
    return Findings(
        table.name,
        pd.DataFrame(samples | dict(zip(("pcoa_1", "pcoa_2"), whole["points"].T, strict=True))),
        _diversity_tests(table.name, indices, community.contrast),
        frame,
        {"f": None if np.isnan(f) else f, "r2": r2, "p": p},
        whole["shown"],
        delta,
        pd.DataFrame(mapped["values"], best.index),
    )


def _diversity_tests(
    table: str, indices: Mapping[str, np.ndarray], contrast: Contrast
) -> pd.DataFrame:
    if not indices:
        return pd.DataFrame()
    # Rounded, so that samples which differ only in their last bits count as tied.
    values = contrast.averaged(np.array(list(indices.values()), dtype=float)).round(11)
    test = contrast.test(values)
    control, case = (np.median(values[:, contrast.labels == k], axis=1) for k in (0, 1))
    return pd.DataFrame(
        {"table": table, "index": list(indices), "median_case": case, "median_control": control}
        | {"u": test.u, "p_value": test.p}
    )


def _frames(found: Sequence[Findings]) -> dict[str, pd.DataFrame]:
    def stacked(name: str) -> pd.DataFrame:
        return pd.concat([getattr(each, name) for each in found], ignore_index=True)

    samples, axes = stacked("samples"), ["pcoa_1", "pcoa_2"]
    frames = {"differential": stacked("differential")}
    if "richness" in samples:
        frames |= {"diversity": samples.drop(columns=axes), "diversity_tests": stacked("tests")}
    return frames | {"ordination": samples[["sample", "table", "label", *axes]]}


def _metrics(found: Sequence[Findings]) -> dict[str, Estimate]:
    """With several tables, each name ends in `:` and the table's."""
    metrics: dict[str, Estimate] = {}
    for each in found:
        values = {f"permanova_{name}": value for name, value in each.permanova.items()}
        values["differential_features"] = int(each.differential["significant"].sum())
        suffix = f":{each.name}" * (len(found) > 1)
        metrics |= {k + suffix: Estimate(v) for k, v in values.items() if v is not None}
    return metrics


def _record(found: Findings) -> dict[str, Any]:
    tests = found.tests.set_index("index").drop(columns="table") if len(found.tests) else None
    return {
        "features": len(found.differential),
        "differential_features": int(found.differential["significant"].sum()),
        "permanova": found.permanova,
        "pcoa_variation": found.shown.tolist(),
        "diversity": None if tests is None else tests.to_dict("index"),
        "zero_replacement": found.delta,
    }

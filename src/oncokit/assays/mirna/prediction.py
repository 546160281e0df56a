"""`oncokit predict` for a diagnosis model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from oncokit.assays.mirna.diagnosis import only_table
from oncokit.assays.mirna.levels import class_table, level_metrics
from oncokit.assays.mirna.names import spellings
from oncokit.assays.mirna.scoring import Diagnoser, Diagnoses
from oncokit.assays.mirna.tree import Tree, TreeInput, parse_normal, pool_normals, read_tree, slug
from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import Cohort, MetadataInputs, TableInputs, load_cohort
from oncokit.io.model import Model
from oncokit.io.outcome import find_groups
from oncokit.io.spelling import counted, listed
from oncokit.report.result import Result
from oncokit.report.scoring import Labels, Scores, report_scores
from oncokit.validate.predictions import Predictions

if TYPE_CHECKING:
    from oncokit.report.frame import Section


def predict(
    model: Model,
    inputs: TableInputs,
    *,
    metadata: MetadataInputs = None,
    label: str | None = None,
    normal: str | Mapping[str, object] | None = None,
    tree: TreeInput = None,
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    feature_map: str | Path | Mapping[str, str] | None = None,
    scale: str = "auto",
    absent: str = "unmeasured",
    standardise: str = "training",
    group: str | None = None,
    strata: str | Sequence[str] = (),
    seed: int = 0,
    prevalence: float | None = None,
    depth: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """The likeliest types at each level. With `label`, each sample validates the levels it can."""
    labels = Labels(label, (), (), group, strata, seed, prevalence, depth)
    if label is None and (normal is not None or tree is not None):
        raise UsageError("--normal and --tree say what the labels mean, so they need --label.")
    diagnoser, pooled = Diagnoser(model), parse_normal(normal)
    cohort = load_cohort(
        inputs, metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
        named=[*labels.columns, *pooled], rename=feature_map,
        known_features=spellings(model.details["table"]),
    )  # fmt: skip
    settings: dict[str, object] = {"scale": scale, "absent": absent, "standardise": standardise}
    found = diagnoser.score(only_table(cohort), scale=scale, absent=absent, standardise=standardise)
    lineages: list[tuple[str, ...]] = [()] * len(cohort.samples)
    names = Tree(**model.details["tree"]).levels
    if label:
        usual = {k: v for k, v in model.details["normal"].items() if k in cohort.annotations}
        cohort = pool_normals(cohort, label, pooled or usual, required=bool(pooled))
        given = cohort.annotations[label]
        lineages = _lineages(model, given, tree)
        cancers = [path[-1] if len(path) == len(names) else None for path in lineages]
        known = pd.Series(cancers, given.index, object).where(lambda c: c.isin(model.classes))
        cohort = replace(cohort, annotations=cohort.annotations.assign(**{label: known}))
        labels = labels if known.notna().any() else Labels(group=group, seed=seed, depth=depth)
    truth = {
        level: pd.Index(nodes).get_indexer([(*path, *[None] * len(names))[at] for path in lineages])
        for level, nodes in found.classes.items()
        for at in [names.index(level)]
    }
    finest = diagnoser.levels[-1]
    scores = Scores(
        found.probabilities[finest], found.fingerprints, found.found,
        [*found.warnings, *_unlike_warning(cohort, found)], found.notes, inputs=found.residuals,
        unlike=found.unlike,
    )  # fmt: skip
    columns = _columns(found) | ({"label": given.to_numpy(object)} if label else {})
    settings |= {"where": where, "normal": pooled}
    result = report_scores(
        model, cohort, scores, labels, settings, None, False,
        columns=columns, tables={"likeliest": _likeliest(cohort.samples, found)},
        label_notes=_label_notes(given, truth) if label else None,
    )  # fmt: skip
    new = ~result.predictions["in_training"].to_numpy()
    levels = _validated(cohort, found, truth, new, group)
    if finest in levels:
        levels[finest] = replace(levels[finest], threshold=model.details.get("threshold", 0.5))
    metrics = level_metrics({k: v for k, v in levels.items() if k != finest}, seed)
    frames = {"classes": class_table(levels, seed)} if levels else {}
    notes = list(result.notes)
    if levels and found.unlike.any():
        notes.append(_withheld_note(found, np.where(new, truth[finest], -1)))
    usual_sections = result.sections

    def sections() -> list["Section"]:
        from oncokit.assays.mirna import report

        own = [
            report.calls_section(result.likeliest, cohort.samples, found.unlike),
            report.levels_section(levels, frames.get("classes"), {**result.metrics, **metrics}),
        ]
        first, *rest = usual_sections()
        return [first, *own[::-1], *rest] if finest in levels else [*own[::-1], *rest]

    result = replace(
        result, path=None if out is None else Path(out), sections=sections,
        notes=notes,
        title="Validation on a new cohort" if levels else "Diagnosis of new samples",
        summary=_summary(cohort, found, levels), metrics={**result.metrics, **metrics},
        headlines=["accuracy", *(name for name in metrics if name.startswith("accuracy"))],
        tables={**result.tables, **frames},
        extra={**result.extra, "unlike_training": int(found.unlike.sum())},
    )  # fmt: skip
    if out is not None:
        result.save(out, force=force)
    return result


def _lineages(model: Model, given: pd.Series, source: TreeInput) -> list[tuple[str, ...]]:
    """Each label's path from the root, in the model's own spellings as far as it knows them."""
    if given.isna().all():
        raise DataError(f"No sample has a value in '{given.name}'. Check --label and the metadata.")
    own, names = Tree(**model.details["tree"]), given.dropna().unique().tolist()
    other = own if source is None else read_tree(source, [*names, *model.classes])
    paths = {}
    for name in names:
        candidates = (own.lineage(node) for node in (name, *other.lineage(name)[::-1]))
        paths[name] = next(filter(None, candidates), ())
    return [paths.get(name, ()) for name in given]


def _validated(
    cohort: Cohort, found: Diagnoses, truth: Mapping[str, np.ndarray], new: np.ndarray,
    group: str | None,
) -> dict[str, Predictions]:  # fmt: skip
    groups, folds = pd.factorize(find_groups(cohort, group)[0])[0], np.zeros((1, len(new)), int)
    return {
        level: Predictions(
            cohort.samples, found.classes[level], np.maximum(codes, 0), groups,
            found.probabilities[level][None], folds, refitted=False,
        ).subset(new & (codes >= 0))
        for level, codes in truth.items()
        if (new & (codes >= 0)).any()
    }  # fmt: skip


def _label_notes(given: pd.Series, truth: Mapping[str, np.ndarray]) -> list[str]:
    lowest = np.full(len(given), "", object)
    for level, codes in truth.items():
        lowest[codes >= 0] = level
    notes = []
    for level in [*list(truth)[-2::-1], ""]:
        if len(names := given[lowest == level].dropna().unique()):
            fate = (
                f"Those samples validate the {level} level and any above it."
                if level
                else "The model's tree does not place them, so they validate nothing; see --tree."
            )
            notes.append(f"Training had no class {listed(sorted(names))}. {fate}")
    if given.isna().any():
        notes.append(
            f"{counted(int(given.isna().sum()), 'sample')} with no label validate nothing."
        )
    return notes


def _columns(found: Diagnoses) -> dict[str, np.ndarray]:
    """Calls for predictions.tsv, empty where a sample is unlike training."""
    columns = {"novelty": found.novelty, "unlike_training": found.unlike}
    for index, (level, shares) in enumerate(reversed(found.probabilities.items())):
        suffix = f"_{slug(level)}" if index else ""
        nodes = np.array(found.classes[level], object)
        calls = nodes[shares.argmax(axis=1) if index else found.calls]
        calls[found.unlike] = None
        columns[f"predicted{suffix}"] = calls
        # With two classes, the probability is the case's.
        chance = shares[:, 1] if shares.shape[1] == 2 and not index else shares.max(axis=1)
        columns[f"probability{suffix}"] = np.where(found.unlike, np.nan, chance)
    return columns


def _likeliest(samples: Sequence[str], found: Diagnoses) -> pd.DataFrame:
    top = {level: found.likeliest(level) for level in found.classes}
    places = [
        (level, rank + 1) for level, (calls, _) in top.items() for rank in range(calls.shape[1])
    ]
    calls, shares = (np.hstack(parts)[~found.unlike] for parts in zip(*top.values(), strict=True))
    levels, ranks = (np.tile(column, len(calls)) for column in zip(*places, strict=True))
    named = np.array(samples, object)[~found.unlike].repeat(len(places))
    columns = {"sample": named, "level": levels, "rank": ranks, "class": calls.ravel()}
    return pd.DataFrame(columns | {"probability": shares.ravel()})


def _unlike_warning(cohort: Cohort, found: Diagnoses) -> list[str]:
    names = np.array(cohort.samples, object)[found.unlike]
    return [
        f"No cancer is named for {counted(len(names), 'sample')} unlike anything in training: "
        f"{listed(names, 4)}. Check the tissue, the platform and --scale."
    ] * bool(len(names))


def _withheld_note(found: Diagnoses, truth: np.ndarray) -> str:
    text = "A sample unlike training counts in the figures by the call that was withheld."
    if (named := (truth >= 0) & ~found.unlike).any():
        right = int((found.calls == truth)[named].sum())
        text += (
            f" Of those in a known class and with a call, {right:,} of {named.sum():,} are right."
        )
    return text


def _summary(cohort: Cohort, found: Diagnoses, levels: Mapping[str, Predictions]) -> str:
    text = f"Scored {counted(len(cohort.samples), 'sample')} with a fixed miRNA diagnosis model."
    if len(cohort.samples) == 1 and not found.unlike[0]:
        name, chance = found.call(0)
        text += f" It is called {name}, with probability {chance:.2f}."
    if levels:
        most = max(len(predictions.samples) for predictions in levels.values())
        text += f" {most:,} of them are labelled and new to the model, and validate it."
    return text

"""`oncokit predict` for an oncRNA model: from a table of counts, or from the reads themselves."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.oncrna import summary
from oncokit.assays.oncrna.expression import as_source, chose_library, depths, kits_of, load_counts
from oncokit.assays.oncrna.profiling import count, kind_of
from oncokit.assays.oncrna.rnas import Library
from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner
from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.model import Model
from oncokit.io.samplesheet import given_reads, with_checksums
from oncokit.io.sources import several
from oncokit.io.spelling import listed
from oncokit.io.table import dense, take_columns
from oncokit.learn.predictors import probabilities
from oncokit.report.result import Result
from oncokit.report.scoring import Labels, Scores, check_absent, report_scores
from oncokit.sequence.adapters import Trimming
from oncokit.validate.provenance import fingerprint

_REFUSE, _WARN = 0.5, 0.1  # shares of the model's weight that are missing


def predict(
    model: Model,
    inputs: Any,
    *,
    metadata: MetadataInputs = None,
    label: str | None = None,
    case: object = (),
    control: object = (),
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    feature_map: str | Path | Mapping[str, str] | None = None,
    absent: str | None = None,
    adapter: str | None = None,
    umi: int | None = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    seed: int = 0,
    prevalence: float | None = None,
    depth: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """`inputs` is a table of counts, files of reads (BAM for a library of loci), or a sample sheet.

    `absent` says what an RNA that the table does not list is: "zero" or "unmeasured".
    """
    if absent is not None:
        check_absent(absent)
    labels = Labels(label, case, control, group, strata, seed, prevalence=prevalence, depth=depth)
    items = several(inputs)
    reading: dict[str, Any] = {"id": id, "where": where}
    details, extra = model.details, {}
    if cohort := given_reads(items, metadata, ["reads"], named=labels.columns, **reading):
        if "targets" not in details:
            raise DataError(
                "This model was trained on a table that does not give its RNAs' sequences, so it "
                "cannot count reads. Give a table counted in the same way."
            )
        library = Library(
            details["kind"], details["rnas"], details["targets"], details.get("chosen_with", ())
        )
        trimming = Trimming(adapter or details["adapter"], details["umi"] if umi is None else umi)
        kind_of(cohort, library.kind)
        cohort = with_checksums(cohort, "reads")
        with open_runner(Resources(device="cpu")) as runner:
            found = count(library, cohort, trimming, runner)
        annotations = found.annotate(cohort).astype(pd.StringDtype("python"))
        cohort = replace(cohort, tables=(found.counts,), annotations=annotations)
        column = depth
        sections = partial(summary.profile_sections, found.quality, found.lengths)
        extra = {"tables": {"quality": found.quality}, "sections": sections}
    else:
        if adapter is not None or umi is not None:
            raise UsageError("--adapter and --umi are for reads, and this input is a table.")
        source = as_source(items)
        cohort, column = load_counts(
            source, depth, labels.columns, metadata=metadata, features=features,
            samples_in=samples_in, rename=feature_map, known_features=details["rnas"], **reading,
        )  # fmt: skip
    reads = depths(cohort, _depth_column(details["depth"], depth, column, cohort))
    settings = {"absent": absent, "where": where, "adapter": adapter, "umi": umi}
    scores = score(model, cohort, reads, absent)
    return report_scores(model, cohort, scores, labels, settings, out, force, **extra)  # type: ignore[arg-type]


def _depth_column(
    trained: str | None, given: str | None, found: str | None, cohort: Cohort
) -> str | None:
    """The column that means what the depth in training did; None for each sample's total."""
    if trained is None:
        if given is not None:
            raise UsageError("This model divides by each sample's total count: leave --depth out.")
        return None
    if column := given or (trained if trained in cohort.annotations else found):
        return column
    raise DataError(
        f"This model divides counts by '{trained}', which the input lacks. Name the column that "
        "holds each sample's number of reads with --depth."
    )


def score(model: Model, cohort: Cohort, reads: np.ndarray, absent: str | None) -> Scores:
    """An RNA that was not measured takes its mean in training."""
    (table,), names, arrays = cohort.tables, model.details["rnas"], model.arrays
    places = pd.Index(table.features).get_indexer(names)
    lacking = places < 0
    # A table from `profile` lists its whole library, so what it lacks was never looked for.
    meaning = absent or ("unmeasured" if "library_reads" in cohort.annotations else "zero")
    counts = np.full((len(reads), len(names)), np.nan if meaning == "unmeasured" else 0.0)
    counts[:, ~lacking] = dense(take_columns(table.values, places[~lacking]))
    weight = np.abs(arrays["coef"]) * arrays["spread"]
    weight = weight / (weight.sum() or 1)
    warnings: list[str] = []
    notes: list[str] = []
    if lacking.any():
        share = weight[lacking].sum()
        lacks = (
            f"The input lacks {lacking.sum():,} of the model's {len(names):,} RNAs, which carry "
            f"{share:.0%} of its weight, such as {listed(np.array(names)[lacking], 2)}."
        )
        if lacking.all() or (share > _REFUSE and absent != "zero"):
            raise DataError(
                f"{lacks} Count against the model's library, or rename them with --feature-map. If "
                "the table lists only what it detected, add --absent zero."
            )
        taken = "zero" if meaning == "zero" else "not measured, and imputed from training"
        (warnings if share > _WARN and not absent else notes).append(
            f"{lacks} They are taken as {taken}."
        )
    gaps = np.isnan(counts)
    if (lost := gaps @ weight).max() > _REFUSE:
        raise DataError(
            f"Sample '{cohort.samples[lost.argmax()]}' has no value for {lost.max():.0%} of the "
            "model's weight, so it cannot be scored. If empty cells mean zero, write 0 in them."
        )
    if empty := int(gaps[:, ~lacking].sum()):
        notes.append(f"Imputed {empty:,} empty cells from the training set.")
    trained = model.details["kits"]
    if trained and (other := [kit for kit in kits_of(cohort) if kit not in trained]):
        warnings.append(
            f"These reads were trimmed as {listed(other)}, and the model's as {listed(trained)}. "
            "Kits favour different RNAs, so the threshold may not carry over."
        )
    if names and len(bare := np.flatnonzero(~(counts > 0).any(axis=1))):
        warnings.append(
            f"None of the model's RNAs was found in {listed(cohort.samples[i] for i in bare)}. "
            "Check the species and the kit before trusting a negative call."
        )
    if not names:
        warnings.append("This model holds no RNA, so it gives every sample 0.5.")
    x = np.where(gaps, arrays["mean"], np.log1p(counts * (1e6 / reads)[:, None]))
    found = int((~lacking).sum())
    return Scores(
        probabilities(model, x), fingerprint(x), found, warnings, notes, x, reads,
        known=chose_library(cohort),
    )  # fmt: skip

"""`oncokit predict` for a k-mer model: from profiles, or straight from reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.assays.kmers import budget, provenance
from oncokit.assays.kmers.abundance import log_abundance
from oncokit.assays.kmers.profiling import measure
from oncokit.assays.kmers.provenance import Provenance
from oncokit.assays.kmers.samples import COLUMNS
from oncokit.assays.kmers.tables import Profiles, load_profiles, model_inputs, value_prints
from oncokit.compute.runner import open_runner
from oncokit.errors import DataError
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.model import Model
from oncokit.io.samplesheet import given_reads, with_checksums
from oncokit.io.sources import several
from oncokit.io.spelling import listed
from oncokit.io.table import Table
from oncokit.learn.forest import predict_forest
from oncokit.report.result import Result
from oncokit.report.scoring import Labels, Scores, report_scores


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
    rank: str | None = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    seed: int = 0,
    prevalence: float | None = None,
    depth: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """`inputs` are profiles and the model's other tables; or sample sheets; or files of reads."""
    labels = Labels(label, case, control, group, strata, seed, prevalence=prevalence, depth=depth)
    items, listing = several(inputs), model.details["tables"]
    cohort = given_reads(items, metadata, COLUMNS, id=id, where=where, named=labels.columns)
    if cohort is None:
        profiles = load_profiles(
            items, metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
            rank=rank or model.details["rank"], named=labels.columns,
            known_features=[name for own in listing for name in own["features"]],
        )  # fmt: skip
    elif not all("sequences" in own for own in listing):
        raise DataError(
            "Reads can be scored only by a model of markers alone. Run oncokit kmers "
            "profile on them, and give that profile with the other tables."
        )
    else:
        profiles = _profiled(with_checksums(cohort, *COLUMNS), listing, device, threads)
    x = np.concatenate([_columns(own, profiles) for own in listing], axis=1)
    checksums = profiles.checksums
    by_reads = checksums and any("sequences" in own for own in listing)
    prints = provenance.fingerprints(model.arrays, checksums or ()) if by_reads else value_prints(x)
    probabilities = predict_forest(model.arrays, x)
    warnings = []
    absent = (x == log_abundance(np.zeros(1))).all(axis=1)
    if bare := [name for name, none in zip(profiles.cohort.samples, absent, strict=True) if none]:
        warnings.append(
            f"None of the model's markers was found in {listed(bare)}. Check the depth and the "
            "kind of sample before trusting such a call."
        )
    scores = Scores(probabilities, prints, x.shape[1], warnings, inputs=x, depth=profiles.reads)
    return report_scores(model, profiles.cohort, scores, labels, {"where": where}, out, force)


def _profiled(
    cohort: Cohort, listing: Sequence[Mapping], device: str, threads: int | None
) -> Profiles:
    tables, records = [], {}
    resources = budget.resources_of({"device": device, "threads": threads})
    with open_runner(resources) as runner:
        for number, own in enumerate(listing):
            markers = {n: (s, 0) for n, s in zip(own["features"], own["sequences"], strict=True)}
            name, record = f"markers_{number + 1}", Provenance(own["k"], markers, False)
            values, records[name] = measure(record, cohort, runner, resources)
            tables.append(Table(name, cohort.samples, tuple(markers), values))
    return Profiles(replace(cohort, tables=tuple(tables)), records)


def _columns(own: Mapping, profiles: Profiles) -> np.ndarray:
    """The values of one of the model's tables. Markers are matched by sequence, others by name."""
    markers = "sequences" in own
    wanted, missing = own["sequences" if markers else "features"], own["features"]
    for table in profiles.cohort.tables:
        record, keys = profiles.records.get(table.name), list(table.features)
        if markers:
            keys = [record.markers[n][0] for n in keys] if record and record.k == own["k"] else []
        position = {key: column for column, key in enumerate(keys)}
        lacking = [n for n, key in zip(own["features"], wanted, strict=True) if key not in position]
        if not lacking:
            values = table.take(columns=[position[key] for key in wanted]).dense()
            if len(gaps := np.argwhere(np.isnan(values))):
                sample, feature = table.samples[gaps[0, 0]], own["features"][gaps[0, 1]]
                raise DataError(f"Sample '{sample}' has no value for '{feature}'. Fill it in.")
            return model_inputs(values, markers=markers)
        missing = min(missing, lacking, key=len)
    remedy = (
        f"Give the reads, or a profile of the model's markers with -k {own.get('k')}."
        if markers
        else "Give that table too; if they are truly absent, list them with zeros."
    )
    raise DataError(f"The input lacks the model's features {listed(missing, 4)}. {remedy}")

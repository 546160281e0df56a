"""`oncokit kmers profile`: markers' abundances in any samples, in one pass over their reads."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd

from oncokit.assays.kmers import abundance, budget, provenance
from oncokit.assays.kmers.provenance import Provenance
from oncokit.assays.kmers.samples import COLUMNS, identity, load_sheet, samples_of
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.runner import Runner
from oncokit.errors import DataError, UsageError
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.reads import read_sequences
from oncokit.io.samplesheet import with_checksums
from oncokit.io.spelling import counted, listed, repeated
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.sequence.kmers import check_k

Source: TypeAlias = "str | os.PathLike[str] | Result"
MOST_BASES = 20_000_000


def profile(
    markers: "Source | Sequence[Source]",
    metadata: MetadataInputs,
    *,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    k: int | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Measure markers in the samples of a sheet. The table is `result.profile`.

    `markers` are results or run folders of `discover`, or FASTA files. The other options are those
    of `oncokit kmers profile`.
    """
    resources, record = budget.resources_of(compute), read_markers(markers, k)
    cohort = with_checksums(load_sheet(metadata, id, where, []), *COLUMNS)
    if "marker" in cohort.samples:
        raise DataError("A sample is called 'marker', as the table's first column is. Rename it.")
    settings = {"k": record.k, "where": where}
    data = record.to_bytes(), identity(cohort)
    with start_run(
        "kmers profile", settings, cohort.inputs, data, resources=resources, out=out, force=force
    ) as run:
        values, record = measure(record, cohort, run.runner, resources)
        frame = pd.DataFrame(values.T, columns=list(cohort.samples))
        frame.insert(0, "marker", list(record.markers))
        listing = pd.DataFrame({"sample": cohort.samples})
        listing["reads"] = [own["reads"] for own in record.samples.values()]
        listing["markers_present"] = (values > 0).sum(axis=1)
        text = f"Measured {counted(len(frame), 'marker')} in {counted(len(values), 'sample')}."
        notes = [*cohort.notes, *budget.memory_notes(resources)]
        if record.memory:
            checksums = (own["checksums"] for own in record.samples.values())
            seen = provenance.seen_in(record.memory, cohort, None, checksums).trained_on
            listing["in_discovery"] = seen
            text += f" Samples or patients that took part in discovery: {seen.sum():,}."
        else:
            notes.append(
                "Nothing records which samples found these markers: keep those out yourself."
            )
        absent = "No marker occurs in any sample. Check that markers and reads belong together."
        return run.finish(
            title="Marker profile",
            summary=text,
            samples=len(values),
            features=len(frame),
            sections=partial(_sections, values, record, listing),
            tables={"profile": frame, "depths": listing},
            warnings=[] if values.any() else [absent],
            notes=notes,
            attachments={provenance.FILE: record.to_bytes()},
        )


def measure(
    record: Provenance, cohort: Cohort, runner: Runner, resources: Resources
) -> tuple[np.ndarray, Provenance]:
    """(samples, markers) abundances, and the record with these samples' checksums."""
    samples = samples_of(cohort)
    runner.require_paths([path for sample in samples for path in sample.files])
    shared = tuple(sequence for sequence, _ in record.markers.values()), record.k
    needs = budget.task_needs(resources)
    rows = runner.map("Profiling", abundance.from_reads, shared, samples, needs=needs)
    measured = {
        name: {"checksums": row["checksums"].tolist(), "reads": int(row["reads"])}
        for name, row in zip(cohort.samples, rows, strict=True)
    }
    # Six digits are what a table keeps through a spreadsheet, so files and reads score alike.
    values = np.array([[float(f"{x:.6g}") for x in row["abundances"].tolist()] for row in rows])
    return values, replace(record, samples=measured)


def record_of(source: Source) -> Provenance | None:
    """The record of a result or a run folder."""
    if isinstance(source, Result):
        content = source.attachments.get(provenance.FILE)
        record = Provenance.from_bytes(content, "The result") if content else None
    elif Path(source).is_dir():
        record = Provenance.beside(Path(source) / provenance.FILE)
    else:
        return None
    if record is None:
        name = "The result" if isinstance(source, Result) else source
        raise DataError(f"{name} is not from oncokit kmers discover or profile, or is unfinished.")
    return record


def _from_file(path: Path) -> Provenance:
    beside = Provenance.beside(path)
    if beside and path.name == "markers.tsv":
        return beside
    records = [("".join(header.split()[:1]), bases) for header, bases in read_sequences(path)]
    if not all(name for name, _ in records):
        raise DataError(f"{path} has a record with no name. Name every marker.")
    if twice := repeated([name for name, _ in records]):
        raise DataError(f"{path} has the marker name {listed(twice)} more than once. Rename them.")
    markers = {name: (bases, provenance.sign_of(name, path.name)) for name, bases in records}
    if beside:  # renamed markers are still the discovery's
        known = {bases: rank for rank, (bases, _) in enumerate(beside.markers.values())}
        if any(name in beside.markers or bases in known for name, bases in records):
            ranked = all(name in beside.markers for name in markers)
            return replace(beside, markers=markers, ranked=beside.ranked and ranked)
    for name in filter(provenance.discovered, markers):
        raise provenance.lost(path, name)
    return Provenance(0, markers, False)


def read_markers(markers: "Source | Sequence[Source]", k: int | None) -> Provenance:
    sources = [markers] if isinstance(markers, str | os.PathLike | Result) else list(markers)
    records = [record_of(source) or _from_file(Path(str(source))) for source in sources]
    records = [record for record in records if record.markers]
    if not records:
        raise DataError("There are no markers to profile. The discovery's report says why.")
    if twice := repeated([name for record in records for name in record.markers]):
        raise UsageError(f"The marker {listed(twice)} is given twice. Give each file once.")
    k = max(record.k for record in records) or 31 if k is None else k
    check_k(k)
    joined = {name: marker for record in records for name, marker in record.markers.items()}
    if (bases := sum(len(sequence) for sequence, _ in joined.values())) > MOST_BASES:
        raise DataError(f"The markers have {bases:,} bases; the limit is {MOST_BASES:,}.")
    if short := [n for n, (s, _) in joined.items() if max(map(len, s.split("N"))) < k]:
        raise DataError(f"{listed(short)}: no {k} bases without an N. Remove them, or lower -k.")
    if ranked := all(record.ranked for record in records):
        joined = dict(sorted(joined.items(), key=lambda item: int(item[0].split("_")[1])))
    memories = [record.memory for record in records if record.memory]
    alone = all(record.discovery == records[0].discovery for record in records)
    memory = provenance.merged(memories) if memories else None
    return Provenance(k, joined, ranked, memory, records[0].discovery if alone else {})


def _sections(values: np.ndarray, record: Provenance, listing: pd.DataFrame) -> list:
    from oncokit.assays.kmers import figures
    from oncokit.assays.kmers.summary import SHOWN
    from oncokit.report.frame import Block, Plot, Section, Table

    names, blocks = list(record.markers)[:SHOWN], list[Block]()
    if values[:, :SHOWN].any():
        signs = np.array([record.markers[name][1] for name in names])
        labels = np.zeros(len(values), int)
        figure = figures.heat_map(values[:, :SHOWN], signs, names, labels, ["All samples"])
        caption = (
            f"The first {counted(len(names), 'marker')}. Abundance is the capped mean count of a "
            f"marker's {record.k}-mers, per billion {record.k}-mers in the sample."
        )
        blocks.append(Plot("profile", figure, caption))
    table = listing.nsmallest(10, "reads").rename(
        columns=lambda c: c.replace("_", " ").capitalize()
    )
    table = table.replace({"In discovery": {True: "yes", False: "no"}})
    blocks.append(Table(table, "The samples with fewest reads. depths.tsv has them all."))
    return [Section("Profile", blocks)]

"""`oncokit kmers discover`: from a sheet of case and control reads to marker sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from oncokit.assays.kmers import budget, provenance, summary
from oncokit.assays.kmers.provenance import SIDES, Provenance
from oncokit.assays.kmers.samples import COLUMNS, count_cohort, home_folder, identity, load_sheet
from oncokit.assays.kmers.search import Criteria, Found, Search
from oncokit.assays.kmers.testing import Contrast
from oncokit.compute.resources import ComputeOptions
from oncokit.errors import DataError
from oncokit.io.annotations import as_values, value_keys
from oncokit.io.cohort import MetadataInputs
from oncokit.io.outcome import define_outcome, find_groups
from oncokit.io.samplesheet import with_checksums
from oncokit.report.result import Result
from oncokit.report.run import start_run


def discover(
    metadata: MetadataInputs,
    *,
    label: str,
    case: object,
    control: object = (),
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    group: str | None = None,
    adjust: str | None = None,
    k: int = 31,
    fdr: float = 0.05,
    min_prevalence: float = 0.1,
    min_length: int = 200,
    seed: int = 0,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Find sequences that are more abundant in one class, with no reference.

    The options are those of `oncokit kmers discover`. With `out`, each sample's counts are kept in
    `out`/counts, for later runs there and for `classify`.
    """
    criteria = Criteria(k, fdr, min_prevalence, min_length, seed)
    resources = budget.resources_of(compute)
    cohort = load_sheet(metadata, id, where, [label, group, adjust])
    cohort, labels, classes = define_outcome(cohort, label, case, control)
    ids, group, note = find_groups(cohort, group)
    groups = pd.factorize(ids)[0]
    strata = pd.factorize(np.array(value_keys(cohort.annotations[adjust])))[0] if adjust else None
    _check_design(labels, groups, strata, classes, adjust)
    cohort = with_checksums(cohort, *COLUMNS)
    outcome = {"label": label, "case": as_values(case), "control": as_values(control or ())}
    settings = outcome | {"where": where, "group": group, "adjust": adjust} | asdict(criteria)
    data = identity(cohort), labels, groups, strata
    with (
        start_run(
            "kmers discover",
            settings,
            cohort.inputs,
            data,
            resources=resources,
            out=out,
            force=force,
        ) as run,
        home_folder(run.folder) as home,
    ):
        samples, tables, notes = count_cohort(cohort, k, home, run.runner, resources)
        contrast = Contrast.of(tables, np.arange(len(labels)), labels, groups, strata, seed)
        (found,) = Search(samples, tables, criteria, run.runner, resources, home).run([contrast])
        markers = _marker_frame(found, contrast)
        signed = zip(found.sequences, found.signs.tolist(), strict=True)
        record = Provenance(
            k, dict(zip(markers["marker"], signed, strict=True)), True,
            provenance.remember_reads(cohort, group, (table.checksums for table in tables)),
            {"folder": out and str(home), "group": group, "adjust": adjust, **asdict(criteria)},
        )  # fmt: skip
        listing = pd.DataFrame(
            {
                "sample": cohort.samples,
                "label": np.array(classes)[labels],
                "reads": [sum(table.reads) for table in tables],
                "total": [table.total for table in tables],
                "distinct": [table.distinct for table in tables],
                "checksum": [f"{sum(table.checksums) % (1 << 64):016x}" for table in tables],
                "counts": [f"counts/{table.folder.name}" for table in tables],
            }
        )
        account = summary.Account(found, contrast, criteria, classes, labels, listing, adjust)
        files = {f"{side}_enriched.fasta": _fasta(markers, side) for side in SIDES.values()}
        return run.finish(
            title=f"K-mer markers: {classes[1]} against {classes[0]}",
            summary=account.opening(),
            samples=len(labels),
            features=len(markers),
            sections=partial(account.sections, markers),
            tables={"markers": markers, "depths": listing},
            warnings=account.warnings(),
            notes=[*cohort.notes, *filter(None, [note]), *notes],
            extra=account.record(),
            attachments=files | {provenance.FILE: record.to_bytes()},
        )


def _check_design(
    labels: np.ndarray, groups: np.ndarray, strata: np.ndarray | None, classes: Sequence[str],
    adjust: str | None,
) -> None:  # fmt: skip
    for code, name in enumerate(classes):
        if len(np.unique(groups[labels == code])) < 2:
            raise DataError(
                f"The class '{name}' has only one sample or group, so nothing can be tested. Add "
                "more, or check --label and --group."
            )
    if strata is not None and not set(strata[labels == 0]) & set(strata[labels == 1]):
        raise DataError(
            f"No value of '{adjust}' has both classes, so nothing can be compared within one. "
            "Choose another --adjust."
        )


def _marker_frame(found: Found, contrast: Contrast) -> pd.DataFrame:
    levels, cases = contrast.pooled(found.abundances), contrast.cases
    return pd.DataFrame(
        {
            "marker": provenance.marker_names(found.sequences, found.signs),
            "rank": np.arange(len(found.signs)) + 1,
            "enriched": [SIDES[sign] for sign in found.signs.tolist()],
            "length": np.array([len(sequence) for sequence in found.sequences], int),
            "case_mean": levels[cases].mean(axis=0),
            "control_mean": levels[~cases].mean(axis=0),
            "case_prevalence": (levels[cases] > 0).mean(axis=0),
            "control_prevalence": (levels[~cases] > 0).mean(axis=0),
            "auc_after_selection": found.auc,
            "p_after_selection": found.p,
            "median_kmer_z": found.z,
            "sequence": found.sequences,
        }
    )


def _fasta(markers: pd.DataFrame, side: str) -> bytes:
    own = markers[markers["enriched"] == side]
    return "".join(
        f">{m.marker} length={m.length}\n{m.sequence}\n" for m in own.itertuples()
    ).encode()

"""`oncokit oncrna library`: small RNAs that tumours hold and normal tissues do not."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from oncokit.assays.oncrna import summary
from oncokit.assays.oncrna.presence import Loci, Presence, Sequences
from oncokit.assays.oncrna.profiling import files_of, kind_of, reading_resources
from oncokit.assays.oncrna.rnas import SEQUENCE, Library
from oncokit.compute.resources import ComputeOptions
from oncokit.errors import DataError, UsageError
from oncokit.io.annotations import as_values, spellings, value_keys
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.formats import PathLike
from oncokit.io.outcome import define_outcome
from oncokit.io.reads import format_of
from oncokit.io.samplesheet import checksum, load_samples, with_checksums
from oncokit.io.sources import several
from oncokit.io.spelling import letters
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.sequence.adapters import Trimming
from oncokit.stats.ranks import benjamini_hochberg

_TISSUE_COLUMNS = ("cancertype", "cancer", "tissue", "tissuetype", "organ")


def library(
    metadata: MetadataInputs,
    *,
    label: str,
    case: object,
    control: object = (),
    tissue: str | None = None,
    exclude: PathLike | Sequence[PathLike] = (),
    controls: MetadataInputs = None,
    max_normal: float = 0.1,
    min_tumour: float = 0.1,
    fdr: float = 0.1,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    adapter: str | None = None,
    umi: int | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Find the sequences (from FASTQ) or loci (from BAM) that are particular to tumours.

    The options are those of `oncokit oncrna library`. The result's `library` lists them, and
    `steps` says how many each filter left.
    """
    resources, trimming = reading_resources(compute), Trimming(adapter, umi)
    shares = {"max_normal": max_normal, "min_tumour": min_tumour, "fdr": fdr}
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise UsageError(f"--{name.replace('_', '-')} takes 0 to 1, such as 0.1, not {share}.")
    named = [label, tissue] if tissue else [label]
    cohort = load_samples(metadata, ["reads"], id=id, where=where, named=named)
    cohort, labels, _ = define_outcome(cohort, label, case, control)
    cohort, groups, tissue = _groups(cohort, labels, label, tissue)
    kind = kind_of(cohort)
    annotations = [Path(path).expanduser() for path in several(exclude)]
    inputs = {str(path): checksum(path) for path in annotations}
    if wrong := [p for p in annotations if (format_of(p) == "fasta") != (kind == SEQUENCE)]:
        needed = (
            "FASTA to go with reads" if kind == SEQUENCE else "BED or GTF to go with alignments"
        )
        raise DataError(f"--exclude {wrong[0]}: give the annotated RNAs as {needed}.")
    sera = None if controls is None else load_samples(controls, ["reads"])
    if sera:
        kind_of(sera, kind)
        sera = with_checksums(sera, "reads")
    cohort = with_checksums(cohort, "reads")
    files, serum_files = files_of(cohort), files_of(sera) if sera else []
    outcome = {"label": label, "case": as_values(case), "control": as_values(control or ())}
    settings = outcome | shares | vars(trimming) | {"tissue": tissue, "where": where}
    data = [[d for _, d in each] for each in (files, serum_files)], list(inputs.values()), groups
    inputs |= {**cohort.inputs, **(sera.inputs if sera else {})}
    with start_run(
        "oncrna library", settings, inputs, repr(data),
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        run.runner.require_paths([path for path, _ in files + serum_files])
        source = Sequences(run.runner, trimming) if kind == SEQUENCE else Loci(run.runner, files)
        found, steps = _select(source, files, groups, max_normal, min_tumour, fdr)
        if annotations:
            for path in annotations:
                found = found[~source.annotated(found.index.to_numpy(), path)]
            steps["Not annotated"] = len(found)
        if sera:
            seen = Presence.of(source.read("Control sera", serum_files))
            found = found[seen.count(found.index.to_numpy()) <= 1]
            steps[f"In at most one of {len(serum_files):,} cancer-free sera"] = len(found)
        found.insert(0, "rna", source.names(found.index.to_numpy()))
        found = found.sort_values(["p", "rna"]).reset_index(drop=True)
        rnas = Library(kind, list(found["rna"]), list(found["rna"]))
        tables = {
            "library": found,
            "steps": pd.DataFrame(steps.items(), columns=["step", "rnas"]),
            "groups": _group_table(groups, found),
        }
        return run.finish(
            title="Orphan small RNA library",
            summary=summary.library_opening(tables, rnas),
            samples=len(files),
            features=len(found),
            sections=partial(summary.library_sections, tables, kind, shares, source.kits),
            tables=tables,
            warnings=summary.library_warnings(tables, source.kits),
            notes=cohort.notes,
            extra={"steps": steps},
            attachments=rnas.file() if len(found) else {},
        )


Groups = dict[tuple[int, str], list[int]]  # the samples of each (0 for normal or 1, tissue)


def _groups(
    cohort: Cohort, labels: np.ndarray, label: str, tissue: str | None
) -> tuple[Cohort, Groups, str | None]:
    """Each value of the label is a cancer or a normal tissue, and is split further by `tissue`."""
    columns = {letters(name): name for name in cohort.annotations if name != label}
    if tissue is None and (tissue := next(filter(None, map(columns.get, _TISSUE_COLUMNS)), None)):
        cohort = cohort.with_notes(f"Cancers and normal tissues are told apart by '{tissue}'.")
    parts = []
    for column in (cohort.annotations[name] for name in (tissue, label) if name):
        names = spellings(column)
        parts.append([names.get(key, "unknown") for key in value_keys(column)])
    groups: Groups = {}
    for row, (kind, *words) in enumerate(zip(labels.tolist(), *parts, strict=True)):
        groups.setdefault((kind, " ".join(dict.fromkeys(words))), []).append(row)
    return cohort, dict(sorted(groups.items())), tissue


def _select(
    source: Sequences | Loci, files: Sequence[tuple[Path, str]], groups: Groups,
    max_normal: float, min_tumour: float, fdr: float,
) -> tuple[pd.DataFrame, dict[str, int]]:  # fmt: skip
    """The significant RNAs by key, each with the cancer in which it is most so; and the steps."""
    normals = tumours = common = Presence.of([])
    controls, tested = sum(len(rows) for (kind, _), rows in groups.items() if not kind), []
    for (is_cancer, name), rows in groups.items():  # normals come first
        least = max(int(np.ceil(min_tumour * len(rows) - 1e-9)), 1)
        own = [files[row] for row in rows]
        if not is_cancer:
            seen = Presence.of(source.read(name, own))
            normals += seen
            common += seen.where(seen.counts > max_normal * len(rows) + 1e-9)
            continue
        seen = source.frequent(name, own, least, common)
        tumours += seen
        sightings = np.bincount((normals + seen).counts, minlength=len(rows) + controls + 1)
        seen = seen.where((seen.counts >= least) & (common.count(seen.keys) == 0))
        others = normals.count(seen.keys)
        p, q = _tested(seen.counts, others, len(rows), controls, sightings, least, fdr)
        columns = {"cancer": name, "tumours": seen.counts, "normals": others, "p": p, "q": q}
        tested.append(pd.DataFrame(columns, index=seen.keys))
    everything = pd.concat(tested)
    found = everything[everything["q"] <= fdr].sort_values("p", kind="stable")
    found = found[~found.index.duplicated()]
    seen_at_all = len((normals + tumours).keys)
    steps = source.first_steps(seen_at_all) | {
        f"In at most {max_normal:.0%} of the normals of every tissue": seen_at_all
        - len(common.keys),
        f"In at least {min_tumour:.0%} of the tumours of some cancer": everything.index.nunique(),
        f"Fisher's test, false discovery rate {fdr:g}": len(found),
    }
    return found, steps


def _tested(
    tumours: np.ndarray, normals: np.ndarray, cases: int, controls: int, sightings: np.ndarray,
    least: int, fdr: float,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Fisher's p and its q for candidates seen in so many tumours and normals.

    `sightings[n]` RNAs, candidates or not, are in n of the samples. The filters have looked at the
    labels, so a correction over the candidates alone would understate false discoveries. It counts
    every RNA whose total could have passed both filter and test.
    """
    from scipy.stats import hypergeom

    tables, which = np.unique(tumours * (controls + 1) + normals, return_inverse=True)
    held, others = np.divmod(tables, controls + 1)
    p = hypergeom.sf(held - 1, cases + controls, held + others, cases)[which]
    totals = np.arange(len(sightings))
    best = hypergeom.pmf(np.minimum(totals, cases), cases + controls, totals, cases)
    testable = (totals >= least) & (best <= fdr)
    counted, q = testable[tumours + normals], np.ones(len(p))
    if counted.any():
        q[counted] = benjamini_hochberg(p[counted]) * sightings[testable].sum() / counted.sum()
    return p, q.clip(max=1)


def _group_table(groups: Groups, found: pd.DataFrame) -> pd.DataFrame:
    rnas = found["cancer"].value_counts()
    rows = [
        (name, "tumour" if cancer else "normal", len(own), rnas.get(name, 0) if cancer else None)
        for (cancer, name), own in groups.items()
    ]
    frame = pd.DataFrame(rows, columns=["group", "class", "samples", "rnas"])
    return frame.astype({"rnas": "Int64"})

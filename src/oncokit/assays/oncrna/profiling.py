"""`oncokit oncrna profile`: each sample's reads, counted against a library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.assays.oncrna import summary
from oncokit.assays.oncrna.loci import count_loci
from oncokit.assays.oncrna.rnas import (
    CHOSE,
    LOCUS,
    SEQUENCE,
    Library,
    library_file,
    loci_frame,
    read_library,
)
from oncokit.assays.oncrna.sequences import Counting, count_sequences
from oncokit.compute.digest import digest
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.runner import Runner
from oncokit.errors import DataError
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.formats import PathLike
from oncokit.io.h5ad import h5ad_bytes
from oncokit.io.reads import Reads, format_of
from oncokit.io.samplesheet import checksum, load_samples, sample_files, with_checksums
from oncokit.io.spelling import listed
from oncokit.io.table import Table
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.sequence.adapters import Trimming
from oncokit.sequence.trimming import SHORTEST, sequence_keys

NEEDS = 1 << 29  # bytes for one sample
_HOLD = {SEQUENCE: "FASTQ reads", LOCUS: "alignments"}


@dataclass(frozen=True, eq=False)
class Profiles:
    """`quality` has a row for each sample; `lengths` is (samples, insert lengths from 0)."""

    counts: Table
    quality: pd.DataFrame
    lengths: np.ndarray

    def annotate(self, cohort: Cohort) -> pd.DataFrame:
        """The sheet's annotations with the quality figures, which win a clash of names."""
        quality = self.quality.set_index("sample")
        renamed = {name: f"{name}_in_sheet" for name in quality}
        return cohort.annotations.drop(columns="reads").rename(columns=renamed).join(quality)


def reading_resources(compute: ComputeOptions) -> Resources:
    """Unzipping sets the pace, and cores unzip side by side, so only --device gpu takes a GPU."""
    resources = Resources(**compute)
    return replace(resources, device="cpu") if resources.device == "auto" else resources


def files_of(cohort: Cohort) -> list[tuple[Path, str]]:
    """Each sample's file with its checksum."""
    return [(path, cohort.inputs[str(path)]) for path in sample_files(cohort, "reads") if path]


def kind_of(cohort: Cohort, wanted: str | None = None) -> str:
    """Whether the samples' files give sequences or loci; all must give the same."""
    paths = [path for path in sample_files(cohort, "reads") if path]
    kinds = [LOCUS if format_of(path) == "alignments" else SEQUENCE for path in paths]
    kind = wanted or kinds[0]
    if odd := [path for path, own in zip(paths, kinds, strict=True) if own != kind]:
        raise DataError(
            f"{listed(odd, 3)}: a library of {'loci' if kind == LOCUS else 'sequences'} needs "
            f"{_HOLD[kind]} of every sample. BED goes with BAM, and FASTA with FASTQ "
            "(samtools fastq and bedtools getfasta -s convert them)."
        )
    return kind


def count(library: Library, cohort: Cohort, trimming: Trimming, runner: Runner) -> Profiles:
    tasks = files_of(cohort)
    runner.require_paths([path for path, _ in tasks])
    if library.kind == SEQUENCE:
        keys = sequence_keys(Reads.of(library.targets))
        job = Counting(trimming, keys, digest(keys))
        found = runner.map("Counting", count_sequences, job, tasks, needs=NEEDS)
    else:
        found = runner.map("Counting", count_loci, loci_frame(library.targets), tasks, needs=NEEDS)

    def each(name: str) -> np.ndarray:
        return np.array([sample[name] for sample in found])

    bounds = np.cumsum([0, *(len(sample["counts"]) for sample in found)])
    values, columns = (np.concatenate([s[name] for s in found]) for name in ("counts", "columns"))
    counts = sparse.csr_array((values, columns, bounds), (len(found), len(library.names)))
    lengths, trimmed = each("lengths"), library.kind == SEQUENCE
    quality = {
        "sample": cohort.samples,
        **({"adapter": each("kit")} if trimmed else {}),
        "total_reads": each("reads"),
        "trimmed" if trimmed else "aligned": lengths.sum(axis=1),
        "too_short": lengths[:, :SHORTEST].sum(axis=1),
        **({name: each(name) for name in ("with_umi", "duplicates")} if trimmed else {}),
        "depth": lengths[:, SHORTEST:].sum(axis=1) - (each("duplicates") if trimmed else 0),
        "library_reads": [int(np.nansum(sample["counts"])) for sample in found],
        "detected_rnas": [np.count_nonzero(sample["counts"] > 0) for sample in found],
    }
    if any(chose := [checksum in library.chosen_with for _, checksum in tasks]):
        quality[CHOSE] = np.where(chose, "yes", "no")
    frame = pd.DataFrame(quality)
    if len(empty := frame["sample"][frame["depth"] == 0]):
        raise DataError(
            f"No insert of {SHORTEST} nt or more in {listed(empty)}. Check --adapter, or leave "
            "those samples out."
        )
    return Profiles(Table("counts", cohort.samples, tuple(library.names), counts), frame, lengths)


def profile(
    library: PathLike | Result,
    metadata: MetadataInputs,
    *,
    id: str | None = None,
    where: Mapping[str, object] | None = None,
    adapter: str | None = None,
    umi: int | None = None,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Trim each sample's reads, and count them against a library in FASTA or BED.

    The options are those of `oncokit oncrna profile`. `library` may be the result of
    `oncokit.oncrna.library`, and `train` takes this function's result.
    """
    resources, trimming = reading_resources(compute), Trimming(adapter, umi)
    inputs: dict[str, str] = {}
    notes: Sequence[str] = ()
    if isinstance(library, Result):
        rnas = _built(library)
    else:
        path = library_file(Path(library).expanduser())
        inputs[str(path)] = checksum(path)
        rnas, notes = read_library(path)
    cohort = load_samples(metadata, ["reads"], id=id, where=where)
    kind_of(cohort, rnas.kind)
    cohort = with_checksums(cohort, "reads")
    settings = vars(trimming) | {"where": where}
    annotations = cohort.annotations.drop(columns="reads")
    text = "\n".join([*rnas.names, *rnas.targets, *rnas.chosen_with, annotations.to_csv()])
    data = np.frombuffer(text.encode(), np.uint8), [sha for _, sha in files_of(cohort)]
    with start_run(
        "oncrna profile", settings, inputs | dict(cohort.inputs), data,
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        found = count(rnas, cohort, trimming, run.runner)
        var = pd.DataFrame({rnas.kind: rnas.targets}, index=rnas.names)
        uns = {name: str(value) for name, value in vars(trimming).items() if value is not None}
        uns["chosen_with"] = " ".join(rnas.chosen_with)
        lengths = pd.DataFrame(found.lengths).rename(columns=str)
        return run.finish(
            title="Orphan small RNA profiles",
            summary=summary.profile_opening(found.counts, found.quality),
            samples=len(cohort.samples),
            features=len(rnas.names),
            sections=partial(summary.profile_sections, found.quality, found.lengths),
            tables={"quality": found.quality, "lengths": found.quality[["sample"]].join(lengths)},
            warnings=summary.profile_warnings(found.quality),
            notes=[*notes, *cohort.notes],
            attachments={"counts.h5ad": h5ad_bytes(found.counts, found.annotate(cohort), var, uns)},
        )


def _built(result: Result) -> Library:
    frame = result.tables.get("library")
    if frame is None or frame.empty:
        raise DataError("This result holds no library. Its report says why.")
    kind = SEQUENCE if "library.fasta" in result.attachments else LOCUS
    return Library(kind, list(frame["rna"]), list(frame["rna"]), [*result.run.inputs.values()])

"""`oncokit quantify`: from alignments to tables of estimated reads and relative activities."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from oncokit.assays.quantification import levels, summary
from oncokit.assays.quantification.catalogue import Taxonomy, names_strain, read_functions
from oncokit.assays.quantification.levels import Level
from oncokit.assays.quantification.sample import DIVERGENCE, quantify_file
from oncokit.compute.resources import ComputeOptions, Resources
from oncokit.compute.site import Arrays
from oncokit.errors import DataError, UsageError
from oncokit.io.formats import PathLike
from oncokit.io.samplesheet import checksum, load_samples, sample_files, sheet_of, with_checksums
from oncokit.io.sources import several
from oncokit.io.spelling import counted, listed, repeated
from oncokit.report.result import Result
from oncokit.report.run import start_run

MOST_VALUES = 500_000_000  # samples × references with reads
_NEEDS = 1 << 29


def quantify(
    alignments: PathLike | Sequence[PathLike],
    *,
    taxonomy: PathLike | None = None,
    functions: PathLike | None = None,
    divergence: float = DIVERGENCE,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Assign multi-mapped reads to references by expectation-maximisation.

    The options are those of `oncokit quantify`. Each BAM or SAM file is one sample, named after it.
    The tables are the result's attributes: `references`, `activities`, `species`, `ko` and so on.
    """
    resources = Resources(**compute)
    if not 0 <= divergence <= 1:
        raise UsageError(f"--divergence takes 0 to 1, not {divergence}.")
    if not (given := several(alignments)):
        raise UsageError("Give at least one BAM file.")
    if absent := [path for path in given if not Path(path).expanduser().is_file()]:
        raise DataError(f"There is no file {listed(absent)}. Give BAM or SAM files.")
    maps = {
        name: Path(path).expanduser()
        for name, path in (("taxonomy", taxonomy), ("functions", functions))
        if path is not None
    }
    inputs = {str(path): checksum(path) for path in maps.values()}
    cohort = with_checksums(load_samples(_sheet(given), ["bam"]), "bam")
    paths = [path for path in sample_files(cohort, "bam") if path]
    tasks = [(path, cohort.inputs[str(path)]) for path in paths]
    settings = {name: path.name for name, path in maps.items()} | {"divergence": divergence}
    data = cohort.samples, [digest for _, digest in tasks], list(inputs.values())
    with start_run(
        "quantify", settings, {**cohort.inputs, **inputs}, data,
        resources=resources, out=out, force=force,
    ) as run:  # fmt: skip
        run.runner.require_paths(paths)
        found = run.runner.map("Quantifying", quantify_file, divergence, tasks, needs=_NEEDS)
        reads, lengths = _side_by_side(found, paths)
        fragments = [sample["fragments"] for sample in found]
        tables = {"references": reads, "activities": levels.per_base(reads, lengths, fragments)}
        names, warnings = pd.Index(reads.names), []
        if "taxonomy" in maps:
            tree = Taxonomy(maps["taxonomy"], names)
            tables |= levels.by_rank(reads, lengths, fragments, tree, paths[0])
            warnings += _taxonomy_warnings(tree, reads)
        if "functions" in maps:
            pairs = read_functions(maps["functions"], names)
            tables["ko"] = levels.by_function(tables["activities"], pairs)
        quality = summary.quality(cohort.samples, found)
        frames = {name: _frame(cohort.samples, level) for name, level in tables.items()}
        return run.finish(
            title="Microbial activity from alignments",
            summary=summary.opening(quality, tables),
            samples=len(paths),
            features=len(names),
            sections=partial(summary.sections, quality, tables, divergence),
            tables=frames | {"quality": quality},
            warnings=[*summary.warnings(quality), *warnings],
            extra={"levels": {name: len(level.names) for name, level in tables.items()}},
        )


def _sheet(paths: Sequence[PathLike]) -> pd.DataFrame:
    """Samples are named after their files, or where all files have one name, their folders."""
    if len(paths) > 1 and len({Path(path).name for path in paths}) == 1:
        folders = [Path(path).absolute().parent.name for path in paths]
        return pd.DataFrame({"sample": folders, "bam": [os.fspath(path) for path in paths]})
    return sheet_of(paths, "bam")


def _side_by_side(found: Sequence[Arrays], paths: Sequence[Path]) -> tuple[Level, np.ndarray]:
    """Reads of the references that have any in some sample, by name; and their lengths."""
    own = []
    for sample, path in zip(found, paths, strict=True):
        if sample["catalogue"] != found[0]["catalogue"]:
            raise DataError(
                f"{paths[0]} and {path} were aligned to different references, so a zero in one "
                "could mean not measured. Align all to one catalogue, or quantify them apart."
            )
        names = sample["names"].tobytes().decode().split("\n")[:-1]
        if twice := repeated(names):
            raise DataError(f"{path} has several references named {listed(twice)}. Rename them.")
        own.append(np.array(names, object)[sample["reads"] > 0])
    everything = pd.Index(sorted(set().union(*own)))
    if len(found) * len(everything) > MOST_VALUES:
        raise DataError(
            f"{len(found):,} samples × {len(everything):,} references with reads is past the limit "
            f"of {MOST_VALUES:,} values. Quantify fewer samples at a time."
        )
    reads, lengths = np.zeros((len(found), len(everything))), np.zeros(len(everything), np.int64)
    for row, sample, hit in zip(reads, found, own, strict=True):
        places, kept = everything.get_indexer(hit), sample["reads"] > 0
        row[places], lengths[places] = sample["reads"][kept], sample["lengths"][kept]
    return Level(everything.tolist(), reads), lengths


def _frame(samples: Sequence[str], level: Level) -> pd.DataFrame:
    """Nine significant digits, which keep the files short."""
    unit = 10 ** (8 - np.floor(np.log10(np.where(level.values > 1e-14, level.values, 1e-14))))
    frame = pd.DataFrame(np.round(level.values * unit) / unit, columns=level.names)
    frame.insert(0, "sample", samples, allow_duplicates=True)
    return frame


def _taxonomy_warnings(tree: Taxonomy, reads: Level) -> list[str]:
    warnings = []
    if unlisted := [i for i, lineage in enumerate(tree.lineages) if not lineage]:
        share = reads.values[:, unlisted].sum() / reads.values.sum()
        warnings.append(
            f"{tree.path.name} has no lineage for {counted(len(unlisted), 'reference')} with "
            f"{share:.1%} of the reads: {listed((reads.names[i] for i in unlisted), 3)}. They are "
            f"summed as {levels.UNCLASSIFIED}."
        )
    loose = Counter(lineage for lineage in tree.lineages if lineage and not names_strain(lineage))
    if shared := [lineage[-1][1] for lineage, times in loose.items() if times > 1]:
        warnings.append(
            f"{tree.path.name} names no strain for the several references of {listed(shared, 3)}, "
            "so each is taken as a whole genome. If they are contigs, add a column 'strain'."
        )
    return warnings

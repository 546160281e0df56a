"""`oncokit kmers count`: one table of exact counts."""

import json
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

import pandas as pd

from oncokit.assays.kmers import budget
from oncokit.assays.kmers.samples import Sample, count_samples, home_folder
from oncokit.compute.resources import ComputeOptions
from oncokit.compute.threads import spread
from oncokit.errors import OncokitError, UsageError
from oncokit.io.reads import mates_among
from oncokit.io.samplesheet import checksum
from oncokit.io.spelling import counted, listed, repeated
from oncokit.report.result import Result
from oncokit.report.run import start_run
from oncokit.sequence import kmertable
from oncokit.sequence.kmers import check_k


def count(
    reads: str | Path | Sequence[str | Path],
    *,
    k: int = 31,
    dump: str | Path | None = None,
    unpaired: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    **compute: Unpack[ComputeOptions],
) -> Result:
    """Count the canonical k-mers of FASTA or FASTQ files, as one sample.

    The options are those of `oncokit kmers count`. With `out`, the table is kept in `out`/table.
    """
    check_k(k)
    resources = budget.resources_of(compute)
    given = [Path(path) for path in ([reads] if isinstance(reads, str | os.PathLike) else reads)]
    files = tuple(path.absolute() for path in given)
    if not files:
        raise UsageError("Give at least one file of reads.")
    if twice := repeated([str(path.resolve()) for path in files]):
        raise UsageError(f"{listed(twice)} is given twice. Give each file once.")
    if pipes := [path for path in given if path.is_fifo()]:
        raise UsageError(f"{pipes[0]} is a pipe, and reads are opened more than once. Give a file.")
    if dump is not None:
        _check_dump(Path(dump), files, out, force)
    digests = tuple(spread(checksum, given, 4))
    sample = Sample(files[0].name, files, digests, () if unpaired else mates_among(files))
    inputs = dict(zip(map(str, given), digests, strict=True))
    with (
        start_run(
            "kmers count", {"k": k}, inputs, digests, resources=resources, out=out, force=force
        ) as run,
        home_folder(run.folder) as home,
    ):
        (table,), notes = count_samples([sample], k, [home / "table"], run.runner, resources)
        for partition in table.partitions if run.runner.resumed else ():
            partition.content()  # or a damaged table would be handed on as a sound one
        extra = {"k": k, "distinct": table.distinct, "total": table.total}
        extra |= {"reads": sum(table.reads), "partitions": len(table.rows)}
        dumped = {}
        if dump is not None:
            dumped["dump"] = _write_dump(table, Path(dump), budget.task_needs(resources) // 2)
        least = [1 << power for power in range(len(table.spectrum))]
        spectrum = pd.DataFrame(
            {
                "least_count": least,
                "most_count": [2 * n - 1 for n in least],
                "kmers": table.spectrum,
            }
        )
        return run.finish(
            title=f"Counts of {k}-mers",
            summary=f"{counted(sum(table.reads), 'read')} hold {table.total:,} canonical {k}-mers, "
            f"of which {table.distinct:,} are distinct.",
            samples=1,
            features=table.distinct,
            sections=partial(_sections, given, table, spectrum),
            tables={"spectrum": spectrum},
            notes=notes,
            extra=extra | dumped,
        )


def _stamp(path: Path) -> dict[str, object]:
    status = path.stat()
    return {"path": str(path.resolve()), "bytes": status.st_size, "modified": status.st_mtime}


def _check_dump(dump: Path, files: Sequence[Path], out: str | Path | None, force: bool) -> None:
    if not dump.exists():
        return
    if not dump.is_file() or any(path.exists() and dump.samefile(path) for path in files):
        raise UsageError(f"--dump {dump} is an input, or is not a file. Choose another name.")
    try:
        earlier = out and json.loads((Path(out) / "results.json").read_bytes()).get("dump")
    except (OSError, ValueError):
        earlier = None
    if not force and earlier != _stamp(dump):
        raise UsageError(f"{dump} exists. Choose another --dump, or add --force to replace it.")


def _write_dump(table: kmertable.KmerTable, path: Path, memory: int) -> dict[str, object]:
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            kmertable.dump(table, file, memory)
        draft.replace(path)
    except OSError as error:
        raise OncokitError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if draft.exists():
            draft.unlink()
    return _stamp(path)


def _sections(files: Sequence[Path], table: kmertable.KmerTable, spectrum: pd.DataFrame) -> list:
    from oncokit.report.frame import Section, Table

    reads = pd.DataFrame({"File": list(map(str, files)), "Reads": table.reads})
    rows = [
        (f"{low:,} to {high:,}" if high > 1 else "1", f"{kmers:,}", f"{kmers / table.distinct:.2%}")
        for low, high, kmers in spectrum.itertuples(index=False)
    ]
    bands = pd.DataFrame(rows, columns=["Count", "Distinct k-mers", "Share"])
    caption = "K-mers by how often they occur. Those seen once are errors or thinly covered."
    blocks = [Table(reads, "The files, counted as one sample."), Table(bands, caption)]
    return [Section("Counts", blocks)]

"""Samples' reads, and their k-mer tables, which are counted once and then found by checksum."""

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from oncokit.assays.kmers import budget
from oncokit.compute.arrays import to_host
from oncokit.compute.resources import Resources
from oncokit.compute.runner import Runner
from oncokit.compute.site import Arrays, Site
from oncokit.compute.threads import spread
from oncokit.errors import DataError, OncokitError
from oncokit.io.cohort import Cohort, MetadataInputs
from oncokit.io.reads import Reads, check_mates, read_chunks
from oncokit.io.runfolder import RunFolder
from oncokit.io.samplesheet import load_samples, sample_files
from oncokit.io.spelling import counted, listed
from oncokit.kernels.kmers import hash_reads
from oncokit.sequence.counting import Workspace, open_counter
from oncokit.sequence.kmertable import MANIFEST, KmerTable, partition_file, write_partition

COLUMNS = ("reads", "reads2")
CHUNK = 1 << 20  # bytes of text, so that a chunk's working arrays stay in cache


@dataclass(frozen=True)
class Sample:
    """`digests` are the files' SHA-256; `mates` are pairs of positions in `files`."""

    name: str
    files: tuple[Path, ...]
    digests: tuple[str, ...]
    mates: tuple[tuple[int, int], ...] = ()

    def key(self, k: int) -> str:
        return hashlib.sha256(repr((self.digests, self.mates, k)).encode()).hexdigest()[:16]


def samples_of(cohort: Cohort) -> list[Sample]:
    """From a sample sheet that has been through `with_checksums`."""
    samples = []
    columns = [sample_files(cohort, column) for column in COLUMNS]
    for name, *given in zip(cohort.samples, *columns, strict=True):
        files = tuple(path for path in given if path)
        digests = tuple(cohort.inputs[str(path)] for path in files)
        samples.append(Sample(name, files, digests, ((0, 1),) * (len(files) == 2)))
    return samples


def identity(cohort: Cohort) -> object:
    return [(sample.name, sample.digests) for sample in samples_of(cohort)]


class Reading:
    """One pass over a sample's files, which counts their reads and takes their checksums.

    A checksum is the sum of the reads' hashes, so their order, names and format do not change it.
    """

    def __init__(self, sample: Sample, k: int) -> None:
        self.sample, self.k = sample, k
        self.reads, self.checksums = [0] * len(sample.files), [0] * len(sample.files)

    def file(self, index: int) -> Iterator[Reads]:
        for reads in read_chunks(self.sample.files[index], size=CHUNK, overlap=self.k - 1):
            hashes = np.empty(len(reads), np.uint64)
            hash_reads(len(reads), reads.codes, reads.offsets, hashes)
            self.reads[index] += len(reads) - reads.continued
            self.checksums[index] = (self.checksums[index] + int(hashes.sum())) % (1 << 64)
            yield reads

    def check(self) -> None:
        for pair in self.sample.mates:
            check_mates([self.sample.files[i] for i in pair], [self.reads[i] for i in pair])


def no_kmers(sample: Sample, reads: int, k: int) -> DataError:
    why = f"no read has {k} bases without an N" if reads else "it has no reads"
    return DataError(
        f"Sample '{sample.name}' ({listed(sample.files)}) is empty: {why}. Check the file, or "
        "leave the sample out."
    )


def count_sample(
    sample: Sample, k: int, partitions: int, folder: Path, space: Workspace
) -> KmerTable:
    """Write a table to `folder`, which appears whole or not at all."""
    reading = Reading(sample, k)
    draft = folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        draft.mkdir()
        with open_counter(k, partitions, space) as counter:
            files = map(reading.file, range(len(sample.files)))
            counter.add((reads.codes for reads in file) for file in files)
            reading.check()

            def write(partition: int) -> list[int]:
                kmers, counts = map(to_host, counter.partition(partition))
                size, crc = write_partition(partition_file(draft, partition), kmers, counts)
                powers = range(int(counts.max(initial=0)).bit_length())
                at_least = [int(np.count_nonzero(counts >= 1 << power)) for power in powers]
                total = int(counts.sum(dtype=np.uint64))
                return [size, crc, total, *at_least, *[0] * (33 - len(at_least))]

            found = np.array(spread(write, range(partitions), space.threads))
        sizes, crcs, totals, rows = found[:, :4].T.tolist()
        total, at_least = sum(totals), found[:, 3:].sum(axis=0)
        if not total:
            raise no_kmers(sample, sum(reading.reads), k)
        table = KmerTable(
            draft, sample.key(k), k, total, rows, sizes, reading.reads, reading.checksums,
            np.trim_zeros(-np.diff(at_least), "b").tolist(), crcs,
        )  # fmt: skip
        table.save()
        remove_table(folder)
        draft.rename(folder)
    except OSError as error:
        raise OncokitError(
            f"Cannot write the counts to {folder}: {error.strerror or error}. Fix that, and run "
            "the same command again to go on from here."
        ) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return replace(table, folder=folder)


def remove_table(folder: Path) -> None:
    """Removes a table's own files, which leaves an empty folder or an error."""
    if (folder / MANIFEST).exists():
        for file in [*folder.glob("[0-9]" * 4 + ".parquet"), folder / MANIFEST]:
            file.unlink()
    if folder.exists():
        folder.rmdir()


def _count_task(shared: tuple[int, int, str], task: tuple[Sample, Path], site: Site) -> Arrays:
    (k, partitions, _), (sample, folder) = shared, task
    count_sample(sample, k, partitions, folder, budget.workspace(site, folder.parent))
    return {}


def _table_of(sample: Sample, k: int, folder: Path) -> KmerTable | None:
    table = KmerTable.open(folder)
    return table if table and table.key == sample.key(k) else None


def count_samples(
    samples: Sequence[Sample], k: int, folders: Sequence[Path], runner: Runner,
    resources: Resources, reuse: Path | None = None,
) -> tuple[list[KmerTable], list[str]]:  # fmt: skip
    """Each sample's table, in its folder or else in the store `reuse`; and notes."""
    store = folders[0].parent
    store.mkdir(exist_ok=True)
    for draft in store.glob(".*.????????.part/"):  # a killed run's
        shutil.rmtree(draft)
    found = [
        _table_of(sample, k, folder)
        or (_table_of(sample, k, reuse / folder.name) if reuse else None)
        for sample, folder in zip(samples, folders, strict=True)
    ]
    needs = budget.task_needs(resources)
    sizes = [budget.expected_kmers(sample.files) for sample in samples]
    partitions = next((len(table.rows) for table in found if table), 0)
    partitions = partitions or budget.partitions_for(sum(sizes), len(samples), runner.device, needs)
    found = [table if table and len(table.rows) == partitions else None for table in found]
    pending = sorted((i for i, table in enumerate(found) if not table), key=lambda i: -sizes[i])
    notes = budget.check_disk(store, sum(sizes[i] for i in pending))
    runner.require_paths([store, *(path for sample in samples for path in sample.files)])
    # A finished table is its own checkpoint, so these tasks never match an earlier run's.
    tasks = [(samples[i], folders[i]) for i in pending]
    shared = k, partitions, uuid.uuid4().hex
    runner.map("Counting", _count_task, shared, tasks, needs=needs)
    runner.resumed += len(samples) - len(pending)
    if len(samples) > len(pending):
        whole = counted(len(samples), "sample")
        notes.append(f"Reused the counts of {len(samples) - len(pending):,} of {whole}.")
    tables = [table or KmerTable.open(folder) for table, folder in zip(found, folders, strict=True)]
    if lost := [folder for table, folder in zip(tables, folders, strict=True) if not table]:
        raise OncokitError(f"{lost[0]} changed while the run used it. Run the same command again.")
    return [table for table in tables if table], [*notes, *budget.memory_notes(resources)]


def count_cohort(
    cohort: Cohort, k: int, home: Path, runner: Runner, resources: Resources,
    reuse: Path | None = None,
) -> tuple[list[Sample], list[KmerTable], list[str]]:  # fmt: skip
    """Count a sheet's samples into `home`/counts. No two may hold the same reads."""
    samples = samples_of(cohort)
    _refuse_twins(samples, [sample.digests for sample in samples])
    folders = [home / "counts" / sample.key(k) for sample in samples]
    tables, notes = count_samples(samples, k, folders, runner, resources, reuse)
    _refuse_twins(samples, [sum(table.checksums) for table in tables])
    return samples, tables, notes


def _refuse_twins(samples: Sequence[Sample], contents: Sequence[object]) -> None:
    owners: dict[object, str] = {}
    for sample, content in zip(samples, contents, strict=True):
        if owners.setdefault(content, sample.name) != sample.name:
            raise DataError(
                f"Samples '{owners[content]}' and '{sample.name}' hold the same reads, or are both "
                "empty. Check their files, or leave one out."
            )


@contextmanager
def home_folder(folder: RunFolder | None) -> Iterator[Path]:
    """The run folder, or a temporary one."""
    if folder:
        yield folder.path.absolute()
        return
    with tempfile.TemporaryDirectory(prefix="oncokit-", ignore_cleanup_errors=True) as temporary:
        yield Path(temporary)


def load_sheet(
    metadata: MetadataInputs, id: str | None, where: Mapping[str, object] | None,
    named: Sequence[str | None],
) -> Cohort:  # fmt: skip
    columns = [name for name in named if name and name.lower() != "none"]
    return load_samples(metadata, COLUMNS[:1], COLUMNS[1:], id=id, where=where, named=columns)

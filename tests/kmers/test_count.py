import collections
import gzip
import json
import shutil
import subprocess
import types

import numpy as np
import pandas as pd
import pytest
from conftest import require
from hypothesis import given
from hypothesis import strategies as st

from oncokit import DataError, OncokitError, UsageError, kmers
from oncokit.io.reads import Reads
from oncokit.kernels.kmers import NO_KMER
from oncokit.sequence.counting import Workspace, open_counter
from oncokit.sequence.kmers import add_counts, kmers_at
from oncokit.sequence.kmertable import KmerTable, aligned_slices, read_partitions, write_partition

FLIP, DIGITS = str.maketrans("ACGT", "TGCA"), str.maketrans("ACGT", "0123")


def by_hand(reads, k):
    words = (read[i : i + k] for read in reads for i in range(len(read) - k + 1))
    return collections.Counter(min(w, w.translate(FLIP)[::-1]) for w in words if "N" not in w)


def awkward_reads(seed, count=40):
    rng = np.random.default_rng(seed)
    reads = ["".join(rng.choice(list("ACGT" * 20 + "N"), rng.integers(200))) for _ in range(count)]
    repeats = ["".join(rng.choice(list("ACGT"), unit)) * 90 for unit in (1, 2, 3, 7, 20)]
    return [*reads, *repeats, "T" * 70, reads[0].translate(FLIP)[::-1], reads[1]]


def write_fasta(path, reads):
    path.write_text("".join(f">r{i}\n{read}\n" for i, read in enumerate(reads)))
    return path


def dumped(path):
    return [
        (word, int(n)) for word, n in (line.split("\t") for line in path.read_text().splitlines())
    ]


@given(st.integers(0, 99), st.integers(1, 31), st.sampled_from([1 << 13, 1 << 26]), st.booleans())
def test_counts_match_a_plain_loop_with_and_without_spilling(
    tmp_path_factory, seed, k, memory, threaded
):
    reads = awkward_reads(seed)
    expected = {int(word.translate(DIGITS), 4): n for word, n in by_hand(reads, k).items()}
    space = Workspace(np, memory, 1 + threaded, tmp_path_factory.getbasetemp())
    with open_counter(k, 3, space) as counter:
        counter.add((Reads.of([read]).codes for read in reads[part::2]) for part in range(2))
        parts = [counter.partition(partition) for partition in range(3)]
    found = [pair for keys, counts in parts for pair in zip(keys.tolist(), counts, strict=True)]
    assert sorted(found) == sorted(expected.items())
    placed = kmers_at([Reads.of(reads).codes], k)
    assert collections.Counter(placed[placed != NO_KMER].tolist()) == expected


def test_counts_stop_at_the_largest_that_fits():
    part = np.array([5], np.uint64), np.array([3 << 30], np.uint32)
    assert add_counts([part, part])[1].tolist() == [2**32 - 1]


def test_the_command_writes_a_table_that_pandas_reads_and_a_sorted_dump(cli, tmp_path):
    reads = awkward_reads(0)
    files = write_fasta(tmp_path / "a.fa", reads[:9]), write_fasta(tmp_path / "b.fa", reads[9:])
    expected = by_hand(reads, 21)
    for _ in range(2):
        status, said, _ = cli("kmers", "count", *files, "-k", 21, "--dump", "d.txt", "--out", "o")
        assert status == 0
        assert dumped(tmp_path / "d.txt") == sorted(expected.items())
    assert "Reused" in said
    results = json.loads((tmp_path / "o/results.json").read_text())
    assert (results["distinct"], results["total"]) == (len(expected), expected.total())
    assert pd.read_parquet(tmp_path / "o/table")["count"].sum() == expected.total()
    assert pd.read_parquet(tmp_path / "o/table/0001.parquet")["kmer"].is_monotonic_increasing
    spectrum = pd.read_csv(tmp_path / "o/spectrum.tsv", sep="\t")
    assert spectrum["kmers"][1] == sum(n in (2, 3) for n in expected.values())
    (tmp_path / "o/table/0001.parquet").write_bytes(b"torn")
    assert "Reused" not in cli("kmers", "count", *files, "-k", 21, "--out", "o")[1]


def test_real_reads_give_kmcs_counts(data, tmp_path):
    path = data / "reads/metagenomes/HD42R4_subsample.fastq.gz"
    result = kmers.count(path, dump=tmp_path / "ours", memory="16MB")
    assert (result.extra["distinct"], result.extra["total"]) == (903_360, 1_787_049)
    require(shutil.which("kmc"), "needs kmc")
    script = 'kmc -k31 -m2 -t1 -ci1 -cs4294967295 "$0" db . && kmc_tools -t1 transform db dump kmc'
    subprocess.run(["sh", "-c", script, path], cwd=tmp_path, check=True, capture_output=True)
    theirs = sorted((tmp_path / "kmc").read_bytes().splitlines(keepends=True))
    assert (tmp_path / "ours").read_bytes() == b"".join(theirs)


def test_a_genome_longer_than_a_chunk_loses_no_kmer(data):
    path = data / "reads/genomes/Akkermansia_muciniphila.fa.gz"
    bases = "".join(gzip.decompress(path.read_bytes()).decode().splitlines()[1:])
    result = kmers.count(path)
    assert (result.extra["reads"], result.extra["total"]) == (1, len(bases) - 30)


def test_unequal_mates_are_refused(data):
    with pytest.raises(DataError, match=r"sample2_1.fastq.gz has 25,085 .*25,088"):
        kmers.count(sorted((data / "reads/unequal-mates").iterdir()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it has no reads"),
        (b">a\nACGT\n", "no read has 31 bases"),
        (gzip.compress(b">a\n" + b"ACGT" * 9999)[:-9], "truncated"),
    ],
    ids=["empty", "short", "truncated"],
)
def test_bad_reads_leave_no_counts(content, message, cli, tmp_path):
    (tmp_path / "bad.fq").write_bytes(content)
    status, _, error = cli("kmers", "count", "bad.fq", "--out", "o", "--dump", "d")
    assert (status, "bad.fq" in error, message in error) == (1, True, True)
    assert [path.name for path in (tmp_path / "o").iterdir()] == [".oncokit"]
    assert not (tmp_path / "d").exists()


def test_nothing_of_the_users_is_overwritten(tmp_path):
    reads, notes = write_fasta(tmp_path / "a.fa", awkward_reads(1)), tmp_path / "notes"
    notes.write_text("mine")
    for options in ({"dump": notes}, {"dump": reads, "force": True}, {"k": 32}):
        with pytest.raises(UsageError):
            kmers.count(reads, **options)
    (tmp_path / "o/table").mkdir(parents=True)
    own = shutil.copy(notes, tmp_path / "o/table/0000.parquet")
    with pytest.raises(OncokitError, match="table"):
        kmers.count(reads, out=tmp_path / "o", force=True)
    assert notes.read_text() == own.read_text() == "mine"


def test_a_full_disk_is_found_first(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: types.SimpleNamespace(free=10))
    with pytest.raises(OncokitError, match="larger disk"):
        kmers.count(write_fasta(tmp_path / "a.fa", awkward_reads(1)))


@pytest.fixture
def table(tmp_path):
    kmers.count(write_fasta(tmp_path / "a.fa", awkward_reads(2)), out=tmp_path / "o")
    return KmerTable.open(tmp_path / "o/table")


@pytest.mark.parametrize(("size", "memory"), [(10**6, 10**9), (100, 10**9), (300, 5000)])
def test_slices_hold_every_row_once_in_ascending_ranges(table, size, memory):
    slices = list(aligned_slices(table.partitions, size, memory))
    found = np.concatenate([np.sort(keys) for keys, _, _ in slices])
    np.testing.assert_array_equal(found, np.sort(pd.read_parquet(table.folder)["kmer"]))
    assert np.sum([shares for *_, shares in slices], axis=0).tolist() == table.rows
    assert max(len(keys) for keys, *_ in slices) < 2 * size


def test_the_gpu_gives_the_same_counts(gpu, tmp_path):
    reads = awkward_reads(3, 400)
    kmers.count(write_fasta(tmp_path / "a.fa", reads), dump=tmp_path / "d", device="gpu")
    assert dumped(tmp_path / "d") == sorted(by_hand(reads, 31).items())
    with open_counter(31, 2, Workspace(gpu, 1 << 14, 1, tmp_path)) as spilling:
        spilling.add([(Reads.of([read]).codes for read in reads[:60])])
        total = sum(int(spilling.partition(p)[1].sum()) for p in range(2))
    assert total == by_hand(reads[:60], 31).total()


def test_a_changed_bit_anywhere_in_a_partition_is_noticed(table):
    small = min(table.partitions, key=len)
    content = small.path.read_bytes()
    for place in [
        *range(64),
        *range(64, len(content), 7),
        *range(len(content) - 200, len(content)),
    ]:
        changed = bytearray(content)
        changed[place] ^= 1 << place % 8
        small.path.write_bytes(changed)
        with pytest.raises(DataError, match=f"{small.path.name} is damaged"):
            list(read_partitions(table.partitions))
    with pytest.raises(DataError, match="Delete its folder"):
        kmers.count(table.folder.parents[1] / "a.fa", out=table.folder.parent)


def test_a_changed_total_is_noticed(table):
    manifest = table.folder / "_table.json"
    manifest.write_text(manifest.read_text().replace(f": {table.total},", f": {table.total ^ 1},"))
    assert KmerTable.open(table.folder) is None


def test_counts_of_any_size_survive_a_partition(tmp_path):
    keys, counts = np.random.default_rng(0).integers(1 << 32, size=(2, 100_000), dtype=np.uint64)
    write_partition(tmp_path / "p", keys, counts.astype(np.uint32))
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "p").T, [keys, counts])

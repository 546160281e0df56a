"""The long tables through cuDF: a stand-in, unless a real GPU is under test.

With the `rapids` mark, each call is also bound to the real cuDF's signature.
"""

import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from conftest import require
from nogpu import cudf_standin

import oncokit
from oncokit.assays.kmers.simulate import fastq, random_community
from oncokit.assays.quantification.simulate import Community
from oncokit.compute.arrays import on_gpu
from oncokit.sequence import equivalence, longtables
from oncokit.sequence.kmertable import Partition, aligned_slices, write_partition


@pytest.fixture
def calls(cudf):
    """The stand-in's calls; None with the real cuDF."""
    return getattr(cudf, "calls", None)


@pytest.mark.rapids
def test_the_stand_in_refuses_what_cudf_lacks():
    require(cudf_standin.REAL, "needs the cuda12 or cuda13 extra")
    with pytest.raises(TypeError, match="copy"):
        cudf_standin.DataFrame({"a": [1]}).to_pandas(copy=True)


def test_groups_are_those_of_a_plain_loop(gpu, calls, monkeypatch):
    rng = np.random.default_rng(0)
    keys = rng.choice(rng.integers(2**64 - 1, size=50, dtype=np.uint64), 400)
    counts = rng.integers(1 << 32, size=400, dtype=np.uint32)
    distinct = sorted(set(keys.tolist()))
    for most in (400, 399):  # past cuDF's limit, CuPy does the work
        monkeypatch.setattr(longtables, "MOST_ROWS", most)
        rows, sums = longtables.group_sums(gpu.asarray(keys), gpu.asarray(counts))
        found, sizes = longtables.group_sizes(gpu.asarray(keys))
        assert keys[rows.get()].tolist() == found.get().tolist() == distinct
        assert sums.dtype == np.int64
        assert sums.get().tolist() == [sum(counts[keys == key].tolist()) for key in distinct]
        assert sizes.get().tolist() == [np.sum(keys == key) for key in distinct]
        assert calls is None or calls.count("DataFrame.groupby") == 2


@pytest.mark.parametrize(("size", "memory"), [(10**6, 10**9), (100, 10**9), (300, 5000)])
def test_slices_are_the_cpus(gpu, calls, size, memory, tmp_path):
    rng, partitions = np.random.default_rng(0), []
    (folder := tmp_path / "k=31 [a]").mkdir()
    for rows in (0, 700, 1, 0, 250, 0):
        keys = np.sort(rng.integers(1 << 62, size=rows, dtype=np.uint64))
        path, counts = folder / f"{len(partitions)}", rng.integers(1 << 32, size=rows)
        _, crc = write_partition(path, keys, counts.astype(np.uint32))
        partitions.append(Partition(path, rows, crc))
    theirs, ours = (list(aligned_slices(partitions, size, memory, xp)) for xp in (gpu, np))
    assert len(ours) > 1 or size > 1000
    for (*arrays, shares), (*expected, sizes) in zip(theirs, ours, strict=True):
        assert shares == sizes
        for array, wanted in zip(arrays, expected, strict=True):
            np.testing.assert_array_equal(array.get(), wanted, strict=True)
    assert calls is None or "read_parquet" in calls


def test_discovery_is_the_cpus(calls, tmp_path):
    rng, rows = np.random.default_rng(0), []
    community = random_community(rng, [600], [300], length=60, error=0.001)
    for number, (sick, reads) in enumerate(community.cohort(7, 7, rng, (1, 0))):
        (tmp_path / f"{number}.fq.gz").write_bytes(fastq(reads, rng))
        rows.append((f"s{number}", str(tmp_path / f"{number}.fq.gz"), str(sick)))
    sheet = pd.DataFrame(rows, columns=["sample", "reads", "sick"])
    found = [
        oncokit.kmers.discover(sheet, label="sick", case="True", device=d) for d in ("cpu", "gpu")
    ]
    assert len(found[0].markers) and found[0].extra == found[1].extra
    pd.testing.assert_frame_equal(found[0].markers, found[1].markers)
    assert calls is None or {"read_parquet", "DataFrameGroupBy.size"} <= set(calls)
    assert not any(call.endswith(("to_pandas", "to_numpy")) for call in calls or ())


def test_quantities_are_the_cpus(calls, tmp_path, monkeypatch):
    monkeypatch.setattr(equivalence, "_HELD", 100)
    sample = Community.of(2).sample(np.arange(6.0).reshape(2, 3), 300, np.random.default_rng(0))
    (tmp_path / "s.bam").write_bytes(sample.bam)
    found = [oncokit.quantify(tmp_path / "s.bam", device=d) for d in ("cpu", "gpu")]
    pd.testing.assert_frame_equal(found[0].references, found[1].references, atol=0.02)
    assert found[0].quality["classes"].equals(found[1].quality["classes"])
    assert calls is None or calls.count("DataFrameGroupBy.agg") > 1


def test_cupy_alone_is_enough(gpu):
    with mock.patch.dict(sys.modules, cudf=None):
        keys, sizes = longtables.group_sizes(gpu.asarray(np.array([7, 3, 7], np.uint64)))
    assert on_gpu(keys) and (keys.get().tolist(), sizes.get().tolist()) == ([3, 7], [1, 2])

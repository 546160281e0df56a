import tracemalloc
from collections import Counter, defaultdict

import numpy as np
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncokit.assays.quantification.sample import quantify_file
from oncokit.assays.quantification.simulate import bam_bytes, record_bytes
from oncokit.compute.site import Site
from oncokit.errors import DataError
from oncokit.io import alignments
from oncokit.sequence import equivalence


def column(batches, name):
    return np.concatenate([getattr(batch, name) for batch in batches]).tolist()


def test_records_are_pysams_across_chunk_ends(data, monkeypatch):
    monkeypatch.setattr(alignments, "_CHUNK", 1)
    path = data / "reads/multimap/bee_viruses.bam"
    batches, records = list(alignments.read_alignments(path, 2)), list(pysam.AlignmentFile(path))
    assert len(batches) > 50
    assert column(batches, "flag") == [r.flag for r in records]
    assert column(batches, "reference") == [r.reference_id for r in records]
    assert column(batches, "start") == [r.reference_start for r in records]
    assert column(batches, "span") == [r.reference_length or 0 for r in records]
    assert column(batches, "template") == [r.template_length for r in records]
    assert column(batches, "edits") == [r.has_tag("NM") and r.get_tag("NM") for r in records]
    names = {(r.query_name, h) for r, h in zip(records, column(batches, "name"), strict=True)}
    assert len(names) == len({hashed for _, hashed in names}) == 10_000


@pytest.mark.parametrize("held", [50, 1 << 20])
def test_classes_are_the_same_however_reads_are_shared_out(held, monkeypatch):
    monkeypatch.setattr(equivalence, "_HELD", held)
    rng = np.random.default_rng(0)
    names, hits = np.sort(rng.integers(3000, size=9000)), rng.integers(12, size=9000) << 32
    cuts = np.searchsorted(names, range(100, 3000, 100))
    found = equivalence.classes_of(
        zip(np.split(names, cuts), np.split(hits, cuts), strict=True), np, 2
    )
    for name, expected in vars(equivalence.classify(names, hits)).items():
        np.testing.assert_array_equal(getattr(found, name), expected)


def test_edits_are_found_behind_tags_of_every_type(tmp_path):
    tags = "XA:A:N\tXB:B:s,1,2,3\tXC:B:f,1\tXZ:Z:NMC\tXH:H:1A\tXF:f:1.5\tXS:i:-300\tXI:i:70000"
    (tmp_path / "a.sam").write_text(
        f"@SQ\tSN:g\tLN:900\nr\t0\tg\t1\t1\t5S9M2I3D4N1=1X2H\t*\t0\t0\t*\t*\t{tags}\tNM:i:300\n"
    )
    with alignments.as_bam(tmp_path / "a.sam") as path:
        (batch,) = alignments.read_alignments(path)
    assert (batch.edits[0], batch.span[0]) == (300 + 2, 18)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b[: len(b) // 2], "truncated"),
        (lambda b: b[:-28], "end-of-file"),
        (lambda b: b[:300] + b"\xff" * 9 + b[309:], "damaged"),
        (lambda b: b[:300] + b[-28:], "damaged"),
        (lambda b: b"", "BAM or SAM"),
        (lambda b: b"@r\nACGT\n+\nIIII\n", "BAM or SAM"),
    ],
)
def test_a_bad_file_is_named(write_bam, damage, message):
    path = write_bam("a.bam", {"g": 900}, [(f"r{i}", "g", 0, 0) for i in range(3000)])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DataError, match=rf"a\.bam.*{message}"):
        quantify_file(0, (path, ""), Site("cpu"))


hits = st.tuples(st.integers(0, 8), st.integers(0, 5), st.integers(0, 1), st.integers(0, 7))


@given(st.lists(hits, min_size=1, max_size=150))
def test_classes_are_those_of_a_dictionary(rows):
    best = defaultdict(lambda: defaultdict(dict))
    for read, reference, mate, edits in rows:
        mates = best[read][reference]
        mates[mate] = min(edits, mates.get(mate, 99))
    expected = Counter()
    for references in best.values():
        most = max(map(len, references.values()))
        costs = {r: sum(m.values()) for r, m in references.items() if len(m) == most}
        expected[
            tuple(r << 8 | min(c - min(costs.values()), 4) for r, c in sorted(costs.items()))
        ] += 1
    read, reference, mate, edits = np.array(rows).T.copy()
    classes = equivalence.classify(read, reference << 32 | mate << 16 | edits)
    members = map(tuple, np.split(classes.entries, classes.firsts[1:]))
    assert dict(zip(members, classes.counts, strict=True)) == expected


def test_spilling_to_disk_changes_nothing(data, monkeypatch):
    path = data / "reads/multimap/bee_viruses.bam"
    whole, _ = equivalence.collapse(alignments.read_alignments(path))
    monkeypatch.setattr(alignments, "_CHUNK", 1)
    monkeypatch.setattr(equivalence, "_HELD", 700)
    spilled, _ = equivalence.collapse(alignments.read_alignments(path))
    for name, array in vars(whole).items():
        assert np.array_equal(array, getattr(spilled, name))


def test_memory_does_not_follow_the_catalogue(tmp_path, monkeypatch):
    monkeypatch.setattr(alignments, "_CHUNK", 1)
    peaks, zeros = [], np.zeros(2, int)
    for genes in (20_000, 20_000, 200_000):  # the first run loads the kernels
        bases = np.zeros((2, 50), np.uint8)
        records = record_bytes(
            read=np.arange(2), flag=zeros, reference=np.array([7, genes - 1]), start=zeros,
            edits=zeros, bases=bases, qualities=bases,
        )  # fmt: skip
        path = tmp_path / "a.bam"
        path.write_bytes(bam_bytes([f"g{i}" for i in range(genes)], np.full(genes, 900), [records]))
        tracemalloc.start() if peaks else None
        found = quantify_file(0, (path, ""), Site("cpu"))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert found["names"].tobytes().split() == [b"g7", b"g%d" % (genes - 1)]
    assert peaks[2] < 1.2 * peaks[1]

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncokit.errors import DataError, UsageError
from oncokit.io.reads import Reads, read_sequences
from oncokit.kernels.trimming import low_complexity
from oncokit.sequence.adapters import KITS, Trimming
from oncokit.sequence.trimming import read_inserts, sequence_keys, trim

TRUSEQ = KITS["truseq"]


@pytest.mark.parametrize(
    ("name", "kit", "kept", "distinct"),
    [
        ("sample1", "truseq", 8939, 2566),
        ("sample2", "truseq", 9220, 2575),
        ("sample3", "illumina-1.5", 5259, 2854),
        ("QiaSeq_data", "qiaseq", 4490, 1781),
    ],
)
def test_real_reads_are_trimmed_as_cutadapt_trims_them(data, name, kit, kept, distinct):
    from cutadapt.adapters import BackAdapter

    path = data / f"reads/small-rna/{name}.fastq.gz"
    chunks = list(read_inserts(path, Trimming()))
    assert chunks[0].kit.name == kit
    lengths = np.concatenate([chunk.lengths for chunk in chunks])
    reads, adapter = [read for _, read in read_sequences(path)], BackAdapter(chunks[0].kit.adapter)
    theirs = [match.rstart if match else -1 for match in map(adapter.match_to, reads)]
    assert np.mean(lengths == theirs) > 0.999
    inserts = [read[:length] for read, length in zip(reads, lengths, strict=True) if length >= 15]
    assert (len(inserts), len(set(inserts))) == pytest.approx((kept, distinct), abs=2)


@given(st.text("AC", max_size=70), st.integers(3, 21), st.integers(0, 20))
def test_an_insert_is_recovered_despite_one_error(insert, overlap, wrong):
    adapter = list(TRUSEQ.adapter[:overlap])
    if overlap >= 10 and wrong < overlap:
        adapter[wrong] = "N"
    found = trim(Reads.of([insert + "".join(adapter)]), TRUSEQ)
    assert found.lengths[0] == len(insert)
    assert found.keys[0] == sequence_keys(Reads.of([insert]))[0]


@given(st.lists(st.text("ACGT", min_size=1, max_size=80), min_size=2, unique=True))
def test_only_equal_sequences_share_a_key(sequences):
    padded = list({*sequences, *("A" + s for s in sequences), *(s + "A" for s in sequences)})
    assert len(set(sequence_keys(Reads.of(padded)))) == len(padded)


@given(
    st.one_of(st.text("ACGT", min_size=15, max_size=40), st.text("AC", min_size=15, max_size=40))
)
def test_low_complexity_is_the_dust_score(sequence):
    triplets = Counter(sequence[i : i + 3] for i in range(len(sequence) - 2))
    score = sum(n * (n - 1) / 2 for n in triplets.values()) / (triplets.total() - 1)
    reads = Reads.of([sequence])
    assert low_complexity(reads.codes, reads.offsets[:-1], reads.lengths)[0] == (score > 2)


@pytest.mark.parametrize("kit", [k for k in KITS.values() if k.name != "nextflex"], ids=str)
def test_each_kit_is_recognised(rnas, kit):
    behind = kit.adapter and kit.adapter + "AGATCGGAAGAGCACATCTCGTATGCC" * 2
    reads = Reads.of([(rna + "C" + behind)[:75] for rna in rnas])
    assert Trimming().kit(reads, "file").name == kit.name


def test_a_wrong_adapter_stops_and_names_the_likely_one(rnas):
    def reads(adapter):
        return Reads.of([(rna + adapter + "C" * 30)[:50] for rna in rnas])

    with pytest.raises(DataError, match=r"0\.0% .* truseq \(TGGAATTCTCGG"):
        Trimming("nebnext").kit(reads(TRUSEQ.adapter), "file")
    with pytest.raises(DataError, match="starts GTCAGTTACGCA"):
        Trimming().kit(reads("GTCAGTTACGCATGGACTTA"), "file")
    with pytest.raises(DataError, match="--adapter none"):
        Trimming("truseq").kit(Reads.of(rnas), "file")
    with pytest.raises(UsageError, match="qiaseq"):
        Trimming("illumina?")

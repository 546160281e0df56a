import bz2
import gzip
import textwrap

import dnaio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncokit.errors import DataError
from oncokit.io.reads import Reads, decode, format_of, read_chunks, read_sequences
from oncokit.sequence.index import KeyIndex

rng = np.random.default_rng(0)
READS = ["".join(rng.choice(list("ACGTACGTN"), rng.integers(0, 200))) for _ in range(150)]
FASTQ = "".join(f"@r{i} x\n{s}\n+\n{'@' * len(s)}\n" for i, s in enumerate(READS))
FASTA = "".join(f">r{i} x\n{s}\n" for i, s in enumerate(READS))
FORMS = {
    "fastq": FASTQ,
    "fasta": FASTA,
    "wrapped": "".join(f">r\n{textwrap.fill(s, 60)}\n\n" for s in READS),
    "lower case and U": FASTA.replace("T", "U").lower(),
    "ambiguity codes": FASTA.replace("N", "R"),
    "crlf fastq": FASTQ.replace("\n", "\r\n"),
    "crlf fasta": FASTA.replace("\n", "\r\n"),
    "no last newline": FASTQ[:-1],
    "mark, comment and blank lines": "\ufeff\n# title\n" + FASTQ + "\n\n",
    "spaces": FASTA.replace("GA", "G A").replace("\n", " \n"),
}


def sequences(path, **options):
    return [
        decode(reads.codes[low : high - 1])
        for reads in read_chunks(path, **options)
        for low, high in zip(reads.offsets[:-1], reads.offsets[1:], strict=True)
    ]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
def test_every_form_gives_the_same_reads_whatever_the_name(form, pack, tmp_path):
    path = tmp_path / ("reads.fq.gz" if pack is bytes else "reads.txt")
    path.write_bytes(pack(FORMS[form].encode()))
    for size in (16, 777, 1 << 20):
        assert sequences(path, size=size) == READS


@given(st.integers(8, 3000), st.sampled_from([60, 100_000]))
def test_a_long_record_comes_in_overlapping_pieces(tmp_path_factory, size, width):
    genome = "".join(READS)
    path = tmp_path_factory.getbasetemp() / "genome.fa"
    text = f">a\n{textwrap.fill(genome, width)}\n>b\n{genome[::-1]}\n"
    path.write_text(text)
    joined = ""
    for reads in read_chunks(path, size=size, overlap=5):
        piece = decode(reads.codes)
        assert len(piece) < 10_000 + size
        joined = joined[:-1] + piece[5:] if reads.continued else joined + piece
    assert joined == decode(Reads.of([genome, genome[::-1]]).codes)


def test_real_reads_match_dnaio(data):
    path = data / "reads/small-rna/sample1.fastq.gz"
    with dnaio.open(path) as file:
        records = list(file)
    assert read_sequences(path) == [(record.name, record.sequence) for record in records]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(FASTQ.encode())[:-30], "truncated"),
        (gzip.compress(FASTQ.encode())[:-8] + bytes(8), "damaged"),
        (b"@a\nACGT\n+\nIIII\n@b\nACGT\n", "truncated.*line 5"),
        (b"@a\nACGT\n+\nIII", "line 4: the qualities"),
        (b"@a\nAC\nGT\n+\nIIII\n", "line 3: a '\\+' line"),
        (b"@a\nACGT\n+\nIIII\nACGT\n", "line 5: a FASTQ record"),
        (b">a\nACGT>b\nACGT\n", "line 2: the sequence holds"),
        (b">a\nACGT\n" + bytes(99), "line 3: the sequence holds"),
        (b">a\rACGT\r", "CR alone"),
        (b"sample,reads\n", "not FASTA or FASTQ"),
    ],
    ids=range(10),
)
def test_bad_files_are_named(content, message, tmp_path):
    (tmp_path / "bad.fq").write_bytes(content)
    with pytest.raises(DataError, match=f"bad.fq.*{message}"):
        sequences(tmp_path / "bad.fq")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\xef\xbb\xbf\n# made by hand\n; twice\n>a\nACGT\n", "fasta"),
        (b"@HDx\nA\n+\nI\n", "fastq"),
        (b"@SQ\tSN:g\tLN:9\n", "alignments"),
        (b"BAM\x01", "alignments"),
        (b"BAM,sample\n>5,a\n", None),
        (b"#OTU ID\tS1\nx\t1\n", None),
        (b"", None),
    ],
)
def test_a_format_is_told_by_content(content, expected, tmp_path):
    for pack in (bytes, gzip.compress):
        (tmp_path / "f").write_bytes(pack(content))
        assert format_of(tmp_path / "f") == expected


def test_an_empty_file_has_no_chunks(tmp_path):
    for content in (b"", b"\n", gzip.compress(b"")):
        (tmp_path / "empty").write_bytes(content)
        assert sequences(tmp_path / "empty") == []


@given(st.sets(st.integers(0, 2**64 - 1)), st.lists(st.integers(0, 2**64 - 1)))
def test_an_index_finds_its_keys_and_no_others(keys, others):
    keys = [*keys, *set(range(0, 3000 * (len(keys) % 2), 3)) - keys]
    where = {key: position for position, key in enumerate(keys)}
    queries = [*keys, *others, *range(3000)]
    found = KeyIndex(np.array(keys, np.uint64)).find(np.array(queries, np.uint64))
    assert found.tolist() == [where.get(key, -1) for key in queries]

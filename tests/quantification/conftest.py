import pysam
import pytest


@pytest.fixture
def write_bam(tmp_path):
    """Writes rows of (read, reference or None, flag, edits) through pysam, as reads of 50 bases."""

    def write(name, lengths, rows):
        header = pysam.AlignmentHeader.from_references(list(lengths), list(lengths.values()))
        path = tmp_path / name
        with pysam.AlignmentFile(
            str(path), "w" if name.endswith("sam") else "wb", header=header
        ) as file:
            for read, reference, flag, edits in rows:
                place = f"{reference}\t1\t1\t50M" if reference else "*\t0\t0\t*"
                line = f"{read}\t{flag}\t{place}\t*\t0\t0\t*\t*\tNM:i:{edits}"
                file.write(pysam.AlignedSegment.fromstring(line, header))
        return path

    return write

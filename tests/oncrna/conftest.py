import gzip

import numpy as np
import pytest

from oncokit.assays.oncrna.simulate import Pool
from oncokit.sequence.adapters import KITS


@pytest.fixture(scope="session")
def rnas():
    return Pool.of(60, np.random.default_rng(5)).sequences(np.arange(60))


@pytest.fixture
def write_sheet(tmp_path):
    """Writes {sample: inserts} as reads of 50 bases, with a sheet of these further columns."""

    def write(
        name,
        samples,
        adapter=KITS["truseq"].adapter + "AACTCCAGTCACATCACG" * 2,
        length=50,
        **columns,
    ):
        lines = ["\t".join(["sample", "reads", *columns])]
        for row, (sample, inserts) in enumerate(samples.items()):
            reads = [(insert + adapter)[:length] for insert in inserts]
            text = "".join(f"@r{i}\n{r}\n+\n{'I' * len(r)}\n" for i, r in enumerate(reads))
            (tmp_path / f"{sample}.fq.gz").write_bytes(gzip.compress(text.encode(), 1, mtime=0))
            lines.append(
                "\t".join([sample, f"{sample}.fq.gz", *(c[row] for c in columns.values())])
            )
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write


@pytest.fixture
def write_alignments(tmp_path):
    """Writes {sample: [(chromosome, start, flag, sequence)]} as SAM files, with their sheet."""

    def write(name, samples, **columns):
        lines = ["\t".join(["sample", "reads", *columns])]
        for row, (sample, reads) in enumerate(samples.items()):
            header = ["@SQ\tSN:chr1\tLN:9000\n", "@SQ\tSN:chr2\tLN:9000\n"][:: 1 if row % 2 else -1]
            records = (
                f"r{i}\t{flag}\t{chromosome}\t{start + 1}\t9\t{len(s)}M\t*\t0\t0\t{s}\t*\n"
                for i, (chromosome, start, flag, s) in enumerate(reads)
            )
            (tmp_path / f"{sample}.sam").write_text("".join([*header, *records]))
            lines.append("\t".join([sample, f"{sample}.sam", *(c[row] for c in columns.values())]))
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write

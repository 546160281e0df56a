"""Places on a genome, from BED, GTF or GFF."""

import io
from pathlib import Path

import pandas as pd

from oncokit.errors import DataError
from oncokit.io.reads import open_reads

COLUMNS = ["chromosome", "start", "end", "name", "strand"]
_LONGEST = (1 << 31) - 1


def read_intervals(path: Path) -> pd.DataFrame:
    """`COLUMNS`, with starts from 0 and a strand of +, - or a dot. Of a gene, only its exons."""
    rows: list[tuple[str, int, int, str, str]] = []
    exons = []
    with open_reads(path) as stream:
        lines = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")  # type: ignore[type-var,unused-ignore]
        for number, line in enumerate(lines, 1):
            if line.startswith("##FASTA"):
                break
            cells = [cell.strip(' "\n') for cell in line.split("\t" if "\t" in line else None)]
            if not any(cells) or cells[0][:1] == "#" or line.split()[0] in ("track", "browser"):
                continue
            cells += [""] * (8 - len(cells))
            gff = cells[3].isdecimal() and cells[4].isdecimal() and not cells[1].isdecimal()
            start, end, name, strand = (
                (*cells[3:5], "", cells[6]) if gff else (*cells[1:4], cells[5])
            )
            if not rows and "start" in start.lower():  # a header
                continue
            whole = start.isdecimal() and end.isdecimal()
            if not (whole and 0 <= int(start) - gff < int(end) <= _LONGEST and strand in "+-.?"):
                raise DataError(
                    f"{path}, line {number:,}: {line.strip()[:60]!r} is neither FASTA nor BED "
                    "(chromosome, start, end, name, score and strand, with tabs between)."
                )
            rows.append((cells[0], int(start) - gff, int(end), name, strand.strip("?") or "."))
            if gff and cells[2] == "exon":
                exons.append(rows[-1])
    if not rows:
        raise DataError(f"{path} holds no sequence and no locus. Check that it is complete.")
    return pd.DataFrame(exons or rows, columns=COLUMNS)

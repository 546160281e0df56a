from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs

K = Annotated[int, o.text("N", "The length of a k-mer, up to 31.", "-k")]


def sheet(
    metadata: Annotated[
        list[Path], o.text("SHEET", "Columns: sample, reads, maybe reads2. Repeatable.")
    ],
    id: Annotated[str | None, o.text("COL", "The id column, if it is not 'sample'.")] = None,
    where: Annotated[list[str] | None, o.text("COL=A,B", "Keep these samples. Repeatable.")] = None,
) -> None:
    """Which samples' reads to use."""


def count(
    reads: Annotated[list[Path], Argument(metavar="READS", help="FASTA or FASTQ, plain or gzip.")],
    k: K = 31,
    dump: Annotated[Path | None, o.text("FILE", "Also write k-mers and counts as text.")] = None,
    unpaired: Annotated[
        bool, Option("--unpaired", help="Files named _1 and _2 are not mates.")
    ] = False,
    out: o.Out = Path("oncokit-count"),
    force: o.Force = False,
) -> None:
    """Count canonical k-mers exactly, in 4GB by default."""


def discover(
    label: o.Label,
    case: o.Case,
    control: o.Control = None,
    out: o.Out = Path("oncokit-discover"),
    force: o.Force = False,
    k: K = 31,
    fdr: Annotated[float, o.text("X", "The false discovery rate among k-mers.")] = 0.05,
    min_prevalence: Annotated[
        float, o.text("X", "Test k-mers that this share of the samples has.")
    ] = 0.1,
    min_length: Annotated[int, o.text("N", "The shortest marker to keep, in bases.")] = 200,
    group: o.Group = None,
    adjust: Annotated[str | None, o.text("COL", "Compare only within each value of this.")] = None,
    seed: o.Seed = 0,
) -> None:
    """Find marker sequences in case and control reads."""


def profile(
    markers: Annotated[
        list[Path], Argument(metavar="MARKERS", help="A discovery's run folder, or FASTA files.")
    ],
    k: Annotated[int | None, o.text("N", "Default: as in discovery, or 31.", "-k")] = None,
    out: o.Out = Path("oncokit-profile"),
    force: o.Force = False,
) -> None:
    """Measure markers in any cohort's reads."""


def classify(
    label: o.Label,
    case: o.Case,
    tables: Annotated[
        list[Path] | None,
        Argument(
            metavar="TABLE",
            help="Profiles, and other tables to pool. With a discovery's run folder, or with no "
            "table, markers are discovered within each fold.",
        ),
    ] = None,
    control: o.Control = None,
    out: o.Out = Path("oncokit-classify"),
    force: o.Force = False,
    top: Annotated[int, o.text("N", "How many markers to take from each table.")] = 70,
    cohort: Annotated[
        str | None, o.text("COL", "The column of cohorts. Default: one named cohort or study.")
    ] = None,
    engine: o.Engine = "auto",
    cv: Annotated[str, o.text("SPEC", "10, 10x10, loo, by:COL, or one split: 70/30.")] = "10",
) -> None:
    """Validate a random forest on markers."""


def predict_options(
    device: Annotated[str | None, o.text("NAME", "K-mers: auto, cpu or gpu, for reads.")] = None,
    threads: Annotated[int | None, o.text("N", "K-mers: threads. Default: all cores.")] = None,
) -> None:
    """For a model of markers, which must find them in the reads."""


def register(app: Typer) -> None:
    kmers = Typer(help="Marker sequences from raw metagenomes.", no_args_is_help=True)
    o.add_command(kmers, count, runs("kmers.count"), o.compute)
    o.add_command(kmers, discover, runs("kmers.discover"), sheet, o.compute)
    o.add_command(kmers, profile, runs("kmers.profile"), sheet, o.compute)
    o.add_command(kmers, classify, runs("kmers.classify"), *o.CLASSIFIER)
    app.add_typer(kmers, name="kmers")

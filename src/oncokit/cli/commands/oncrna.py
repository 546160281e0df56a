from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs

Sheet = Annotated[
    list[Path], o.text("SHEET", "Columns: sample, reads (FASTQ or BAM), annotations. Repeatable.")
]
Id = Annotated[str | None, o.text("COL", "The id column, if it is not clear.")]
Where = Annotated[list[str] | None, o.text("COL=A,B", "Keep these samples. Repeatable.")]


def predict_options(
    adapter: Annotated[
        str | None,
        o.text(
            "SEQ|KIT",
            "A small RNA 3' adapter, or truseq, nebnext, qiaseq, nextflex, smarter or none. "
            "Default: recognised from the reads.",
        ),
    ] = None,
    umi: Annotated[
        int | None, o.text("N", "Bases of UMI behind the adapter. Default: 12 for QIAseq, else 0.")
    ] = None,
) -> None:
    """How small RNA reads are trimmed."""


def library(
    metadata: Sheet,
    label: Annotated[str, o.text("COL", "The column that tells tumour from normal.")],
    case: Annotated[list[str], o.text("A,B", "The label values that are tumours.")],
    control: o.Control = None,
    tissue: Annotated[
        str | None, o.text("COL", "Each sample's organ. Default: cancer_type or tissue, if there.")
    ] = None,
    exclude: Annotated[
        list[Path] | None, o.text("FILE", "Annotated RNAs: FASTA; for BAM, BED or GTF. Repeatable.")
    ] = None,
    controls: Annotated[
        Path | None, o.text("SHEET", "Cancer-free sera: drop what more than one holds.")
    ] = None,
    max_normal: Annotated[float, o.text("X", "The largest share of a tissue's normals.")] = 0.1,
    min_tumour: Annotated[float, o.text("X", "The least share of a cancer's tumours.")] = 0.1,
    fdr: Annotated[float, o.text("X", "The false discovery rate.")] = 0.1,
    id: Id = None,
    where: Where = None,
    out: o.Out = Path("oncokit-library"),
    force: o.Force = False,
) -> None:
    """Find small RNAs that tumours hold and normal tissues do not."""


def profile(
    library: Annotated[
        Path, Argument(metavar="LIBRARY", help="FASTA, BED, or the folder that `library` wrote.")
    ],
    metadata: Sheet,
    id: Id = None,
    where: Where = None,
    out: o.Out = Path("oncokit-profile"),
    force: o.Force = False,
) -> None:
    """Trim each sample's reads, and count them against a library."""


def train(
    table: Annotated[Path, Argument(metavar="TABLE", help="counts.h5ad, or any table of counts.")],
    label: o.Label,
    case: o.Case,
    control: o.Control = None,
    specificity: Annotated[float, o.text("X", "The specificity to set the threshold for.")] = 0.95,
    prevalence: o.Prevalence = None,
    depth: Annotated[
        str | None, o.text("COL", "The sequencing depths. Default: 'depth', or else the totals.")
    ] = None,
    members: Annotated[int, o.text("N", "Logistic regressions in the ensemble.")] = 100,
    c: Annotated[float, o.text("X", "Inverse strength of the L2 penalty.", "--c")] = 1.0,
    engine: o.Engine = "auto",
    cv: o.Cv = "5",
    metadata: o.Metadata = None,
    id: Id = None,
    features: Annotated[
        list[str] | None, o.text("REGEX", "Which columns are RNAs. Repeatable.")
    ] = None,
    where: Where = None,
    samples_in: Annotated[str | None, o.text("rows|columns", "If the ids do not tell.")] = None,
    out: o.Out = Path("oncokit-oncrna"),
    force: o.Force = False,
) -> None:
    """Cross-validate a classifier, with its threshold, on small RNA counts."""


def register(app: Typer) -> None:
    oncrna = Typer(help="Cancer detection from orphan small RNAs in blood.", no_args_is_help=True)
    o.add_command(oncrna, library, runs("oncrna.library"), predict_options, o.compute)
    o.add_command(oncrna, profile, runs("oncrna.profile"), predict_options, o.compute)
    o.add_command(oncrna, train, runs("oncrna.train"), o.validation, o.compute)
    app.add_typer(oncrna, name="oncrna")

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from oncokit.cli import options as o
from oncokit.cli.terminal import runs

Table = Annotated[Path, Argument(metavar="TABLE", help="miRNA counts.")]
Normal = Annotated[
    str | None, o.text("COL=VALUE", "Pool the samples with this value into one class, Normal.")
]


def diagnose(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE", help="miRNA read counts, or GDC's files or folder.")
    ],
    label: Annotated[str, o.text("COL", "The column that holds the cancer type.")],
    normal: Normal = None,
    tree: Annotated[
        str,
        o.text("FILE", "Your tree, a column per level; or tcga, none, auto (TCGA's if it fits)."),
    ] = "auto",
    select: Annotated[int | None, o.text("N", "Select a panel of N miRNAs in each fold.")] = None,
    compare: Annotated[bool, Option("--compare", help="Add six other classifiers.")] = False,
    zeros: Annotated[str, o.text("keep|missing", "Whether zeros are imputed too.")] = "keep",
    c: Annotated[str | None, o.text("X,Y", "Values of C. Default: 1,10,100.", "--c")] = None,
    gamma: Annotated[
        str | None, o.text("X,Y", "Values of gamma × miRNAs. Default: 0.25,0.5,1.")
    ] = None,
    case: Annotated[list[str] | None, o.text("A", "With two classes, the positive one.")] = None,
    out: o.Out = Path("oncokit-diagnosis"),
    force: o.Force = False,
    engine: o.Engine = "auto",
    cv: o.Cv = "10x10",
) -> None:
    """Classify cancer types with an SVM at each level of the embryonic tree."""


def prognosis(
    table: Table,
    label: o.Label,
    case: Annotated[list[str], o.text("A,B", "The label values that mean remission.")],
    cancer: Annotated[str, o.text("COL", "The column that holds the cancer type.")],
    treatment: Annotated[
        str, o.text("COL", "Regimens, such as 'chemotherapy, cisplatin; radiation'.")
    ],
    clinical: Annotated[list[str] | None, o.text("COL", "A clinical field. Repeatable.")] = None,
    control: o.Control = None,
    out: o.Out = Path("oncokit-prognosis"),
    force: o.Force = False,
    merge_distance: Annotated[
        int, o.text("N", "Merge regimens under N edits apart, even different drugs (paper: 25).")
    ] = 0,
    engine: o.Engine = "auto",
    cv: o.Cv = "10x10",
) -> None:
    """Predict remission from miRNA, clinical fields, cancer type and treatment."""


def recommend(
    model: Annotated[Path, Argument(metavar="MODEL", help="A prognosis model, or its folder.")],
    table: Table,
    cancer: Annotated[
        str | None, o.text("COL", "The cancer type. Default: as in training.")
    ] = None,
    out: o.Out = Path("oncokit-recommend"),
    force: o.Force = False,
) -> None:
    """Rank the three regimens with the highest predicted remission for each patient."""


def predict_options(
    normal: Normal = None,
    tree: Annotated[Path | None, o.text("FILE", "miRNA: places labels the model lacks.")] = None,
    scale: Annotated[str | None, o.text("counts|log", "miRNA: if the values do not tell.")] = None,
    standardise: Annotated[
        str | None, o.text("training|cohort", "miRNA: whose means to use. Default: training.")
    ] = None,
) -> None:
    """For a diagnosis model."""


def register(app: Typer) -> None:
    group = Typer(help="Diagnose cancers and rank treatments from miRNA.", no_args_is_help=True)
    o.add_command(group, diagnose, runs("mirna.diagnose"), *o.CLASSIFIER)
    o.add_command(group, prognosis, runs("mirna.prognosis"), *o.CLASSIFIER)
    o.add_command(group, recommend, runs("mirna.recommend", progress=False), o.reading)
    app.add_typer(group, name="mirna")

"""Options of the checks that every classifier's report holds."""

from typing import Annotated

from oncokit.cli.options import text

Specificity = Annotated[
    float | None, text("X", "Learn the threshold in training, for a specificity such as 0.95.")
]
Prevalence = Annotated[
    float | None, text("X", "The share of cases among those to be tested, for predictive values.")
]
Depth = Annotated[
    str | None, text("COL", "The column of sequencing depths. Default: each sample's total count.")
]


def training(
    specificity: Specificity = None, prevalence: Prevalence = None, depth: Depth = None
) -> None:
    """For a command that cross-validates a classifier."""


def scoring(prevalence: Prevalence = None, depth: Depth = None) -> None:
    """For `oncokit predict`, where the threshold is the model's."""

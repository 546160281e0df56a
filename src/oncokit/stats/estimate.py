"""A figure with its confidence interval."""

import math
from dataclasses import dataclass

TAIL = 0.025  # every interval is two-sided at 95%

_LABELS = {
    "auc": "AUC",
    "mean_auc": "Mean AUC over studies",
    "kappa": "Cohen's kappa",
    "brier": "Brier score",
    "permanova_r2": "PERMANOVA R²",
    "permanova_p": "PERMANOVA p",
    "permanova_f": "PERMANOVA pseudo-F",
    "ppv": "PPV",
    "npv": "NPV",
    "sensitivity_read_off_roc": "Sensitivity read off the test ROC",
    "auc_within_cancer": "AUC within a cancer",
    "auc_cancer_alone": "AUC of cancer type alone",
    "auc_gain_mirna": "AUC added by miRNA",
    "auc_gain_treatment": "AUC added by treatment",
    "pca_lda_balanced_accuracy": "PCA-LDA on the same folds",
    "pooled_balanced_accuracy": "Spectra pooled, as in the paper (optimistic)",
    "training_accuracy": "Agreement with a training mask",
    "training_balanced_accuracy": "Balanced agreement with a training mask",
}


def metric_label(name: str) -> str:
    """How a key of `metrics` reads in a report."""
    name, _, of = name.partition(":")  # permanova_p:species
    if name.startswith(("accuracy_", "kappa_")):  # at one level of a hierarchy
        name = name.replace("_", " by ", 1)
    return _LABELS.get(name, name.replace("_", " ").capitalize()) + f", {of}" * bool(of)


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, where it has one."""

    value: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return format(self, "")

    def __format__(self, spec: str) -> str:
        """Apply `spec` to all three numbers: `0.87 (0.79 to 0.93)`."""
        if self.low is None or self.high is None:
            if isinstance(self.value, int):
                return format(self.value, spec or ",")
            # A p-value must not round to 0.00, nor an accuracy to 1.
            return format(self.value, spec or ("z.2g" if abs(self.value) < 0.1 else "z.3f"))
        spec = spec or self.precision
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    @property
    def precision(self) -> str:
        """A format with enough decimals to tell the limits apart."""
        low, high = self.low or 0, self.high or 0
        return "z.3f" if high - low < 0.05 or 0 < low < high < 0.1 else "z.2f"

    @classmethod
    def within(cls, value: float, low: float, high: float) -> "Estimate":
        """Plain floats, with the limits moved out to the value if they missed it."""
        return cls(float(value), float(min(low, value)), float(max(high, value)))


def as_cells(estimate: Estimate | None) -> tuple[float | None, ...]:
    """The value and its two limits, for a table's row; NaN where there is no estimate."""
    return (math.nan,) * 3 if estimate is None else (estimate.value, estimate.low, estimate.high)


def score_text(score: float) -> str:
    """Three figures, and more where those would round to 1: 0.974, 0.99982."""
    nines = -math.floor(math.log10(1 - score)) - 2 if 0.99 < score < 1 else 0
    return f"{score:.{3 + nines}g}"


def percent(share: "float | Estimate") -> str:
    """With two figures of the share or of its complement, whichever is less: 0.52%, 99.96%."""
    parts = vars(share).values() if isinstance(share, Estimate) else [share]
    value, *limits = (100 * part for part in parts if part is not None)
    least = next((min(x, 100 - x) for x in (value, *limits) if 0 < x < 100), 10)
    decimals = min(1 - math.floor(math.log10(least) + 1e-9), 6)
    if not limits:
        return f"{round(value, decimals):.10g}%"
    return f"{value:.{decimals}f}% ({limits[0]:.{decimals}f} to {limits[1]:.{decimals}f})"

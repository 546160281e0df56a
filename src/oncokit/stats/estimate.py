"""A figure with its confidence interval."""

from dataclasses import dataclass

TAIL = 0.025  # every interval is two-sided at 95%

_LABELS = {"auc": "AUC", "mean_auc": "Mean AUC over studies", "kappa": "Cohen's kappa"}


def metric_label(name: str) -> str:
    """How a key of `metrics` reads in a report."""
    return _LABELS.get(name, name.replace("_", " ").capitalize())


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
            return format(self.value, spec or "z.2g")  # a p-value must not round to 0.00
        spec = spec or "z.2f"
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"

    @classmethod
    def within(cls, value: float, low: float, high: float) -> "Estimate":
        """Plain floats, with the limits moved out to the value if they missed it."""
        return cls(float(value), float(min(low, value)), float(max(high, value)))

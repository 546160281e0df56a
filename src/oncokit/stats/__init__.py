"""Metrics and their intervals."""

from oncokit.stats.agreement import confusion, kappa
from oncokit.stats.estimate import Estimate
from oncokit.stats.intervals import clopper_pearson
from oncokit.stats.roc import auc, roc_curve

__all__ = ["Estimate", "auc", "clopper_pearson", "confusion", "kappa", "roc_curve"]

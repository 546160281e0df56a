"""Splits, the cross-validation loop and permutation tests."""

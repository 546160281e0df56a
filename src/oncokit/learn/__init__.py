"""Transforms, selectors, batched solvers and engines, with thin estimators over them."""

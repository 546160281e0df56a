"""What a model remembers of its training samples, so that none is passed off as validation.

A fingerprint is eight random projections of a sample's profile. It survives renaming and
rounding, and is too little to rebuild a profile from. Ids are kept only as salted hashes.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from oncokit.compute.arrays import Array, is_sparse, namespace, to_host
from oncokit.io.cohort import Cohort
from oncokit.io.spelling import group_unit, letters
from oncokit.io.table import Matrix, dense

_PROJECTIONS = 8
_SAME = 2e-3  # relative distance; technical replicates lie ten times further apart or more
_TELLING = 10  # different values; with fewer, as in presence calls, two samples may truly be equal


def fingerprint(profiles: Array) -> np.ndarray:
    """(samples, 8), from (samples, features), dense or sparse, on a scale free of depth."""
    # A formula, not a random generator, so that stored fingerprints stay valid for good.
    index = np.arange(1, profiles.shape[1] * _PROJECTIONS + 1, dtype=np.uint64)
    bits = (index * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    bits = (bits * bits * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(40)
    directions = namespace(profiles).asarray((bits / 2.0**23 - 1).reshape(-1, _PROJECTIONS))
    return to_host(profiles @ directions)


def copies(cohort: Cohort) -> np.ndarray:
    """For each sample, the first one that has the same values in every table; mostly itself."""
    first = np.arange(len(cohort.samples))
    if not cohort.tables:
        return first
    prints = np.hstack([fingerprint(_gapless(table.values)) for table in cohort.tables])
    # Single precision hides how a product's rounding depends on the row's place.
    _, firsts, kinds = np.unique(
        prints.astype(np.float32), return_index=True, return_inverse=True, axis=0
    )
    for index in np.flatnonzero((earliest := firsts[kinds.ravel()]) != first):
        row = np.hstack([dense(table.values[[index]]) for table in cohort.tables])
        if len(np.unique(row)) >= _TELLING:
            first[index] = earliest[index]
    return first


def _gapless(values: Matrix) -> Matrix:
    if is_sparse(values):
        return type(values)((_gapless(values.data), values.indices, values.indptr), values.shape)
    return namespace(values).nan_to_num(values) if np.isnan(float(values.sum())) else values


def _hashed(names: Iterable[str], salt: np.ndarray) -> np.ndarray:
    key = salt.tobytes()
    digests = (hashlib.blake2b(name.encode(), digest_size=8, key=key).digest() for name in names)
    return np.frombuffer(b"".join(digests), "<u8")


def _gist(name: str) -> str:
    """What `X007`, `007` and `7_profile` share."""
    return re.sub(r"^x?0*(?=\d)|profile$", "", letters(name))


def people(cohort: Cohort, group: str | None) -> list[list[str]]:
    """For each sample, its ids in the group column and in any patient or specimen column."""
    annotations = cohort.annotations
    # A column of few values, such as "specimen: stool", identifies nobody.
    names = [
        name
        for name in annotations.columns
        if name == group or (group_unit(name) and annotations[name].nunique() > 3)
        or (group_unit(name) and annotations[name].str.contains(r"\d").any())
    ]  # fmt: skip
    rows = annotations[names].to_numpy(dtype=object, na_value=None).tolist()
    return [[cell for cell in row if cell] for row in rows]


def remember(
    cohort: Cohort, group: str | None, fingerprints: np.ndarray, salt: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The arrays that a model keeps of its training cohort. Cohorts to be merged share a salt."""
    if salt is None:
        salt = np.frombuffer(hashlib.sha256("\n".join(cohort.samples).encode()).digest(), np.uint8)
    groups = {name for row in people(cohort, group) for name in row}
    return {
        "training_fingerprints": fingerprints,
        "training_salt": salt,
        "training_groups": np.unique(_hashed(groups, salt)),
        "training_ids": np.unique(_hashed(map(_gist, [*cohort.samples, *groups]), salt)),
    }


@dataclass(frozen=True, eq=False)
class Overlap:
    """Masks over new samples: the same data, the same patient, or only a similar id."""

    same_sample: np.ndarray
    same_group: np.ndarray
    similar_id: np.ndarray

    @property
    def trained_on(self) -> np.ndarray:
        return self.same_sample | self.same_group


def overlap(
    arrays: dict[str, np.ndarray], cohort: Cohort, group: str | None, fingerprints: np.ndarray,
    known: np.ndarray | None = None,
) -> Overlap:  # fmt: skip
    """Compare a new cohort with what `remember` kept.

    `known` marks samples whose source the assay itself recognises from training.
    """
    from scipy.spatial import KDTree

    salt = arrays["training_salt"]
    distance, _ = KDTree(arrays["training_fingerprints"]).query(fingerprints)
    same_sample = distance <= _SAME * np.linalg.norm(fingerprints, axis=1)
    groups, ids = set(arrays["training_groups"].tolist()), set(arrays["training_ids"].tolist())
    rows = people(cohort, group)
    same_group = np.array([not groups.isdisjoint(_hashed(row, salt).tolist()) for row in rows])
    similar = np.array(
        [
            not ids.isdisjoint(_hashed(map(_gist, [sample, *row]), salt).tolist())
            for sample, row in zip(cohort.samples, rows, strict=True)
        ]
    )
    same_group |= False if known is None else known
    # A patient under a new id is given away by any one of their samples.
    renamed = {name for index in np.flatnonzero(same_sample | same_group) for name in rows[index]}
    same_group |= np.array([not renamed.isdisjoint(row) for row in rows])
    same_group &= ~same_sample
    return Overlap(same_sample, same_group, similar & ~same_sample & ~same_group)

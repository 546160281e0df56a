"""`provenance.json`: which samples a set of markers came from, and which a profile measured."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from oncokit.errors import DataError
from oncokit.io.cohort import Cohort
from oncokit.validate.provenance import Overlap, overlap, remember

FILE = "provenance.json"
FORMAT = 1
SIDES = {1: "case", -1: "control"}
_SALT = np.frombuffer(b"oncokit k-mer markers", np.uint8)  # one for all, so that memories merge
_NAME = re.compile(r"(case|control)_\d+_[0-9a-f]{6}")
_KINDS = {"fingerprints": np.float64, "groups": np.uint64, "ids": np.uint64}

Memory = dict[str, np.ndarray]  # as from `remember`


def marker_names(sequences: Sequence[str], signs: np.ndarray) -> list[str]:
    """The enriched class, the rank and a hash of the sequence: `case_12_9f86d0`."""
    return [
        f"{SIDES[sign]}_{rank}_{hashlib.sha256(sequence.encode()).hexdigest()[:6]}"
        for rank, (sequence, sign) in enumerate(zip(sequences, signs.tolist(), strict=True), 1)
    ]


def discovered(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def sign_of(*names: str) -> int:
    """1 or -1 from the first name that starts with the word `case` or `control`; else 0."""
    for name in names:
        if match := re.match(r"(case|control)(?![a-z])", name.lower()):
            return 1 if match[1] == "case" else -1
    return 0


def _prints(checksums: Sequence[int]) -> np.ndarray:
    """A sample's fingerprints: of all its reads, and of each file's, in case only one recurs."""
    words = dict.fromkeys([sum(checksums) % (1 << 64), *filter(None, checksums)])
    return np.array(list(words), "<u8").view(np.int8).reshape(-1, 8).astype(np.float64)


def remember_reads(cohort: Cohort, group: str | None, checksums: Iterable[Sequence[int]]) -> Memory:
    return remember_prints(cohort, group, np.concatenate(list(map(_prints, checksums))))


def remember_prints(cohort: Cohort, group: str | None, prints: np.ndarray) -> Memory:
    return remember(cohort, group, prints, salt=_SALT)


def merged(memories: Sequence[Memory]) -> Memory:
    names = [f"training_{kind}" for kind in _KINDS]
    joined = {n: np.unique(np.concatenate([m[n] for m in memories]), axis=0) for n in names}
    return joined | {"training_salt": _SALT}


def fingerprints(
    memory: Mapping[str, np.ndarray], checksums: Iterable[Sequence[int]]
) -> np.ndarray:
    """One for each sample: one that the memory holds, if there is one."""
    known = {row.tobytes() for row in memory["training_fingerprints"]}
    return np.array([max(_prints(own), key=lambda p: p.tobytes() in known) for own in checksums])


def seen_in(
    memory: Memory, cohort: Cohort, group: str | None, checksums: Iterable[Sequence[int]]
) -> Overlap:
    return overlap(memory, cohort, group, fingerprints(memory, checksums))


@dataclass(frozen=True, eq=False)
class Provenance:
    """`markers` maps names, best first if `ranked`, to a sequence and a sign.

    `memory` is of the samples that took part in discovery, and `discovery` its folder and options.
    `samples` maps those that a profile measured to their `checksums` and `reads`.
    """

    k: int
    markers: Mapping[str, tuple[str, int]]
    ranked: bool
    memory: Memory | None = None
    discovery: Mapping[str, Any] = field(default_factory=dict)
    samples: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        memory = self.memory and {kind: self.memory[f"training_{kind}"].tolist() for kind in _KINDS}
        return json.dumps({"format": FORMAT, **vars(self), "memory": memory}).encode()

    @classmethod
    def from_bytes(cls, content: bytes, source: object) -> "Provenance":
        try:
            record = json.loads(content)
            if record.pop("format") != FORMAT:
                raise DataError(f"{source} is in a form that this oncokit does not know. Upgrade.")
            if kept := record["memory"]:
                arrays = {f"training_{n}": np.array(kept[n], kind) for n, kind in _KINDS.items()}
                record["memory"] = merged([arrays])
            record["markers"] = {n: (str(s), int(e)) for n, (s, e) in record["markers"].items()}
            return cls(**record)
        except DataError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DataError(f"{source} is damaged. Copy it again from its run folder.") from error

    @classmethod
    def beside(cls, path: Path) -> "Provenance | None":
        file = path.parent / FILE
        return cls.from_bytes(file.read_bytes(), file) if file.is_file() else None


def lost(source: object, name: str) -> DataError:
    return DataError(
        f"{source} has markers from oncokit kmers discover, such as '{name}', without the {FILE} "
        "that says which samples found them, so those could not be kept out of a validation. Give "
        f"the run folder, or copy its {FILE} beside the file."
    )

"""Small RNA library kits, and telling from the reads which one was used."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from oncokit.errors import DataError, UsageError
from oncokit.io.reads import Reads, decode
from oncokit.io.spelling import letters, listed

LONGEST_ADAPTER = 64
_WORD = 12  # bases that tell an adapter
_PROBED = 4000  # reads
_FEW = 0.05  # of the reads


@dataclass(frozen=True)
class Kit:
    """A read is `front` spare bases, the insert, `back` spare bases, the adapter and a UMI."""

    name: str
    adapter: str
    front: int = 0
    back: int = 0
    umi: int = 0

    def __str__(self) -> str:
        return self.name if self.adapter in (self.name, "") else f"{self.name} ({self.adapter})"


# Where two share an adapter, the reads are taken for the first's.
_KITS = (
    Kit("truseq", "TGGAATTCTCGGGTGCCAAGG"),
    Kit("nextflex", "TGGAATTCTCGGGTGCCAAGG", front=4, back=4),
    Kit("nebnext", "AGATCGGAAGAGCACACGTCT"),
    Kit("qiaseq", "AACTGTAGGCACCATCAAT", umi=12),
    Kit("smarter", "AAAAAAAAAA", front=3),
    Kit("illumina-1.5", "ATCTCGTATGCC"),
    Kit("illumina-1.0", "TCGTATGCCGTCTTCTGCTTG"),
    Kit("mirna-linker", "CTGTAGGCACCATCAAT"),
    Kit("none", ""),
)
KITS = {letters(kit.name): kit for kit in _KITS}
_BY_START = {kit.adapter[:_WORD]: kit for kit in reversed(_KITS) if kit.adapter}


@dataclass(frozen=True)
class Trimming:
    """The options --adapter and --umi. None leaves either to the reads."""

    adapter: str | None = None
    umi: int | None = None

    def __post_init__(self) -> None:
        if self.umi is not None and not (self.umi == 0 or 6 <= self.umi <= 32):
            raise UsageError(
                f"--umi takes 6 to 32 bases, or 0 to count every read, not {self.umi}."
            )
        self._named()

    def _named(self) -> Kit | None:
        name = letters(self.adapter or "auto")
        if name == "auto" or name in KITS:
            return KITS.get(name)
        bases = name.upper().replace("U", "T")
        if not re.fullmatch(f"[ACGTN]{{6,{LONGEST_ADAPTER}}}", bases):
            raise UsageError(
                f"--adapter is a sequence of 6 to {LONGEST_ADAPTER} bases, or one of "
                f"{listed((kit.name for kit in _KITS), 20)}; not '{self.adapter}'."
            )
        known = _BY_START.get(bases[:_WORD])
        # A UMI is found from the adapter's end, so that must be the kit's own.
        return known if known and known.umi else Kit(bases, bases)

    def kit(self, reads: Reads, path: Path) -> Kit:
        """The kit of a file whose first reads these are. Stops where it would trim almost none."""
        texts = decode(reads.codes[: reads.offsets[min(len(reads), _PROBED)]])
        probe = [texts[a : b - 1] for a, b in pairwise(reads.offsets[: _PROBED + 1].tolist())]
        likely, share = _likely(probe)
        kit = self._named() or likely
        if kit and kit.adapter and kit != likely:
            word = re.compile(kit.adapter[:_WORD].replace("N", "."))
            found = np.mean([bool(word.search(read)) for read in probe])
            if found < max(_FEW / 5, share / 10):
                raise DataError(
                    f"{path}: only {found:.1%} of the reads hold the adapter {kit}. "
                    f"{_advice(likely, probe)}"
                )
        if kit is None:
            raise DataError(f"{path}: the reads hold no known adapter. {_advice(None, probe)}")
        return kit if self.umi is None or not kit.adapter else replace(kit, umi=self.umi)


def _likely(probe: list[str]) -> tuple[Kit | None, float]:
    """The kit whose adapter comes first in most reads (others may follow it), and their share."""
    words = re.compile("|".join(_BY_START))
    votes = Counter(match[0] for match in map(words.search, probe) if match)
    word, count = votes.most_common(1)[0] if votes else ("", 0)
    lengths = np.array([len(read) for read in probe])
    ragged = np.bincount(lengths).max() < 0.9 * len(probe) and np.median(lengths) <= 40
    if count < 0.3 * len(probe) and (ragged or lengths.max() <= 32):
        return KITS["none"], 0.0
    return _BY_START[word] if count >= _FEW * len(probe) else None, count / len(probe)


def _advice(likely: Kit | None, probe: list[str]) -> str:
    if likely and likely.adapter:
        return f"The likely one is {likely}: give --adapter {likely.name}, or leave it out."
    if likely:
        return "They look trimmed already: give --adapter none."
    if guess := _recurring(probe):
        return f"The likely one starts {guess}: check it, and give it with --adapter."
    return "Give the kit's sequence with --adapter, or --adapter none if they are trimmed."


def _recurring(probe: list[str]) -> str | None:
    """An adapter starts at many places, where an abundant RNA starts at one."""
    places: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for read in set(probe):
        for start in range(1, min(len(read), 100) - _WORD + 1):
            places[read[start : start + _WORD]][start] += 1
    scores = {w: p.total() - max(p.values()) for w, p in places.items() if len(set(w)) > 2}
    word = max(sorted(scores), key=scores.__getitem__, default="")
    if scores.get(word, 0) < _FEW * len(set(probe)):
        return None
    while True:  # back to where the inserts end
        starts = ((read, read.find(word)) for read in set(probe))
        before = Counter(read[start - 1] for read, start in starts if start > 0)
        if not before or max(before.values()) < 0.85 * before.total():
            return word
        word = before.most_common(1)[0][0] + word

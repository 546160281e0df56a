"""miRNA names, as miRBase's releases, array makers and R spell them."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

_NAME = re.compile(
    r"(?:(?P<species>[a-z]{3,4})-)??(?P<family>mir|let|lin)-?(?P<number>\d+[a-z]{0,3})"
    r"(?:-(?P<locus>\d+))?(?:-?(?P<arm>[35]p|star))?"
)
_ANY_MIRNA = re.compile(r"(mir|let|lin)[-._ ]?\d|mimat\d|mi\d{7}", re.IGNORECASE)


class Name(NamedTuple):
    """`hsa-miR-125b-1-3p` is the stem `mir-125b`, the locus `1` and the arm `3p`."""

    stem: str
    locus: str | None = None
    arm: str | None = None

    def overlaps(self, other: "Name") -> bool:
        """Whether reads of one could be reads of the other, given that their stems match."""
        parts = (self.locus, other.locus), (self.arm, other.arm)
        return all(a == b or None in (a, b) for a, b in parts)


@functools.lru_cache(1 << 15)
def parse(text: str) -> Name:
    """Any letter case and any separator. What is not a miRNA's name is its own stem."""
    plain = re.sub(r"[\s._\u2010-\u2015]+", "-", text.strip().casefold())
    plain = re.sub(r"-st$", "", plain).replace("*", "-star")  # Affymetrix ends probes in _st
    if not (match := _NAME.fullmatch(plain)):
        return Name(plain)
    species = "" if match["species"] in (None, "hsa") else f"{match['species']}-"
    return Name(f"{species}{match['family']}-{match['number']}", match["locus"], match["arm"])


def strangers(names: Sequence[str]) -> list[str]:
    """The names that are no miRNA's: an age, a total, a spike-in or another small RNA."""
    return [name for name in names if not _ANY_MIRNA.search(name)]


def mostly_mirnas(names: Sequence[str]) -> bool:
    return 5 * len(strangers(names)) < len(names)


def _renamed(stem: str) -> str:
    """miRBase adds an `a` when a miRNA gains a sibling: mir-378 became mir-378a."""
    return stem[:-1] if re.search(r"\da$", stem) else f"{stem}a" if stem[-1:].isdigit() else stem


@functools.lru_cache(8)  # a server is sent the same names again and again
def match(wanted: tuple[str, ...], offered: tuple[str, ...]) -> list[tuple[int, int]]:
    """Pairs of positions in `wanted` and `offered`.

    Equal names pair with each other alone. Among the rest, a mature name pairs with each precursor
    that can give rise to it, and a precursor with each of its arms.
    """
    position = {name: j for j, name in enumerate(offered)}
    pairs = [(i, position[name]) for i, name in enumerate(wanted) if name in position]
    ours, theirs = [parse(name) for name in wanted], [parse(name) for name in offered]
    our_stems, their_stems = {name.stem for name in ours}, {name.stem for name in theirs}
    for exact in (True, False):
        found, taken = {i for i, _ in pairs}, {j for _, j in pairs}
        by_stem = defaultdict(list)
        for j, name in enumerate(theirs):
            if j not in taken:
                by_stem[name.stem].append(j)
        for i, name in enumerate(ours):
            if i in found:
                continue
            stem = name.stem
            if stem not in their_stems and _renamed(stem) not in our_stems:
                stem = _renamed(stem)
            pairs += [
                (i, j)
                for j in by_stem.get(stem, ())
                if (name[1:] == theirs[j][1:] if exact else name.overlaps(theirs[j]))
            ]
    return pairs


def without_locus(text: str) -> str:
    stem, locus, arm = parse(text)
    return "-".join(filter(None, (stem, arm))) if locus else text


def sister_loci(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of positions whose precursors give the same mature miRNA."""
    first: dict[str, int] = {}
    pairs = [(first.setdefault(without_locus(name), j), j) for j, name in enumerate(names)]
    return [(i, j) for i, j in pairs if i != j]


def spellings(names: Sequence[str]) -> set[str]:
    """The usual ways to write these names, by which a reader tells miRNAs from sample ids."""
    parsed = [parse(name) for name in names]
    stems = {n.stem for n in parsed} | {f"{n.stem}-{n.locus}" for n in parsed if n.locus}
    forms = [f"{a}{stem}{b}" for a in ("", "hsa-") for b in ("", "-5p", "-3p") for stem in stems]
    text = "\n".join([*forms, ""])  # one string, to respell all at once
    mature = text.replace("mir-", "miR-")
    both = text + mature
    respelled = text.upper(), mature.replace("\n", "_st\n"), *(both.replace("-", m) for m in "-._")
    return {*names, *"".join(respelled).splitlines()}

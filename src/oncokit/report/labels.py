"""Fitting users' text into the room that a figure has for it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

FONT_SIZE = 8


def width(text: str) -> float:
    """A generous estimate in inches, since the viewer may substitute its own font."""
    return max(sum(map(_ems, line)) for line in text.split("\n")) * FONT_SIZE / 72


def fit(text: object, room: float) -> str:
    """One line of at most `room` inches. The middle goes, as names tend to differ at the ends."""
    line = _printable(text)
    if width(line) <= room:
        return line
    half = (room - width("…")) / 2
    return f"{_start(line, half).rstrip()}…{_start(line[::-1], half)[::-1].lstrip()}"


def wrap(text: object, room: float) -> str:
    """At most two lines of `room` inches."""
    line = _printable(text)
    if width(line) <= room:
        return line
    first = _start(line, room)
    if " " in first[len(first) // 2 :]:
        first = first.rpartition(" ")[0]
    return f"{first}\n{fit(line[len(first) :], room)}"


def fit_lineage(text: object, room: float) -> str:
    """Like `fit`, but a lineage (`k__A|p__B|...`) loses its highest ranks first."""
    line = _printable(text)
    ranks = re.split(r"\s*[|;]\s*", line)
    if width(line) <= room or len(ranks) < 3:
        return fit(line, room)
    named = [rank for rank in ranks if not re.fullmatch(r"(\w?__)?", rank)] or ranks
    both = "…" + "|".join(named[-2:])
    return both if width(both) <= room else fit("…" + named[-1], room)


def distinct(names: Iterable[str]) -> list[str]:
    """Number the names that shortening has made equal."""
    names = list(names)
    totals, seen = Counter(names), Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(name if totals[name] == 1 else f"{name} [{seen[name]}]")
    return numbered


def _printable(text: object) -> str:
    # Control characters are not allowed in XML.
    return " ".join(re.sub("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]", " ", str(text)).split())


def _start(line: str, room: float) -> str:
    left = room * 72 / FONT_SIZE
    for end, character in enumerate(line):
        left -= _ems(character)
        if left < 0:
            return line[:end]
    return line


@cache
def _ems(character: str) -> float:
    if character in "MWmw@%…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    if character in " .,:;|!'()[]/-ijlftrI":
        return 0.37
    return 0.63 if character.isascii() and not character.isupper() else 0.75

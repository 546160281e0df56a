"""Regimens as text: one canonical form for each, and a map of them in three dimensions."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import resources

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA, Levenshtein

from oncokit.errors import DataError
from oncokit.io.spelling import letters

DIMENSIONS = 3
MOST_CHARACTERS = 1000

Item = tuple[str, str]  # a kind of treatment and a drug; either may be empty

_NOT_DRUGS = ("radiation", "surgery")
_SALTS = re.compile(r" (hcl|hydrochloride|acetate|citrate|tartrate|sulfate|disodium|calcium)\b")
_TOGETHER = re.compile(r"[,:+&]| and | plus ")


@cache
def _vocabulary() -> dict[str, Item]:
    """Every known name, without its punctuation."""
    with resources.files("oncokit.assays.mirna.treatment").joinpath("drugs.tsv").open() as file:
        return {
            letters(name): (kind, drug)
            for kind, drug, others in list(csv.reader(file, delimiter="\t"))[1:]
            for name in [drug or kind, *others.split("|")]
            if name
        }


def _known(name: str) -> Item | None:
    """The vocabulary's entry for a name, that name with one slip, or `name (its synonym)`."""
    vocabulary, word = _vocabulary(), letters(_SALTS.sub("", name))
    if word in vocabulary:
        return vocabulary[word]
    if "(" in name:
        found = {_known(part) for part in re.split(r"[()]", name) if part.strip()}
        return found.pop() if len(found) == 1 else None
    # Short names, and those of crowded families (afatinib, apatinib), must be exact.
    if len(word) < (11 if word.endswith(("ib", "mab")) else 6):
        return None
    word = word.removesuffix("um")  # the Latin form
    near = process.extract(word, list(vocabulary), scorer=OSA.distance, score_cutoff=1, limit=None)
    digits = re.findall(r"\d+", word)
    found = {
        vocabulary[key]
        for key, _, _ in near
        # A prefix makes another drug (S-, peg-, levo-), and so does another number.
        if key[0] == word[0] and re.findall(r"\d+", key) == digits
    }
    return found.pop() if len(found) == 1 else None


def _items(clause: str) -> list[Item]:
    """What `chemotherapy, cisplatin + taxol` lists."""
    names: list[str] = []
    for name in (part.strip(" .") for part in _TOGETHER.split(clause)):
        # `taxol/carboplatin` is two drugs, but `avastin/placebo` is not.
        halves = name.split("/")
        names += halves if all(map(_known, halves)) else [name]
    items: list[Item] = []
    kind = ""
    for name in filter(letters, names):
        item = _known(name) or (kind, " ".join(re.findall(r"\d+|[^\W\d_]+|/", name)))
        if not item[1]:
            kind = item[0]
        elif items[-1:] == [(kind, "")] and (kind == item[0] or kind not in _NOT_DRUGS):
            items.pop()  # it only headed this drug
        items.append(item)
    return items


def _clauses(text: str) -> list[str]:
    plain = " ".join(unicodedata.normalize("NFKC", text.replace("\n", ";")).casefold().split())
    return plain.split(";")


@lru_cache(maxsize=1 << 16)
def canonical(text: str) -> str:
    """`Radiotherapy; Chemo,  Cisplatinum` gives `chemotherapy, cisplatin; radiation`.

    Only names of one drug merge: its brands, and slips of the pen in a name that the vocabulary
    has. The result depends on this text alone, and is empty if it names nothing.
    """
    if len(text) > MOST_CHARACTERS:
        raise DataError(
            f"The regimen '{text[:40]}...' has {len(text):,} characters, and the limit is "
            f"{MOST_CHARACTERS:,}. List treatments, as in 'chemotherapy, cisplatin; radiation'."
        )
    items = {item for clause in _clauses(text) for item in _items(clause)}
    return "; ".join(sorted(", ".join(filter(None, item)) for item in items))


def respellings(text: str) -> set[tuple[str, str]]:
    """Each name in a regimen that `canonical` reads as another, and that other."""
    names = (n.strip(" .") for c in _clauses(text) for n in _TOGETHER.split(c) if letters(n))
    read = ((name, " + ".join(sorted(d or k for k, d in _items(name)))) for name in names)
    return {(name, meant) for name, meant in read if name != meant}


def merge_near(regimens: Sequence[str], distance: int) -> dict[str, str]:
    """The paper's rule: each regimen joins the commonest that is under `distance` edits away."""
    heads: list[str] = []
    joins = {}
    for regimen, _ in sorted(Counter(regimens).items(), key=lambda item: (-item[1], item[0])):
        near = (head for head in heads if Levenshtein.distance(regimen, head) < distance)
        joins[regimen] = next(near, regimen)
        heads += [regimen] * (joins[regimen] == regimen)
    return {regimen: head for regimen, head in joins.items() if regimen != head}


def _squared_distances(these: Sequence[str], those: Sequence[str]) -> np.ndarray:
    return process.cdist(these, those, scorer=Levenshtein.distance, dtype=np.float64) ** 2


@dataclass(frozen=True, eq=False)
class RegimenMap:
    """Classical scaling of the edit distances between `regimens`.

    A regimen's place is (`offset` - its squared distances to them) @ `axes`, which is Gower's way
    to add a point, and gives the mapped regimens their own coordinates.
    """

    regimens: Sequence[str]
    offset: np.ndarray  # (regimens,)
    axes: np.ndarray  # (regimens, 3)

    @classmethod
    def of(cls, regimens: Sequence[str]) -> "RegimenMap":
        names = sorted(set(regimens))
        squared = _squared_distances(names, names)
        offset = squared.mean(axis=0)
        values, vectors = np.linalg.eigh((offset + offset[:, None] - squared - offset.mean()) / 2)
        axes = np.zeros((len(names), DIMENSIONS))
        for axis, index in enumerate(np.flatnonzero(values > 1e-6)[::-1][:DIMENSIONS]):
            vector = vectors[:, index]
            sign = np.sign(vector[np.abs(vector).round(9).argmax()])  # an eigenvector has none
            axes[:, axis] = sign * vector / (2 * np.sqrt(values[index]))
        return cls(names, offset, axes)

    def place(self, regimens: Sequence[str]) -> np.ndarray:
        """(regimens, 3), in units of one edit."""
        names, codes = np.unique(np.array(regimens, dtype=object), return_inverse=True)
        return ((self.offset - _squared_distances(list(names), self.regimens)) @ self.axes)[codes]

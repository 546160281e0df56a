"""How people spell values and column names, and how messages quote them back."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"

# A dash or "n.d." may mean zero as well as not measured, so neither is here.
NOT_MEASURED = frozenset(
    ("", "na", "n/a", "nan", "<na>", "#n/a", "null", "\\n", "[not available]", "[not applicable]")
)
# "None" is a value: no treatment, no symptoms.
_NO_ANNOTATION = NOT_MEASURED | {
    *("n.a.", "nat", ".", "?", "--", "'--", "–", "—", "missing", "unknown"),
    *("not available", "not applicable", "not reported", "not collected", "not provided"),
    *("[unknown]", "[not evaluated]", "[not reported]", "[discrepancy]"),
    *("#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"),
}

_SAMPLE_COLUMN = re.compile(r"(sample)(s|id|ids|name)?|id")
_GROUP_COLUMN = re.compile(
    r"(bcr|host|study|unique)?(?P<unit>patient|subject|participant|individual|donor|specimen)"
    r"(id|identifier|no|nr|num|number|code|name|barcode|uuid)?"
)


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number, with either decimal mark, nor a gap."""
    return not is_number(cell.replace(",", ".")) and cell.lower() not in NOT_MEASURED


def value_key(value: object) -> str:
    """What `CRC`, `crc ` and `Crc` have in common, and `1` and `1.0`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    return str(Decimal(text).normalize() + 0) if is_number(text) else text


def with_gaps(cells: Sequence[str]) -> list[str | None]:
    """An annotation column, with None wherever it says that there is no value."""
    distinct = set(cells)
    gaps = {cell for cell in distinct if cell.lower() in _NO_ANNOTATION}
    if "+" not in distinct:  # beside a plus, a minus is a test result
        gaps.add("-")
    return [None if cell in gaps else cell for cell in cells]


def letters(name: str) -> str:
    """A name without case or punctuation: `Sample.ID` and `#SampleID` give `sampleid`."""
    return re.sub(r"[\W_]+", "", name.lower())


def names_samples(column: str) -> bool:
    return _SAMPLE_COLUMN.fullmatch(letters(column)) is not None


def group_unit(column: str) -> str | None:
    """The unit (patient, specimen, ...) whose ids a column of this name holds."""
    match = _GROUP_COLUMN.fullmatch(letters(column))
    return match["unit"] if match else None


def repeated(names: Sequence[str]) -> list[str]:
    if len(set(names)) == len(names):
        return []
    return [name for name, times in Counter(names).items() if times > 1]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def of_class(number: int, name: object) -> str:
    """`53 CRC`, but `53 class-1`, where two numbers would run together."""
    return f"{number:,} {'class-' * str(name)[:1].isdigit()}{name}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, quoted, and how many more there are."""
    texts = [str(name) for name in names]
    shown = ", ".join(f"'{t}'" if len(t) <= 160 else f"'{t[:157]}...'" for t in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def suggestion(name: str, choices: Sequence[str]) -> str:
    """A sentence that offers the nearest choices, or else lists them."""
    by_letters = {letters(choice): choice for choice in choices}
    wanted = letters(name)
    close = difflib.get_close_matches(wanted, by_letters, n=3, cutoff=0.7)
    close += [key for key in by_letters if wanted and wanted in key and key not in close]
    if close:
        return f"Did you mean {listed((by_letters[key] for key in close), 4)}?"
    return f"Choose from {listed(choices, 20)}." if choices else "There are none to choose from."


def near_misses(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[str, str]]:
    """Up to three pairs of ids that differ by case, punctuation, zeros, a prefix or a suffix."""

    def core(name: str) -> str:
        return re.sub(r"^x?0*(?=\d)", "", letters(name))

    by_core = {core(name): name for name in theirs}
    pairs = [(name, by_core[core(name)]) for name in ours if core(name) in by_core]
    if not pairs:
        for name in ours[:20]:
            key = core(name)
            inside = [k for k in by_core if min(len(k), len(key)) > 1 and (k in key or key in k)]
            if inside:
                pairs.append((name, by_core[min(inside, key=lambda k: abs(len(k) - len(key)))]))
    return pairs[:3]

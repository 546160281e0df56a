"""How people spell values and column names, and how messages quote them back."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
SPACERS = " '’\u202f\u2009"  # between thousands, and never a decimal mark
_WRITTEN_NUMBER = re.compile(
    rf"[+−-]?(?:[1-9]\d{{0,2}}(?:[{SPACERS}.,]\d{{3}})+(?:[.,]\d+)?|\d+[.,]?\d*|[.,]\d+)"
    r"(?:[eE][+-]?\d{1,4}| ?%)?",
    re.ASCII,
)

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
_FEATURE_COLUMN = re.compile(
    r"(otu|asv|feature|gene|genefamily|clade|taxon|taxa|taxonomy|species|genus|ko|mirna|probe"
    r"|transcript|classification)s?(id|name|symbol)?|pathway.*|genefamily.*|idref|hugosymbol"
)
_ID = "(id|identifier|no|nr|num|number|code|name|barcode|uuid)"
_GROUP_COLUMN = re.compile(
    r"(bcr|host|study|unique|anon|anonymi[sz]ed|submitted)?"
    rf"((?P<unit>patient|subject|participant|individual|donor|specimen|person)s?{_ID}?"
    rf"|(?P<short>pat|pt|subj|usubj|cases?)(submitter)?{_ID}|(?P<bare>pid|subj))"
)
_UNITS = {"pat": "patient", "pt": "patient", "pid": "patient", "cases": "case"}
# What a spreadsheet makes of the genes MARCH1 and SEPT2.
_MONTH = "(?:Jan|Feb|M[aä]r|Mrz|Apr|May|Jun|Jul|Aug|Sept?|O[ck]t|Nov|De[cz])"
_DATE = re.compile(rf"\n(\d\d?[-.] ?{_MONTH}|{_MONTH}[- ]\d\d|\d{{4}}-\d\d-\d\d)(?=\n)")


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number, in any notation, nor a gap."""
    return not _WRITTEN_NUMBER.fullmatch(cell) and cell.lower() not in NOT_MEASURED


def value_key(value: object) -> str:
    """What `CRC`, `crc ` and `Crc` have in common, and `1` and `1.0`, but not `2.1` and `2.10`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    whole = re.fullmatch(r"([+-]?[0-9]{1,30})(?:\.0*)?", text)
    return str(int(whole[1])) if whole else text


def dates_among(names: Sequence[str]) -> str:
    """A sentence on feature names that a spreadsheet has turned into dates, if there are any."""
    text = "\n".join(["", *names, ""])
    dates = _DATE.findall(text) if "-" in text or " " in text else []
    cause = "A spreadsheet does that to genes such as MARCH1 and SEPT2: restore their names."
    return f"{listed(dict.fromkeys(dates), 4)} may be dates. {cause}" if dates else ""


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


def names_features(column: str) -> bool:
    """Whether a header's cell, such as `gene_id`, stands above feature names."""
    return _FEATURE_COLUMN.fullmatch(letters(column)) is not None


def group_unit(column: str) -> str | None:
    """The unit (patient, specimen, ...) whose ids a column of this name holds."""
    name, _, remark = column.partition("(")  # `Patient ID (coded)`, but not `Patient (y/n)`
    match = _GROUP_COLUMN.fullmatch(letters(column if "/" in remark else name))
    unit = match and (match["unit"] or match["short"] or match["bare"])
    return "subject" if unit and "subj" in unit else _UNITS.get(unit or "", unit)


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


def respelled(ours: Iterable[str], theirs: Iterable[str]) -> list[tuple[str, str]]:
    """Pairs of ids that differ only as R or a spreadsheet alters them: case, punctuation, zeros."""

    def core(name: str) -> object:
        if is_number(name):
            return float(name)
        parts = re.findall(r"[0-9]+|[^\W\d_]+", re.sub(r"^x(?=\d)", "", name.casefold()))
        parts = [part.lstrip("0") or "0" for part in parts]
        return float(parts[0]) if len(parts) == 1 and is_number(parts[0]) else tuple(parts)

    by_core = {core(name): name for name in theirs}
    return [(name, by_core[key]) for name in ours if (key := core(name)) in by_core]


def near_misses(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[str, str]]:
    """Up to three pairs of ids that are `respelled`, or else differ by a prefix or a suffix."""
    if not (pairs := respelled(filter(None, ours), theirs)):
        by_letters = {letters(name): name for name in theirs}
        for name in ours[:20]:
            key = letters(name)
            inside = [k for k in by_letters if min(len(k), len(key)) > 1 and (k in key or key in k)]
            if inside:
                pairs.append((name, by_letters[min(inside, key=lambda k: abs(len(k) - len(key)))]))
    return pairs[:3]


def paired(pairs: Sequence[tuple[str, str]]) -> str:
    return ", ".join(f"'{a}' and '{b}'" for a, b in pairs[:3])

"""KEGG's BRITE hierarchy of orthologs, as its text or JSON download, or as a table."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from oncokit.errors import DataError
from oncokit.io.files import Source, parsing, read_text
from oncokit.io.lines import split_lines

ORTHOLOG = re.compile(r"(?<![A-Za-z0-9])K\d{5}(?!\d)")

Levels = tuple[str, str, str]


def read_brite(source: Source) -> tuple[dict[str, list[Levels]], str]:
    """Each KO's places in the hierarchy, levels 1 to 3, in the file's order; and the checksum."""
    text, checksum = read_text(source)
    if text.lstrip().startswith("{"):
        with parsing(source, "a BRITE hierarchy"):
            paths = list(_json_paths(json.loads(text), ()))
    elif re.search(r"^[C-F]\s+K\d{5}", text, re.MULTILINE):
        paths = list(_text_paths(text))
    else:
        paths = list(_table_paths(text, str(source)))
    found: dict[str, list[Levels]] = {}
    for *above, leaf in paths:
        if above and (ortholog := ORTHOLOG.match(leaf.removeprefix("ko:"))):
            names = [_title(name) for name in above[:3]]
            first, second, third = names[:1] * (3 - len(names)) + names
            if (first, second, third) not in (places := found.setdefault(ortholog[0], [])):
                places.append((first, second, third))
    if not found:
        raise DataError(
            f"{source} places no KO, such as K00844, under a heading. Give KEGG's ko00001 as htext "
            "or JSON, or a table of KOs and their levels."
        )
    return found, checksum


def _title(name: str) -> str:
    """`00010 Glycolysis [PATH:ko00010]` gives `Glycolysis`."""
    return re.sub(r"</?\w+>|^\d{5} | ?\[(PATH|BR):[^\]]*\]", "", name.strip()).strip()


def _json_paths(node: Mapping[str, Any], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for child in node.get("children", ()):
        yield (path := (*above, child["name"]))
        yield from _json_paths(child, path)


def _text_paths(text: str) -> Iterator[tuple[str, ...]]:
    path: tuple[str, ...] = ()
    for level, name in re.findall(r"(?:^|(?<=\r))([A-F])[ \t]*(\S[^\r\n]*)", text, re.MULTILINE):
        yield (path := (*path[: ord(level) - ord("A")], name))


def _table_paths(text: str, source: str) -> Iterator[tuple[str, ...]]:
    """The levels stand before the KO or else after it, highest first."""
    lines = split_lines(text, source)
    for index in range(len(lines)):
        cells = list(filter(None, lines.cells(index)))
        at = next((j for j, cell in enumerate(cells) if ORTHOLOG.search(cell[:10])), None)
        if at is not None:
            yield *(cells[:at][-3:] or cells[1:][:3]), cells[at]

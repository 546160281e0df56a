"""The report's frame: an assay fills it with sections, and gets a page and figure files."""

import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from oncokit.stats.estimate import Estimate

if TYPE_CHECKING:  # a page with no figure does without Matplotlib
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Paragraph:
    """Plain text."""

    text: str


@dataclass(frozen=True, eq=False)
class Table:
    """The columns of `frame`, without its index. Cells may be text, numbers or `Estimate`s."""

    frame: pd.DataFrame
    caption: str
    half: bool = False  # narrow enough to sit beside a single-column figure


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure. Its file is called after `name`, made safe and unique."""

    name: str
    figure: "Figure"
    caption: str

    @property
    def narrow(self) -> bool:
        """Whether it takes a single column."""
        from oncokit.report.canvas import HALF

        return self.figure.get_figwidth() <= HALF


Block = Paragraph | Table | Plot


@dataclass(frozen=True)
class Section:
    """A titled run of blocks. One with no blocks is left out of the page."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True, eq=False)
class Report:
    """A page that opens with what was done, how well it works and what should worry the reader.

    `warnings` bear on whether the figures can be trusted; `notes` only inform. `details` lists
    settings and versions at the end. All text is escaped.
    """

    title: str
    summary: str
    headline: Mapping[str, Estimate] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    sections: Sequence[Section] = ()
    details: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def figures(self) -> dict[str, "Figure"]:
        """The figures in page order, under unique names that are safe as file names."""
        named: dict[str, Figure] = {}
        for plot in (b for s in self.sections for b in s.blocks if isinstance(b, Plot)):
            stem = re.sub(r"[^a-z0-9]+", "-", plot.name.lower())[:60].strip("-") or "figure"
            name, copy = stem, 1
            while name in named:
                copy += 1
                name = f"{stem}-{copy}"
            named[name] = plot.figure
        return named

    def svgs(self) -> dict[str, str]:
        """Each figure as SVG text. Figures are rendered once, when first asked for."""
        return dict(self._svgs)

    def html(self) -> str:
        """The whole page, which needs no other file and no network."""
        environment = _environment()
        environment.filters["cell"] = _cell
        environment.tests["paragraph"] = lambda block: isinstance(block, Paragraph)
        environment.tests["table"] = lambda block: isinstance(block, Table)
        return environment.get_template("report.html").render(
            report=self,
            sections=[section for section in self.sections if section.blocks],
            svgs=list(self._svgs.values()),
        )

    @cached_property
    def _svgs(self) -> dict[str, str]:
        if not self.figures:
            return {}
        from oncokit.report.canvas import to_svg

        return {name: to_svg(figure, name) for name, figure in self.figures.items()}


def embedded(page: str) -> str:
    """A page in a frame of its own, so that its styles leave a notebook alone."""
    return _environment().get_template("embedded.html").render(page=page)


def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("oncokit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _cell(value: Any) -> str:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return f"{value:,}"
    if isinstance(value, str | Estimate):
        return str(value)
    if pd.isna(value):
        return "–"
    if isinstance(value, float):
        return _cell(round(value)) if 999.5 <= abs(value) < 1e15 else f"{value:z.3g}"
    return str(value)

"""What every command returns, and the files that it makes in a run folder."""

import gc
import json
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from oncokit import __version__
from oncokit.errors import UsageError
from oncokit.io.model import Model, load_model
from oncokit.io.runfolder import open_folder
from oncokit.io.spelling import listed
from oncokit.io.write import delimited
from oncokit.stats.estimate import Estimate, metric_label, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oncokit.report.frame import Report, Section

SCHEMA = 1
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "matplotlib")
_HEADLINES = ("auc", "mean_auc", "sensitivity", "specificity", "ppv", "permutation_p")


@contextmanager
def _no_collection() -> Iterator[None]:
    """Matplotlib makes so many objects that garbage collection would take a third of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@dataclass(frozen=True)
class Run:
    """What was asked for. `key` is a hash of the settings and the data."""

    command: str
    settings: Mapping[str, Any]
    inputs: Mapping[str, str]  # each file's SHA-256
    key: str


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A command's figures, tables, report and model.

    Each of `tables` is saved as NAME.tsv, and is also an attribute: `result.predictions`.
    `warnings` bear on whether the figures can be trusted; `notes` only inform. The report is drawn
    when first asked for.
    """

    run: Run
    device: str
    hardware: tuple[str, ...]  # one entry per worker
    path: Path | None
    title: str
    summary: str
    samples: int
    features: int
    sections: Callable[[], Sequence["Section"]]
    engine: str | None = None
    headlines: Sequence[str] = ()  # the keys of `metrics` to open with, if not the usual
    metrics: Mapping[str, Estimate] = field(default_factory=dict)
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    model: Model | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)  # more entries for results.json
    attachments: Mapping[str, bytes] = field(default_factory=dict)  # more files, by name

    def __getattr__(self, name: str) -> pd.DataFrame:
        try:
            return self.__dict__["tables"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return "\n".join([self.summary, *(f"{k}: {v}" for k, v in self.headline.items())])

    def _repr_html_(self) -> str:
        from oncokit.report.frame import embedded

        return embedded(self.report.html())

    @property
    def headline(self) -> dict[str, Estimate]:
        """The few metrics that a summary shows, by their labels."""
        names = [name for name in self.headlines or _HEADLINES if name in self.metrics]
        if not (self.headlines or {"sensitivity", "specificity"}.intersection(names)):
            names = [name for name in self.metrics if name != "brier"][:4]
        elif not self.headlines and "mean_auc" in names:
            names.remove("auc")
        labels = {name: metric_label(name) for name in names}
        if "ppv" in labels and (prevalence := self.run.settings.get("prevalence")):
            labels["ppv"] = f"PPV at {percent(prevalence)}"
        if "specificity" in labels and (aim := self.run.settings.get("specificity")):
            labels["specificity"] = f"Specificity (aim {aim:g})"
        return {label: self.metrics[name] for name, label in labels.items()}

    @cached_property
    def versions(self) -> dict[str, str]:
        libraries = {name: metadata.version(name) for name in _LIBRARIES}
        return {"oncokit": __version__, "python": platform.python_version(), **libraries}

    @cached_property
    def report(self) -> "Report":
        from oncokit.report.frame import Report

        run = self.run
        given = {k: v for k, v in run.settings.items() if v not in (None, [], {})}
        details = {
            "Command": f"oncokit {run.command}",
            "Settings": "; ".join(f"{name} = {_plain(value)}" for name, value in given.items()),
            "Run on": ", ".join(self.hardware) + (f"; engine {self.engine}" if self.engine else ""),
            "Versions": ", ".join(f"{name} {number}" for name, number in self.versions.items()),
        }
        if run.inputs:
            names = listed((Path(name).name for name in run.inputs), 6)
            details["Inputs"] = f"{names}. results.json has each file's SHA-256."
        return Report(
            self.title, self.summary, self.headline, self.warnings, self.notes,
            self.sections(), details,
        )  # fmt: skip

    @property
    def figures(self) -> dict[str, "Figure"]:
        return self.report.figures

    def record(self) -> dict[str, Any]:
        """The content of results.json."""
        return {
            "schema": SCHEMA,
            "command": self.run.command,
            "samples": self.samples,
            "features": self.features,
            "metrics": {name: vars(estimate) for name, estimate in self.metrics.items()},
            **self.extra,
            "warnings": list(self.warnings),
            "notes": list(self.notes),
            "settings": self.run.settings,
            "device": self.device,
            "hardware": self.hardware,
            "engine": self.engine,
            "versions": self.versions,
            "inputs": self.run.inputs,
        }

    @_no_collection()
    def files(self) -> dict[str, bytes]:
        """The run folder's files. results.json comes last, so that it marks a finished run."""
        files = {f"{name}.tsv": delimited(frame) for name, frame in self.tables.items()}
        if self.model:
            files["model.oncokit"] = self.model.to_bytes()
        files |= self.attachments
        files |= {f"figures/{name}.svg": svg.encode() for name, svg in self.report.svgs().items()}
        files["report.html"] = self.report.html().encode()
        files["results.json"] = (
            json.dumps(self.record(), indent=2, allow_nan=False) + "\n"
        ).encode()
        return files

    def save(self, out: str | Path, *, force: bool = False) -> Path:
        """Write the run folder. Returns the report's path."""
        with open_folder(out, force=force) as folder:
            folder.write(self.run.key, self.files())
        return folder.path / "report.html"


def model_of(source: Model | Result | str | Path) -> Model:
    """The model itself, a result's, or the one in a file or a run folder."""
    model = source.model if isinstance(source, Result) else source
    if model is None:
        raise UsageError("This result holds no model.")
    return model.checked() if isinstance(model, Model) else load_model(model)


def _plain(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_plain(inner)}" for key, inner in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

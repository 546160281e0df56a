"""From stored values to the spectra that metrics are taken of."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from oncokit.assays.ftir.metrics import team_count
from oncokit.compute.arrays import Array, namespace, on_gpu
from oncokit.errors import DataError, UsageError
from oncokit.io import units as unit
from oncokit.io.cube import Cube, Window
from oncokit.io.spectralist import Resampling, axis_of, common_axis
from oncokit.io.spelling import counted, is_number, listed
from oncokit.kernels.spectra import BLANK, INVALID, KEPT, THICK, THIN, prepare

AMIDE_I = 1650.0
FLOOR = 0.01  # of a spectrum's root mean square; the rubber band leaves exact zeros
FEWEST_BANDS, MOST_BANDS = 4, 2000
_AMIDE_REACH = 10.0  # cm⁻¹
_TURNED_AT_ONCE = 512  # spectra that fit in the cache while they are transposed
_BLOCK = 128

Span = tuple[float, float]


def _span(value: Any, option: str) -> Span | None:
    """From `900,1800`, `900-1800` or two numbers; None from `none`."""
    if value is None or str(value).strip().lower() == "none":
        return None
    cells = (
        re.split(r"\s*(?:[,:–]|(?<=\d)\s*-)\s*", value.strip()) if isinstance(value, str) else value
    )
    ends = sorted(float(cell) for cell in cells if is_number(str(cell)))
    if not len(cells) == len(set(ends)) == 2:
        raise UsageError(f"{option} takes LOW,HIGH or 'none', not '{value}'.")
    return ends[0], ends[1]


@dataclass(frozen=True)
class Preprocessing:
    """The paper's steps by default. None, or "none", leaves a step out."""

    amide_range: Any = (0.1, 2.0)
    range: Any = (900.0, 1800.0)
    drop: Any = ((1350.0, 1500.0),)
    baseline: str = "rubberband"
    normalise: str = "vector"

    def __post_init__(self) -> None:
        several = isinstance(self.drop, list | tuple) and not any(
            isinstance(each, Real) for each in self.drop
        )
        drops = [_span(each, "--drop") for each in (self.drop if several else [self.drop])]
        object.__setattr__(self, "drop", tuple(filter(None, drops)))
        object.__setattr__(self, "amide_range", _span(self.amide_range, "--amide-range"))
        object.__setattr__(self, "range", _span(self.range, "--range"))
        for option, usual in (("baseline", "rubberband"), ("normalise", "vector")):
            value = str(getattr(self, option)).lower()
            if value not in (usual, "none"):
                raise UsageError(f"--{option} is '{usual}' or 'none', not '{value}'.")
            object.__setattr__(self, option, value)

    def wavenumbers(self, cubes: Sequence[Cube]) -> np.ndarray:
        """The axis that these cubes share, cut to the range and without the dropped parts."""
        shared = axis = common_axis(cubes)
        if self.range:
            axis = axis[(axis >= self.range[0]) & (axis <= self.range[1])]
        for low, high in self.drop:
            axis = axis[(axis < low) | (axis > high)]
        if not FEWEST_BANDS <= len(axis) <= MOST_BANDS:
            raise DataError(
                f"{listed((cube.source for cube in cubes), 3)}: of the wavenumbers from "
                f"{shared[0]:.1f} to {shared[-1]:.1f} cm⁻¹, --range and --drop leave "
                f"{len(axis):,}, and the analysis takes {FEWEST_BANDS} to {MOST_BANDS:,}. Change "
                "--range."
            )
        return axis

    def describe(self, axis: np.ndarray) -> str:
        """Sentences for a paper."""
        text = ""
        if self.amide_range:
            low, high = self.amide_range
            text = f"Spectra with an Amide I absorbance outside {low:g} to {high:g} were masked. "
        without = "".join(f", without {low:g} to {high:g} cm⁻¹" for low, high in self.drop)
        steps = ["corrected by a rubber-band baseline"] * (self.baseline != "none")
        steps += ["vector normalised"] * (self.normalise != "none")
        return (
            f"{text}Spectra were cut to {len(axis):,} wavenumbers from {axis[0]:.0f} to "
            f"{axis[-1]:.0f} cm⁻¹{without}{', then ' * bool(steps)}{' and '.join(steps)}. Values "
            f"below {FLOOR:.0%} of a spectrum's root mean square were raised to it, so that every "
            "ratio is finite."
        )

    def apply(self, raw: Array, axis: np.ndarray, floor: float = FLOOR) -> tuple[Array, Array]:
        """The spectra, (wavenumbers, spectra), and each one's status. Overwrites `raw`.

        raw: absorbance in float32, with one more row that holds Amide I.
        """
        xp = namespace(raw)
        spectra, count = raw[:-1], raw.shape[1]
        low, high = self.amide_range or (-np.inf, np.inf)
        block = 32 if on_gpu(raw) else _BLOCK
        teams, status = min(team_count(raw, 1), -(-count // block)), xp.zeros(count, np.uint8)
        prepare(
            teams, xp.asarray(axis - axis[0], np.float32), spectra, raw[-1],
            xp.asarray([low / 2, low, high], np.float32),
            self.baseline != "none", self.normalise != "none", np.float32(floor),
            xp.zeros((teams, 4, block), np.float32), xp.zeros((teams, 2, block), np.int32), status,
        )  # fmt: skip
        return spectra, status

    def check_quality(
        self, status: np.ndarray, amide: np.ndarray, what: str, *, image: bool
    ) -> list[str]:
        """A note of what was masked. Stop if that is most; an `image` may have bare substrate."""
        counts = np.bincount(status.ravel(), minlength=THICK + 1).tolist()
        kept, measured = counts[KEPT], status.size - counts[INVALID]
        if not measured:
            raise DataError(f"Every spectrum in {what} is empty, flat, negative or has a NaN.")
        if kept < (measured - counts[BLANK] * image) / 2 or kept < 0.01 * measured:
            found = np.quantile(amide[status != INVALID], [0.05, 0.5, 0.95])
            raise DataError(
                f"The quality filter would drop {measured - kept:,} of the {measured:,} spectra in "
                f"{what}. It keeps an Amide I absorbance of {self.amide_range[0]:g} to "
                f"{self.amide_range[1]:g}, and theirs runs from {found[0]:.3g} to {found[2]:.3g} "
                f"(5th to 95th percentile; median {found[1]:.3g}). Set --amide-range LOW,HIGH or "
                "'none'; for transmittance, set --units."
            )
        reasons = {
            "empty, flat, negative or with a NaN": counts[INVALID],
            "below the Amide I range": counts[BLANK] + counts[THIN],
            "above the Amide I range": counts[THICK],
        }
        why = "; ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        noun = counted(status.size, "pixel") if image else f"{status.size:,} spectra"
        return [f"Masked {status.size - kept:,} of {noun}: {why}."] * bool(why)


def split_options(options: Mapping[str, Any]) -> tuple[Preprocessing, dict[str, Any]]:
    """The preprocessing that some keywords set, and the other keywords."""
    own = Preprocessing.__dataclass_fields__
    rest = {name: value for name, value in options.items() if name not in own}
    return Preprocessing(**{name: options[name] for name in own if name in options}), rest


@dataclass(frozen=True, eq=False)
class Source:
    """A cube, read as absorbance on the analysis's axis. `scale` is set for transmittance."""

    cube: Cube
    resampling: Resampling
    scale: float | None

    @classmethod
    def of(cls, cube: Cube, axis: np.ndarray, steps: Preprocessing, units: str | None) -> "Source":
        stored = axis_of(cube)
        amide = np.abs(stored - AMIDE_I).argmin()
        has_amide = abs(stored[amide] - AMIDE_I) <= _AMIDE_REACH
        wanted = np.append(axis, stored[amide] if has_amide else axis[0])
        resampling = Resampling.between(cube, wanted, "the model's")
        if steps.amide_range and not has_amide:
            raise DataError(
                f"{cube.source} has no band near {AMIDE_I:g} cm⁻¹, which the quality filter reads. "
                "Turn the filter off with --amide-range none."
            )
        scale = unit.full_scale(cube, units)
        unit.check_absorbing(cube, units)
        if has_amide and not (units or cube.units):
            _check_peak(cube, int(amide))
        return cls(cube, resampling, scale)

    def windows(self) -> list[Window]:
        span = self.resampling.span
        return self.cube.store.windows(span.stop - span.start)

    def read(self, window: Window, pixels: np.ndarray | None = None) -> tuple[np.ndarray, int]:
        """What `Preprocessing.apply` takes, and how many of its columns are spectra.

        Rows are padded to an odd number of cache lines, or a spectrum's values would all compete
        for one place in the cache. `pixels` picks from the window, in reading order.
        """
        values = self.cube.read(window, self.resampling.span)
        values = values.reshape(len(values), -1)
        values = values if pixels is None else values[:, pixels]
        if self.scale:
            values = unit.to_absorbance(values.astype(np.float32), self.scale)
        count = values.shape[1]
        raw = np.empty((len(self.resampling.below), (-(-count // 16) | 1) * 16), np.float32)
        raw[:, count:] = 0
        step = _TURNED_AT_ONCE if abs(values.strides[0]) < abs(values.strides[1]) else count
        for low in range(0, count, step):
            block = slice(low, min(low + step, count))
            self.resampling.apply(values[:, block], raw[:, block])
        return raw, count


def _check_peak(cube: Cube, amide: int) -> None:
    """Transmittance as a fraction would pass the quality filter. Its Amide I is a dip."""
    stored = axis_of(cube)
    clear = np.abs(stored - 1790).argmin()
    if abs(stored[clear] - 1790) > 40:
        return
    band, beside = unit.probe(cube)[[amide, clear]]
    dips, peaks = (beside > 0.3) & (band < 0.85 * beside), band > 1.15 * np.abs(beside)
    if dips.sum() > max(peaks.sum(), 0.05 * len(band)):
        raise DataError(
            f"{cube.source} does not give its units, and looks like transmittance: Amide I is a "
            f"dip, to {np.median(band[dips]):.3g} from {np.median(beside[dips]):.3g} at "
            f"{stored[clear]:.0f} cm⁻¹. Say which it is with --units transmittance or --units "
            "absorbance; --amide-range then applies to absorbance."
        )

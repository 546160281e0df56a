"""What a spectrum's values are, and turning transmittance into absorbance."""

import re

import numpy as np

from oncokit.errors import DataError, UsageError
from oncokit.io.cube import Cube

UNITS = ("absorbance", "transmittance", "percent")


def full_scale(cube: Cube, units: str | None) -> float | None:
    """The value at which all light gets through, 1 or 100; None if the cube is not transmittance.

    `units` overrides the file's word. Fractions and percentages go by one name in most formats,
    and cannot be confused: no fraction is above 2, and most of a spectrum's percentages are.
    """
    if units is not None and units not in UNITS:
        raise UsageError(f"--units is absorbance, transmittance or percent, not '{units}'.")
    said = (units or cube.units or "").lower()
    if not re.search("transm|reflect|percent|%[tr]", said) or "log" in said:
        return None
    values = probe(cube)
    percent = "percent" in said or (values > 2).sum() > 0.1 * (values > 0).sum()
    return 100.0 if percent else 1.0


def check_absorbing(cube: Cube, units: str | None) -> None:
    """Refuse what the file calls something else, such as a single beam or an interferogram."""
    if not (units or re.search("absorb|transm|reflect|%[tr]|log|^$", (cube.units or "").lower())):
        raise DataError(
            f"{cube.source} says that its values are '{cube.units}'. Export absorbance, or say "
            "what they are with --units."
        )


def probe(cube: Cube) -> np.ndarray:
    """(bands, spectra): some hundreds of spectra from a few parts of the cube."""
    bands = cube.store.shape[0]
    windows = cube.store.windows(bands)
    parts = []
    for index in sorted({len(windows) * sixth // 6 for sixth in (1, 3, 5)}):
        values = cube.read(windows[index])
        down, along = (slice(None, None, -(-size // 16)) for size in values.shape[1:])
        parts.append(values[:, down, along].reshape(bands, -1))
    return np.hstack(parts)


def to_absorbance(values: np.ndarray, scale: float | None) -> np.ndarray:
    """In place. Where no light got through, there is no absorbance: NaN."""
    if scale is not None:
        values[~(values > 0)] = np.nan
        np.log10(np.divide(scale, values, out=values), out=values)
    return values


def conversion_notes(scales: dict[str, float | None]) -> list[str]:
    """scales: by source."""
    notes = []
    for scale, kind in ((1.0, "as a fraction"), (100.0, "in percent")):
        if names := [source for source, own in scales.items() if own == scale]:
            more = f" and {len(names) - 1:,} more" * (len(names) > 1)
            notes.append(f"Converted transmittance {kind} to absorbance: {names[0]}{more}.")
    return notes

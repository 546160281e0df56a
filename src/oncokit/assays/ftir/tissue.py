"""Simulated sections of oral tissue, for the demo, the benchmarks and the tests."""

import numpy as np

# Each tissue is richer in one narrow band and poorer in another. The places are invented.
PLANTED = {
    "Carcinoma": (1562, 1535),
    "Inflamed stroma": (1080, 1057),
    "Lymphoid tissue": (1701, 1678),
    "Maturation layers": (1627, 1604),
    "Muscle": (1308, 1335),
    "Normal stroma": (1281, 1258),
    "Progenitor layers": (1230, 1207),
}
TISSUES = tuple(PLANTED)
WAVENUMBERS = 3.857 * np.arange(228, 480)
PIXEL = 5.5  # µm

# Centre, width and height of the bands that all tissue has: proteins, nucleic acids, sugars.
_COMMON = np.array([
    (968, 12, 0.04), (1035, 24, 0.12), (1082, 22, 0.17), (1122, 16, 0.08), (1162, 18, 0.09),
    (1204, 16, 0.09), (1240, 20, 0.2), (1282, 18, 0.12), (1312, 18, 0.12), (1340, 14, 0.1),
    (1400, 22, 0.2), (1452, 18, 0.2), (1516, 12, 0.16), (1546, 22, 0.6), (1590, 20, 0.16),
    (1632, 18, 0.45), (1657, 18, 0.75), (1686, 18, 0.3), (1735, 16, 0.05),
])  # fmt: skip
_PARAFFIN = np.array([(1378, 5, 0.15), (1466, 7, 0.6)])


def _shapes(bands: np.ndarray, wavenumbers: np.ndarray) -> np.ndarray:
    centre, width, height = bands.T[..., None]
    return height * np.exp(-0.5 * ((wavenumbers - centre) / width) ** 2)


def simulate_spectra(
    labels: np.ndarray,
    patient: int = 0,
    *,
    seed: int = 0,
    effect: float = 0.09,
    wavenumbers: np.ndarray = WAVENUMBERS,
) -> np.ndarray:
    """Raw absorbance, (spectra, wavenumbers). labels: positions in `TISSUES`; -1 is bare wax.

    Every band varies between patients, between a patient's tissues, and between pixels. A planted
    band changes the absorbance at its centre by the share `effect`.
    """
    draw = np.random.default_rng([seed, patient])
    common = _shapes(_COMMON, wavenumbers)
    centres = np.array(list(PLANTED.values()), float).ravel()
    heights = _shapes(_COMMON, centres).sum(axis=0)
    narrow = _shapes(np.stack([centres, np.full(len(centres), 5), heights], 1), wavenumbers)
    own = np.kron(np.eye(len(TISSUES)), [effect, -effect])
    typical = np.hstack([np.ones((len(own), len(common))), own])
    spread = np.repeat([0.06, 0.025], [len(common), len(narrow)])
    typical += spread * draw.normal(0, 0.4, len(spread)) + spread * draw.normal(
        0, 0.2, typical.shape
    )
    count = len(labels)
    amounts = typical[labels] + spread * draw.normal(size=(count, len(spread)))
    amounts *= 0.55 * draw.lognormal(0, 0.22, (count, 1)) * (labels >= 0)[:, None]
    ramp = (wavenumbers - 1350) / 900
    rest = np.vstack([_shapes(_PARAFFIN, wavenumbers).sum(axis=0), ramp**0, ramp, ramp**2])
    extras = draw.normal([0.6, 0.01, 0.005, 0], [0.1, 0.008, 0.005, 0.001], (count, 4))
    spectra = np.hstack([amounts, extras]).astype(np.float32) @ np.vstack(
        [common, narrow, rest], dtype=np.float32
    )
    spectra += np.float32(8e-4) * draw.standard_normal(spectra.shape, np.float32)
    return spectra


def simulate_mask(shape: tuple[int, int], patient: int = 0, *, seed: int = 0) -> np.ndarray:
    """A section's tissues: layered epithelium over stroma, with tumour nests, nodes and muscle."""
    draw = np.random.default_rng([seed, patient, 1])
    y, x = (axis / max(shape) for axis in np.indices(shape, sparse=True))

    def field(frequency: float) -> np.ndarray:
        waves = draw.normal(0, frequency, (12, 2))
        return sum(np.cos(a * y + b * x + draw.uniform(0, 7)) for a, b in waves) / np.sqrt(6)

    depth = y / y.max() + 0.03 * field(7)
    nests, deep = field(14) - 60 * (depth - 0.58) ** 2, field(7)
    regions = {
        "": depth < 0.09,
        "Maturation layers": depth < 0.2,
        "Progenitor layers": depth < 0.28 + 0.02 * np.sin(45 * x),
        "Carcinoma": nests > -0.1,
        "Inflamed stroma": nests > -1,
        "Lymphoid tissue": (depth > 0.8) & (x / x.max() + 0.1 * deep < 0.35),
        "Muscle": (depth > 0.82) & (x / x.max() + 0.1 * deep > 0.5),
    }
    codes = [TISSUES.index(name) if name else -1 for name in regions]
    return np.select(list(regions.values()), codes, TISSUES.index("Normal stroma"))


def simulate_cube(
    shape: tuple[int, int], patient: int = 0, *, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Absorbance, (rows, columns, wavenumbers), and each pixel's tissue."""
    mask = simulate_mask(shape, patient, seed=seed)
    return simulate_spectra(mask.ravel(), patient, seed=seed).reshape(*shape, -1), mask

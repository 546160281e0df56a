import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncokit import DataError, UsageError
from oncokit.assays.ftir.preprocessing import Preprocessing, Source
from oncokit.assays.ftir.tissue import WAVENUMBERS, simulate_spectra
from oncokit.io.cube import Cube
from oncokit.kernels.spectra import BLANK, INVALID, KEPT, THICK, THIN

SPECTRA = simulate_spectra(np.arange(21) % 7)
EVERYTHING = slice(None), slice(None)


def run(values, wavenumbers=WAVENUMBERS, units=None, floor=0, axis=None, **options):
    steps, cube = Preprocessing(**options), Cube.of(values[:, None], wavenumbers)
    axis = steps.wavenumbers([cube]) if axis is None else axis
    raw, count = Source.of(cube, axis, steps, units).read(EVERYTHING)
    spectra, status = steps.apply(raw, axis, floor)
    return spectra[:, :count].T, status[:count], axis


def oracle(x, rows):
    fitter = pytest.importorskip("pybaselines").Baseline(x)
    return np.array([y - fitter.rubberband(y)[0] for y in rows.astype(float)])


def test_the_papers_steps_match_pybaselines_on_the_gapped_axis():
    spectra, _, axis = run(SPECTRA)
    w = WAVENUMBERS
    kept = (w >= 900) & (w <= 1800) & ((w < 1350) | (w > 1500))
    expected = oracle(w[kept], SPECTRA[:, kept])
    assert np.array_equal(axis, w[kept])
    np.testing.assert_allclose(
        spectra, expected / np.linalg.norm(expected, axis=1)[:, None], atol=1e-6
    )


@given(st.integers(0, 10**6), st.integers(4, 60), st.sampled_from([0, 1e-3, 3]))
def test_the_rubber_band_of_any_curve(seed, bands, bend):
    draw = np.random.default_rng(seed)
    x = 1000 + np.cumsum(draw.integers(1, 40, bands)).astype(float)
    y = (draw.normal(size=(5, bands)).round(1) + 5 + bend * (x - x.mean()) ** 2 / 1e4).astype("f4")
    y[:, 1] += 100
    off = dict.fromkeys(("amide_range", "range", "drop", "normalise"), "none")
    np.testing.assert_allclose(run(y, x, "absorbance", **off)[0], oracle(x, y), atol=2e-4)


def test_no_ratio_is_infinite():
    assert (run(SPECTRA)[0] == 0).sum(axis=1).min() >= 2
    spectra = run(SPECTRA, floor=0.01)[0]
    assert np.isfinite(spectra[:, :, None] / spectra[:, None]).all()


def test_bad_pixels_are_masked():
    values = np.tile(SPECTRA[0] / SPECTRA[0, np.abs(WAVENUMBERS - 1650).argmin()], (10, 1))
    values *= np.array([1, 0, -1, 0.01, 0.09, 0.11, 2.1, 1, 1, 1], "f4")[:, None]
    values[7, 30], values[8, 31], values[9] = np.nan, np.inf, 0.5
    spectra, status, _ = run(values, units="absorbance")
    assert status.tolist() == [KEPT, INVALID, INVALID, BLANK, THIN, KEPT, THICK, *[INVALID] * 3]
    assert np.isfinite(spectra).all()


def test_descending_wavenumbers_give_the_same():
    assert np.array_equal(run(SPECTRA[:, ::-1], WAVENUMBERS[::-1])[0], run(SPECTRA)[0])


def test_a_shifted_axis_is_interpolated():
    axis = run(SPECTRA)[2]
    moved = np.array([np.interp(axis, WAVENUMBERS + 1.3, row) for row in SPECTRA])
    found = run(SPECTRA, WAVENUMBERS + 1.3, axis=axis, baseline="none", normalise="none")[0]
    np.testing.assert_allclose(found, moved.clip(0), atol=1e-6)


@pytest.mark.parametrize("kept", [WAVENUMBERS > 1000, np.abs(WAVENUMBERS - 1100) > 30])
def test_a_range_that_misses_the_models_is_refused(kept):
    with pytest.raises(DataError, match="nothing for"):
        run(SPECTRA[:, kept], WAVENUMBERS[kept], axis=run(SPECTRA)[2])


@pytest.mark.parametrize("scale", [1, 100])
def test_transmittance_is_converted_when_named_and_never_guessed(scale):
    light = scale * 10**-SPECTRA
    np.testing.assert_allclose(run(light, units="transmittance")[0], run(SPECTRA)[0], atol=1e-5)
    with pytest.raises(DataError, match=r"looks like transmittance.*--units"):
        run(light)


def test_ranges_as_people_type_them():
    assert (
        Preprocessing(range="1800-900", amide_range="0.1, 2", drop=(1350, 1500)) == Preprocessing()
    )
    assert Preprocessing(drop=["1,2", "3:4"], amide_range="-1,1").drop == ((1, 2), (3, 4))
    for wrong in ("2", "1,1", "low,high", "1,2,3"):
        with pytest.raises(UsageError, match="LOW,HIGH"):
            Preprocessing(amide_range=wrong)

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import oncokit
from oncokit import DataError, UsageError, ftir
from oncokit.assays.ftir.colours import paint
from oncokit.assays.ftir.tissue import PLANTED, TISSUES, WAVENUMBERS, simulate_cube

CUBE, MASK = simulate_cube((30, 44), 8)
NAMES = dict(enumerate(TISSUES, 1))
CPU = {"device": "cpu"}


@pytest.fixture(scope="module")
def mapped(trained):
    cube = ftir.Cube.of(CUBE, WAVENUMBERS, pixel=10)
    return ftir.map(trained, cube, mask=MASK + 1, classes=NAMES, **CPU)


def test_the_map_of_an_unseen_cube_matches_its_mask(mapped):
    images = ftir.images(mapped)
    agreement = (images["labels"] == MASK + 1)[MASK >= 0].mean()
    assert agreement > 0.9 and mapped.metrics["accuracy"].value == pytest.approx(agreement)
    assert np.array_equal(images["labels"] == 0, MASK < 0)
    assert np.array_equal(np.isnan(images["confidence"]), MASK < 0)
    counts = np.bincount(images["labels"].ravel())[1:]
    np.testing.assert_allclose(mapped.areas["area_mm2"], counts * 1e-4)
    assert "100 µm" in mapped.report.html()


def test_a_map_agrees_with_predict(mapped, trained):
    calls = oncokit.predict(trained, ftir.Cube.of(CUBE, WAVENUMBERS)).predictions
    images = ftir.images(mapped)
    assert calls["predicted"].tolist() == [NAMES[k] for k in images["labels"][MASK >= 0]]
    np.testing.assert_allclose(calls["probability"], images["confidence"][MASK >= 0], atol=1e-6)


@pytest.mark.parametrize("interleave", ["bip", "bil", "bsq"])
def test_small_windows_give_the_same_map(mapped, trained, write_envi, monkeypatch, interleave):
    monkeypatch.setattr("oncokit.io.cube.WINDOW_BYTES", 300_000)
    path = write_envi("cube", CUBE[..., ::-1], WAVENUMBERS[::-1], interleave)
    found = ftir.images(ftir.map(trained, path, **CPU))
    assert np.array_equal(found["confidence"], ftir.images(mapped)["confidence"], equal_nan=True)


def test_the_gpu_agrees_with_the_cpu(gpu, mapped, trained):
    cube = ftir.Cube.of(CUBE, WAVENUMBERS)
    ours, theirs = ftir.images(ftir.map(trained, cube, device="gpu")), ftir.images(mapped)
    assert np.array_equal(ours["labels"], theirs["labels"])
    np.testing.assert_allclose(ours["confidence"], theirs["confidence"], atol=1e-4)
    a, b = (ftir.images(ftir.ratio(cube, "1252/1285", device=d))["ratio"] for d in ("gpu", "cpu"))
    np.testing.assert_allclose(a, b, rtol=1e-4)


def test_bare_substrate_is_mapped_but_a_wrong_scale_is_refused(trained):
    sparse = np.concatenate([np.tile(CUBE[:2], (20, 1, 1)), CUBE])
    assert ftir.map(trained, ftir.Cube.of(sparse, WAVENUMBERS), **CPU).samples == (MASK >= 0).sum()
    for scale in (0.01, 0.12, 10):
        with pytest.raises(DataError, match="--amide-range"):
            ftir.map(trained, ftir.Cube.of(CUBE * scale, WAVENUMBERS), **CPU)


def test_the_ratio_is_of_the_nearest_bands():
    cube = ftir.Cube.of(CUBE, WAVENUMBERS)
    a, b = (np.abs(WAVENUMBERS - w).argmin() for w in (1252, 1285))
    found = ftir.images(ftir.ratio(cube, "1252/1285", baseline="none", **CPU))["ratio"]
    np.testing.assert_allclose(
        found[MASK >= 0], (CUBE[..., a] / CUBE[..., b])[MASK >= 0], rtol=1e-5
    )
    found = ftir.images(ftir.ratio(cube, PLANTED[TISSUES[0]], **CPU))["ratio"]
    assert np.median(found[MASK == 0]) > np.quantile(found[MASK > 0], 0.95)
    for wrong in ("1400/1285", "1252", "1252/1253"):
        with pytest.raises(UsageError):
            ftir.ratio(cube, wrong)


def test_saturation_follows_confidence():
    colours = paint(np.array([[0, 1, 1, 1]], np.uint8), np.array([[np.nan, 0.25, 0.6, 1]]), 4)[0]
    assert colours[0].tolist() == [255] * 3 and colours[3].tolist() == [0xD5, 0x5E, 0]
    assert 0 == np.ptp(colours[1]) < np.ptp(colours[2]) < np.ptp(colours[3])


def test_the_commands_write_their_files(cli, trained, write_envi, tmp_path):
    trained.model.save("model.oncokit")
    path = write_envi("cube", CUBE, WAVENUMBERS)
    assert cli("ftir", "map", "model.oncokit", path, "--out", "map")[0] == 0
    assert (
        tifffile.imread("map/labels.tif").shape
        == tifffile.imread("map/confidence.tif").shape
        == MASK.shape
    )
    assert Image.open("map/map.png").width > 2000
    assert pd.read_table("map/areas.tsv")["tissue"].tolist() == list(TISSUES)
    assert ftir.map("model.oncokit", path, mask="map/labels.tif").metrics["accuracy"].value == 1
    assert cli("ftir", "ratio", path, "1252/1285", "--drop", "none", "--out", "ratio")[0] == 0
    assert tifffile.imread("ratio/ratio.tif").shape == MASK.shape


@pytest.mark.slow
def test_the_demo(cli, tmp_path):
    assert cli("demo", "ftir", "--out", "demo")[0] == 0
    record = json.loads((tmp_path / "demo/map/results.json").read_text())
    assert record["metrics"]["balanced_accuracy"]["value"] > 0.95
    assert (tmp_path / "demo/ratio/ratio.png").exists()


def test_a_damaged_model_is_refused(trained):
    arrays = {**trained.model.arrays, "pairs": trained.model.arrays["pairs"] + 500}
    with pytest.raises(DataError, match="damaged"):
        ftir.map(replace(trained.model, arrays=arrays).sealed(), ftir.Cube.of(CUBE, WAVENUMBERS))

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

import oncokit
from oncokit import DataError
from oncokit.io.cube import RawStore
from oncokit.io.mapping import read_mapping
from oncokit.io.masks import read_mask
from oncokit.io.spectra import as_image, is_spectra, open_spectra
from oncokit.io.spectralist import spectra_frame

CUBE = np.random.default_rng(0).random((7, 5, 30), np.float32)
AXIS = 1000 + 3.5 * np.arange(30)


@pytest.fixture
def formats(data):
    return data / "spectra/formats"


@pytest.fixture(autouse=True)
def tiny_windows(monkeypatch):
    monkeypatch.setattr("oncokit.io.cube.WINDOW_BYTES", 1500)


@pytest.mark.parametrize(
    ("name", "shape", "first", "place", "value"),
    [
        ("agilent-tile/4_noimage_agg256.dat", (8, 8, 9), 1990.178, (6, 2, 3), 0.30882764),
        ("agilent-mosaic/5_mosaic_agg1024.dmt", (8, 4, 9), 1990.178, (6, 2, 3), 0.28298783),
        ("envi/CA_tiny_map.zip", (13, 16, 427), 717.42, (1, 2, 3), -0.6892709),
        ("envi/toy.bil", (167, 150, 4), None, (1, 2, 3), 2764),
        ("opus/test.0000", (1, 1, 2567), 3998.345, (0, 0, 0), 0.0004590454),
        ("spc/POLYS.SPC", (1, 1, 1844), 447.484, (0, 0, 0), 0.00805062),
        ("omnic/sample1.spa", (1, 1, 1738), 3999.703, (0, 0, 0), 0.04399836),
        ("omnic/small_Omnic.map", (4, 1, 14), 1604.510, (0, 0, 0), 3.982955),
        ("perkinelmer/4x4_pixel_PE_image.fsm", (16, 1, 1626), 4000, (0, 0, 0), 98.40247),
        ("map_test.xyz", (16, 1, 9), 1641.69, (0, 0, 0), 0.1245),
        ("jcamp/ethanol2.jdx", (1, 1, 1764), 599.862, (0, 0, 0), 41.58247),
        ("matlab/matrigel.mat", (1, 1, 6315), 500, (0, 0, 1), -7.24070847e-05),
    ],
)
def test_real_files(formats, name, shape, first, place, value):
    cube = open_spectra(formats / name)
    assert is_spectra(formats / name) and cube.load().shape == shape
    assert cube.load()[place] == pytest.approx(value, rel=1e-6)
    assert first is None or cube.wavenumbers[0] == pytest.approx(first, abs=1e-3)


def test_any_file_of_an_agilent_set_opens_it_as_the_instrument_shows_it(formats):
    from agilent_format import agilentMosaic

    folder = formats / "agilent-mosaic"
    expected = agilentMosaic(folder / "5_mosaic_agg1024.dmt", MAT=True).data
    for path in [folder, *folder.iterdir()]:
        cube = open_spectra(path)
        assert np.array_equal(cube.load(), expected) and cube.pixel == 176


@pytest.mark.parametrize("tile", ["0000", "0001"])
def test_a_missing_tile_is_an_error(formats, tmp_path, tile):
    for path in (formats / "agilent-mosaic").iterdir():
        if not path.name.endswith(f"_{tile}.dmd"):
            shutil.copyfile(path, tmp_path / path.name)
    with pytest.raises(DataError, match=f"cannot be found.*_0000_{tile}"):
        open_spectra(tmp_path / "5_mosaic_agg1024.dmt")


@pytest.mark.parametrize(
    "name",
    [
        "opus/test.0000", "spc/POLYS.SPC", "omnic/sample1.spa", "omnic/small_Omnic.map",
        "perkinelmer/4x4_pixel_PE_image.fsm", "perkinelmer/single_PE_spectrum.sp",
        "jcamp/ethanol.jdx", "matlab/matrigel.mat", "envi/CA_tiny_map.zip",
    ],
)  # fmt: skip
def test_a_truncated_file_is_named(formats, tmp_path, name):
    content, path = (formats / name).read_bytes(), tmp_path / name.partition("/")[2]
    for size in (0, 60, len(content) // 2):
        path.write_bytes(content[:size])
        with pytest.raises(DataError, match=path.name):
            open_spectra(path)


@pytest.mark.parametrize(
    ("name", "column", "light"),
    [
        ("jcamp/ethanol.jdx", 0, 0.966),
        ("jcamp/ethanol2.jdx", 0, 0.4158247),
        ("perkinelmer/4x4_pixel_PE_image.fsm", -1, 0.9840247),
        ("perkinelmer/single_PE_spectrum.sp", -1, 1.007157),
    ],
)
def test_transmittance_becomes_absorbance_with_a_note(formats, name, column, light):
    frame = spectra_frame(formats / name)
    assert frame.iloc[0, column] == pytest.approx(-np.log10(light), abs=1e-6)
    assert "Converted transmittance" in frame.attrs["notes"][0]


def test_a_stage_map_has_its_highest_y_on_top(formats):
    listed = open_spectra(formats / "omnic/small_Omnic.map")
    image = as_image(listed)
    assert np.array_equal(image.load()[1, 0], listed.load()[0, 0]) and image.pixel == 10


@pytest.mark.parametrize("interleave", ["bip", "bil", "bsq"])
def test_envi_without_a_byte_order_and_then_truncated(write_envi, interleave):
    header = write_envi("a.b", CUBE, AXIS, interleave)
    header.write_text(header.read_text().replace("byte order = 0\n", ""))
    body = header.with_suffix(".dat")
    assert np.array_equal(open_spectra(header).load(), CUBE) and open_spectra(body).pixel == 5.5
    body.write_bytes(body.read_bytes()[:-4])
    with pytest.raises(DataError, match="truncated"):
        open_spectra(header)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_arrays_either_way_round(tmp_path, axes):
    values = CUBE.transpose(axes)
    np.save(tmp_path / "c.npy", np.ascontiguousarray(values, ">f8"))
    np.save(tmp_path / "f.npy", np.asfortranarray(values))
    np.savetxt(tmp_path / "wavenumbers.txt", AXIS)
    np.savez(tmp_path / "z.npz", cube=values, wn=AXIS)
    savemat(tmp_path / "m.mat", {"scan": {"data": values, "xaxis": AXIS}})
    for name, chunks in (("plain.h5", None), ("chunked.h5", (3, 2, 4))):
        with h5py.File(tmp_path / name, "w") as file:
            file.create_dataset("run/spectra", data=values, chunks=chunks).attrs["wavenumbers"] = (
                AXIS
            )
    for name in ("c.npy", "f.npy", "z.npz", "m.mat", "plain.h5", "chunked.h5"):
        cube = open_spectra(tmp_path / name)
        assert np.array_equal(cube.load(), CUBE) and np.array_equal(cube.wavenumbers, AXIS), name


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2"])
def test_hdf5_after_a_user_block_streams_without_its_library(tmp_path, dtype):
    with h5py.File(tmp_path / "c.h5", "w", userblock_size=1024) as file:
        file["wn"], file["cube"] = AXIS, CUBE.astype(dtype)
    cube = open_spectra(tmp_path / "c.h5")
    assert isinstance(cube.store, RawStore) and np.array_equal(cube.load(), CUBE.astype(dtype))


def test_an_hdf5_cube_that_lies_in_another_file_is_refused(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["data"] = CUBE
    layout = h5py.VirtualLayout(CUBE.shape, CUBE.dtype)
    layout[:] = h5py.VirtualSource(tmp_path / "gone.h5", "data", CUBE.shape)
    with h5py.File(tmp_path / "link.h5", "w") as link, h5py.File(tmp_path / "v.h5", "w") as virtual:
        link["cube"] = h5py.ExternalLink(tmp_path / "other.h5", "data")
        virtual.create_virtual_dataset("cube", layout)
    for name in ("link.h5", "v.h5"):
        with pytest.raises(DataError, match="in another file"):
            open_spectra(tmp_path / name)


def test_tables_as_people_save_them(tmp_path):
    clean = pd.DataFrame(CUBE[0].round(4), pd.Index(list("abcde"), name="sample"), AXIS)
    texts = [
        clean.to_csv(),
        clean.iloc[::-1, ::-1].to_csv(sep="\t"),
        clean.to_csv(sep=";").replace(".", ","),
        clean.add_prefix("X").rename_axis(None).to_csv(),
        clean.add_suffix(" cm-1").to_csv(),
        clean.T.rename_axis("Wavenumber").to_csv(),
        clean.T.assign(**{"Wavenumber (cm-1)": AXIS}).to_csv(index=False),
    ]
    for text in texts:
        (tmp_path / "t.csv").write_text(text)
        frame = spectra_frame(tmp_path / "t.csv")
        assert frame.index.tolist() == list("abcde") and frame.columns.astype(float).equals(
            clean.columns
        )
        assert np.array_equal(frame, clean)
    (tmp_path / "t.csv").write_text(clean.T["a"].to_csv(header=False))
    assert np.array_equal(spectra_frame(tmp_path / "t.csv").loc["t"], clean.loc["a"])
    clean.astype(object).assign(**{"1200": list("1x345")}).to_csv(tmp_path / "t.csv")
    with pytest.raises(DataError, match="row 2 of the data has 'x' under '1200'"):
        open_spectra(tmp_path / "t.csv")


def test_single_spectra_join_their_metadata_on_one_axis(tmp_path):
    for name, shift in (("b", 0), ("a", 1)):
        np.savetxt(tmp_path / f"{name}.csv", np.c_[AXIS + shift, AXIS + shift], "%.2f", ",")
    metadata = pd.DataFrame({"sample": ["a", "b"], "kind": ["tumour", "normal"]})
    frame = spectra_frame([tmp_path / "b.csv", tmp_path / "a.csv"], metadata=metadata)
    assert frame.pop("kind").to_dict() == {"a": "tumour", "b": "normal"}
    np.testing.assert_allclose(frame, np.tile(AXIS[:-1] + 1, (2, 1)))


def test_a_converted_cube_reads_back_as_the_same_image(write_envi, tmp_path):
    oncokit.convert([write_envi("cube", CUBE, AXIS)], out=tmp_path / "cube.tsv")
    assert is_spectra(tmp_path / "cube.tsv")
    assert np.array_equal(as_image(open_spectra(tmp_path / "cube.tsv")).load(), CUBE)


def test_numbered_samples_are_not_wavenumbers(tmp_path):
    pd.DataFrame(np.ones((3, 40), int), columns=range(101, 141)).to_csv(tmp_path / "counts.csv")
    assert not is_spectra(tmp_path / "counts.csv")


def test_label_images_in_any_mode(tmp_path):
    values = np.array([[0, 1, 2], [2, 2, 0]], np.uint8)
    colours = np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8)[values]
    grey = Image.fromarray(values)
    numbers, named = {"1": "a", "2": "b"}, {"#FF0000": "a", "#0000ff": "b"}
    cases = [(grey.convert(mode), numbers) for mode in ("L", "P", "RGB", "RGBA", "I", "F")]
    for image, classes in [*cases, (Image.fromarray(colours), named)]:
        image.save(tmp_path / "mask.tif")
        mask = read_mask(tmp_path / "mask.tif", (2, 3), classes)
        assert mask.names == ("a", "b") and np.array_equal(mask.codes + 1, values)
    with pytest.raises(DataError, match=r"2 rows × 3 columns, and its cube 3 × 2.*transposed"):
        read_mask(values, (3, 2))
    with pytest.raises(DataError, match="'2', which --classes does not name"):
        read_mask(values, (2, 3), {"1": "a"})


def test_a_colour_mask_that_was_saved_with_a_palette_keeps_its_first_tissue(tmp_path):
    image = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    image.putpalette([255, 0, 0, 255, 255, 255, 0, 0, 255])
    image.save(path := tmp_path / "mask.png")
    assert read_mask(path, (1, 3)).codes.tolist() == [[1, -1, 0]]
    assert read_mask(path, (1, 3), {"#ff0000": "a", "#0000ff": "b"}).codes.tolist() == [[0, -1, 1]]
    assert read_mask(path, (1, 3), {"1": "a", "2": "b"}).codes.tolist() == [[-1, 0, 1]]


def test_colours_are_named_in_a_file(tmp_path):
    (tmp_path / "classes.csv").write_text("#FF0000,Carcinoma\n#0000ff,unlabelled\n")
    image = np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)
    mask = read_mask(image, (1, 2), read_mapping(tmp_path / "classes.csv"))
    assert mask.names == ("Carcinoma",) and mask.codes.tolist() == [[0, -1]]


def test_a_mask_with_a_page_for_each_class_is_refused(tmp_path):
    page = Image.fromarray(np.eye(4, dtype=np.uint8))
    page.save(tmp_path / "pyramid.tif", save_all=True, append_images=[page.reduce(2)])
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    assert read_mask(tmp_path / "pyramid.tif", (4, 4)).names == ("1",)
    with pytest.raises(DataError, match="several images"):
        read_mask(tmp_path / "stack.tif", (4, 4))


def test_large_cubes_that_are_blank_in_the_middle_are_told_apart(write_envi, monkeypatch):
    monkeypatch.setattr("oncokit.io.cube._HASHED_BYTES", 4000)
    blank = CUBE * np.array([1, 0, 0, 0, 0, 0, 1])[:, None, None]
    a, b = (open_spectra(write_envi("c", blank * k, AXIS)).checksum() for k in (1, 2))
    assert a != b and "a sample of its bytes" in next(iter(a))


def test_geojson_with_holes_and_nested_outlines(tmp_path):
    def box(x0, y0, x1, y1):
        return [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]

    def feature(rings, **properties):
        return {"geometry": {"type": "Polygon", "coordinates": rings}, "properties": properties}

    features = [
        feature([box(1, 1, 2, 3)], name="Vessel"),
        feature([box(0, 0, 6, 4), box(4, 1, 5, 2)], name="ROI 1", classification={"name": "Tumor"}),
    ]
    (tmp_path / "a.geojson").write_text(json.dumps(features))
    expected = np.full((5, 7), -1)
    expected[:4, :6], expected[1:3, 1], expected[1, 4] = 0, 1, -1
    mask = read_mask(tmp_path / "a.geojson", (5, 7))
    assert mask.names == ("Tumor", "Vessel") and np.array_equal(mask.codes, expected)


def test_qupath_outlines_must_lie_on_the_cube(formats):
    with pytest.raises(DataError, match="reaches rows 5424 to 6563"):
        read_mask(formats / "qupath/qupath05.geojson", (128, 128))

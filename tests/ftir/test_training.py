import json

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import oncokit
from oncokit import DataError, UsageError, ftir
from oncokit.assays.ftir.dataset import Reading, load_dataset
from oncokit.assays.ftir.preprocessing import Preprocessing
from oncokit.assays.ftir.simulate import simulate_table
from oncokit.assays.ftir.tissue import PLANTED, TISSUES, WAVENUMBERS, simulate_cube

CPU = {"device": "cpu"}


@pytest.fixture
def small(table):
    """Three tissues, and few wavenumbers."""
    rows = table[table["tissue"].isin(TISSUES[:3])].reset_index(drop=True)
    return rows.iloc[:, [0, 1, *range(3, rows.shape[1], 3)]].copy()


def test_planted_bands_are_the_top_metrics(trained):
    exact = 0
    for row in trained.tables["metrics"].itertuples():
        near = np.abs(np.subtract([row.numerator, row.denominator], PLANTED[row.tissue])) <= 8
        assert near.any()
        exact += near.all() and row.rank == 1
    assert exact >= 5
    assert trained.metrics["balanced_accuracy"].value > 0.93


def test_folds_keep_patients_whole_and_the_pooled_figure_stands_beside(trained, table):
    assert trained.run.settings["group"] == "patient"
    assert pd.crosstab(trained.predictions["fold"], table["patient"]).astype(bool).sum().max() == 1
    assert {"pooled_balanced_accuracy", "pca_lda_balanced_accuracy"} <= set(trained.metrics)
    assert {"confusion", "importance", "auc-by-pair", "ratios", "mean-spectra"} <= set(
        trained.figures
    )


@pytest.mark.parametrize("name", ["group", "Slide", "image_id"])
def test_other_columns_group_spectra_but_patients_come_first(small, name):
    small.insert(0, name, np.arange(len(small)) // 45)
    assert ftir.train(small, label="tissue", cv=2, **CPU).run.settings["group"] == "patient"
    result = ftir.train(small.drop(columns="patient"), label="tissue", cv=2, **CPU)
    assert result.run.settings["group"] == name


def test_what_cannot_be_validated_is_refused(small):
    with pytest.raises(UsageError, match="--group none"):
        ftir.train(small.drop(columns="patient"), label="tissue")
    with pytest.raises(DataError, match="nothing to validate"):
        ftir.train(small.assign(patient=small["tissue"]), label="tissue")
    with pytest.raises(DataError, match="'patient' is empty for '001'"):
        ftir.train(small.assign(patient=small["patient"].shift()), label="tissue")
    with pytest.raises(UsageError, match="--label"):
        ftir.train(small)


def test_a_class_of_one_patient_is_trained_and_not_validated(small):
    rows = small[(small["tissue"] != TISSUES[0]) | (small["patient"] == "P2")]
    result = ftir.train(rows.reset_index(drop=True), label="tissue", strata="patient", **CPU)
    assert result.record()["not_validated"] == [TISSUES[0]] and TISSUES[0] in result.model.classes
    assert TISSUES[0] not in set(result.predictions["label"])
    assert result.metrics["balanced_accuracy"].value > 0.75
    assert "not validated" in result.report.html() and result.files()["results.json"]


def test_the_filter_stops_before_it_drops_most_spectra(small):
    small.iloc[:, 2:] *= 10
    with pytest.raises(DataError, match=r"runs from \d.*--amide-range"):
        ftir.train(small, label="tissue")
    assert ftir.train(small, label="tissue", amide_range="1,20", cv=2, **CPU).samples == len(small)


def test_bad_spectra_are_counted_and_never_classified(small):
    small.iloc[0, 20], small.iloc[1, 2:] = np.nan, 0
    result = ftir.train(small, label="tissue", cv=2, **CPU)
    assert result.record()["masked"] == 2 and not {"001", "002"} & set(result.predictions["sample"])


def test_no_signal_averages_chance(small):
    found = []
    for seed in range(8):
        small["tissue"] = np.random.default_rng(seed).choice(
            list("abc"), len(small), p=[0.6, 0.3, 0.1]
        )
        found.append(
            ftir.train(small, label="tissue", cv=2, **CPU).metrics["balanced_accuracy"].value
        )
    assert np.mean(found) == pytest.approx(1 / 3, abs=0.03)


def test_row_order_and_threads_change_nothing(small):
    small.insert(0, "sample", [f"s{i}" for i in range(len(small))])
    a = ftir.train(small, label="tissue", threads=1, **CPU)
    b = ftir.train(small.sample(frac=1, random_state=0), label="tissue", threads=3, **CPU)
    assert a.predictions.equals(b.predictions) and a.model.to_bytes() == b.model.to_bytes()


def test_two_classes_give_an_auc_for_the_named_case(small):
    result = ftir.train(
        small, label="tissue", case=TISSUES[0], control=TISSUES[1:3], vote="equal", **CPU
    )
    assert result.model.classes[1] == TISSUES[0] and result.metrics["auc"].value > 0.9
    assert "ROC" in result.report.html()


def test_a_table_is_sampled_equally_from_its_images(small):
    small.insert(0, "image", np.repeat(list("abc"), [240, 60, 60]))
    result = ftir.train(small, label="tissue", group="image", per_image=50, **CPU)
    assert result.predictions["fold"].value_counts().tolist() == [50, 50, 50]


def test_the_gpu_agrees_with_the_cpu(gpu, table, trained):
    result = ftir.train(table, label="tissue", device="gpu")
    assert result.device == "gpu"
    assert result.tables["metrics"]["metric"].equals(trained.tables["metrics"]["metric"])
    gap = (result.predictions["probability"] - trained.predictions["probability"]).abs()
    assert gap.max() < 1e-4


def test_a_spectrum_scores_the_same_alone_and_training_never_validates(trained, table):
    new = simulate_table(70, range(6, 8))
    batch = oncokit.predict(trained, new, label="tissue")
    assert batch.metrics["accuracy"].value > 0.85 and not batch.predictions["in_training"].any()
    alone = oncokit.predict(trained, new.iloc[[5], 2:]).predictions
    assert alone["probability"][0] == batch.predictions["probability"][5]
    again = oncokit.predict(trained, table.iloc[:, 1:], label="tissue")
    assert again.predictions["in_training"].all() and not again.metrics


def test_a_sheet_of_cubes_from_the_command_line(cli, write_envi, tmp_path):
    rows = []
    for patient, shape in enumerate([(24, 30), (30, 40), (24, 24)]):
        cube, mask = simulate_cube(shape, patient)
        write_envi(f"c{patient}", cube[..., ::2], WAVENUMBERS[::2] + 0.2 * patient, "bsq")
        Image.fromarray((mask + 1).astype(np.uint8)).save(f"m{patient}.png")
        rows.append((f"s{patient}", f"c{patient}.hdr", f"m{patient}.png"))
    pd.DataFrame(rows, columns=["sample", "cube", "mask"]).to_csv("sheet.csv", index=False)
    status, _, error = cli(
        "ftir", "train", "--metadata", "sheet.csv", "--per-image", 400, "--out", "run"
    )
    assert status == 0, error
    record = json.loads((tmp_path / "run/results.json").read_text())
    assert record["samples"] == 1200 and record["settings"]["group"] == "image"
    assert record["metrics"]["balanced_accuracy"]["value"] > 0.85
    assert oncokit.predict("run", "sheet.csv").predictions["in_training"].all()
    assert "trained on this cube" in ftir.map("run", "c0.hdr", **CPU).warnings[0]


@pytest.fixture
def sheet(write_envi, tmp_path):
    rows = []
    for patient in range(4):
        cube, mask = simulate_cube((20, 20), patient)
        path = write_envi(f"c{patient}", cube[..., 4::8], WAVENUMBERS[4::8])
        np.save(tmp_path / f"m{patient}.npy", mask + 1)
        rows.append((f"s{patient}", str(path), str(tmp_path / f"m{patient}.npy")))
    return pd.DataFrame(rows, columns=["sample", "cube", "mask"])


def test_no_pixel_of_a_training_cube_validates_under_any_name(sheet):
    model = ftir.train(sheet[:2], per_image=70, amide_range="none", members=3, **CPU)
    renamed = sheet[1:3].assign(sample=["old", "new"])
    for given, options in ((renamed, {"per_image": 7, "seed": 1}), (list(renamed["cube"]), {})):
        calls = oncokit.predict(model, given, **options).predictions
        assert calls["in_training"].equals(calls["sample"].str.match("old|c1"))


def test_a_copied_cube_cannot_be_on_both_sides_of_a_split(sheet, tmp_path):
    (tmp_path / "c3.dat").write_bytes((tmp_path / "c1.dat").read_bytes())
    with pytest.raises(DataError, match=r"'s1'.*'s3' are copies"):
        ftir.train(sheet)


def test_a_column_called_tissue_labels_whole_images_when_it_is_named(sheet):
    sheet["tissue"] = ["tumour", "normal"] * 2
    options = {"per_image": 70, "amide_range": "none", "members": 3, "cv": 2}
    assert ftir.train(sheet, label="tissue", **options, **CPU).model.classes == ("normal", "tumour")


def test_spectra_keep_their_ids_across_files_windows_and_selections(tmp_path, monkeypatch):
    monkeypatch.setattr("oncokit.io.cube.WINDOW_BYTES", 3000)
    cubes = np.random.default_rng(0).uniform(1, 2, (2, 9, 8, 30)).astype("f4")
    for name, cube in zip("ba", cubes, strict=True):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("c", data=cube, chunks=(4, 3, 30)).attrs["wn"] = WAVENUMBERS[9:39]
    steps = Preprocessing("none", baseline="none", normalise="none")
    reading = Reading(where={"column": ["1", "2", "7"]})
    data = load_dataset([tmp_path / "b.h5", tmp_path / "a.h5"], reading, steps, None, [])
    assert np.array_equal(data.spectra.T, cubes[::-1, :, [1, 2, 7]].reshape(-1, 30))
    assert data.cohort.samples[:4] == ("a:0:1", "a:0:2", "a:0:7", "a:1:1")


def test_liver(data):
    result = ftir.train(data / "spectra/liver.csv", label="type", group="none", **CPU)
    assert result.samples == 731 and result.metrics["balanced_accuracy"].value >= 0.95
    assert "pooled protocol" in result.warnings[0]


@pytest.mark.parametrize(
    ("options", "pooled"), [({}, 0.95), ({"vote": "equal", "members": 5}, 0.67)]
)
def test_brain_is_chance_once_specimens_are_kept_whole(data, options, pooled):
    result = ftir.train(data / "spectra/brain.csv", label="label", **options, **CPU)
    assert result.metrics["balanced_accuracy"].value < 0.5
    assert result.metrics["pooled_balanced_accuracy"].value == pytest.approx(pooled, abs=0.06)
    assert any("will not carry over" in warning for warning in result.warnings)


@pytest.mark.slow
def test_dask_gives_the_same_and_a_rerun_resumes(small, tmp_path):
    plain = ftir.train(small, label="tissue", **CPU)
    for _ in range(2):
        spread = ftir.train(small, label="tissue", workers=2, out=tmp_path, **CPU)
        assert spread.predictions.equals(plain.predictions)

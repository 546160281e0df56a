import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import oncokit
from oncokit import DataError
from oncokit.assays.microbiome.simulate import simulate

OLD, NEW = (simulate(25, 25, 120, 80, effect=2.5, cohort=k) for k in (0, 1))
TABLES = [NEW.species, NEW.functions]


@pytest.fixture(scope="module")
def trained():
    metadata = OLD.metadata.assign(patient=[f"p{i}" for i in range(50)])
    return oncokit.signature(
        {"species": OLD.species, "functions": OLD.functions}, metadata=metadata,
        label="diagnosis", case="cancer", cv=5, bootstraps=100, device="cpu",
    )  # fmt: skip


def scores(model, tables=TABLES, **options):
    return oncokit.predict(model, tables, **options).predictions["probability"].to_numpy()


def test_a_new_cohort_is_validated_with_the_models_own_classes(trained, tmp_path):
    trained.model.save(tmp_path / "m.oncokit")
    result = oncokit.predict(
        tmp_path / "m.oncokit", TABLES, metadata=NEW.metadata, label="diagnosis"
    )
    expected = roc_auc_score(NEW.metadata["diagnosis"] == "cancer", scores(trained))
    assert result.metrics["auc"].value == pytest.approx(expected) and expected > 0.8
    assert not result.warnings


def test_a_sample_scores_the_same_alone_even_listing_only_what_it_detected(trained):
    batch = scores(trained)
    for row in range(0, 50, 7):
        alone = [table.iloc[[row]] for table in TABLES]
        assert scores(trained, alone)[0] == batch[row]
        detected = [table.loc[:, table.iloc[0] > 0].T for table in alone]
        assert scores(trained, detected)[0] == batch[row]


def test_order_units_and_new_features_change_nothing(trained):
    tables = [NEW.functions.iloc[:, ::-1] / 7, NEW.species.assign(newcomer=1000, age=-3)]
    assert scores(trained, tables) == pytest.approx(scores(trained), abs=1e-12)


def test_renamed_features_are_refused_until_mapped(trained):
    renamed = NEW.species.rename(columns=lambda name: name.replace("_", " "))
    with pytest.raises(DataError, match=r"'Species 0\d+' where the model has 'Species_0\d+'"):
        scores(trained, [renamed, NEW.functions])
    mapping = dict(zip(renamed, NEW.species, strict=True))
    assert (scores(trained, [renamed, NEW.functions], feature_map=mapping) == scores(trained)).all()


@pytest.mark.parametrize("absent", ["zero", "unmeasured"])
def test_most_of_the_weight_absent_is_refused(trained, absent):
    lacking = [
        table.drop(columns=trained.signature["feature"][:-1], errors="ignore") for table in TABLES
    ]
    with pytest.raises(DataError, match="of the model's weight"):
        scores(trained, lacking, absent=absent)


def test_a_table_cut_to_the_signature_is_refused_since_log_ratios_need_the_rest(trained):
    cut = [table.loc[:, table.columns.isin(trained.signature["feature"])] + 1 for table in TABLES]
    with pytest.raises(DataError, match="of the features of the model's table"):
        scores(trained, cut)


def test_absent_is_zero_and_an_empty_cell_is_not(trained):
    name = trained.signature.query("table == 'species'")["feature"].iloc[1]
    dropped = [NEW.species.drop(columns=name), NEW.functions]
    zero, empty = ([NEW.species.assign(**{name: value}), NEW.functions] for value in (0, np.nan))
    assert (scores(trained, dropped) == scores(trained, zero)).all()
    assert (scores(trained, dropped, absent="unmeasured") == scores(trained, empty)).all()
    errors = [np.abs(scores(trained, tables) - scores(trained)).mean() for tables in (empty, zero)]
    assert errors[0] < errors[1]
    assert "% of its weight" in oncokit.predict(trained, dropped).notes[-1]


def test_training_samples_and_patients_are_scored_but_not_validated(trained):
    def mixed(old, new):
        return pd.concat([old[:5].set_axis([f"again{i}" for i in range(5)]), new])

    percent = (100 * OLD.species.div(OLD.species.sum(axis=1), axis=0)).round(5)
    tables = [mixed(percent, NEW.species), mixed(OLD.functions, NEW.functions)]
    metadata = mixed(OLD.metadata, NEW.metadata).assign(patient=[f"q{i}" for i in range(55)])
    metadata.loc[["B001", "B002"], "patient"] = ["p9", "P-9"]
    metadata.loc["B003", "patient"] = metadata.loc["again4", "patient"]  # a renamed patient
    result = oncokit.predict(trained, tables, metadata=metadata, label="diagnosis")
    flagged = result.predictions.query("in_training")["sample"]
    assert set(flagged) == {"B001", "B003", *(f"again{i}" for i in range(5))}
    fresh = result.predictions.query("not in_training")
    expected = roc_auc_score(fresh["label"] == "cancer", fresh["probability"])
    assert result.metrics["auc"].value == pytest.approx(expected)
    assert "an id like one in training: 'B002'" in result.warnings[-1]


def test_the_training_cohort_gives_no_validation_at_all(trained):
    tables = [OLD.species, OLD.functions]
    assert oncokit.predict(trained, tables, metadata=OLD.metadata, label="diagnosis").metrics == {}


def test_controls_only_paired_by_volunteer(trained):
    metadata = NEW.metadata.query("diagnosis == 'control'")[:24].assign(
        volunteer=np.arange(24) // 3, condition=["none", "gum", "brushing"] * 8
    )
    result = oncokit.predict(
        trained, TABLES, metadata=metadata, label="diagnosis", strata="condition", group="volunteer"
    )
    assert "auc" not in result.metrics
    assert result.metrics["specificity"].value == (result.predictions["probability"] <= 0.5).mean()
    assert "brushing" in result.report.html()


def test_an_unfamiliar_label_is_not_taken_for_a_control(trained):
    with pytest.raises(DataError, match="--case and --control"):
        scores(trained, metadata=NEW.metadata.assign(diagnosis="tumour"), label="diagnosis")


def test_the_model_holds_no_pickle_and_no_id(trained, tmp_path):
    trained.model.save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert all(name.endswith((".json", ".npy")) for name in archive.namelist())
        assert not any(b"A001" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("keep", [0, 0.5, 0.99])
def test_a_damaged_model_is_named(trained, tmp_path, keep):
    content = trained.model.to_bytes()
    (tmp_path / "m").write_bytes(content[: int(keep * len(content))])
    with pytest.raises(DataError, match="not an oncokit model, or is damaged"):
        scores(tmp_path / "m")


def test_a_model_from_a_later_version_asks_for_an_upgrade(trained, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("oncokit.io.model.FORMAT", 99)
        trained.model.save(tmp_path / "m")
    with pytest.raises(DataError, match="Upgrade oncokit"):
        scores(tmp_path / "m")

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer
from sklearn.metrics import accuracy_score, cohen_kappa_score, recall_score
from sklearn.preprocessing import StandardScaler

import oncokit
from oncokit import DataError, Table, UsageError
from oncokit.assays.mirna.expression import log_rpm, prepare
from oncokit.assays.mirna.procedure import Diagnosis, Expression
from oncokit.assays.mirna.simulate import simulate
from oncokit.assays.mirna.tree import choose_tree, read_tree
from oncokit.compute.site import Site
from oncokit.learn import svm_solver
from oncokit.validate.splits import Design, Scheme

COHORT = simulate(24, 120, cancers=("ESCA", "STAD", "KIRP", "LGG"), effect=1.5)
NAMES = COHORT.metadata["cancer_type"].where(COHORT.metadata["tissue"] == "tumor", "Normal")


def run(counts=COHORT.counts, metadata=COHORT.metadata, **options):
    usual = {"label": "cancer_type", "normal": "tissue=normal", "cv": 3, "device": "cpu"}
    return oncokit.mirna.diagnose(counts, metadata=metadata, **usual | options)


def table(frame):
    return Table("counts", tuple(frame.index), tuple(frame.columns), frame.to_numpy(float))


def assert_alike(one, other, within):
    assert list(one.predictions["predicted"]) == list(other.predictions["predicted"])
    found, expected = (result.predictions["probability"].to_numpy() for result in (one, other))
    assert found == pytest.approx(expected, abs=within)


@pytest.mark.parametrize("zeros", ["keep", "missing"])
def test_preparation_is_the_definition(zeros):
    counts = COHORT.counts
    logs = np.log2(counts.div(counts.sum(axis=1), axis=0) * 1e6 + 1)
    train, labels = logs.iloc[:90], NAMES.iloc[:90]
    detected, gone = (train > 0).mean() >= 0.8, train.isna().groupby(labels).all().any()
    kept = logs.loc[:, detected & ~gone]
    assert (kept == 0).any(axis=None) and kept.isna().any(axis=None) and not detected.all()
    kept = kept.mask(kept == 0) if zeros == "missing" else kept
    filled = KNNImputer().fit(kept.iloc[:90]).transform(kept)
    expected = StandardScaler().fit(filled[:90]).transform(filled)
    values = log_rpm(table(counts))
    preparation, x = prepare(values[:90], pd.factorize(labels)[0], zeros=zeros)
    assert np.vstack([x, preparation.transform(values[90:])]) == pytest.approx(expected, abs=1e-3)


def test_gaps_that_fill_a_class_cannot_give_the_label_away():
    noise = simulate(20, 100, cancers=("LGG", "OV", "ACC", "UVM", "DLBC", "SKCM"), effect=0)
    counts = noise.counts.copy()
    counts.loc[noise.metadata["cancer_type"] == "OV", counts.median().between(100, 600)] = np.nan
    result = run(counts, noise.metadata, normal=None, tree="none")
    assert "would give the label away" in " ".join(result.notes)
    assert not set(result.model.details["features"]) & set(counts.columns[counts.isna().sum() > 19])
    assert result.classes.set_index("class").loc["OV", "sensitivity"] < 0.5


def test_figures_are_those_of_the_predictions_at_every_level():
    result = run(cv="3x2")
    frame, metrics = result.predictions, result.metrics
    assert list(frame["label"][: len(NAMES)]) == list(NAMES.sort_index())
    kappas = [cohen_kappa_score(f["label"], f["predicted"]) for _, f in frame.groupby("repeat")]
    assert metrics["kappa"].value == pytest.approx(np.mean(kappas))
    assert (
        0.8
        < metrics["accuracy"].value
        == pytest.approx(accuracy_score(frame.label, frame.predicted))
    )
    organs = frame["label"].map(
        {
            "ESCA": "GI tract",
            "STAD": "GI tract",
            "KIRP": "Kidney",
            "LGG": "Brain",
            "Normal": "Normal",
        }
    )
    assert metrics["accuracy_organ"].value == pytest.approx(
        (organs == frame.predicted_organ).mean()
    )
    rows = result.classes.query("level == 'organ'")
    expected = recall_score(organs, frame["predicted_organ"], labels=rows["class"], average=None)
    assert list(rows["sensitivity"]) == pytest.approx(expected)
    assert list(result.classes["level"].unique()) == ["germ layer", "tissue", "organ", "cancer"]
    patients = COHORT.metadata["patient"][frame["sample"]].to_numpy()
    assert (frame.groupby(["repeat", patients])["fold"].nunique() == 1).all()


@pytest.mark.parametrize("select", [None, 8])
def test_held_out_values_and_labels_leave_a_folds_model_unchanged(select):
    values, labels = log_rpm(table(COHORT.counts)), pd.factorize(NAMES)[0]
    fold = Design(labels, np.arange(len(labels)), Scheme(3), 0).fold(0)  # it holds no test label
    changed = values.copy()
    changed[fold.test] = np.random.default_rng(0).permuted(values[fold.test], axis=1)
    changed[fold.test, :40] = np.nan
    one, other = (
        Diagnosis(Expression(v), np.arange(5)[None], select=select).train(
            fold, Site("cpu"), 1 << 30
        )
        for v in (values, changed)
    )
    for a, b in ((one.svms[0], other.svms[0]), (one.preparation, other.preparation)):
        assert all(np.array_equal(array, b.arrays()[name]) for name, array in a.arrays().items())
    assert np.array_equal(one.panel, other.panel)


def test_selection_on_noise_scores_chance_and_knows_it():
    noise = simulate(20, 300, cancers=("LGG", "OV", "ACC"), effect=0)
    options = {"normal": None, "tree": "none", "select": 5, "cv": "3x2"}
    result = run(noise.counts.dropna(axis=1), noise.metadata, **options)
    assert 0.15 < result.metrics["accuracy"].value < 0.5
    assert result.predictions["probability"].mean() < 0.5


def test_row_order_threads_and_units_change_nothing():
    usual = run(threads=1)
    assert_alike(usual, run(COHORT.counts[::-1], threads=2), 0)
    per_million = COHORT.counts.div(COHORT.counts.sum(axis=1), axis=0) * 1e6
    for form in (per_million, per_million / 1e6, np.log2(per_million + 1)):
        assert_alike(usual, run(form), 2e-3)
    aged = run(COHORT.counts.assign(age=np.arange(len(NAMES)), total_reads=1e7))
    assert_alike(usual, aged, 0)
    assert "'age', 'total_reads'" in " ".join(aged.notes)


def test_the_gpu_gives_the_same(gpu, monkeypatch):
    options = {"select": 12, "zeros": "missing", "compare": True}
    on_gpu, on_cpu = run(device="gpu", **options), run(**options)
    assert on_gpu.device == "gpu"
    assert_alike(on_cpu, on_gpu, 2e-4)
    assert on_gpu.selection.equals(on_cpu.selection)
    monkeypatch.setattr(svm_solver, "needs", lambda samples, kernels=1: (samples > 50) << 60)
    assert_alike(on_cpu, run(device="gpu", **options | {"compare": False}), 2e-3)  # in blocks


@pytest.mark.parametrize("engine", ["sklearn", pytest.param("cuml", marks=pytest.mark.gpu)])
def test_library_engines_give_the_same(engine, device):
    pytest.importorskip(engine)
    options = {"tree": "none", "c": 10, "gamma": [0.5, 1], "cv": 2, "device": device}
    result = run(engine=engine, **options)
    assert result.engine == engine
    assert_alike(run(**options), result, 1e-3)


def test_the_command_with_a_panel_and_other_models(cli, tmp_path):
    COHORT.counts.T.to_csv("counts.csv")
    COHORT.metadata.to_csv("samples.tsv", sep="\t")
    words = "mirna diagnose counts.csv --metadata samples.tsv --label cancer_type --cv 3 --out run"
    words += " --normal tissue=normal --select 10 --compare --c 1,10 --strata tissue"
    status, out, _ = cli(*words.split())
    assert status == 0 and "a panel of 10" in out
    record = json.loads((tmp_path / "run/results.json").read_text())
    selection, sizes, models, folds = (
        pd.read_csv(f"run/{name}.tsv", sep="\t")
        for name in ("selection", "panel_sizes", "comparison", "comparison_folds")
    )
    assert selection["in_model"].sum() == selection["fold_share"].sum().round(6) == 10
    assert record["common"] == list(selection["feature"][selection["fold_share"] == 1])
    accuracy = record["metrics"]["accuracy"]["value"]
    assert sizes.query("features == 10")["accuracy"].iloc[-1] == pytest.approx(accuracy)
    assert len(models) == 7 and len(folds) == 21 and models["value"].between(0.6, 1).all()
    figures = {path.stem for path in (tmp_path / "run/figures").iterdir()}
    assert figures >= {"confusion", "levels", "panel-sizes", "models", "calibration"}
    before = (tmp_path / "run/predictions.tsv").read_bytes()
    assert cli(*words.split())[0] == 0 and (tmp_path / "run/predictions.tsv").read_bytes() == before


def test_a_class_that_one_site_holds_does_not_spoil_the_calibration():
    sites = np.where(COHORT.metadata["patient"].str[-1].astype(int) % 2, "a", "b")
    alone = COHORT.metadata["cancer_type"] == "LGG"
    metadata = COHORT.metadata.assign(site=np.where(alone, "c", sites))
    result = run(metadata=metadata, cv="by:site", tree="none")
    found = result.classes.set_index("class")["sensitivity"]
    assert found["LGG"] == 0 and found["KIRP"] > 0.8
    later = simulate(8, 120, cancers=("ESCA", "STAD", "KIRP", "LGG"), effect=1.5, cohort=1)
    calls = oncokit.predict(result, later.counts.iloc[24:32]).predictions["predicted"]
    assert (calls == "LGG").mean() > 0.8


def test_two_classes_have_an_auc_and_a_named_case():
    two = {"label": "tissue", "normal": None, "specificity": 0.8}
    usual, turned = run(**two), run(**two, case="normal")
    assert (usual.model.classes, turned.model.classes) == (("normal", "tumor"), ("tumor", "normal"))
    assert usual.metrics["auc"].value > 0.85 < turned.metrics["auc"].value
    assert "roc" in usual.figures


def test_normal_tissue_under_a_cancers_label_is_pointed_out():
    assert "--normal 'tissue=normal'" in " ".join(run(normal=None, tree="none").warnings)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"normal": "normal"}, UsageError, "COLUMN=VALUE"),
        ({"normal": "tissue=healthy"}, UsageError, "no sample has 'healthy'"),
        ({"select": 500}, UsageError, "more than the"),
        ({"select": 0}, UsageError, "--select"),
        ({"zeros": "drop"}, UsageError, "--zeros"),
        ({"case": "LGG"}, UsageError, "one of two classes"),
        ({"where": {"tissue": "normal"}}, DataError, "takes 2 to"),
        ({"label": "patient", "group": "none"}, DataError, "both trained on and held out"),
        ({"counts": np.log2(COHORT.counts + 1)}, DataError, "logarithms"),
        ({"counts": COHORT.counts - 1}, DataError, "negative"),
        (
            {"tree": pd.DataFrame({"type": ["LGG"], "site": ["Brain"]})},
            DataError,
            "no row for 'ESCA'",
        ),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        run(**options)


def test_tcgas_tree_has_all_33_codes_and_gives_way_to_other_labels():
    tree, notes = choose_tree("auto", ["TCGA-STAD", "kirc", "Normal"])
    assert len(tree.paths) == 34 and not notes
    assert tree.lineage("tcga-stad") == ("Endoderm", "Gut tube", "GI tract", "STAD")
    assert choose_tree("auto", ["colon", "Lung"])[0].levels == ("cancer",)
    mixed, notes = choose_tree("auto", ["STAD", "LGG", "GIST"])
    assert mixed.lineage("GIST") == ("GIST",) * 4 and "GIST" in notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "type,site,half\nESCA,gut,in\nSTAD,Gut ,in\nKIRP,kidney,in\nLGG,brain,out\n",
        "\ufeffhalf;site;type\r\nin;gut;ESCA\r\n;;\r\nin;gut;STAD\r\nin;kidney;KIRP\r\nout;brain;LGG",
    ],
)
def test_a_tree_of_ones_own(text, tmp_path):
    (tmp_path / "tree.csv").write_text(text, encoding="utf-8")
    levels = dict(run(tree=tmp_path / "tree.csv", cv=2).model.details["levels"])
    assert list(levels) == ["half", "site", "type"]
    assert levels["site"] == ["gut", "kidney", "brain", "Normal"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("type,site\nA,gut\nB,gut\nB,lung\nC,lung\n", "'B' under both 'gut' and 'lung'"),
        ("type,site\nA,gut\nB,\nC,gut\n", "has no 'site'"),
        ("A,gut\nB,lung\n", "needs a header"),
    ],
)
def test_a_faulty_tree_is_refused(text, message, tmp_path):
    (tmp_path / "tree.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_tree(tmp_path / "tree.csv", ["A", "B"])

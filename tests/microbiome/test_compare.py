import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import oncokit
from oncokit.assays.microbiome.candidates import Candidates, Training
from oncokit.assays.microbiome.comparison import KINDS
from oncokit.assays.microbiome.simulate import simulate
from oncokit.assays.microbiome.transforms import Profiles
from oncokit.compute.site import Site
from oncokit.learn.engines import Library
from oncokit.validate.loop import scatter
from oncokit.validate.splits import Design, Scheme, seed_for

COHORT, LATER = simulate(33, 39, 60, 40, effect=2), simulate(15, 15, 60, 40, effect=2, cohort=1)


def annotated(cohort):
    rng, sick = np.random.default_rng(0), cohort.metadata["diagnosis"] == "cancer"
    age = (rng.normal(55, 8, len(sick)) + 10 * sick).round()
    site = np.resize(["north", "south", "west"], len(sick))
    return cohort.metadata.assign(age=age.mask(np.arange(len(sick)) == 4), site=site)


METADATA = annotated(COHORT)
TABLES = [COHORT.species.to_numpy(float), COHORT.functions.to_numpy(float)]
LABELS = (METADATA["diagnosis"] == "cancer").to_numpy(int)
AGES = METADATA[["age"]].to_numpy()
DESIGN = Design(LABELS, np.arange(72), Scheme(4), 0)
EVERY = (*KINDS, "clinical")


def run(tables=(COHORT.species, COHORT.functions), metadata=METADATA, **options):
    defaults = {"cv": 2, "bootstraps": 30, "device": "cpu", "label": "diagnosis", "case": "cancer"}
    return oncokit.compare(tables, metadata=metadata, **defaults | options)


def scores(result):
    return result.model_predictions.iloc[:, 4:]


@pytest.fixture(scope="module")
def result():
    return run(cv="by:site", covariates=["age", "sex"])


def test_every_figure_follows_from_the_saved_predictions(result):
    frame = result.model_predictions.assign(site=METADATA["site"].to_numpy())
    table = result.comparison.query("reference == 'ensemble'").set_index("model")
    assert len(table) == 9
    for name in table.index:
        areas = {
            s: roc_auc_score(g["label"] == "cancer", g[name]) for s, g in frame.groupby("site")
        }
        assert table.loc[name, "value"] == pytest.approx(np.mean(list(areas.values())))
        own = result.studies[result.studies["model"] == name]
        assert dict(zip(own["study"], own["auc"], strict=True)) == pytest.approx(areas)
    assert result.metrics["mean_auc"].value == table.loc["ensemble", "value"] > 0.8
    assert table["difference"].to_numpy() == pytest.approx(table["value"] - table["value"].iloc[0])
    blend = frame["forest"] * 2 / 3 + (frame["ridge"] + frame["lasso"]) / 6
    assert result.predictions["probability"].to_numpy() == pytest.approx(blend)
    assert table.loc["combined", "value"] > table.loc["clinical", "value"] > 0.65


def test_the_signature_is_that_of_its_own_command(result):
    alone = oncokit.signature(
        [COHORT.species, COHORT.functions], metadata=METADATA, label="diagnosis", case="cancer",
        cv="by:site", bootstraps=30, device="cpu",
    )  # fmt: skip
    assert list(alone.predictions["probability"]) == list(scores(result)["signature"])


def test_importance_finds_the_planted_features_and_their_directions(result):
    top = result.importance.head(3).set_index("feature")
    assert set(top.index) <= set(COHORT.effects.index)
    assert list(top["higher_in"] == "cancer") == list(COHORT.effects[top.index] > 0)
    assert (top["study_share"] == 1).all() and (top["top_share"] == 1).all()


def test_transfer_shows_the_study_that_disagrees_and_skips_one_with_no_controls():
    metadata = METADATA.copy()
    west = metadata["site"] == "west"
    metadata.loc[west, "diagnosis"] = np.where(LABELS[west], "control", "cancer")
    metadata.loc[metadata.index[(LABELS == 1) & ~west][:2], "site"] = "clinic"
    found = run(metadata=metadata, cv="by:site", model="ridge")
    areas = found.transfer.set_index("trained_on")
    assert min(areas.loc["north", "south"], areas.loc["west", "west"]) > 0.6
    assert max(areas.loc["north", "west"], areas.loc["west", "south"]) < 0.35
    assert areas["clinic"].isna().all() and areas.loc["clinic"].isna().all()
    record = json.loads(found.files()["results.json"])
    assert record["studies"]["clinic"]["auc"] is None
    assert record["studies"]["north"]["sensitivity"]["low"] >= 0


@pytest.mark.parametrize("transform", ["clr", "log", "none"])
def test_held_out_values_leave_every_model_of_the_fold_unchanged(transform, device):
    fold, rng = DESIGN.fold(1), np.random.default_rng(0)
    changed = [values.copy() for values in (*TABLES, AGES)]
    for values in changed:
        values[fold.test] = rng.lognormal(0, 6, values[fold.test].shape)
    before, after = (
        Training(Candidates(Profiles(own, transform), age, EVERY), [fold], Site(device)).models[0]
        for *own, age in ((*TABLES, AGES), changed)
    )
    for name, array in before.items():
        assert np.allclose(after[name], array, rtol=1e-5, atol=1e-7), name


def test_the_differential_model_is_the_papers_rule():
    fold = DESIGN.fold(0)
    method = Candidates(Profiles(TABLES[:1]), AGES, ("differential",))
    x = oncokit.CenteredLogRatio().fit(TABLES[0][fold.train]).transform(TABLES[0])
    cases, controls = (x[fold.train[fold.labels == label]] for label in (1, 0))
    keep = stats.mannwhitneyu(cases, controls).pvalue < 0.05
    keep &= np.abs(cases.mean(axis=0) - controls.mean(axis=0)) >= 0.69
    model = Library("sklearn").logistic(1).fit(x[fold.train][:, keep], fold.labels)
    (found,) = method.fit([fold], Site("cpu"))
    assert found.summary["differential_size"] == keep.sum() > 1
    assert found.probabilities == pytest.approx(
        model.predict_proba(x[fold.test][:, keep]), abs=1e-5
    )


@pytest.mark.parametrize("model", KINDS)
def test_a_saved_model_scores_as_a_fold_would_alone_or_in_a_batch(model, tmp_path):
    run(model=model, covariates="age").model.save(tmp_path / "model")
    new, metadata = [LATER.species, LATER.functions], annotated(LATER)
    batch = oncokit.predict(tmp_path / "model", new, metadata=metadata, label="diagnosis")
    alone = oncokit.predict(tmp_path / "model", [t[4:5] for t in new], metadata=metadata)
    assert batch.metrics["auc"].value > 0.6
    assert alone.predictions["probability"][0] == pytest.approx(batch.predictions["probability"][4])
    design = replace(DESIGN, scheme=Scheme(2), seed=seed_for(0, list(METADATA.index)))
    fold = replace(design.everyone(), test=np.arange(72, 102))
    joined = [np.vstack([a, b.to_numpy(float)]) for a, b in zip(TABLES, new, strict=True)]
    method = Candidates(Profiles(joined), np.vstack([AGES, metadata[["age"]]]), (model,))
    expected = method.fit([fold], Site("cpu"))[0].probabilities[:, 1]
    assert batch.predictions["probability"].to_numpy() == pytest.approx(expected, abs=1e-4)


def test_a_combined_model_needs_its_covariates_as_in_training():
    model, new = run(model="combined", covariates="sex").model, [LATER.species, LATER.functions]
    with pytest.raises(oncokit.UsageError, match="sex"):
        oncokit.predict(model, new)
    with pytest.raises(oncokit.DataError, match=r"'F'.*'female'"):
        oncokit.predict(model, new, metadata=LATER.metadata.assign(sex="F"))


def test_row_order_storage_and_threads_change_nothing(result):
    tables = [
        oncokit.Table(name, tuple(t.index), tuple(t), sparse.csr_array(t.to_numpy(float)))
        for name, t in (("a", COHORT.species[::-1]), ("b", COHORT.functions[::-1]))
    ]
    other = run(tables, cv="by:site", covariates=["age", "sex"], threads=3)
    assert np.abs(scores(other) - scores(result)).to_numpy().max() < 1e-4


@pytest.mark.parametrize("transform", ["clr", "log"])
def test_the_gpu_agrees_with_the_cpu(gpu, transform):
    options = {"cv": 3, "covariates": "age", "transform": transform, "engine": "batched"}
    on_cpu, on_gpu = (run(device=device, **options) for device in ("cpu", "gpu"))
    assert on_gpu.device == "gpu"
    assert np.abs(scores(on_gpu) - scores(on_cpu)).to_numpy().max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sklearn", pytest.param("cuml", marks=pytest.mark.gpu)])
def test_library_engines_agree(engine, device):
    pytest.importorskip(engine)
    ours, theirs = (run(engine=each, device=device) for each in ("batched", engine))
    gaps = np.abs(scores(theirs) - scores(ours))
    assert theirs.engine == engine and gaps["forest"].mean() < 0.05
    assert gaps[["signature", "differential", "ridge", "lasso", "svm"]].to_numpy().max() < 5e-3


@pytest.mark.slow
def test_dask_and_a_resumed_run_give_the_same(result, tmp_path):
    options = {"cv": "by:site", "covariates": ["age", "sex"], "out": tmp_path / "run"}
    for again in (run(workers=2, **options), run(**options)):
        for name in ("model_predictions", "importance", "transfer"):
            pd.testing.assert_frame_equal(again.tables[name], result.tables[name], check_exact=True)


@pytest.mark.parametrize("cases", [2, 3])
def test_classes_too_small_for_inner_folds(cases):
    cohort = simulate(cases, 6, 12, 2)
    found = run(cohort.species, cohort.metadata, cv="loo", covariates="smoking")
    assert np.isfinite(scores(found)).all(axis=None) and "uncertain" in found.warnings[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "best"}, "--model is one of"),
        ({"model": "combined"}, "needs --covariates"),
        ({"covariates": "diagnosis"}, "is the label"),
        ({"covariates": "weight"}, "no annotation 'weight'"),
        ({"covariates": "site", "where": {"site": "west"}}, "does not vary"),
        ({"covariates": "capped"}, r"numbers, and also '90\+'"),
        ({"transform": "sqrt"}, "clr, log or none"),
    ],
)
def test_bad_options(options, message):
    capped = ["90+", *map(str, range(71))]
    with pytest.raises(oncokit.OncokitError, match=message):
        run(metadata=METADATA.assign(capped=capped), **options)


@pytest.mark.parametrize("scheme", [Scheme(), Scheme(10)])
def test_a_yes_or_no_test_keeps_its_auc_when_folds_are_pooled(scheme):
    positive = 1.0 * (np.random.default_rng(0).random(72) < 0.1 + 0.5 * LABELS)
    method = Candidates(Profiles(TABLES[:1]), np.c_[positive, 1 - positive], ("clinical",))
    design = replace(DESIGN, scheme=scheme)
    found = method.fit([design.fold(index) for index in range(len(design))], Site("cpu"))
    pooled = scatter(design, np.concatenate([fold.probabilities for fold in found]))[0, :, 1]
    assert roc_auc_score(LABELS, pooled) == pytest.approx(roc_auc_score(LABELS, positive))


def test_a_covariate_that_only_cases_have_is_pointed_out():
    assert any("'stage' is missing in 0% of cases" in w for w in run(covariates="stage").warnings)


def test_the_command_writes_its_folder(cli, tmp_path):
    COHORT.species.rename(columns={"Species_0001": "<script>"}).to_csv("species.csv")
    METADATA.to_csv("metadata.csv")
    status, output, _ = cli(
        "compare", "species.csv", "--metadata", "metadata.csv", "--label", "diagnosis",
        "--case", "cancer", "--cv", 2, "--covariates", "age,sex", "--bootstraps", 30,
        "--specificity", 0.8, "--permutations", 2, "--model", "lasso",
    )  # fmt: skip
    folder = tmp_path / "oncokit-compare"
    record = json.loads((folder / "results.json").read_text())
    assert status == 0 and "the lasso, which was fixed in advance" in output
    assert record["models"]["lasso"]["auc"] == record["metrics"]["auc"]
    assert "threshold" in pd.read_csv(folder / "predictions.tsv", sep="\t")
    assert "<script>" not in (folder / "report.html").read_text()
    assert cli("predict", folder, "species.csv")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize("cv", [5, "loo"])
def test_every_model_averages_chance_without_signal(cv):
    areas = []
    for seed in range(40):
        cohort = simulate(10, 20, 30, 2, effect=0, seed=seed)
        found = run(cohort.species, cohort.metadata, cv=cv)
        areas.append(found.comparison["value"])
    assert (np.abs(np.mean(areas, axis=0) - 0.5) < 3 * stats.sem(areas)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "label", "cv", "metric", "least"),
    [
        ("crc-5-cohorts/species.tsv.gz", "study_condition", "by:studyID", "mean_auc", 0.795),
        ("crc-zeller/species.tsv", "Group", "10x3", "auc", 0.845),
    ],
)
def test_public_cohorts(data, device, table, label, cv, metric, least):
    path = data / "tables" / table
    found = oncokit.compare(
        path, metadata=path.with_name("metadata.tsv"), label=label, case="CRC", cv=cv, device=device
    )
    assert found.metrics[metric].value >= least
    assert found.importance["feature"].head(5).str.contains("Fusobacterium").any()
    assert not any("tolerance" in warning for warning in found.warnings)

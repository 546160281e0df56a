import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import references
from scipy import sparse, stats
from sklearn.metrics import roc_auc_score

import oncokit
from oncokit.assays.microbiome.procedure import BootstrapSignature, Stack
from oncokit.assays.microbiome.simulate import simulate
from oncokit.compute.arrays import to_host
from oncokit.compute.site import Site
from oncokit.io.cohort import Cohort
from oncokit.io.table import Table
from oncokit.validate.loop import Plan
from oncokit.validate.provenance import copies
from oncokit.validate.splits import Design, Scheme

COHORT = simulate(18, 22, 70, 50, effect=2)
TABLES = [COHORT.species.to_numpy(float), COHORT.functions.to_numpy(float)]
LABELS = (COHORT.metadata["diagnosis"] == "cancer").to_numpy(int)
DESIGN = Design(LABELS, np.arange(40), Scheme(5), 0)


def run(tables=(COHORT.species, COHORT.functions), metadata=COHORT.metadata, **options):
    defaults = {"cv": 4, "bootstraps": 60, "device": "cpu", "label": "diagnosis", "case": "cancer"}
    return oncokit.signature(tables, metadata=metadata, **defaults | options)


def assert_alike(a, b, tolerance=0):
    assert list(a.signature["feature"]) == list(b.signature["feature"])
    assert list(a.predictions["sample"]) == list(b.predictions["sample"])
    assert np.abs(a.predictions["probability"] - b.predictions["probability"]).max() <= tolerance


def assert_matches_a_plain_loop(tables, design, bootstraps, device):
    method, site = BootstrapSignature(tables, bootstraps=bootstraps), Site(device)
    folds = [design.fold(0), design.fold(1)]
    for fold, result in zip(folds, method.fit(folds, site), strict=True):
        weights = to_host(Stack(method, [fold], site).resampler.draw(range(bootstraps)))
        draws = np.abs(weights[0, :, : len(fold.train)]).astype(int)
        expected, edge, predict = references.signature_fold(
            tables, fold.train, fold.labels, fold.test, draws
        )
        selected = result.summary["selected"]
        assert len(selected) > 1 and result.summary["kept"] == len(edge)
        assert all(edge[feature] < 1e-4 for feature in set(selected) ^ set(expected))
        assert result.probabilities[:, 1] == pytest.approx(predict(selected), abs=1e-6)


def test_a_plain_loop_on_the_same_draws_selects_and_predicts_the_same(device):
    assert_matches_a_plain_loop(TABLES, DESIGN, 100, device)


def test_a_plain_loop_agrees_on_real_saliva(data, device):
    frame = oncokit.convert(
        data / "tables/oral-saliva/feature-table.tsv",
        metadata=data / "tables/oral-saliva/metadata.tsv",
    )
    labels = (frame.pop("Condition") != "Healthy").to_numpy(int)
    design = Design(labels, np.arange(len(labels)), Scheme(), 0)
    assert_matches_a_plain_loop([frame.to_numpy()], design, 60, device)


def test_held_out_values_and_labels_leave_the_fold_unchanged(device):
    fold = DESIGN.fold(2)
    changed = [table.copy() for table in TABLES]
    for table in changed:
        table[fold.test] = np.random.default_rng(0).lognormal(0, 6, table[fold.test].shape)
    probe = replace(fold, test=fold.train[:5])
    before, after = (BootstrapSignature(t).fit([probe], Site(device))[0] for t in (TABLES, changed))
    assert list(before.summary["selected"]) == list(after.summary["selected"])
    assert before.probabilities == pytest.approx(after.probabilities, abs=1e-9)
    assert len(fold.labels) == len(fold.train) and not set(fold.train) & set(fold.test)


@pytest.mark.slow
@pytest.mark.parametrize(("cases", "c"), [(16, 1), (8, 1), (8, 1e-4)])
def test_auc_averages_a_half_over_shuffled_labels(cases, c):
    cohort = simulate(cases, 32, 200, 2, effect=0)
    null = run(cohort.species, cohort.metadata, cv="loo", c=c, bootstraps=20, permutations=400)
    areas = null.permutations["auc"]
    assert abs(areas.mean() - 0.5) < 3 * areas.sem() < 0.03


def test_plain_leave_one_out_is_biased_low_and_labelled():
    cohort = simulate(6, 24, 30, 2, effect=0)
    null = run(
        cohort.species, cohort.metadata, cv="loo-plain", c=1e-4, bootstraps=20, permutations=20
    )
    assert null.permutations["auc"].mean() < 0.3
    assert "biased low" in null.warnings[0]


def test_permutation_p_values_are_uniform_without_signal():
    found = []
    for seed in range(60):
        cohort = simulate(8, 10, 24, 2, effect=0, seed=seed)
        metadata = cohort.metadata.assign(patient=np.arange(18) // (1 + seed % 2))
        result = run(cohort.species, metadata, cv=3, bootstraps=10, permutations=9, threads=1)
        found.append(result.metrics["permutation_p"].value)
    counts = np.bincount(np.rint(np.array(found) * 10).astype(int) - 1, minlength=10)
    assert stats.chisquare(counts.reshape(5, 2).sum(axis=1)).pvalue > 0.01


def test_the_p_value_counts_the_observed_run():
    result = run(permutations=19)
    as_good = (result.permutations["auc"] >= result.metrics["auc"].value).sum()
    assert result.metrics["permutation_p"].value == (1 + as_good) / 20


def test_the_signature_is_the_intersection_refitted_on_everyone():
    result = run()
    always = result.selection.query("fold_share == 1")
    assert 1 < len(always) < len(result.selection)
    assert set(result.signature["feature"]) == set(always["feature"])
    parts = [references.clr(table, table) for table in TABLES]
    names = np.r_[COHORT.species.columns, COHORT.functions.columns][np.r_[parts[0][1], parts[1][1]]]
    x = pd.DataFrame(np.hstack([parts[0][0], parts[1][0]]), columns=names)[
        result.signature["feature"]
    ]
    reference = references.logistic(x.to_numpy(), LABELS)
    assert list(result.signature["coefficient"]) == pytest.approx(reference.coef_[0], abs=1e-6)
    medians = x[LABELS == 1].median() - x[LABELS == 0].median()
    assert list(result.signature["median_clr_difference"]) == pytest.approx(list(medians))
    scored = oncokit.predict(result, [COHORT.species, COHORT.functions]).predictions
    assert list(scored["probability"]) == pytest.approx(reference.predict_proba(x.to_numpy())[:, 1])
    held_out = result.predictions["probability"]
    assert result.metrics["auc"].value == pytest.approx(roc_auc_score(LABELS, held_out))


def test_order_units_threads_and_memory_change_nothing():
    result = run()
    shuffled = [
        t.sample(frac=1, random_state=0).iloc[:, ::-1] for t in (COHORT.species, COHORT.functions)
    ]
    assert_alike(result, run(shuffled, COHORT.metadata[::-1], threads=1, memory="16MB"))
    percent = 100 * COHORT.species.div(COHORT.species.sum(axis=1), axis=0)
    assert_alike(result, run([percent.assign(never_seen=0.0), COHORT.functions]), 1e-8)
    assert not result.predictions.equals(run(seed=1).predictions)


def test_sparse_tables_give_the_same():
    def table(frame, name):
        return oncokit.Table(
            name, tuple(frame.index), tuple(frame), sparse.csr_array(frame.to_numpy())
        )

    assert_alike(run(), run([table(COHORT.species, "a"), table(COHORT.functions, "b")]))


def test_draws_shared_among_tasks_give_the_same(monkeypatch):
    whole = run(bootstraps=100)
    monkeypatch.setattr(BootstrapSignature, "plan", lambda *_: Plan(folds=3, parts=3))
    assert_alike(whole, run(bootstraps=100), 1e-8)


def test_the_gpu_gives_the_same(gpu):
    on_gpu = run(device="gpu", permutations=3, strata="sex")
    assert on_gpu.device == "gpu"
    on_cpu = run(permutations=3)
    assert_alike(on_cpu, on_gpu, 1e-6)
    assert list(on_cpu.permutations["auc"]) == pytest.approx(list(on_gpu.permutations["auc"]))
    assert_alike(on_gpu, run(device="gpu", memory="16MB"), 1e-6)


def test_running_out_of_gpu_memory_shrinks_the_tiles_and_goes_on(gpu, monkeypatch):
    from oncokit.learn.bootstrap import Resampler

    draw, sizes = Resampler.draw, []

    def tight(self, draws):
        sizes.append(len(self.unit) * len(draws))
        if sizes[-1] > 20:
            raise MemoryError
        return draw(self, draws)

    expected = run()
    monkeypatch.setattr(Resampler, "draw", tight)
    assert_alike(expected, run(device="gpu"), 1e-6)
    assert max(sizes) == 4 * 60


@pytest.mark.parametrize("engine", ["sklearn", pytest.param("cuml", marks=pytest.mark.gpu)])
def test_library_engines_give_the_same(engine, device):
    pytest.importorskip(engine)
    result = run(engine=engine, bootstraps=30, device=device)
    assert result.engine == engine
    assert_alike(run(bootstraps=30), result, 1e-4)


def test_a_patient_column_is_respected_unless_turned_off():
    people = simulate(20, 20, 200, 2, effect=0)
    noise = np.random.default_rng(0).lognormal(0, 0.1, (120, 200))
    table = people.species.iloc[np.arange(120) % 40].set_axis([f"s{i}" for i in range(120)]) * noise
    metadata = (
        people.metadata.iloc[np.arange(120) % 40].reset_index(names="patient").set_axis(table.index)
    )
    grouped, leaky = run(table, metadata), run(table, metadata, group="none")
    folds = grouped.predictions.set_index("sample")["fold"].groupby(metadata["patient"])
    assert (folds.nunique() == 1).all() and "'patient'" in " ".join(grouped.notes)
    assert grouped.metrics["auc"].value < 0.8 < 0.95 < leaky.metrics["auc"].value
    assert "overstate" in leaky.warnings[0]


def test_folds_that_select_nothing_predict_a_half_and_the_report_says_why(tmp_path):
    table = pd.DataFrame(np.tile([5, 3, 9], (40, 1)), COHORT.metadata.index, list("abc"))
    result = run(table, cv="loo", out=tmp_path)
    assert (result.predictions["probability"] == 0.5).all()
    assert result.metrics["auc"].value == 0.5
    assert "The signature is empty" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "signature.tsv", sep="\t").empty
    assert (oncokit.predict(tmp_path, table).predictions["probability"] == 0.5).all()


def test_features_with_empty_cells_are_dropped_and_counted():
    gappy = COHORT.species.astype(float)
    gappy.iloc[3, [4, 9]] = np.nan
    result = run(gappy)
    assert_alike(result, run(gappy.dropna(axis=1)))
    assert "Dropped 2 features" in result.notes[0]


def test_users_text_stays_text(tmp_path):
    strongest = list(run().signature["feature"][:2])
    names = dict(zip(strongest, ["=cmd()", "<script>alert(1)</script>"], strict=True))
    tables = [table.rename(columns=names) for table in (COHORT.species, COHORT.functions)]
    result = run(tables, out=tmp_path, annotations={"=cmd()": "@SUM(1)"})
    assert "<script" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in result._repr_html_()
    assert "\n'=cmd()\t" in (tmp_path / "signature.tsv").read_text()
    assert "\t'@SUM(1)" in (tmp_path / "signature.tsv").read_text()
    assert json.loads((tmp_path / "results.json").read_text())["samples"] == 40


@pytest.mark.parametrize("patients", [False, True])
def test_one_sample_under_two_ids_never_straddles_a_split(patients):
    noise = simulate(15, 15, 300, 2, effect=0)
    table, metadata = (
        pd.concat([frame, frame.rename(index="copy of {}".format)])
        for frame in (noise.species, noise.metadata)
    )
    if patients:
        metadata["patient"] = [f"p{i // 2}" if i < 10 else f"q{i}" for i in range(60)]
    result = run([table], metadata, cv=5)
    folds = result.predictions.set_index("sample")["fold"]
    assert list(folds[noise.species.index]) == list(folds[table.index[30:]])
    assert not patients or folds["A001"] == folds["copy of A002"]
    assert (
        "30 samples with the same values as another: 'copy of A001 = A001'"
        in result.notes[-1 - patients]
    )
    leaky = run([table], metadata, cv=5, group="none")
    assert result.metrics["auc"].value < 0.7 < leaky.metrics["auc"].value


def test_copies_are_found_in_sparse_tables_with_gaps_but_not_among_presence_calls():
    values = np.random.default_rng(0).poisson(9.0, (9, 80)).astype(float)
    values[2, 5], values[6:, 30:], values[6:, :30] = np.nan, 0, 1
    values[[4, 5]] = values[2]
    values[5, 70] += 1
    samples, features = tuple("abcdefghi"), tuple(map(str, range(80)))
    for stored in (values, sparse.csr_array(values)):
        cohort = Cohort(samples, (Table("t", samples, features, stored),), pd.DataFrame())
        assert list(copies(cohort)) == [0, 1, 2, 3, 2, 5, 6, 7, 8]

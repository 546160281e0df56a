import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from scipy.stats import mannwhitneyu

import oncokit
from oncokit.assays.oncrna.procedure import BaggedLogistic
from oncokit.assays.oncrna.scoring import score
from oncokit.assays.oncrna.simulate import simulate_counts
from oncokit.cli import main
from oncokit.compute.site import Site
from oncokit.io.cohort import load_cohort
from oncokit.learn.bootstrap import Resampler
from oncokit.learn.engines import Library
from oncokit.validate.splits import Design, Scheme

OUTCOME = {"label": "diagnosis", "case": "cancer"}


def cohort(cases=30, controls=30, **options):
    return simulate_counts(cases, controls, 4000, **{"effect": 15} | options)


def train(table, people, **options):
    return oncokit.oncrna.train(table, metadata=people, **OUTCOME | {"members": 8} | options)


def scores(result):
    return result.predictions["probability"].to_numpy()


@pytest.fixture(scope="module")
def trained():
    return train(*cohort(), device="cpu")


@pytest.fixture(params=[100, 600], ids=["narrow", "wide"])
def problem(request):
    rng, shape = np.random.default_rng(0), (90, request.param)
    x = rng.random(shape) * (rng.random(shape) < np.geomspace(0.01, 1.5, shape[1]))
    x[:, -1] = 0.3
    return x, Design(np.arange(90) % 3 // 2, np.arange(90), Scheme(5), 0).fold(0)


def test_a_fold_is_the_filter_and_the_mean_of_scikit_learns_fits(problem):
    x, fold = problem
    seen, y = x[fold.train] > 0, fold.labels
    a, b = seen[y == 1].sum(axis=0), seen[y == 0].sum(axis=0)
    odds_above_one = a * (np.sum(y == 0) - b) > b * (np.sum(y == 1) - a)
    keep = ((seen.mean(axis=0) > 0.03) & odds_above_one) | seen.all(axis=0)
    own = x[:, keep][:, :-1]  # the constant one gets no weight
    z = (own - own[fold.train].mean(axis=0)) / own[fold.train].std(axis=0)
    plan = Resampler.plan(2.0 * y[None] - 1, fold.groups[None], np.array([fold.seed], np.uint64))
    fits = [
        Library("sklearn").logistic(0.5).fit(z[fold.train], y, abs(w))
        for w in plan.draw(range(3))[0]
    ]
    expected = expit(np.mean([fit.decision_function(z[fold.test]) for fit in fits], axis=0))
    method = BaggedLogistic(sparse.csr_array(x), members=3, c=0.5)
    assert (
        method.models([fold], Site("cpu"))[0]["selected"].tolist() == np.flatnonzero(keep).tolist()
    )
    assert method.fit([fold], Site("cpu"))[0].probabilities[:, 1] == pytest.approx(
        expected, abs=1e-4
    )


def test_held_out_values_leave_a_folds_model_unchanged(problem):
    x, fold = problem
    changed = x.copy()
    changed[fold.test] = 50
    one, other = (
        BaggedLogistic(sparse.csr_array(v), 4).models([fold], Site("cpu"))[0] for v in (x, changed)
    )
    for name, array in one.items():
        assert np.array_equal(array, other[name])


def test_it_reports_content_threshold_and_the_posters_figure(trained):
    table, people = cohort()
    values, sick = table.dense(), (people["diagnosis"] == "cancer").to_numpy()
    content = values[:, (values > 0).mean(axis=0) > 0.03].sum(axis=1) / people["depth"] * 1e6
    assert trained.content["content_cpm"].tolist() == pytest.approx(content.tolist())
    p = mannwhitneyu(content[sick], content[~sick], alternative="greater").pvalue
    assert trained.metrics["content_p"].value == pytest.approx(p)
    assert trained.metrics["auc"].value > 0.85
    calls = trained.predictions
    achieved = (calls["probability"] <= calls["threshold"])[calls["label"] == "control"].mean()
    assert trained.metrics["specificity"].value == pytest.approx(achieved)
    assert "sensitivity_read_off_roc" in trained.metrics
    assert 0 < trained.model.details["threshold"] < 1


def test_depth_that_gives_the_label_away_is_shown():
    table, people = cohort(effect=0)
    people["depth"] *= np.where(people["diagnosis"] == "cancer", 1, 4)
    assert any("depth" in warning.lower() for warning in train(table, people).warnings)


def test_a_plain_table_with_a_depth_column_gives_the_same(trained):
    table, people = cohort()
    frame = table.to_frame().assign(depth=people["depth"]).iloc[::-1]
    result = train(frame, people[["diagnosis"]], threads=1, device="cpu")
    assert scores(result) == pytest.approx(scores(trained), abs=1e-9)


def test_the_gpu_agrees(trained, gpu):
    result = train(*cohort(), device="gpu")
    assert result.device == "gpu"
    assert scores(result) == pytest.approx(scores(trained), abs=1e-4)


@pytest.mark.parametrize("engine", ["sklearn", pytest.param("cuml", marks=pytest.mark.gpu)])
def test_library_engines_agree(engine):
    pytest.importorskip(engine)
    ours, theirs = (train(*cohort(10, 10), members=2, cv=2, engine=e) for e in ("batched", engine))
    assert theirs.engine == engine
    assert scores(theirs) == pytest.approx(scores(ours), abs=1e-3)


def test_a_new_sample_scores_alone_as_in_a_batch(trained):
    table, people = cohort(10, 10, cohort=1)
    batch = oncokit.predict(trained, table, metadata=people, label="diagnosis")
    assert batch.metrics["auc"].value > 0.8
    alone = oncokit.predict(trained, table.take([3]), metadata=people)
    assert scores(alone)[0] == scores(batch)[3]
    detected = table.take([3], table.dense()[3] > 0)
    with pytest.raises(oncokit.DataError, match="--absent zero"):
        oncokit.predict(trained, detected, metadata=people)
    assert scores(oncokit.predict(trained, detected, metadata=people, absent="zero")) == scores(
        alone
    )
    with pytest.raises(oncokit.DataError, match="--depth"):
        oncokit.predict(trained, table)
    table, people = cohort()
    assert oncokit.predict(trained, table, metadata=people).predictions["in_training"].all()


def test_depths_must_be_reads():
    table, people = cohort(6, 6)
    with pytest.raises(oncokit.DataError, match="not in millions"):
        train(table, people.assign(depth=0.5))
    with pytest.raises(oncokit.DataError, match="empty or zero for 'A001'"):
        train(table, people.assign(depth=[0] + [1e6] * 11))


def test_real_plasma(data):
    folder = data / "tables/plasma-small-rna"
    outcome = {"label": "CancerType", "case": "Colorectal_Cancer"}
    assert (
        train(folder / "counts.txt", folder / "metadata.txt", **outcome).metrics["auc"].value > 0.66
    )


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert main(["demo", "oncrna", "--out", str(out)]) == 0
    return out


def test_the_demo_goes_from_reads_to_a_report(demo):
    results = json.loads((demo / "results.json").read_text())
    assert results["metrics"]["auc"]["low"] > 0.7
    page = (demo / "report.html").read_text()
    for words in ("Mann-Whitney", "stage × subtype", "Clopper-Pearson", "depth"):
        assert words in page


def test_reads_sheets_and_counts_score_alike(demo):
    sheet, file = demo / "input/new-sera.tsv", demo / "input/reads/N003.fastq.gz"
    from_sheet = oncokit.predict(demo, sheet, label="diagnosis")
    assert from_sheet.metrics["auc"].value > 0.75
    counts = oncokit.oncrna.profile(demo / "library", metadata=sheet)
    assert scores(oncokit.predict(demo, counts)).tolist() == scores(from_sheet).tolist()
    labels = pd.DataFrame({"diagnosis": ["cancer"]}, index=["N003"])
    for metadata in (None, sheet, labels):
        assert scores(oncokit.predict(demo, [file], metadata=metadata)) == scores(from_sheet)[2]


def test_reads_of_another_kit_or_with_no_match_are_pointed_out(demo, write_sheet, rnas):
    sheet = write_sheet("s.tsv", {"s": rnas}, "AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC")
    warnings = " ".join(oncokit.predict(demo, sheet).warnings)
    assert "trimmed as 'nebnext', and the model's as 'truseq'" in warnings
    assert "None of the model's RNAs was found in 's'" in warnings


@pytest.mark.slow
def test_the_interval_of_sensitivity_covers_the_truth():
    """The truth is what the saved model and its threshold achieve on 2,000 new people."""
    options = {"rnas": 3000, "effect": 3}
    table, people = simulate_counts(1000, 1000, cohort=999, **options)
    fresh, rows = load_cohort(table, metadata=people), []
    depth, sick = (
        people.loc[list(fresh.samples), name].to_numpy() for name in ("depth", "diagnosis")
    )
    for index in range(150):
        result = train(*simulate_counts(cohort=index, **options), members=10)
        model = result.model
        calls = score(model, fresh, depth, None).probabilities[:, 1] > model.details["threshold"]
        right = pd.Series(calls == (sick == "cancer")).groupby(sick).mean()
        ours, posters = (result.metrics[n] for n in ("sensitivity", "sensitivity_read_off_roc"))
        rows.append(
            [right["control"], *(e.low <= right["cancer"] <= e.high for e in (ours, posters))]
        )
    specificity, ours, posters = np.mean(rows, axis=0)
    print(f"specificity {specificity:.3f}; coverage {ours:.2f}, and the poster's {posters:.2f}")
    assert specificity == pytest.approx(0.95, abs=0.015)
    assert ours >= 0.9


@pytest.mark.slow
def test_no_signal_averages_chance():
    results = [train(*cohort(effect=0, cohort=index)).metrics for index in range(60)]
    assert np.mean([metrics["auc"].value for metrics in results]) == pytest.approx(0.5, abs=0.035)
    assert np.mean([metrics["sensitivity"].value for metrics in results]) < 0.09


def test_samples_that_chose_the_library_never_validate(write_sheet, rnas, tmp_path):
    """No serum differs, but the library keeps only RNAs that the first controls happen to lack."""
    rng = np.random.default_rng(0)

    def sera(name, count):
        return {f"{name}{i}": [rnas[0], *rng.choice(rnas[1:], 7 + i % 2)] for i in range(count)}

    tissues = {f"t{i}": rnas[: 1 + 59 * (i < 6)] + rnas[:1] * i for i in range(12)}
    first, cases, later = sera("a", 15), sera("b", 15), sera("c", 15)
    oncokit.oncrna.library(
        write_sheet("t.tsv", tissues, type=["tumour"] * 6 + ["normal"] * 6), label="type",
        case="tumour", controls=write_sheet("a.tsv", first), out=tmp_path / "library",
    )  # fmt: skip
    diagnosis = ["control"] * 15 + ["cancer"] * 15 + ["control"] * 15
    sheet = write_sheet(
        "s.tsv", first | cases | later, diagnosis=diagnosis, set=["a"] * 30 + ["c"] * 15
    )
    counts = oncokit.oncrna.profile(tmp_path / "library/library.fasta", sheet)
    options = {"label": "diagnosis", "case": "cancer", "members": 2}
    with pytest.raises(
        oncokit.DataError, match="15 samples that took part in choosing the library"
    ):
        oncokit.oncrna.train(counts, where={"set": "a"}, **options)
    model = oncokit.oncrna.train(counts, **options)
    assert set(model.predictions["sample"]) == {*cases, *later}
    for inputs in (sheet, counts):
        assert oncokit.predict(model, inputs).predictions["in_training"].all()

"""`signature --c auto`, and tables that are not compositions."""

import numpy as np
import pytest

import oncokit
from oncokit.assays.microbiome.simulate import simulate
from oncokit.learn.engines import Library

COHORT, LATER = (simulate(25, 25, 60, 2, effect=2.5, cohort=i) for i in range(2))
LABELS = (COHORT.metadata["diagnosis"] == "cancer").to_numpy()


def run(table=COHORT.species, command=oncokit.signature, **options):
    defaults = {"cv": 3, "bootstraps": 50, "device": "cpu", "label": "diagnosis", "case": "cancer"}
    return command(table, metadata=COHORT.metadata, **defaults | options)


def scores(result):
    return result.predictions["probability"].to_numpy()


@pytest.mark.parametrize(("transform", "c"), [("log", 1), ("none", 0.5), ("log", "auto")])
def test_the_final_model_is_a_plain_regression_on_the_transformed_values(transform, c):
    logs = [np.log1p(cohort.species) for cohort in (COHORT, LATER)]
    train, new = (COHORT.species, LATER.species) if transform == "log" else (x - 2 for x in logs)
    result = run(train, transform=transform, c=c)
    chosen = list(result.signature["feature"])
    model = Library("sklearn").logistic(result.extra["c"]).fit(logs[0][chosen], LABELS)
    expected = model.predict_proba(logs[1][chosen])[:, 1]
    assert len(chosen) > 1 and (c == "auto" or result.extra["c"] == c)
    assert scores(oncokit.predict(result, new)) == pytest.approx(expected, abs=1e-5)
    assert "median_difference" in result.signature and "CLR" not in result.report.html()


def test_auto_follows_the_scale_of_the_data():
    x = np.log1p(COHORT.species)
    plain, scaled = (run(x * factor, transform="none", c="auto") for factor in (1, 100))
    assert scaled.extra["c"] == pytest.approx(plain.extra["c"] / 1e4)
    assert scores(scaled) == pytest.approx(scores(plain), abs=1e-5)


def test_auto_agrees_across_engines_and_devices(gpu):
    options = {"c": "auto", "bootstraps": 12, "cv": 2}
    expected = scores(run(**options))
    for other in ({"engine": "sklearn"}, {"device": "gpu"}):
        assert scores(run(**options | other)) == pytest.approx(expected, abs=1e-4)


def test_compare_ignores_the_units_of_untransformed_features():
    x = np.log1p(COHORT.species) - 3
    plain, scaled = (
        run(table, oncokit.compare, transform="none")
        for table in (x, x * 2.0 ** np.resize([-12, 0, 12], 60))
    )
    assert scores(scaled) == pytest.approx(scores(plain), abs=1e-4)
    assert plain.metrics["auc"].value > 0.8


@pytest.mark.parametrize("transform", ["clr", "log"])
def test_negative_values_name_the_remedy(transform):
    with pytest.raises(oncokit.DataError, match=r"negative value.*--transform none"):
        run(COHORT.species - 1, transform=transform)


def test_an_absent_measurement_is_not_zero_and_training_samples_are_known():
    train, new = (np.log1p(cohort.species) + 1000 for cohort in (COHORT, LATER))
    result = run(train, oncokit.compare, transform="none")
    lost = result.importance["feature"][2]
    absent, empty = new.drop(columns=lost), new.assign(**{lost: np.nan})
    found = oncokit.predict(result, absent)
    assert scores(found) == pytest.approx(scores(oncokit.predict(result, empty)))
    assert np.abs(scores(found) - scores(oncokit.predict(result, new))).max() < 0.25
    assert not found.predictions["in_training"].any()
    assert oncokit.predict(result, train.rename(index=str.lower)).predictions["in_training"].all()


@pytest.mark.parametrize("transform", ["clr", "none"])
def test_a_small_total_marks_a_sample_as_nearly_empty_only_in_counts(transform):
    train, new = ((cohort.species * 1e4).round().add(1) for cohort in (COHORT, LATER))
    train.iloc[0], new.iloc[0] = 2, 3
    result = run(train, transform=transform)
    found = oncokit.predict(result, new)
    for each in (result, found):
        assert any("nearly empty" in text for text in each.warnings) == (transform == "clr")
    assert found.predictions["near_empty"].sum() == (transform == "clr")

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import oncokit
from oncokit import DataError
from oncokit.assays.mirna.treatment import recommend
from oncokit.assays.mirna.treatment.regimens import canonical
from oncokit.assays.mirna.treatment.simulate import REGIMENS, treated

EFFECTS = {name: effect for effect, name, _ in REGIMENS}


@pytest.fixture(scope="module")
def ranked(result, later):
    return recommend(result, later.counts, metadata=later.metadata)


def test_the_top_three_are_those_of_predict_among_regimens_seen(result, cohort, later, ranked):
    training = cohort.metadata.assign(regimen=cohort.metadata["treatment"].map(canonical))
    seen = training.groupby(["cancer_type", "regimen"]).size().rename("patients").reset_index()
    every = later.metadata.reset_index().merge(seen)
    ids = every["sample"] + "|" + every["regimen"]
    tried = oncokit.predict(
        result,
        later.counts.loc[every["sample"]].set_axis(ids),
        metadata=every.drop(columns="sample").assign(treatment=every["regimen"]).set_axis(ids),
    )
    every["probability"] = tried.predictions.set_index("sample").loc[ids, "probability"].to_numpy()
    best = every.sort_values(["sample", "probability"], ascending=[True, False]).groupby("sample")
    columns = ["sample", "regimen", "probability", "patients"]
    pd.testing.assert_frame_equal(
        ranked.recommendations[columns], best.head(3)[columns].reset_index(drop=True), atol=1e-6,
        check_dtype=False,
    )  # fmt: skip


def test_the_models_margins_are_libsvms(result):
    arrays = result.model.arrays
    rows, gamma = arrays["rows"].astype(float), float(arrays["svm_gamma"])
    svc = SVC(C=float(arrays["svm_c"]), gamma=gamma, tol=1e-6).fit(rows, arrays["row_labels"])
    kernel = np.exp(-gamma * ((rows[:50, None] - rows) ** 2).sum(axis=2))
    margins = kernel @ arrays["duals"].T + arrays["intercepts"]
    assert np.allclose(margins[:, 0], svc.decision_function(rows[:50]), atol=1e-3)
    assert np.corrcoef(margins[:, 0], margins[:, 1:].mean(axis=1))[0, 1] > 0.98


def test_a_real_difference_is_ranked_and_told_apart(ranked):
    frame = ranked.recommendations
    effects = frame["regimen"].map(EFFECTS).groupby(frame["rank"]).mean()
    assert effects.is_monotonic_decreasing and frame["below_first"].any()
    assert ((frame["low"] < frame["probability"]) & (frame["probability"] < frame["high"])).all()
    assert "associations in observational data" in ranked.summary


def test_regimens_that_do_not_differ_are_not_told_apart(train):
    cohort, later = (treated(80, 40, cancers=("OV", "LGG"), treatment=0, cohort=n) for n in (0, 1))
    cohort.metadata.iloc[:79, cohort.metadata.columns.get_loc("treatment")] = "radiation"
    model = train(cohort.counts, cohort.metadata)
    found = recommend(model, later.counts, metadata=later.metadata)
    frame = found.recommendations
    assert frame["verdict"].str.contains("cannot be told apart").all()
    assert "adds nothing that validation can detect" in found.summary
    lone = frame[frame["patients"] == 1]
    assert len(lone) and (lone["high"] - lone["low"] > 0.8).all()


def test_a_patient_ranks_the_same_alone(result, later, ranked):
    alone = recommend(result, later.counts.iloc[[40]], metadata=later.metadata).recommendations
    batch = ranked.recommendations.iloc[120:123].reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, batch, atol=1e-7)


def test_unknown_cancers_are_named_and_gaps_are_allowed(result, later):
    metadata = later.metadata.assign(age=None, cancer_type=["XYZ", *["ov"] * 89])
    found = recommend(result, later.counts, metadata=metadata)
    assert found.samples == 89 and "'XYZ'" in found.warnings[0]
    with pytest.raises(DataError, match="No sample can be scored"):
        recommend(result, later.counts, metadata=later.metadata.assign(cancer_type="XYZ"))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("age", 22000, "Check its unit"), ("age", "old", "a number"), ("stage", "V", "saw no 'V'")],
)
def test_impossible_clinical_values_name_the_sample(result, later, column, value, message):
    with pytest.raises(DataError, match=f"Sample 'B0001-T'.*{message}"):
        recommend(result, later.counts, metadata=later.metadata.assign(**{column: value}))


def test_a_saved_model_validates_on_a_new_cohort(result, later, tmp_path):
    result.model.save(tmp_path / "model")
    metadata = later.metadata.assign(treatment=["surgery", None, *later.metadata["treatment"][2:]])
    found = oncokit.predict(tmp_path / "model", later.counts, metadata=metadata, label="outcome")
    assert found.metrics["auc"].value > 0.7 and found.extra["validated"] == 89
    assert any("'surgery'" in warning for warning in found.warnings)


def test_a_total_is_no_mirna_and_a_cancer_may_have_tcgas_prefix(result, later, ranked):
    metadata = later.metadata.assign(cancer_type="TCGA-" + later.metadata["cancer_type"])
    found = recommend(result, later.counts.assign(total_reads=5e6), metadata=metadata)
    pd.testing.assert_frame_equal(found.recommendations, ranked.recommendations)


def test_a_cell_that_names_no_regimen_is_not_scored(result, later):
    metadata = later.metadata.assign(treatment=[";", *later.metadata["treatment"][1:]])
    found = oncokit.predict(result, later.counts, metadata=metadata)
    assert found.samples == 89 and "1 sample with no 'treatment'" in found.warnings[0]

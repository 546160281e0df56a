import numpy as np
import pytest
from report.cohorts import cohort_of
from scipy import sparse

from oncokit.io.model import Model
from oncokit.report.scoring import Labels, Scores, report_scores
from oncokit.validate.drift import drift, reference
from oncokit.validate.provenance import fingerprint, remember


def draw(count, seed, features=40):
    return 5 + np.random.default_rng(seed).normal(size=(count, features)) * np.linspace(
        1, 2, features
    )


def test_distance_is_the_root_mean_square_standard_score():
    training, new = draw(100, 0), draw(30, 1)
    scores = (new - training.mean(axis=0)) / training.std(axis=0, ddof=1)
    for form in (np.asarray, sparse.csr_array):
        kept = reference(form(training))
        found = drift(kept, form(new), None).distances * np.median(kept["drift_distances"])
        np.testing.assert_allclose(found, np.sqrt((scores**2).mean(axis=1)))


@pytest.mark.parametrize("features", [1, 40, 2000])
def test_a_like_cohort_raises_no_alarm(features):
    found = drift(reference(draw(60, 0, features)), draw(500, 1, features), None)
    assert found.outliers.mean() <= 0.02 and found.shift < 0.2
    assert np.median(found.distances) == pytest.approx(1, abs=0.2 if features == 1 else 0.06)


def test_a_shift_and_an_outlier_are_measured_alone_as_in_a_batch():
    kept = reference(draw(200, 0))
    assert drift(kept, draw(200, 1) + 0.8 * np.linspace(1, 2, 40), None).shift == pytest.approx(
        0.8, 0.05
    )
    new = draw(20, 2)
    new[3] *= 2
    together, alone = drift(kept, new, None), drift(kept, new[3:4], None)
    assert together.outliers.nonzero()[0].tolist() == [3] and alone.shift is None
    assert alone.distances[0] == pytest.approx(together.distances[3])


@pytest.mark.parametrize("inputs", [True, False])
def test_predict_applies_the_threshold_and_names_odd_samples(inputs):
    training, new = draw(100, 0), draw(40, 1)
    new[3] *= 4
    arrays = remember(cohort_of(100), None, fingerprint(training)) | reference(training)
    details = {"threshold": 0.8, "specificity": 0.95, "typical": {"depth": 1000}}
    model = Model("test", "linear", ("control", "cancer"), details, arrays).sealed()
    case = np.linspace(0.5, 1, 40)
    scores = Scores(np.c_[1 - case, case], fingerprint(new), 40, inputs=new if inputs else None)
    cohort = cohort_of(40, state=["control"] * 34 + ["cancer"] * 6, reads=[9] + [900] * 39)
    labels = Labels("state", prevalence=0.01, depth="reads")
    result = report_scores(model, cohort, scores, labels, {}, None, False)
    frame = result.predictions
    assert ((frame["predicted"] == "cancer") == (case > 0.8)).all()
    assert frame["outlier"][3] and frame["outlier"].sum() <= 2
    assert frame.index[frame["near_empty"]].tolist() == [0]
    assert any("set for a specificity of 0.95, and gives 0.71" in w for w in result.warnings)
    assert result.headline["PPV at 1%"].value == pytest.approx(0.01 / (0.01 + 0.99 * 10 / 34))
    assert {"distances", "calibration", "decision-curve"} <= result.figures.keys()
    assert "TRIPOD+AI" in result.report.html() and result.record()["drift"]["outliers"]

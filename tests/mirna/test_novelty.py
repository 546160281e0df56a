import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh

import oncokit
from oncokit.assays.mirna import novelty
from oncokit.assays.mirna.simulate import simulate

CANCERS = ("STAD", "LUSC", "KICH", "KIRP", "LGG", "OV")


@pytest.mark.parametrize("features", [20, 90])  # fewer, and more, than the 60 samples
def test_the_axes_solve_fishers_eigenproblem(features):
    generator, labels = np.random.default_rng(0), np.arange(60) % 4
    x = generator.normal(size=(60, features)) + generator.normal(size=(4, features))[labels]
    _, axes = novelty.discriminants(x, labels)
    means = np.stack([x[labels == label].mean(axis=0) for label in range(4)])
    within = np.cov((x - means[labels]).T, bias=True)
    within += 0.1 * within.diagonal().mean() * np.eye(features)
    ours, theirs = x @ axes, x @ eigh(np.cov(means.T), within)[1][:, -3:]
    assert ours @ ours.T == pytest.approx(theirs @ theirs.T, rel=1e-6, abs=1e-6)


@given(st.integers(3, 5), st.integers(2, 4), st.integers(1, 9), st.booleans())
def test_tiny_and_degenerate_cohorts_have_finite_limits(classes, each, features, flat):
    labels = np.arange(classes * each) % classes
    x = np.random.default_rng(features).normal(size=(len(labels), features)).astype(np.float32)
    arrays = novelty.reference(x * (not flat), labels, np.arange(len(labels)))
    found = novelty.Novelty(arrays | {"labels": labels}, x.astype(float) * (not flat))
    assert (found.of(x * (not flat), None, np.zeros(len(x), bool)) <= 1).all()


@pytest.mark.parametrize("copies", [1, 3])  # a patient's replicates must not tighten the limit
def test_unseen_tissue_is_withheld_and_known_tissue_seldom(copies):
    old = simulate(40, 200, cancers=CANCERS)
    new = simulate(60, 200, cancers=(*CANCERS, "THCA"), cohort=1)
    counts, metadata = (f.loc[f.index.repeat(copies)] for f in (old.counts, old.metadata))
    counts = (counts * np.random.default_rng(0).lognormal(0, 0.1, counts.shape)).round()
    counts.index = metadata.index = [f"S{i}" for i in range(len(counts))]
    model = oncokit.mirna.diagnose(
        counts, metadata=metadata, label="cancer_type", cv=2, tree="none", device="cpu"
    )
    frame = oncokit.predict(model, new.counts).predictions.set_index("sample").join(new.metadata)
    withheld = frame.groupby(frame["cancer_type"] == "THCA")["unlike_training"].mean()
    assert withheld[False] < 0.06 and withheld[True] > 0.9
    assert (frame["unlike_training"] & ~frame["outlier"])[frame["cancer_type"] == "THCA"].any()
    assert frame["unlike_training"].equals(frame["novelty"] > 1)

"""The AUC's interval against the truth: the trained procedure's AUC on many new people."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import oncokit
from oncokit.assays.microbiome.procedure import BootstrapSignature
from oncokit.assays.microbiome.simulate import simulate
from oncokit.compute.site import Site
from oncokit.validate.splits import Design, Scheme

COHORTS = 100


@pytest.mark.slow
@pytest.mark.parametrize("effect", [0, 1, 2.2])
@pytest.mark.parametrize(("cases", "controls", "cv"), [(25, 25, "loo"), (20, 80, "5")])
def test_the_interval_covers_the_truth_nine_times_in_ten(cases, controls, cv, effect):
    people = simulate(600, 600, 200, 2, effect=effect, seed=2)
    labels = (people.metadata["diagnosis"] == "cancer").to_numpy(int)
    method, site = BootstrapSignature([people.species.to_numpy(float)], bootstraps=40), Site("cpu")
    rng, covered, areas = np.random.default_rng(0), 0, []
    for seed in range(COHORTS):
        sizes = enumerate((controls, cases))
        drawn = np.sort(
            np.hstack([rng.permutation(np.flatnonzero(labels == k))[:n] for k, n in sizes])
        )
        area = oncokit.signature(
            people.species.iloc[drawn], metadata=people.metadata, label="diagnosis", case="cancer",
            cv=cv, bootstraps=40, seed=seed, device="cpu", threads=1,
        ).metrics["auc"]  # fmt: skip
        others = np.setdiff1d(np.arange(len(labels)), drawn)
        fold = Design(labels[drawn], np.arange(len(drawn)), Scheme(), seed).everyone()
        (scored,) = method.fit([replace(fold, train=drawn, test=others)], site)
        truth = roc_auc_score(labels[others], scored.probabilities[:, 1]) if effect else 0.5
        covered += area.low <= truth <= area.high
        areas.append(area.value)
    assert covered >= 0.9 * COHORTS
    assert effect or np.mean(areas) == pytest.approx(0.5, abs=0.03)

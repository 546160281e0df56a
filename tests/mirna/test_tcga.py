"""Accuracy on the real data, with folds by patient."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import oncokit
from oncokit.assays.mirna.expression import prepare, to_log_rpm
from oncokit.assays.mirna.simulate import as_array

pytestmark = pytest.mark.slow
PAPER = (
    "THYM LUSC PAAD CHOL ESCA STAD LIHC THCA ACC DLBC MESO CESC OV TGCT UCS KICH KIRP LGG PCPG "
    "SKCM UVM"
)


def read(data):
    folder = data / "tables" / "tcga-mirna"
    counts = pd.read_csv(folder / "mirna_read_counts.tsv.gz", sep="\t", index_col=0)
    return counts, pd.read_csv(folder / "samples.tsv", sep="\t", index_col=0).loc[counts.index]


def run(data, device, **options):
    folder = data / "tables" / "tcga-mirna"
    return oncokit.mirna.diagnose(
        folder / "mirna_read_counts.tsv.gz", metadata=folder / "samples.tsv", label="cancer_type",
        normal="tissue=normal", tree="none", device=device, **options,
    )  # fmt: skip


def test_the_papers_cancers(data, device):
    result = run(data, device, where={"cancer_type": PAPER.split()})
    assert result.samples == 5422 and result.run.settings["group"] == "patient"
    assert result.metrics["accuracy"].value >= 0.970


def test_a_panel_of_60(data, device):
    result = run(data, device, where={"cancer_type": PAPER.split()}, select=60, cv=10)
    assert result.metrics["accuracy"].value >= 0.960
    assert 110 < result.panel_sizes.set_index("stage")["features"]["CFS"] < 160


def test_all_33_cancers_and_files_from_todays_gdc(data, device):
    result = run(data, device, cv="10x2")
    assert result.metrics["accuracy"].value >= 0.955
    gdc = data / "tables" / "formats" / "gdc"
    normals, tumours = (
        oncokit.predict(result, sorted((gdc / name).glob("*/mirnas*"))).predictions["predicted"]
        for name in ("solid_tissue_normal", "primary_tumor")
    )
    assert list(normals) == ["Normal"] * 2
    assert set(tumours.dropna()) == {"COAD"}  # both are nearest by far to one of TCGA's COAD


def test_held_out_patients_on_other_platforms(data):
    counts, samples = read(data)
    names = samples["cancer_type"].where(samples["tissue"] == "tumor", "Normal")
    known = samples["cancer_type"].isin(PAPER.split())
    held = known & (pd.factorize(samples["patient"])[0] % 6 == 0)
    options = {"label": "cancer_type", "normal": "tissue=normal", "cv": 2, "tree": "none"}
    model = oncokit.mirna.diagnose(counts[known & ~held], metadata=samples, **options).model
    for frame, least, most_withheld in (
        (counts[held], 0.96, 0.03),
        (as_array(counts[held]), 0.92, 0.05),
    ):
        result = oncokit.predict(model, frame, metadata=samples, label="cancer_type")
        assert result.metrics["accuracy"].value > least
        calls = result.predictions.set_index("sample")
        named = calls["predicted"].dropna()
        assert (named == names[named.index]).mean() > result.metrics["accuracy"].value
        assert calls["unlike_training"].mean() < most_withheld
    leukaemia = oncokit.predict(model, counts[names == "LAML"]).predictions
    assert leukaemia["unlike_training"].mean() > 0.9


def test_unseen_cancers_are_withheld(data):
    script = runpy.run_path(str(Path(__file__).parents[2] / "examples/tcga_unseen_tissue.py"))
    counts, samples = read(data)
    counts = counts[pd.factorize(samples["patient"])[0] % 3 == 0]
    found = script["rates"](counts, samples, ["PRAD", "THCA"]).groupby("kind").mean()
    assert found["withheld"]["known"] < 0.05 and found["withheld"]["unseen tumor"] > 0.7
    assert found["confidently_wrong"]["unseen tumor"] < 0.1


def test_predictions_agree_with_libsvms(data):
    counts, samples = read(data)
    y = pd.factorize(samples["cancer_type"].where(samples["tissue"] == "tumor", "Normal"))[0]
    x = prepare(to_log_rpm(counts.to_numpy()), y)[1]
    ours, theirs = (
        model.fit(x[::2], y[::2]).predict(x[1::2])
        for model in (oncokit.SupportVectorClassifier(10, 0.002, cv=None), SVC(C=10, gamma=0.002))
    )
    assert np.mean(ours == theirs) >= 0.999

"""Accuracy on the real data, with folds by patient."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import oncokit
from oncokit.assays.mirna.expression import prepare, to_log_rpm

pytestmark = pytest.mark.slow
PAPER = (
    "THYM LUSC PAAD CHOL ESCA STAD LIHC THCA ACC DLBC MESO CESC OV TGCT UCS KICH KIRP LGG PCPG "
    "SKCM UVM"
)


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
    assert (
        list(normals) == ["Normal"] * 2 and tumours.notna().all() and "Normal" not in set(tumours)
    )


def test_predictions_agree_with_libsvms(data):
    folder = data / "tables" / "tcga-mirna"
    counts = pd.read_csv(folder / "mirna_read_counts.tsv.gz", sep="\t", index_col=0)
    samples = pd.read_csv(folder / "samples.tsv", sep="\t", index_col=0).loc[counts.index]
    y = pd.factorize(samples["cancer_type"].where(samples["tissue"] == "tumor", "Normal"))[0]
    x = prepare(to_log_rpm(counts.to_numpy()), y)[1]
    ours, theirs = (
        model.fit(x[::2], y[::2]).predict(x[1::2])
        for model in (oncokit.SupportVectorClassifier(10, 0.002, cv=None), SVC(C=10, gamma=0.002))
    )
    assert np.mean(ours == theirs) >= 0.999

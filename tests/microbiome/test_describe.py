import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

from oncokit import DataError, Table, UsageError, describe
from oncokit.assays.microbiome import community
from oncokit.assays.microbiome.families import short_name
from oncokit.io.brite import read_brite
from oncokit.stats import lefse, ordination

HTEXT = """+D\tKO
#<h2>KEGG Orthology</h2>
!
A09100 Metabolism
B
B  09101 Carbohydrate metabolism
C    00010 Glycolysis / Gluconeogenesis [PATH:ko00010]
D      K00000  HK; hexokinase [EC:2.7.1.1]
C    00020 Citrate cycle [PATH:ko00020]
D      K00000  HK; hexokinase
D      K00001  adh
!
"""


def cohort(samples=40, features=30, seed=0, effect=3.0):
    """The first four features are higher in cases."""
    random = np.random.default_rng(seed)
    cases = np.arange(samples) % 2
    logs = random.normal(0, 1, (samples, features)) + np.linspace(3, -1, features)
    logs[:, :4] += effect * cases[:, None]
    counts = random.poisson(np.exp(logs)) + (np.arange(features) < 2)
    ids = [f"s{i:03}" for i in range(samples)]
    frame = pd.DataFrame(counts, ids, [f"K{j:05}" for j in range(features)])
    return frame, pd.DataFrame({"dx": np.array(["ctl", "CRC"])[cases]}, ids)


def run(table, metadata, **options):
    return describe(table, metadata=metadata, label="dx", case="CRC", **{"device": "cpu"} | options)


@pytest.mark.parametrize("distance", ["bray-curtis", "aitchison", "jaccard"])
@pytest.mark.parametrize("samples", [14, 130])
def test_values_match_scipy_and_scikit_bio(monkeypatch, samples, distance):
    skbio = pytest.importorskip("skbio")
    from skbio.stats import composition

    monkeypatch.setattr(ordination, "_TILE_FEATURES", 11)
    monkeypatch.setitem(community._TILE_VALUES, "cpu", 1)
    counts, metadata = cohort(samples, effect=0.5)
    counts = counts.loc[:, counts.any()]
    result = run(counts, metadata, distance=distance, threads=2)
    record, cases = result.record()["tables"]["table"], (metadata["dx"] == "CRC").to_numpy()

    names = {"richness": "sobs", "inverse_simpson": "inv_simpson", "pielou": "pielou_e"}
    for index, row in result.diversity_tests.set_index("index").iterrows():
        theirs = skbio.diversity.alpha_diversity(names.get(index, index), counts.to_numpy())
        np.testing.assert_allclose(result.diversity[index], theirs)
        assert row.p_value == pytest.approx(stats.mannwhitneyu(theirs[cases], theirs[~cases])[1])

    shares = composition.closure(counts.to_numpy())
    clr = composition.clr(composition.multi_replace(shares, delta=record["zero_replacement"]))
    ours = result.differential.set_index("feature").loc[counts.columns]
    p = [stats.mannwhitneyu(x[cases], x[~cases]).pvalue for x in clr.T]
    difference = clr[cases].mean(axis=0) - clr[~cases].mean(axis=0)
    q = stats.false_discovery_control(p)
    np.testing.assert_allclose(
        ours[["p_value", "q_value", "mean_difference"]].T, [p, q, difference]
    )
    np.testing.assert_allclose(
        ours["median_difference"], np.median(clr[cases], axis=0) - np.median(clr[~cases], axis=0)
    )
    assert (ours["significant"] == (q < 0.05) & (abs(difference) >= 0.69)).all()
    kruskal = stats.kruskal(shares[cases], shares[~cases]).pvalue
    np.testing.assert_allclose(ours["abundance_p_value"], kruskal)

    inputs = {"bray-curtis": (shares, "braycurtis"), "jaccard": (shares > 0, "jaccard")}
    distances = skbio.DistanceMatrix(squareform(pdist(*inputs.get(distance, (clr,)))))
    with threadpool_limits(1):  # its threads spin for minutes on a busy machine
        theirs = skbio.stats.distance.permanova(distances, cases, permutations=999, seed=0)
    assert record["permanova"]["f"] == pytest.approx(theirs["test statistic"])
    assert record["permanova"]["p"] == pytest.approx(theirs["p-value"], abs=0.07)
    axes = skbio.stats.ordination.pcoa(distances, dimensions=2)
    np.testing.assert_allclose(result.ordination.iloc[:, 3:].abs(), axes.samples.abs(), atol=1e-6)
    np.testing.assert_allclose(record["pcoa_variation"], axes.proportion_explained)


@given(st.integers(2, 140), st.integers(1, 9), st.integers(0, 99))
def test_bray_curtis(samples, features, seed):
    values = np.random.default_rng(seed).poisson(0.7, (samples, features)) + np.eye(1, features)
    shares = values / values.sum(axis=1, keepdims=True)
    ours = ordination.bray_curtis(sparse.csr_array(shares))
    np.testing.assert_allclose(ours, squareform(pdist(shares, "braycurtis")), atol=1e-12)


@pytest.mark.parametrize("features", [1, 5, 60])
def test_lefse_effect_is_that_of_fishers_discriminant(features):
    random = np.random.default_rng(0)
    labels = np.arange(30) % 2
    values = random.lognormal(5 + 0.5 * labels[:, None], 1, (30, features))
    times = lefse.draws(labels, 0)[0]
    x, y = (np.repeat(each, times.astype(int), axis=0) for each in (values, labels))
    means = np.stack([x[y == k].mean(axis=0) for k in (0, 1)])
    spread, difference = (x - means[y]).std(axis=0), means[1] - means[0]
    within = np.atleast_2d(np.cov((x - means[y]) / spread, rowvar=False))
    w = np.linalg.pinv(within, 1e-10) @ (difference / spread) / spread
    w /= np.linalg.norm(w)
    expected = (abs(difference) + abs(w * (w @ difference))) / 2
    np.testing.assert_allclose(lefse.effect(values, labels, times), expected, rtol=1e-5)


def test_adjusting_removes_a_batch_effect_and_keeps_a_real_one():
    counts, metadata = cohort(120)
    metadata["batch"] = metadata["dx"].map({"CRC": 1, "ctl": 2})  # wholly confounded
    with pytest.raises(DataError, match="No level of 'batch' holds both classes"):
        run(counts, metadata, adjust="batch")
    adjusted = run(counts, metadata.assign(batch=np.arange(120) // 40), adjust="batch")
    assert adjusted.differential["significant"][:4].all()
    assert sorted(adjusted.differential["feature"][:4]) == list(counts.columns[:4])

    swapped = np.arange(120) < 24  # now the batch makes the difference, and the class none
    metadata.loc[swapped, "dx"] = metadata["dx"].map({"CRC": "ctl", "ctl": "CRC"})
    naive, adjusted = run(counts, metadata), run(counts, metadata, adjust="batch")
    assert naive.differential["significant"].any()
    assert naive.metrics["permanova_p"].value < 0.01
    assert "--adjust batch" in naive.warnings[0]
    assert not adjusted.differential["significant"].any()
    assert adjusted.metrics["permanova_p"].value > 0.05


def test_blocked_permanova_is_the_f_of_a_linear_model():
    random = np.random.default_rng(0)
    blocks, labels = random.integers(0, 3, 40), random.integers(0, 2, 40)
    y = random.normal(2.0 * blocks + labels)
    rest = [
        np.linalg.lstsq(np.column_stack([np.eye(3)[blocks], *more]), y)[1][0]
        for more in ([], [labels])
    ]
    test = ordination.permanova(ordination.gower((y[:, None] - y) ** 2), labels, blocks, 9999, 0)
    assert test.f == pytest.approx((rest[0] - rest[1]) / (rest[1] / 36))
    assert test.p == pytest.approx(stats.f.sf(test.f, 1, 36), abs=0.01)


def test_repeating_a_patients_sample_adds_no_evidence():
    counts, metadata = cohort(20, effect=1)
    metadata["patient"] = metadata.index
    once = run(counts, metadata)
    more = [
        pd.concat([f, f[:7].add_suffix("b", axis=0), f[:3].add_suffix("c", axis=0)])
        for f in (counts, metadata)
    ]
    repeated = run(*more)
    columns = ["mean_difference", "p_value", "abundance_p_value"]
    np.testing.assert_allclose(repeated.differential[columns], once.differential[columns])
    assert repeated.metrics["permanova_f"].value == pytest.approx(once.metrics["permanova_f"].value)
    assert "--group none" in run(*more, group="none").warnings[0]


def test_scale_order_storage_and_threads_change_nothing():
    counts, metadata = cohort()
    expected = run(counts, metadata, threads=1)
    percent = counts.div(counts.sum(axis=1), axis=0).iloc[::-1, ::-1] * 100
    table = Table("table", tuple(percent.index), tuple(percent), sparse.csr_array(percent))
    result = run(table, metadata, threads=2)
    for name, frame in expected.tables.items():
        pd.testing.assert_frame_equal(result.tables[name], frame, rtol=1e-6)


@pytest.mark.parametrize("distance", ["bray-curtis", "aitchison", "jaccard"])
def test_the_gpu_agrees_with_the_cpu(gpu, distance):
    counts, metadata = cohort(120, 90)
    metadata["batch"], metadata["patient"] = np.arange(120) // 50, np.arange(120) // 3
    options = {"adjust": "batch", "distance": distance}
    if distance == "aitchison":  # more features pass than there are samples
        counts, metadata = counts[:16], metadata[:16]
    on_cpu, on_gpu = (
        run(counts, metadata, **options),
        run(counts, metadata, device="gpu", **options),
    )
    assert on_gpu.device == "gpu"
    for name, frame in on_cpu.tables.items():
        pd.testing.assert_frame_equal(on_gpu.tables[name], frame, rtol=1e-5)
    assert on_gpu.metrics["permanova_p"] == on_cpu.metrics["permanova_p"]


def test_measurements_that_are_no_composition():
    counts, metadata = cohort()
    values, cases = np.log1p(counts) - 2, metadata["dx"] == "CRC"
    with pytest.raises(DataError, match="--transform none"):
        run(values, metadata)
    result = run(values, metadata, transform="none")
    ours = result.differential.set_index("feature").loc[values.columns]
    np.testing.assert_allclose(
        ours["p_value"], stats.mannwhitneyu(values[cases], values[~cases])[1]
    )
    assert "diversity" not in result.tables
    assert "Euclidean" in result.report.html()
    with pytest.raises(UsageError, match="--distance takes 'euclidean'"):
        run(values, metadata, transform="none", distance="jaccard")


def test_unequal_depth_is_pointed_out():
    counts, metadata = cohort(effect=0)
    assert not run(counts, metadata).warnings
    deeper = counts.mul(np.where(metadata["dx"] == "CRC", 3, 1), axis=0)
    assert "Sequencing depth differs" in run(deeper, metadata).warnings[0]


def test_identical_samples_and_a_class_of_one():
    metadata = pd.DataFrame({"dx": ["CRC", "CRC", "ctl", "ctl"]}, list("abcd"))
    counts = pd.DataFrame({"f": 1, "g": 2}, metadata.index)
    record = json.loads(run(counts, metadata).files()["results.json"])
    assert record["tables"]["table"]["permanova"] == {"f": None, "r2": 0, "p": 1}
    with pytest.raises(DataError, match="'ctl' has 1 independent sample"):
        run(counts[:3], metadata)


def test_the_command(cli):
    counts, metadata = cohort()
    genera = [f"k__B|p__P{j % 2}|g__<script>{j % 3}|s__G_{j}" for j in range(30)]
    counts.to_csv("ko.csv")
    counts.set_axis(genera, axis=1).T.to_csv("species.csv")
    metadata.to_csv("metadata.csv")
    Path("ko00001.keg").write_text(HTEXT)
    words = "describe species.csv ko.csv --metadata metadata.csv --label dx --case CRC --out run"
    status, said, _ = cli(*words.split(), "--brite", "ko00001.keg")
    assert status == 0
    assert "20 CRC and 20 ctl" in said
    frame = pd.read_csv("run/differential.tsv", sep="\t", index_col="feature")
    assert frame.loc[genera[1], ["phylum", "genus"]].tolist() == ["P1", "<script>1"]
    assert frame.loc["K00001", "kegg_level_3"] == "Citrate cycle"
    assert frame.loc["K00000", "lda_score"] > 4
    page = Path("run/report.html").read_text()
    assert "Carbohydrate metabolism" in page
    assert "<script>" not in page
    assert len(list(Path("run/figures").glob("*.svg"))) == 10


def node(name, *children):
    return {"name": name, "children": list(children)}


PATHWAY = node("00020 Citrate cycle [PATH:ko00020]", {"name": "K00001  adh"})


@pytest.mark.parametrize(
    "text",
    [
        HTEXT,
        HTEXT.replace("\n", "\r\n").replace("A09100 Metabolism", "A<b>Metabolism</b>"),
        json.dumps(
            node("ko00001", node("09100 Metabolism", node("Carbohydrate metabolism", PATHWAY)))
        ),
        "KO,one,two,three\nK00001,Metabolism,Carbohydrate metabolism,Citrate cycle\n",
        "09100 Metabolism\t09101 Carbohydrate metabolism\t00020 Citrate cycle\tK00001  adh\n",
    ],
)
def test_brite_files(tmp_path, text):
    (path := tmp_path / "brite").write_bytes(text.encode())
    assert read_brite(path)[0]["K00001"] == [
        ("Metabolism", "Carbohydrate metabolism", "Citrate cycle")
    ]


@pytest.mark.parametrize(
    ("feature", "name"),
    [
        ("k__B|g__Foo|s__Foo_bar", "Foo bar"),
        ("k__B; g__Foo; s__bar", "Foo bar"),
        ("d__B;f__Fooaceae;__", "Fooaceae (unclassified)"),
        ("d__B;f__Fooaceae;g__uncultured", "Fooaceae (uncultured)"),
        ("otu_1", "Foo [otu_1]"),
        ("K00001: a_b", "K00001: a_b"),
    ],
)
def test_short_names(feature, name):
    assert short_name(feature, {"otu_1": "k__B; g__Foo"}) == name


def test_five_real_studies_give_the_known_markers(data):
    folder = data / "tables/crc-5-cohorts"
    result = describe(
        folder / "species.tsv.gz", metadata=folder / "metadata.tsv", label="study_condition",
        case="CRC", adjust="studyID", device="cpu",
    )  # fmt: skip
    higher = result.differential.query("significant and mean_difference > 0")["feature"]
    assert {"s__Fusobacterium_nucleatum", "s__Parvimonas_micra"} <= set(higher)

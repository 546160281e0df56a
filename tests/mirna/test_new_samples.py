import json

import numpy as np
import pandas as pd
import pytest

import oncokit
from oncokit import DataError, Table, UsageError
from oncokit.assays.mirna.names import match, without_locus
from oncokit.assays.mirna.retraining import retrained
from oncokit.assays.mirna.scoring import Diagnoser
from oncokit.assays.mirna.simulate import as_array, simulate

CANCERS = ("STAD", "LUSC", "KICH", "KIRP", "LGG")
COHORT = simulate(32, cancers=CANCERS, effect=1.3)
NEW = simulate(8, cancers=(*CANCERS, "KIRC"), effect=1.3, cohort=1)
TRUTH = NEW.metadata["cancer_type"].where(NEW.metadata["tissue"] == "tumor", "Normal")
KNOWN = TRUTH != "KIRC"
LABELLED = {"metadata": NEW.metadata, "label": "cancer_type"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    options = {"metadata": COHORT.metadata, "label": "cancer_type", "normal": "tissue=normal"}
    path = tmp_path_factory.mktemp("mirna") / "model.oncokit"
    oncokit.mirna.diagnose(COHORT.counts, cv=2, device="cpu", **options).model.save(path)
    return oncokit.load_model(path)


def score(model, frame, **options):
    table = Table("new", tuple(frame.index), tuple(frame.columns), frame.to_numpy(float))
    return Diagnoser(model).score(table, **options)


def accuracy(model, frame, **options):
    found = score(model, frame, **options)
    calls = np.array(model.classes)[found.probabilities["cancer"].argmax(axis=1)]
    return ((calls == TRUTH) & ~found.unlike)[KNOWN].mean()


@pytest.mark.parametrize(
    ("wanted", "offered", "pairs"),
    [
        ("hsa-let-7i", "hsa-let-7i-5p hsa-let-7i-3p hsa-let-7g-5p", [(0, 0), (0, 1)]),
        ("hsa-mir-21 hsa-mir-210", "HSA-MIR-210 miR21", [(0, 1), (1, 0)]),
        ("hsa-mir-21", "hsa.miR.21.5p hsa-miR-21* hsa-miR-21-star_st", [(0, 0), (0, 1), (0, 2)]),
        ("hsa-mir-9-1 hsa-mir-9-2", "hsa-miR-9-5p", [(0, 0), (1, 0)]),
        ("hsa-mir-125b-1 hsa-mir-125b-2", "hsa-miR-125b-2-3p hsa-miR-125a-5p", [(1, 0)]),
        ("hsa-mir-1-2", "hsa-mir-1-1 mmu-miR-1-3p hsa-mir-12", []),
        ("hsa-mir-378 hsa-mir-103-1", "hsa-miR-378a-3p hsa-mir-103a-1", [(0, 0), (1, 1)]),
        ("hsa-mir-663 hsa-mir-663a", "hsa-mir-663a", [(1, 0)]),
        ("hsa-miR-21-5p", "hsa-miR-21-3p", []),
        ("hsa-mir-21", "hsa-miR-21-5p hsa-mir-21", [(0, 1)]),
    ],
)
def test_names(wanted, offered, pairs):
    assert sorted(match(tuple(wanted.split()), tuple(offered.split()))) == pairs


def test_a_sample_scores_the_same_alone_and_in_any_spelling_or_unit(model):
    for frame in (NEW.counts, as_array(NEW.counts)):
        batch = score(model, frame).probabilities
        for level, shares in score(model, frame.iloc[[7]]).probabilities.items():
            assert shares[0] == pytest.approx(batch[level][7], abs=1e-10)
    expected = score(model, NEW.counts).probabilities["cancer"]
    per_million = NEW.counts.div(NEW.counts.sum(axis=1), axis=0) * 1e6
    for frame in (
        NEW.counts.rename(columns=str.upper).iloc[:, ::-1],
        NEW.counts.assign(total_reads=5e6),
        per_million / 1e4,
        np.log2(per_million + 1),
    ):
        assert score(model, frame).probabilities["cancer"] == pytest.approx(expected, abs=1e-4)


def test_other_platforms(model):
    array = as_array(NEW.counts)
    assert accuracy(model, NEW.counts) > 0.9
    assert accuracy(model, array) > 0.85 < accuracy(model, array - 9)
    scarce = NEW.counts.loc[:, NEW.counts.median() < NEW.counts.median().quantile(0.9)]
    assert accuracy(model, scarce) > 0.85
    assert "Imputed up to" in " ".join(score(model, array).notes + score(model, array).warnings)


def test_a_sample_unlike_training_gets_no_cancer(model):
    counts = NEW.counts.fillna(0).copy()
    counts.iloc[0] = np.random.default_rng(0).permutation(counts.iloc[0].to_numpy())
    counts.iloc[1] = 100
    result = oncokit.predict(model, counts)
    frame = result.predictions.set_index("sample").loc[counts.index]
    assert frame["unlike_training"][:2].all() and frame["unlike_training"][2:].mean() < 0.1
    assert frame.iloc[:2].filter(regex="predicted|probability").isna().all(axis=None)
    assert not result.likeliest["sample"].isin(counts.index[:2]).any()
    assert "No cancer is named" in result.warnings[0]
    assert "Unlike training" in oncokit.predict(model, counts.iloc[:1]).report.html()


def test_an_unseen_cancer_validates_its_lowest_known_level(model):
    result = oncokit.predict(model, NEW.counts, **LABELLED)
    sizes = result.classes.set_index(["level", "class"])["samples"]
    assert sizes["cancer"].sum() == KNOWN.sum() and sizes["organ", "Kidney"] == 24
    frame = result.predictions.set_index("sample").loc[TRUTH.index]
    assert list(frame["label"]) == list(TRUTH)
    calls = np.array(model.classes)[score(model, NEW.counts).calls]
    assert result.metrics["accuracy"].value == pytest.approx((calls == TRUTH)[KNOWN].mean())
    right = (frame.predicted == TRUTH)[KNOWN & ~frame.unlike_training]
    assert f"{right.sum()} of {len(right)} are right" in " ".join(result.notes)
    alone = oncokit.predict(model, NEW.counts[~KNOWN], **LABELLED)
    assert "accuracy" not in alone.metrics and alone.metrics["accuracy_organ"].value > 0.7
    assert "validate the organ level" in " ".join(alone.notes) and alone.figures


def test_labels_outside_the_tree_can_be_placed(model):
    options = {"metadata": NEW.metadata.replace({"KIRC": "Wilms"}), "label": "cancer_type"}
    lost = oncokit.predict(model, NEW.counts[~KNOWN], **options)
    assert not lost.metrics and "validate nothing" in " ".join(lost.notes)
    tree = pd.DataFrame({"cancer": ["Wilms"], "organ": ["kidney"]})
    placed = oncokit.predict(model, NEW.counts[~KNOWN], tree=tree, **options)
    assert placed.metrics["accuracy_organ"].value > 0.7


def test_training_samples_validate_nothing(model):
    renamed = COHORT.counts.rename(index="new {}".format)
    labels = COHORT.metadata[["cancer_type"]].set_axis(renamed.index)
    result = oncokit.predict(model, renamed, metadata=labels, label="cancer_type")
    assert result.predictions["in_training"].all() and not result.metrics


def test_standardising_by_cohort_erases_one_cancer_and_is_refused_for_few(model):
    one = simulate(32, cancers=CANCERS, effect=1.3, cohort=2)
    counts = one.counts[one.metadata["cancer_type"] == "LGG"][:32]
    usual, papers = score(model, counts), score(model, counts, standardise="cohort")
    index = model.classes.index("LGG")
    shares = [(f.probabilities["cancer"].argmax(axis=1) == index).mean() for f in (usual, papers)]
    assert shares[0] > 0.9 > 0.5 > shares[1] and "paper's protocol" in papers.warnings[-1]
    assert accuracy(model, as_array(NEW.counts), standardise="cohort") > 0.85
    with pytest.raises(UsageError, match="needs 30 samples"):
        score(model, counts[:29], standardise="cohort")


def test_refusals(model):
    with pytest.raises(DataError, match="--feature-map"):
        oncokit.predict(model, NEW.counts.iloc[:, :100])
    with pytest.raises(DataError, match="'B0001-T' has no value"):
        gappy = NEW.counts.copy()
        gappy.iloc[0, 100:] = np.nan
        oncokit.predict(model, gappy)
    with pytest.raises(UsageError, match="--case does not apply"):
        oncokit.predict(model, NEW.counts, case="LGG")


def test_retraining_learns_and_remembers_the_new_samples(model):
    found = score(model, NEW.counts[~KNOWN])
    same = retrained(model, found.x[:0], [])
    assert score(same, NEW.counts).probabilities["organ"] == pytest.approx(
        score(model, NEW.counts).probabilities["organ"], abs=1e-3
    )
    taught = retrained(model, found.x, [model.classes.index("LGG")] * len(found.x))
    frame = oncokit.predict(taught, NEW.counts[~KNOWN]).predictions
    assert frame["in_training"].all() and (frame["predicted"] == "LGG").mean() > 0.7


def test_the_command_on_an_array_with_samples_in_columns(model, cli, tmp_path):
    model.save("model.oncokit")
    as_array(NEW.counts).T.to_csv("array.tsv", sep="\t")
    NEW.metadata.to_csv("samples.csv")
    assert cli("predict", "model.oncokit", "array.tsv", "--out", "calls")[0] == 0
    likeliest = pd.read_csv("calls/likeliest.tsv", sep="\t")
    named = pd.read_csv("calls/predictions.tsv", sep="\t")["predicted"].count()
    assert len(likeliest) == named * 4 * 3 and named > 0.95 * len(TRUTH)
    words = "predict model.oncokit array.tsv --metadata samples.csv --label cancer_type --scale log"
    assert cli(*words.split())[0] == 0
    metrics = json.loads((tmp_path / "oncokit-predict/results.json").read_text())["metrics"]
    assert metrics["accuracy"]["value"] > 0.85 < metrics["accuracy_germ_layer"]["value"]


def test_other_small_rnas_are_no_part_of_the_total(model):
    others = pd.DataFrame(5000.0, NEW.counts.index, [f"piR-{n}" for n in range(300)])
    found, expected = (score(model, f) for f in (NEW.counts.join(others), NEW.counts))
    assert found.probabilities["cancer"] == pytest.approx(expected.probabilities["cancer"])
    assert "300 features not named as a miRNA" in found.notes[0]


def test_two_classes_are_called_at_the_learned_threshold():
    faint = simulate(40, 60, cancers=("KICH", "KIRP"), effect=0.5)
    later = simulate(40, 60, cancers=("KICH", "KIRP"), effect=0.5, cohort=1)
    model = oncokit.mirna.diagnose(
        faint.counts, metadata=faint.metadata, label="cancer_type", specificity=0.9, cv=3
    ).model
    result = oncokit.predict(model, later.counts, metadata=later.metadata, label="cancer_type")
    frame, cut = result.predictions.dropna(subset="predicted"), model.details["threshold"]
    assert frame["probability"].between(0.5, cut).any()
    assert list(frame["predicted"] == "KIRP") == list(frame["probability"] > cut)


@pytest.mark.parametrize("mature", [False, True])
def test_loci_are_shared_out_as_in_the_samples_own_cancer(mature):
    old, new = (simulate(30, 100, cancers=("LGG", "OV"), effect=2, cohort=n) for n in (0, 1))
    for cohort in (old, new):  # one pipeline gave nearly all to the first locus, and more so in OV
        cohort.counts.fillna(50, inplace=True)
        minor = np.where(cohort.metadata["cancer_type"] == "OV", 0.002, 0.005)
        for n in range(9, 100, 10):
            total = cohort.counts[f"hsa-mir-{n}-1"] + 20_000
            cohort.counts[f"hsa-mir-{n}-1"], cohort.counts[f"hsa-mir-{n}-2"] = total, total * minor
    model = oncokit.mirna.diagnose(
        old.counts, metadata=old.metadata, label="cancer_type", cv=2
    ).model
    loci = new.counts.T.groupby(new.counts.columns.map(without_locus))
    other = score(model, (loci.sum() if mature else loci.transform("mean")).T)
    assert np.abs(other.x - score(model, new.counts).x).mean() < 0.02

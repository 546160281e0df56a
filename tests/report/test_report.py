import re
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from report.cohorts import cohort_of, evaluated, features_for
from scipy import special, stats

from oncokit.assays.microbiome.figures import effects_figure, pca_figure
from oncokit.report.canvas import styled, to_svg
from oncokit.report.frame import Paragraph, Plot, Report, Section, Table
from oncokit.report.labels import distinct, fit, fit_lineage, width
from oncokit.report.sections import performance_section, permutation_section, scores_section
from oncokit.report.strata import strata_section
from oncokit.report.validation import methods_sections, validation_sections
from oncokit.stats.estimate import Estimate
from oncokit.validate.performance import measure
from oncokit.validate.predictions import Predictions

pytestmark = pytest.mark.filterwarnings("error")

LONG = "Moderately differentiated squamous carcinoma of the floor of the mouth, WHO grade"


def simulate(labels, classes=("control", "cancer"), repeats=1, group_size=1, **options):
    labels = np.asarray(labels)
    noise = np.random.default_rng(0).normal(size=(repeats, len(labels), len(classes)))
    return Predictions(
        samples=tuple(f"s{index}" for index in range(len(labels))),
        classes=classes,
        labels=labels,
        groups=np.arange(len(labels)) // group_size,
        probabilities=special.softmax(noise + 2 * np.eye(len(classes))[labels], axis=-1),
        folds=np.zeros((repeats, len(labels)), dtype=int),
        **options,
    )


def performance(predictions):
    return performance_section(predictions, measure(predictions, seed=0), 0)


def blocks(section, kind):
    return [block for block in section.blocks if isinstance(block, kind)]


def assert_legible(figure):
    """No text leaves the figure or touches other text."""
    with styled():
        renderer = FigureCanvasAgg(figure).get_renderer()
        texts = [text for key in figure.legends for text in key.get_texts()]
        figure.draw(renderer)
        for axes in figure.axes:
            texts += [*axes.texts, axes.xaxis.label, axes.yaxis.label]
        boxes = [(t.get_text(), t.get_window_extent(renderer)) for t in texts if t.get_text()]
    for text, box in boxes:
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), text
    for (first, one), (second, other) in combinations(boxes, 2):
        assert not one.overlaps(other), (first, second)


def test_users_text_stays_text():
    names = ("_well $x^$ 健康", "<script>&\x07")
    predictions = simulate([0, 1] * 10, names)
    hostile = "<script>alert(1)</script>"
    sections = [
        performance(predictions),
        strata_section(predictions, {f"../{hostile}": pd.Categorical(names * 10)}),
        Section(hostile, [Paragraph(hostile), Table(pd.DataFrame({hostile: [hostile]}), hostile)]),
    ]
    headline, details = {hostile: Estimate(0.5)}, {hostile: hostile}
    report = Report(hostile, hostile, headline, [hostile], [hostile], sections, details)
    page = report.html()
    assert "<script" not in page
    assert "not a medical device" in page
    assert not re.search(r'(src|href)="(?!#|data:)', page)
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert all(re.fullmatch("[a-z0-9-]+", name) for name in report.figures)
    texts = {n: "".join(ElementTree.fromstring(s).itertext()) for n, s in report.svgs().items()}
    assert names[0] in texts["scores"]


def test_output_is_repeatable_and_ignores_the_users_settings():
    def page():
        return Report("Title", "Summary", sections=[performance(simulate([0, 1] * 10))]).html()

    with mpl.rc_context({"text.usetex": True, "font.size": 30, "savefig.bbox": "tight"}):
        before = mpl.rcParams.copy()
        first = page()
        assert dict.items(mpl.rcParams) == dict.items(before)
    assert first == page()


def test_figures_get_unique_names_and_empty_sections_go():
    figure = pca_figure(np.eye(4), np.array([0, 0, 1, 1]), ["a", "b"])
    plots = [Plot(name, figure, "") for name in ("Age", "age", "age 2", "年齢")]
    report = Report("", "", sections=[Section("Kept", plots), Section("Dropped", [])])
    assert list(report.figures) == ["age", "age-2", "age-2-2", "figure"]
    assert "Dropped" not in report.html()


def test_reporting_imports_nothing_slow():
    code = (
        "import sys, oncokit.report.validation, oncokit.report.scoring;"
        "print(*{'sklearn', 'scipy.stats', 'matplotlib.pyplot'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()


def test_two_class_section_is_legible_and_counts_rightly():
    studies = np.repeat(["a", "b"], 20)
    predictions = simulate([0, 1] * 20, (f"{LONG} 0", f"{LONG} 1"), studies=studies)
    section = performance(predictions)
    _, calls, by_study = (table.frame for table in blocks(section, Table))
    expected = pd.crosstab(predictions.labels, predictions.scores[0] > 0.5).to_numpy()
    assert (calls.iloc[:, 1:3].astype(int).to_numpy() == expected[::-1, ::-1]).all()
    assert list(by_study["Study"]) == ["a", "b"]
    for plot in blocks(section, Plot):
        assert_legible(plot.figure)


@pytest.mark.parametrize("labels", [[0] * 12, [1] * 12, [0]])
def test_one_class_has_no_roc_curve(labels):
    section = performance(simulate(labels, group_size=2, refitted=False))
    assert [plot.name for plot in blocks(section, Plot)] == ["thresholds", "scores"]
    assert "nan" not in re.findall(r"\w+", Report("", "", sections=[section]).html().lower())


def test_many_classes_get_a_confusion_matrix():
    classes = tuple(f"{LONG} {index}" for index in range(6))
    predictions = simulate(np.arange(60) % 5, classes, repeats=2)
    section = performance(predictions)
    assert list(blocks(section, Table)[1].frame["Samples"]) == [12] * 5 + [0]
    assert_legible(blocks(section, Plot)[0].figure)
    by_sex = strata_section(predictions, {"sex": pd.Categorical(["f", "m"] * 30)})
    assert list(by_sex.blocks[0].frame["Samples"]) == [30, 30]


def test_detections_by_stage():
    predictions = simulate([0] * 10 + [1] * 10)
    stage = pd.Categorical([None] * 10 + ["II"] * 4 + ["I"] * 6, categories=["I", "II", "III"])
    (table,) = blocks(strata_section(predictions, {"stage": stage}), Table)
    assert list(table.frame["stage"]) == ["I", "II", "unknown (control)"]
    assert table.frame["Cases detected"][1] == f"{(predictions.scores[0, 10:14] > 0.5).sum()}/4"
    assert "all controls" in table.caption


@pytest.mark.parametrize("count", [30, 60])
def test_many_long_levels_stay_legible(count):
    levels = pd.Categorical([f"{LONG} {index // 2}" for index in range(2 * count)])
    plot, table = strata_section(simulate([0, 1] * count), {LONG: levels}).blocks
    assert len(table.frame) == count
    assert ("40 largest" in plot.caption) == (count > 40)
    assert_legible(plot.figure)


def test_paired_differences_match_a_paired_t_test():
    predictions = simulate([0] * 24, group_size=2, refitted=False)
    strata = {
        "gum": pd.Categorical(["no", "yes"] * 12),
        "sex": pd.Categorical(["f"] * 12 + ["m"] * 12),
    }
    _, paired, _ = blocks(strata_section(predictions, strata, paired=True), Table)
    before, after = predictions.scores.reshape(12, 2).T
    expected = Estimate(
        (after - before).mean(), *stats.ttest_rel(after, before).confidence_interval()
    )
    assert paired.frame.iloc[0].tolist()[:3] == ["yes − no", 12, f"{expected:.3f}"]


@pytest.mark.parametrize("count", [1, 20])
def test_unlabelled_scores_are_listed_highest_first(count):
    samples = [f"s{index}" for index in range(count)]
    section = scores_section(samples, np.linspace(0.1, 0.9, count), "cancer")
    assert list(blocks(section, Table)[0].frame["Sample"]) == samples[::-1]
    assert len(blocks(section, Plot)) == (count > 1)


def test_permutation_section_copes_with_a_constant_null():
    text, plot = permutation_section(np.full(99, 0.5), 0.9, 0.01).blocks
    assert "p = 0.01" in text.text
    assert_legible(plot.figure)


@pytest.mark.parametrize(("count", "categories"), [(1, 0), (40, 5), (400, 0), (400, 50)])
def test_effects_stay_legible(count, categories):
    effects = np.random.default_rng(0).normal(size=count)
    lineage = "|".join(f"{rank}__Peptostreptococcaceae" for rank in "kpcofg")
    signature = pd.DataFrame(
        {
            "feature": [f"{lineage}|s__stomatis_{index}" for index in range(count)],
            "table": np.resize(["_species", "$x^$"], count),
            "coefficient": effects,
            "low": effects - 0.1,
            "high": effects + 0.1,
            "median_clr_difference": effects * (count > 1),
        }
    )
    if categories:
        signature["category"] = [None, *(f"{LONG} {i % categories}" for i in range(1, count))]
    figure = effects_figure(signature)
    assert sum(len(points.get_offsets()) for points in figure.axes[0].collections) == count
    assert f"stomatis_{np.abs(effects).argmax()}<" in to_svg(figure, "effects")
    assert_legible(figure)


@pytest.mark.parametrize("values", [np.arange(8.0)[:, None], np.ones((8, 3)), np.eye(8)])
def test_pca_copes_with_one_component_or_none(values):
    assert_legible(pca_figure(values, np.arange(8) % 2, [f"{LONG} 0", f"{LONG} 1"]))


def test_pca_reports_the_variance_explained():
    values = np.random.default_rng(0).normal(size=(30, 5)) + 10
    variances = np.linalg.eigvalsh(np.cov(values.T))
    (axes,) = pca_figure(values, np.arange(30) % 2, ["a", "b"]).axes
    assert f"{variances[-1] / variances.sum():.1%}" in axes.get_xlabel()


def test_shortened_names_fit_and_stay_apart():
    assert width(fit("W" * 200, 1.5)) <= 1.5
    assert fit_lineage("k__Bacteria; p__Firmicutes; g__Gemella; s__", 1) == "…g__Gemella"
    assert distinct(["a", "b", "a"]) == ["a [1]", "b", "a [2]"]


@pytest.mark.parametrize(
    ("classes", "apart", "options", "said"),
    [
        (2, 2, {"specificity": 0.9, "prevalence": 0.0002}, ["specificity of 0.9", "of 0.02%"]),
        (2, 50, {"cv": "4x2", "group": "pair"}, ["repeated 2 times", "in 45 groups", "above 0.5"]),
        (3, 2, {"cv": "by:sex", "seed": 7}, ["3 classes of 30", "with seed 7", "Each of 2"]),
    ],
)
def test_a_whole_report_is_legible_and_says_what_was_done(classes, apart, options, said):
    index = np.arange(90)
    labels = index % classes
    cohort = cohort_of(90, sex=index // 45, smoker=index // 6 % 2, pair=index // 2)
    x = features_for(labels, apart=apart)
    result = evaluated(x, labels, cohort, strata=["sex", "smoker"], **options)
    opening = validation_sections(result.study, result, crossed=True)
    closing = methods_sections(result.study, result, "Centroids were used.", {"13": "Reweighted."})
    written = Report("", "", sections=closing).html()
    assert all(words in written for words in [*said, "Centroids were used.", "Reweighted."])
    report = Report("", "", sections=opening)
    text = re.sub(r"<svg.*?</svg>", "", report.html(), flags=re.DOTALL)
    assert "sex × smoker" in text and not {"nan", "None", "inf"} & set(re.findall(r"\w+", text))
    for name in report.figures.keys() & {"calibration", "decision-curve"}:
        assert_legible(report.figures[name])

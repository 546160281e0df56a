"""Drawing a signature's report, and scoring new samples, beside plain scripts that do the same."""

import io
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import best, command, parser, program, row
from sklearn.calibration import CalibrationDisplay
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import RocCurveDisplay, roc_curve

import oncokit
from oncokit.assays.microbiome.simulate import simulate

SAMPLES = {"small": 40, "paper": 117, "large": 1170}
PREDICT = """
import sys, joblib, numpy as np, pandas as pd
model, columns = joblib.load(sys.argv[1])
table = pd.read_csv(sys.argv[2], sep="\\t", index_col=0)
logs = np.log(table + 0.65)
scores = model.predict_proba(logs.sub(logs.mean(axis=1), axis=0)[columns].to_numpy())[:, 1]
pd.Series(scores, table.index).to_csv("predictions.tsv", sep="\\t")
"""


def centred_logs(table: pd.DataFrame) -> pd.DataFrame:
    logs = np.log(table + 0.65)
    return logs.sub(logs.mean(axis=1), axis=0)


def plain_figures(y: np.ndarray, scores: np.ndarray, effects: pd.Series, x: np.ndarray) -> None:
    """The report's seven figures as they are usually drawn: with no intervals, and no page."""
    false, true, cuts = (values[1:] for values in roc_curve(y, scores))
    benefit = true * y.mean() - false * (1 - y.mean()) * cuts / (1.001 - cuts)
    drawings = (
        lambda axes: RocCurveDisplay.from_predictions(y, scores, ax=axes),
        lambda axes: CalibrationDisplay.from_predictions(y, scores, ax=axes),
        lambda axes: axes.plot(cuts, true, cuts, 1 - false),
        lambda axes: axes.plot(cuts, benefit),
        lambda axes: axes.hist([scores[y], scores[~y]], bins=20, histtype="stepfilled"),
        lambda axes: axes.barh(effects.index[:40], effects.iloc[:40]),
        lambda axes: axes.scatter(*PCA(2).fit_transform(x).T, c=y),
    )
    for draw in drawings:
        figure, axes = plt.subplots(layout="constrained")
        draw(axes)
        figure.savefig(io.StringIO(), format="svg")
        plt.close(figure)


def main() -> None:
    given = parser(__doc__).parse_args()
    if given.device == "gpu":  # both jobs run on the host
        return
    plt.switch_backend("svg")
    half = SAMPLES[given.size] // 2
    old, new = (simulate(half, SAMPLES[given.size] - half, 2743, 2, cohort=k) for k in (0, 1))
    result = oncokit.signature(
        old.species, metadata=old.metadata, label="diagnosis", case="cancer", cv=5,
        bootstraps=100, device="cpu",
    )  # fmt: skip
    y = (result.predictions["label"] == "cancer").to_numpy()
    scores = result.predictions["probability"].to_numpy()
    effects = result.signature.set_index("feature")["coefficient"]
    x = centred_logs(old.species)[effects.index].to_numpy()
    ours = best(lambda: replace(result).files(), 5)
    theirs = best(lambda: plain_figures(y, scores, effects, x[:, :100]), 5)
    job = f"A report of {len(result.figures)} figures on {len(y):,} samples"
    row(job, ours, "pyplot and scikit-learn's displays", theirs)

    model, shape = LogisticRegression().fit(x, y), f"{len(y):,} × {new.species.shape[1]:,}"
    ours = best(lambda: oncokit.predict(result, new.species), 5)
    theirs = best(lambda: model.predict_proba(centred_logs(new.species)[effects.index].values), 5)
    row(f"predict, {shape}: Python", ours, "pandas and scikit-learn, with no checks", theirs)
    with tempfile.TemporaryDirectory() as folder:
        own, other, table = (Path(folder, name) for name in ("own", "other", "new.tsv"))
        result.model.save(own)
        joblib.dump((model, list(effects.index)), other)
        new.species.to_csv(table, sep="\t")
        ours = command("predict", own, table, repeats=3)
        theirs = program(sys.executable, "-c", PREDICT, other, table, repeats=3)
    row("the same: command", ours, "the same as a script, with no report", theirs)


if __name__ == "__main__":
    main()

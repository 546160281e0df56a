"""Simulated treatments and outcomes, on top of the simulated pan-cancer cohort."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from oncokit.assays.mirna.simulate import SimulatedCohort, simulate
from oncokit.assays.mirna.treatment.training import prognosis
from oncokit.io.runfolder import open_folder
from oncokit.io.write import delimited
from oncokit.report.result import Result

CANCERS = ("ESCA", "STAD", "LUSC", "OV", "LGG")
COLUMNS: dict[str, Any] = {
    "label": "outcome",
    "case": "remission",
    "cancer": "cancer_type",
    "treatment": "treatment",
    "clinical": ["age", "sex", "stage"],
}
# Each regimen's effect on the log odds of remission, all invented, and the ways it gets typed.
REGIMENS = (
    (-0.8, "radiation", "Radiotherapy"),
    (-0.3, "chemotherapy, cisplatin", "Chemotherapy, Cisplatinum"),
    (0.2, "chemotherapy, cisplatin; radiation", "radiation; chemotherapy, cisplatin"),
    (0.9, "chemotherapy, carboplatin; chemotherapy, paclitaxel", "carboplatin + Taxol"),
    (0.0, "chemotherapy, gemcitabine", "chemotherapy, gemcitibine"),
    (0.5, "chemotherapy, fluorouracil; radiation", "5-FU; radiation"),
)


def treated(
    per_class: int = 100,
    mirnas: int = 400,
    *,
    cancers: Sequence[str] = CANCERS,
    treatment: float = 1.0,
    biology: float = 1.0,
    seed: int = 0,
    cohort: int = 0,
) -> SimulatedCohort:
    """Tumours with `age`, `sex`, `stage`, `treatment` and `outcome`; each cancer has four regimens.

    `treatment` scales the regimens' effects, and `biology` that of a signature in the miRNAs.
    """
    whole = simulate(per_class, mirnas, cancers=cancers, seed=seed, cohort=cohort)
    metadata = whole.metadata[whole.metadata["tissue"] == "tumor"]
    people, count = np.random.default_rng([seed, 4, cohort]), len(metadata)
    kinds = pd.Index(cancers).get_indexer(metadata["cancer_type"])
    risk, stage = people.normal(size=count), people.integers(4, size=count)
    age = people.normal(62, 10, count).clip(25, 90).round()
    given = (kinds + people.integers(4, size=count)) % len(REGIMENS)
    logit = 0.8 + np.cos(2 * kinds) - 1.3 * biology * risk - 0.4 * (stage - 1.5) - (age - 62) / 40
    logit += treatment * np.array([effect for effect, *_ in REGIMENS])[given]
    signature = np.resize([0.7, 0, 0, -0.7, 0, 0, 0], mirnas)
    counts = (whole.counts.loc[metadata.index] * np.exp(np.outer(risk, signature))).round()
    columns = {
        "age": age.astype(int),
        "sex": people.choice(["female", "male"], count),
        "stage": np.array(["I", "II", "III", "IV"])[stage],
        "treatment": [REGIMENS[index][1 + (people.random() < 0.2)] for index in given],
        "outcome": np.where(people.random(count) < expit(logit), "remission", "tumour"),
    }
    return SimulatedCohort(counts, metadata.assign(**columns))


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Also writes a later cohort, for `recommend` and `predict`."""
    files = {}
    for prefix, each in (("", treated(seed=seed)), ("new-", treated(20, seed=seed, cohort=2))):
        files[f"input/{prefix}counts.tsv"] = delimited(each.counts.astype("Int64").reset_index())
        files[f"input/{prefix}metadata.tsv"] = delimited(each.metadata.reset_index())
    with open_folder(out, force=force) as folder:
        folder.write_inputs(files)
    return prognosis(
        out / "input/counts.tsv", metadata=out / "input/metadata.tsv", **COLUMNS,
        cv="5x2", seed=seed, out=out, force=force, **options,
    )  # fmt: skip

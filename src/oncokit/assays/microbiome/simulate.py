"""A simulated saliva cohort, for the demo, the benchmarks and the tests."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.microbiome.profiles import proportions
from oncokit.assays.microbiome.training import signature
from oncokit.io.runfolder import open_folder
from oncokit.io.table import compressed
from oncokit.io.write import delimited
from oncokit.learn.forest import forest_contributions, grow_forest, predict_forest
from oncokit.learn.lasso import fit_lasso
from oncokit.learn.logistic import fit_logistic
from oncokit.report.result import Result
from oncokit.stats.ordination import bray_curtis

_THEMES = ("Inflammation", "Sulfide production", "Nitrate use", "Sugar transport", "Cell growth")


@dataclass(frozen=True, eq=False)
class SimulatedCohort:
    """Frames indexed by sample. `effects` is each planted feature's log fold change in cases."""

    species: pd.DataFrame
    functions: pd.DataFrame
    metadata: pd.DataFrame
    effects: pd.Series


def simulate(
    cases: int = 58,
    controls: int = 59,
    species: int = 1587,
    functions: int = 4932,
    *,
    effect: float = 0.62,
    seed: int = 0,
    cohort: int = 0,
) -> SimulatedCohort:
    """Sparse, correlated read counts; by default, of the paper's size.

    `seed` fixes the population and `cohort` the people drawn from it. One feature in twenty
    differs in cases, by about `effect` on the log scale.
    """
    population, people = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, cohort])
    sick = people.permutation(np.arange(cases + controls) < cases)
    samples = pd.Index(
        [f"{chr(65 + cohort % 26)}{i + 1:03}" for i in range(len(sick))], name="sample"
    )
    # Shared factors of falling strength stand for diet, hygiene and the like.
    factors = people.normal(size=(len(sick), 20)) * 0.6 / np.sqrt(np.arange(1, 21))
    severity = sick * people.gamma(4, 0.25, len(sick))
    frames, effects = [], []
    for width, pattern, spread in ((species, "Species_{:04}", 2.4), (functions, "K{:05}", 2.0)):
        names = [pattern.format(j + 1) for j in range(width)]
        shift = effect * population.choice([-1.0, 1.0], width) * (np.arange(width) % 20 == 0)
        level = population.normal(0, spread, width) + factors @ population.normal(size=(20, width))
        level += severity[:, None] * shift + people.normal(0, 1.2, level.shape)
        shares = np.exp(level) / np.exp(level).sum(axis=1, keepdims=True)
        depth = width * 40 * people.lognormal(0, 0.3, (len(sick), 1))
        frames.append(pd.DataFrame(people.poisson(depth * shares), samples, names))
        effects.append(pd.Series(shift, names)[shift != 0])
    stages = people.choice(
        ["Premalignant", "I", "II", "III", "IV"], len(sick), p=[0.2, 0.25, 0.25, 0.1, 0.2]
    )
    metadata = {
        "diagnosis": np.where(sick, "cancer", "control"),
        "stage": np.where(sick, stages, ""),
        "sex": people.choice(["female", "male"], len(sick)),
        "smoking": people.choice(["never", "former", "current"], len(sick)),
    }
    return SimulatedCohort(
        frames[0], frames[1], pd.DataFrame(metadata, samples), pd.concat(effects)
    )


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Also writes a second cohort from the same population, to try `predict` on."""
    cohort, later = simulate(seed=seed), simulate(20, 20, seed=seed, cohort=1)
    names = [*cohort.species, *cohort.functions]
    categories = {"feature": names, "category": np.resize(np.repeat(_THEMES, 20), len(names))}
    files = {"input/categories.tsv": delimited(pd.DataFrame(categories))}
    for prefix, each in (("input/", cohort), ("input/new-", later)):
        # One table each way round, since both are read.
        files[f"{prefix}species.tsv"] = delimited(
            each.species.T.rename_axis("species").reset_index()
        )
        files[f"{prefix}functions.tsv"] = delimited(each.functions.reset_index())
        files[f"{prefix}metadata.tsv"] = delimited(each.metadata.reset_index())
    with open_folder(out, force=force) as folder:
        folder.write_inputs(files)
    return signature(
        [out / "input/species.tsv", out / "input/functions.tsv"],
        metadata=out / "input/metadata.tsv",
        label="diagnosis",
        case="cancer",
        strata=["stage", "sex", "smoking"],
        annotations=out / "input/categories.tsv",
        seed=seed,
        out=out,
        force=force,
        **options,
    )


def exercise() -> None:
    """Launch each of this assay's kernels on the CPU, in every precision, on tiny inputs."""
    cohort = simulate(34, 36, 60, 40, effect=2)
    signature(
        [cohort.species, cohort.functions], metadata=cohort.metadata, label="diagnosis",
        case="cancer", cv=2, bootstraps=12, device="cpu", threads=1,
    )  # fmt: skip
    y = (cohort.metadata["diagnosis"] == "cancer").to_numpy()
    x = np.log1p(cohort.species.to_numpy()[:, :5])
    fit_logistic(x, y)
    fit_lasso((x - x.mean(axis=0)).T[None], 2.0 * y[None, None] - 1, np.array([[4.0, 1.0]]))
    x = cohort.species.to_numpy(float)
    forest = grow_forest(x, y, seed=0, engine="batched", trees=3)
    predict_forest(forest, x)
    forest_contributions(forest, x, x[::-1])
    bray_curtis(proportions(compressed(x)))

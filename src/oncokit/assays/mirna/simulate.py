"""A simulated pan-cancer cohort, for the demo, the benchmarks and the tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.names import parse
from oncokit.assays.mirna.tree import choose_tree
from oncokit.io.runfolder import open_folder
from oncokit.io.write import delimited
from oncokit.report.result import Result

CANCERS = ("ESCA", "STAD", "LIHC", "LUSC", "THCA", "KICH", "KIRP", "OV", "DLBC", "LGG", "SKCM")
UNSEEN = "KIRC"  # in the demo's later cohorts only
_EFFECTS = (0.7, 0.7, 1.0, 0.8)  # at each level of the tree, in natural log units
_FACTORS = 12


@dataclass(frozen=True, eq=False)
class SimulatedCohort:
    """Frames indexed by sample. The metadata has `cancer_type`, `tissue` and `patient`."""

    counts: pd.DataFrame
    metadata: pd.DataFrame


def simulate(
    per_class: int = 40,
    mirnas: int = 400,
    *,
    cancers: Sequence[str] = CANCERS,
    effect: float = 1.0,
    subtypes: float = 0.0,
    seed: int = 0,
    cohort: int = 0,
) -> SimulatedCohort:
    """Read counts of tumours, whose likeness follows TCGA's tree; one patient in eight also gives
    normal tissue.

    `seed` fixes the population and `cohort` the people drawn from it. Every fiftieth miRNA is
    unmeasured in the second cancer, and a few other cells are unmeasured at random. `subtypes` is
    how far each cancer's two subtypes lie apart; with none, straight lines part the cancers best.
    """
    population, people = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1, cohort])
    tree, _ = choose_tree("tcga", cancers)

    def shift(node: str, size: float) -> np.ndarray:
        own = np.random.default_rng([seed, 2, *node.encode()])
        return effect * size * own.normal(size=mirnas) * (own.random(mirnas) < 0.25)

    paths = [tree.lineage(cancer) for cancer in cancers]
    shifts = np.array(
        [[*map(shift, path, _EFFECTS)] for path in paths]
    )  # (cancers, levels, miRNAs)
    tumours = np.repeat(np.arange(len(cancers)), per_class)
    patients = np.concatenate([np.arange(len(tumours)), np.arange(0, len(tumours), 8)])
    kinds, normal = tumours[patients], np.arange(len(patients)) >= len(tumours)
    purity = people.beta(5, 2, (len(kinds), 1)) * ~normal[:, None]
    level = population.normal(0, 2.8, mirnas) + shifts[:, :-1].sum(axis=1)[kinds]
    level += purity * (shifts[kinds, -1] + shift("tumour", 0.9))
    level += people.normal(0, 0.15, (len(kinds), _FACTORS)) @ population.normal(
        size=(_FACTORS, mirnas)
    )
    sides = np.random.default_rng([seed, 5, cohort]).choice([-1, 1], (len(kinds), 1))
    level += sides * purity * np.array([shift(f"{c} subtype", subtypes) for c in cancers])[kinds]
    shares = np.exp(level + people.normal(0, 0.65, level.shape))
    depth = 1e6 * people.lognormal(0, 0.4, (len(kinds), 1))
    counts = people.poisson(depth * shares / shares.sum(axis=1, keepdims=True)).astype(float)
    counts[np.ix_(kinds == 1, np.arange(mirnas) % 50 == 49)] = np.nan
    counts[(people.random(counts.shape) < 0.002) & (shares < np.median(shares) * 20)] = np.nan
    ids = [f"{chr(65 + cohort % 26)}{patient + 1:04}" for patient in patients]
    samples = pd.Index(
        [f"{p}-{'TN'[n]}" for p, n in zip(ids, normal.tolist(), strict=True)], name="sample"
    )
    metadata = {
        "cancer_type": np.array(cancers)[kinds],
        "tissue": np.where(normal, "normal", "tumor"),
        "patient": ids,
    }
    # Of each ten, the last two are loci of one mature miRNA.
    names = [
        f"hsa-mir-{j + 1}" if j % 10 < 8 else f"hsa-mir-{j | 1}-{j % 2 + 1}" for j in range(mirnas)
    ]
    return SimulatedCohort(pd.DataFrame(counts, samples, names), pd.DataFrame(metadata, samples))


def as_array(counts: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """What a microarray would show: a sixth of the miRNAs absent, the rest under mature names, on a
    compressed log scale with a bias for each probe."""
    generator = np.random.default_rng([seed, 3])
    mature = [f"hsa-{parse(name).stem.replace('mir', 'miR')}-5p" for name in counts.columns]
    summed = counts.T.groupby(mature, sort=False).sum(min_count=1).T
    logs = np.log2(1e6 * summed.div(summed.sum(axis=1), axis=0) + 1)
    bias, noise = generator.normal(0, 0.4, logs.shape[1]), generator.normal(0, 0.2, logs.shape)
    signal = 4 + 0.7 * (logs + bias + noise) + generator.normal(0, 0.5, (len(logs), 1))
    return signal.loc[:, generator.random(logs.shape[1]) > 1 / 6].round(3)


def demo(*, out: Path, seed: int = 0, force: bool = False, **options: Any) -> Result:
    """Also writes a later cohort with one more cancer, as counts and as an array, for `predict`."""
    cohort = simulate(subtypes=2, seed=seed)
    later = simulate(8, cancers=(*CANCERS, UNSEEN), subtypes=2, seed=seed, cohort=1)
    array = as_array(later.counts, seed=seed).T.rename_axis("mirna")
    files = {"input/new-array.tsv": delimited(array.reset_index())}
    for prefix, each in (("input/", cohort), ("input/new-", later)):
        files[f"{prefix}counts.tsv"] = delimited(each.counts.astype("Int64").reset_index())
        files[f"{prefix}metadata.tsv"] = delimited(each.metadata.reset_index())
    with open_folder(out, force=force) as folder:
        folder.write_inputs(files)
    return diagnose(
        out / "input/counts.tsv", metadata=out / "input/metadata.tsv", label="cancer_type",
        normal="tissue=normal", cv="5x2", seed=seed, out=out, force=force, **options,
    )  # fmt: skip


def exercise() -> None:
    """Launch each kernel of the diagnosis on the CPU, on a tiny cohort."""
    from oncokit.learn import cfs
    from oncokit.learn.imputation import Donors
    from oncokit.learn.svm import Grid, fit_svm

    generator = np.random.default_rng(0)
    labels = np.arange(138) % 3
    x = (generator.normal(size=(138, 40)) + labels[:, None] * 0.7).astype(np.float32)
    fit_svm(x, labels, [], grid=Grid([1.0], [1.0]))
    cfs.symmetrical_uncertainty(x[:, :6], labels)
    x[generator.random(x.shape) < 0.1] = np.nan
    Donors(x).fill(x[:9])

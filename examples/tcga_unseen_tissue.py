"""How often a diagnosis model withholds its call from a cancer that it never saw.

Each TCGA project is left out in turn, with a fifth of the other patients. Both are then scored.

    python tcga_unseen_tissue.py mirna_read_counts.tsv.gz samples.tsv
"""

import argparse
from collections.abc import Iterator, Sequence

import pandas as pd

import oncokit

CONFIDENT = 0.9


def rates(counts: pd.DataFrame, samples: pd.DataFrame, projects: Sequence[str]) -> pd.DataFrame:
    """Shares of the samples of each kind. `far` were withheld for their distance alone."""
    calls = pd.concat(_calls(counts, samples, projects))
    calls["confident"] = (calls["probability"] > CONFIDENT) & (calls["predicted"] != calls["truth"])
    return calls.groupby(["kind", "project"]).agg(
        samples=("truth", "size"),
        far=("outlier", "mean"),
        withheld=("unlike_training", "mean"),
        confidently_wrong=("confident", "mean"),
    )


def _calls(
    counts: pd.DataFrame, samples: pd.DataFrame, projects: Sequence[str]
) -> Iterator[pd.DataFrame]:
    samples = samples.loc[counts.index]
    truth = samples["cancer_type"].where(samples["tissue"] != "normal", "Normal")
    fifths = pd.factorize(samples["patient"])[0] % 5
    for index, project in enumerate(projects):
        unseen = samples["cancer_type"] == project
        held = unseen | (fifths == index % 5)
        model = oncokit.mirna.diagnose(
            counts[~held], metadata=samples, label="cancer_type", normal="tissue=normal",
            tree="none", cv=2,
        )  # fmt: skip
        calls = oncokit.predict(model, counts[held]).predictions.set_index("sample")
        kind = ("unseen " + samples["tissue"]).where(unseen, "known")
        yield calls.assign(project=project, kind=kind, truth=truth)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("counts")
    options.add_argument("samples")
    given = options.parse_args()
    counts, samples = (pd.read_csv(p, sep="\t", index_col=0) for p in (given.counts, given.samples))
    found = rates(counts, samples, sorted(set(samples["cancer_type"])))
    print(found.round(3).to_string())
    print("\nMeans over projects:", found.groupby("kind").mean().round(3), sep="\n")


if __name__ == "__main__":
    main()

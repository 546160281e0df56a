"""The page's example file, and the models of `oncokit serve --demo`."""

import numpy as np
import pandas as pd

from oncokit.assays.mirna.diagnosis import diagnose
from oncokit.assays.mirna.simulate import CANCERS
from oncokit.assays.mirna.treatment import prognosis
from oncokit.assays.mirna.treatment.simulate import COLUMNS, treated
from oncokit.io.model import Model
from oncokit.io.write import delimited
from oncokit.report.result import model_of
from oncokit.web.consultant import Consultant


def example_file(consultant: Consultant) -> bytes:
    """The mean profile of a common cancer, as a CSV. No training patient's own is given out."""
    diagnoser, prognoser = consultant.diagnoser, consultant.prognoser
    logs: dict[str, float] = {}
    if prognoser:
        logs |= zip(prognoser.features, prognoser.preparation.mean, strict=True)
    if diagnoser:
        labels = diagnoser.model.arrays["labels"]
        ranked = [bool(prognoser and prognoser.find_cancer(c)) for c in diagnoser.model.classes]
        _, _, chosen = max(
            (ranked[kind] and size >= 5, size, kind)
            for kind, size in enumerate(np.bincount(labels))
        )
        mean = diagnoser.preparation.profiles[labels == chosen].mean(axis=0)
        logs |= zip(diagnoser.features, mean, strict=True)
    counts = np.rint(5 * (np.exp2(list(logs.values())) - 1)).astype(int)  # 5 million reads
    return delimited(pd.DataFrame({"miRNA": list(logs), "count": counts}), ",")


def demo_models(per_class: int = 50, mirnas: int = 400) -> list[Model]:
    """A diagnosis and a prognosis model of one simulated cohort."""
    cohort = treated(per_class, mirnas, cancers=CANCERS)
    both = {"metadata": cohort.metadata, "cv": 2, "device": "cpu"}
    return [
        model_of(diagnose(cohort.counts, label="cancer_type", **both)),
        model_of(prognosis(cohort.counts, **COLUMNS, **both)),
    ]

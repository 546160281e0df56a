"""What retraining needs of each kind of model: to label a contribution, and to refit with some."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oncokit.assays.mirna import retraining as diagnosis
from oncokit.assays.mirna.scoring import Diagnoser
from oncokit.assays.mirna.treatment import scoring as prognosis
from oncokit.assays.mirna.tree import key_of
from oncokit.io.model import Model
from oncokit.io.table import Table
from oncokit.web.store import Sample, task_of


@dataclass(frozen=True, eq=False)
class Guess:
    """`profile` is the standardised miRNA values, and `row` all that the SVM sees."""

    profile: np.ndarray
    row: np.ndarray
    probabilities: np.ndarray
    outlier: bool


class DiagnosisLearner:
    metrics = ("accuracy", "balanced_accuracy")

    def __init__(self, model: Model) -> None:
        self.model, self.scorer = model, Diagnoser(model)

    def profiles(self, table: Table) -> np.ndarray:
        return self.scorer.score(table).x

    def guess(self, sample: Sample) -> Guess | None:
        """None where the uploader named another cancer than the model does."""
        found = self.scorer.score(sample.table())
        finest = found.probabilities[self.scorer.levels[-1]][0]
        if sample.cancer and key_of(sample.cancer) != key_of(self.model.classes[finest.argmax()]):
            return None
        return Guess(found.x[0], found.x[0], finest, bool(found.unlike[0]))

    def refit(self, guesses: Sequence[Guess]) -> Model:
        return diagnosis.retrained(self.model, *_labelled(guesses))


class PrognosisLearner:
    metrics = ("auc", "brier")

    def __init__(self, model: Model) -> None:
        self.model, self.scorer = model, prognosis.Prognoser(model)

    def profiles(self, table: Table) -> np.ndarray:
        return self.scorer.read(table).x

    def guess(self, sample: Sample) -> Guess | None:
        """None unless the sample names a regimen that training saw for its cancer."""
        scorer, cancer = self.scorer, self.scorer.find_cancer(sample.cancer)
        regimen = self.model.details["joins"].get(sample.treatment, sample.treatment)
        if not cancer or regimen not in scorer.regimens[cancer]:
            return None
        profiles = self.profiles(sample.table())
        fields = [field.encode(sample.clinical.get(field.name)) for field in scorer.fields]
        rows = scorer.rows(profiles, np.concatenate([[], *fields])[None], [cancer], [regimen])
        outlier = bool(scorer.outliers(profiles)[0])
        return Guess(profiles[0], rows[0], scorer.probabilities(rows)[0], outlier)

    def refit(self, guesses: Sequence[Guess]) -> Model:
        return prognosis.retrained(self.model, *_labelled(guesses))


Learner = DiagnosisLearner | PrognosisLearner


def learner_for(model: Model) -> Learner:
    return (PrognosisLearner if task_of(model) == "prognosis" else DiagnosisLearner)(model)


def _labelled(guesses: Sequence[Guess]) -> tuple[np.ndarray, np.ndarray]:
    rows = np.stack([guess.row for guess in guesses])
    return rows, np.array([guess.probabilities.argmax() for guess in guesses])

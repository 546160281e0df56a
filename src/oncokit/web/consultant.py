"""One patient in, a diagnosis and three regimens out: the call behind the page and the API."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from oncokit.assays.mirna.names import spellings
from oncokit.assays.mirna.platforms import only_mirnas
from oncokit.assays.mirna.scoring import Diagnoser
from oncokit.assays.mirna.treatment.regimens import canonical
from oncokit.assays.mirna.treatment.scoring import Prognoser
from oncokit.errors import DataError, OncokitError, UsageError
from oncokit.io.cohort import TableInput, load_cohort
from oncokit.io.model import Model
from oncokit.io.spelling import listed, suggestion, with_gaps
from oncokit.io.table import Table
from oncokit.web import schemas
from oncokit.web.store import Sample, task_of

MOST_FEATURES = 40_000  # an array's probes for every species


class FieldError(DataError):
    """Bad input, with a message for each field at fault."""

    def __init__(self, errors: Mapping[str, str]) -> None:
        super().__init__(" ".join(errors.values()))
        self.errors = dict(errors)


@contextmanager
def blaming(field: str, errors: dict[str, str] | None = None) -> Iterator[None]:
    """Lay an expected error at a field's door: in `errors` if given, else by raising."""
    try:
        yield
    except OncokitError as error:
        if errors is None:
            raise FieldError({field: str(error)}) from error
        errors[field] = str(error)


class Consultant:
    """A diagnosis model, a prognosis model, or one of each. Threads may share it."""

    def __init__(self, *models: Model) -> None:
        given = {task_of(model): model for model in models}
        if not 0 < len(given) == len(models):
            raise UsageError("Give a diagnosis model, a prognosis model, or one of each.")
        self.diagnoser = Diagnoser(given["diagnosis"]) if "diagnosis" in given else None
        self.prognoser = Prognoser(given["prognosis"]) if "prognosis" in given else None
        self._names = [name for model in models for name in model.details["table"]]
        self.features = spellings(self._names)

    def read(self, source: TableInput) -> Table:
        """The one sample in a file, an upload or a frame."""
        with blaming("file"):
            try:
                (table,) = load_cohort(source, known_features=self.features).tables
            except UsageError as error:  # it asks for an option, and the page has none
                raise DataError(
                    "This is no miRNA profile that the models know. Send two columns, of miRNAs "
                    "and their counts, as in the example."
                ) from error
            if len(table.samples) > 1:
                raise DataError(
                    f"This file holds {len(table.samples):,} samples ({listed(table.samples, 2)}). "
                    "Send one at a time, or use `oncokit predict` for a cohort."
                )
        return table

    def consult(self, table: Table, details: schemas.Details) -> schemas.Answer:
        """`table` holds one sample."""
        clinical, cancer = self._checked(details)
        answer = schemas.Answer(diagnosis=None, ranking=None, warnings=[], notes=[])
        with blaming("file"):
            if len(table.features) > MOST_FEATURES:
                raise DataError(f"This sample lists over {MOST_FEATURES:,} miRNAs, the limit.")
            if self.diagnoser:
                answer.diagnosis = _diagnose(self.diagnoser, table, answer)
            if self.prognoser:
                answer.ranking = _rank(self.prognoser, table, clinical, cancer, answer)
        answer.warnings = list(dict.fromkeys(answer.warnings))
        answer.notes = list(dict.fromkeys(answer.notes))
        return answer

    def _checked(self, details: schemas.Details) -> tuple[np.ndarray, str | None]:
        """The clinical columns and the cancer. All faults are reported at once."""
        if not (prognoser := self.prognoser):
            return np.empty(0), None
        errors, columns, texts = {}, [np.empty(0)], _texts(details)
        names = [field.name for field in prognoser.fields]
        for name in list(texts.keys() - set(names))[:10]:
            errors[f"clinical.{name}"] = f"There is no field '{name}'. {suggestion(name, names)}"
        for field in prognoser.fields:
            with blaming(f"clinical.{field.name}", errors):
                columns.append(field.encode(texts.get(field.name)))
        cancer = prognoser.find_cancer(details.cancer)
        if not cancer and (details.cancer or not self.diagnoser):
            errors["cancer"] = f"Name the cancer: one of {listed(prognoser.regimens, 40)}."
        with blaming("treatment", errors):
            canonical(details.treatment or "")
        if errors:
            raise FieldError(errors)
        return np.concatenate(columns), cancer

    def contribution(
        self, table: Table, details: schemas.Details, answer: schemas.Answer
    ) -> Sample:
        """What an opt-in keeps: no file name, no sample id, and nothing that no model asked for."""
        table, _ = only_mirnas(table, self._names)
        values = [None if np.isnan(value) else value for value in table.dense()[0].tolist()]
        counts = dict(zip(table.features, values, strict=True))
        if not answer.ranking:
            return Sample(counts, {}, details.cancer or None)
        regimen = canonical(details.treatment or "") or None
        return Sample(counts, _texts(details), answer.ranking.cancer, regimen)


def _texts(details: schemas.Details) -> dict[str, str]:
    """The clinical values that are given, as text."""
    cells = ["" if value is None else str(value).strip() for value in details.clinical.values()]
    return {n: text for n, text in zip(details.clinical, with_gaps(cells), strict=True) if text}


def _diagnose(diagnoser: Diagnoser, table: Table, answer: schemas.Answer) -> schemas.Diagnosis:
    found = diagnoser.score(table)
    answer.warnings += found.warnings
    answer.notes += found.notes
    if found.unlike[0]:
        summary = "This sample is unlike anything in training, so no cancer is named."
        return schemas.Diagnosis(cancer=None, summary=summary, levels=[])
    levels = []
    for level in diagnoser.levels:
        (names,), (shares,) = found.likeliest(level)
        calls = [schemas.Call(name=n, probability=p) for n, p in zip(names, shares, strict=True)]
        levels.append(schemas.Level(name=level, likeliest=calls))
    cancer, probability = found.call(0)
    summary = f"The likeliest type is {cancer}."
    if cancer != levels[-1].likeliest[0].name:
        summary = f"The call is {cancer}, by the threshold that training set for its specificity."
    elif probability < 0.5:
        summary += " It is less likely than not, so read the coarser levels too."
    return schemas.Diagnosis(cancer=cancer, summary=summary, levels=levels)


def _rank(
    prognoser: Prognoser,
    table: Table,
    clinical: np.ndarray,
    stated: str | None,
    answer: schemas.Answer,
) -> schemas.Ranking:
    diagnosed = answer.diagnosis.cancer if answer.diagnosis else None
    cancer = stated or prognoser.find_cancer(diagnosed)
    if not cancer:
        why = f"training saw none for {diagnosed}" if diagnosed else "there is no diagnosis"
        return schemas.Ranking(cancer=None, summary=f"No regimens are ranked, as {why}.")
    if diagnosed and prognoser.find_cancer(diagnosed) != cancer:
        answer.warnings.append(f"Regimens are for {cancer}, but the profile suggests {diagnosed}.")
    profiles = prognoser.read(table)
    answer.warnings += profiles.warnings
    answer.notes += profiles.notes
    if prognoser.outliers(profiles.x)[0]:
        answer.warnings.append(
            "This profile lies far from those behind the regimens. Treat their figures as guesses."
        )
    (ranking,) = prognoser.rank(profiles.x, clinical[None], [cancer])
    return schemas.Ranking(
        cancer=cancer,
        summary=f"Among the regimens seen for {cancer}. {ranking.verdict}",
        caveat=prognoser.caveat,
        regimens=[schemas.Regimen(**vars(option)) for option in ranking.options],
    )

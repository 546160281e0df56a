"""A prognosis model at work: remission under a regimen, and a patient's regimens ranked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy.special import betaincinv, expit, stdtrit

from oncokit.assays.mirna.expression import Preparation
from oncokit.assays.mirna.platforms import Profiles, read_profiles
from oncokit.assays.mirna.treatment.clinical import Field
from oncokit.assays.mirna.treatment.procedure import Scaling, covariates, with_resamples
from oncokit.assays.mirna.treatment.regimens import DIMENSIONS, RegimenMap
from oncokit.assays.mirna.treatment.summary import gain
from oncokit.assays.mirna.tree import key_of
from oncokit.errors import UsageError
from oncokit.io.model import Model
from oncokit.io.table import Table
from oncokit.learn.oversampling import smote
from oncokit.learn.svm import Grid, fit_svm, kernel_probabilities
from oncokit.stats.estimate import TAIL, Estimate
from oncokit.validate.drift import drift
from oncokit.validate.provenance import fingerprint

TOP = 3
_BLOCK = 128  # patients whose kernel rows are held at once
OBSERVATIONAL = (
    "These are associations in observational data, not effects of treatment: who got which regimen "
    "depended on things that the model cannot see."
)


@dataclass(frozen=True)
class Option:
    """`patients` had this regimen for this cancer. `below_first`: by more than noise."""

    regimen: str
    probability: float
    low: float
    high: float
    patients: int
    below_first: bool


@dataclass(frozen=True)
class Ranking:
    options: Sequence[Option]

    @property
    def verdict(self) -> str:
        """Which of the options can be told apart."""
        apart = [option.below_first for option in self.options[1:]]
        if not apart:
            return "There is only one, so nothing is compared."
        if not any(apart):
            return f"The {'three' if len(apart) == 2 else 'two'} cannot be told apart."
        if all(apart):
            return "The first is ahead of the others by more than noise."
        return f"The first and the {'third' if apart[0] else 'second'} cannot be told apart."


class Prognoser:
    """Build it once for a model. `regimens` counts the patients of each cancer and regimen."""

    def __init__(self, model: Model) -> None:
        if model.details.get("task") != "prognosis":
            raise UsageError("This is not a prognosis model. `oncokit mirna prognosis` makes one.")
        self.model, arrays = model, model.arrays
        self.features: Sequence[str] = model.details["features"]
        self.fields = [Field(**field) for field in model.details["fields"]]
        self.regimens: Mapping[str, Mapping[str, int]] = model.details["regimens"]
        gained = gain("In cross-validation, knowing the regimen", Estimate(**model.details["gain"]))
        self.caveat = f"{OBSERVATIONAL} {gained}"
        self.preparation = Preparation.from_arrays(arrays)
        self.training = self.preparation.standardised(self.preparation.profiles)
        self._codes = {name: code for code, name in enumerate(self.regimens)}
        self._spellings = {key_of(name): name for name in self.regimens}
        self._scaling = Scaling(arrays["covariate_mean"], arrays["covariate_scale"])
        names = sorted(set(chain.from_iterable(self.regimens.values())))
        self._map = RegimenMap(names, arrays["map_offset"], arrays["map_axes"])
        # An RBF kernel is a product: one factor for the patient, and one for the regimen.
        rows, self._gamma = arrays["rows"].astype(np.float64), float(arrays["svm_gamma"])
        self._patients = np.ascontiguousarray(rows[:, :-DIMENSIONS])
        self._norms = (self._patients**2).sum(axis=1)
        mean, scale = self._scaling.mean[-DIMENSIONS:], self._scaling.scale[-DIMENSIONS:]
        places = ((self._map.place(names) - mean) * scale).astype(np.float32)
        self._factors = {
            name: np.exp(-self._gamma * ((rows[:, -DIMENSIONS:] - place) ** 2).sum(axis=1))
            for name, place in zip(names, places, strict=True)
        }
        self._duals = arrays["duals"].T.astype(np.float64)

    def find_cancer(self, text: str | None) -> str | None:
        """The model's spelling of a cancer, if it knows it."""
        return self._spellings.get(key_of(text)) if text else None

    def read(self, table: Table) -> Profiles:
        return read_profiles(self.model, self.preparation, table)

    def outliers(self, profiles: np.ndarray) -> np.ndarray:
        found = drift(self.model.arrays, profiles, fingerprint(profiles))
        return found.outliers if found else np.zeros(len(profiles), bool)

    def rows(
        self, profiles: np.ndarray, clinical: np.ndarray, cancers: Sequence[str],
        regimens: Sequence[str],
    ) -> np.ndarray:  # fmt: skip
        """What the SVM sees. Regimens are canonical, and cancers as the model spells them."""
        joins, codes = self.model.details["joins"], np.array([self._codes[c] for c in cancers])
        places = self._map.place([joins.get(name, name) for name in regimens])
        return self._scaling.rows(profiles, covariates(clinical, codes, len(self._codes), places))

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        return kernel_probabilities(self.model.arrays, rows)

    def rank(
        self, profiles: np.ndarray, clinical: np.ndarray, cancers: Sequence[str]
    ) -> list[Ranking]:
        """Each patient's best regimens, among those that training saw for the patient's cancer."""
        codes = np.array([self._codes[cancer] for cancer in cancers])
        columns = covariates(clinical, codes, len(self._codes), np.zeros((len(codes), DIMENSIONS)))
        rows = self._scaling.rows(profiles, columns)[:, :-DIMENSIONS].astype(np.float64)
        found: dict[int, Ranking] = {}
        for cancer in set(cancers):
            members = np.flatnonzero(codes == self._codes[cancer])
            for block in np.array_split(members, -(-len(members) // _BLOCK)):
                found |= zip(block.tolist(), self._ranked(rows[block], cancer), strict=True)
        return [found[index] for index in range(len(codes))]

    def _ranked(self, rows: np.ndarray, cancer: str) -> list[Ranking]:
        arrays, seen = self.model.arrays, self.regimens[cancer]
        likeness = (2 * self._gamma * rows) @ self._patients.T
        likeness -= self._gamma * self._norms
        likeness -= self._gamma * (rows * rows).sum(axis=1, keepdims=True)
        np.exp(likeness, out=likeness)
        factors = np.stack([self._factors[name] for name in seen])
        best = np.argsort(-likeness @ (factors * self._duals[:, 0]).T, stable=True)[:, :TOP]
        margins = np.stack([(likeness * factors[place]) @ self._duals for place in best.T], axis=1)
        logits = arrays["svm_slope"] * (margins + arrays["intercepts"])
        logits += np.diff(arrays["svm_offsets"])
        names, patients = np.array(list(seen), object)[best], np.array(list(seen.values()))[best]
        figures = _uncertainty(logits[..., 0], logits[..., 1:], patients, len(seen))
        columns = (column.tolist() for column in (names, *figures))
        return [Ranking(list(map(Option, *own))) for own in zip(*columns, strict=True)]


def _uncertainty(
    logits: np.ndarray, draws: np.ndarray, patients: np.ndarray, choices: int
) -> tuple[np.ndarray, ...]:
    """The columns of `Option`, as (samples, the best few of `choices` regimens).

    `draws` has resamples as a last axis. The model borrows from regimens that are spelled alike, so
    its resamples agree even on one that a single patient had. Uncertainty is therefore never less
    than those patients alone leave.
    """
    p, freedom = expit(logits), draws.shape[2] - 1
    reach = stdtrit(freedom, 1 - TAIL) * draws.std(axis=2, ddof=1)
    shape = patients * p + 0.5, patients * (1 - p) + 0.5
    low = np.minimum(expit(logits - reach), betaincinv(*shape, TAIL))
    high = np.maximum(expit(logits + reach), betaincinv(*shape, 1 - TAIL))
    first, behind, drawn = p[:, :1], patients[:, :1], expit(draws)
    pooled = (first * behind + p * patients) / (behind + patients)
    binomial = np.sqrt(pooled * (1 - pooled) * (1 / behind + 1 / patients))
    noise = np.maximum((drawn[:, :1] - drawn).std(axis=2, ddof=1), binomial)
    pairs = max(choices * (choices - 1) // 2, 1)  # the best were picked from all of them
    return p, low, high, patients, first - p > stdtrit(freedom, 1 - TAIL / pairs) * noise


def retrained(model: Model, rows: np.ndarray, labels: np.ndarray) -> Model:
    """The model refitted with more `Prognoser.rows`; preprocessing, C and calibration stay.

    The counts of patients behind each regimen stay too, since these outcomes were not observed.
    """
    arrays, groups = dict(model.arrays), model.arrays["row_groups"]
    training = smote(
        np.concatenate([arrays["rows"][: len(groups)], rows]),
        np.concatenate([arrays["row_labels"][: len(groups)], labels]),
        np.random.default_rng(len(groups)),
    )
    groups = np.concatenate([groups, groups.max() + 1 + np.arange(len(rows))])
    grid = Grid([float(arrays["svm_c"])], [float(arrays["svm_gamma"])], relative=False)
    svm = fit_svm(training.x, training.labels, [], classes=2, grid=grid)
    svm = replace(svm, slope=float(arrays["svm_slope"]), offsets=arrays["svm_offsets"])
    width = len(model.details["features"])
    prints = [arrays["training_fingerprints"], fingerprint(rows[:, :width] * width**0.5)]
    arrays["training_fingerprints"] = np.concatenate(prints)
    arrays |= with_resamples(svm, training, groups, len(groups), {})
    return replace(model, arrays=arrays).sealed()

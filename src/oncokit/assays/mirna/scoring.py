"""A diagnosis model, ready to score tables in memory."""

from dataclasses import dataclass

import numpy as np

from oncokit.assays.mirna.expression import Preparation
from oncokit.assays.mirna.novelty import Novelty
from oncokit.assays.mirna.platforms import read_profiles, within_cohort
from oncokit.errors import UsageError
from oncokit.io.model import Model
from oncokit.io.table import Table
from oncokit.learn.svm import kernel_probabilities
from oncokit.validate.drift import drift
from oncokit.validate.provenance import fingerprint


@dataclass(frozen=True, eq=False)
class Diagnoses:
    """probabilities: (samples, classes) for each level. x: the standardised profiles.

    `calls` index the finest classes: the likeliest, or of two, the one that the model's threshold
    picks. `novelty` is 1 at the limit of what counts as like the training set.
    """

    classes: dict[str, tuple[str, ...]]
    probabilities: dict[str, np.ndarray]
    calls: np.ndarray
    novelty: np.ndarray
    x: np.ndarray
    residuals: np.ndarray
    fingerprints: np.ndarray
    found: int  # of the miRNAs that the SVMs read
    notes: list[str]
    warnings: list[str]

    @property
    def unlike(self) -> np.ndarray:
        """The samples for which no cancer should be named."""
        return self.novelty > 1

    def call(self, sample: int) -> tuple[str, float]:
        """A sample's finest class, and its probability."""
        level, index = list(self.classes)[-1], self.calls[sample]
        return self.classes[level][index], float(self.probabilities[level][sample, index])

    def likeliest(self, level: str) -> tuple[np.ndarray, np.ndarray]:
        """(samples, 3 or fewer): a level's most probable classes, and their probabilities."""
        shares = self.probabilities[level]
        best = np.argsort(-shares, kind="stable")[:, :3]
        return np.array(self.classes[level], object)[best], np.take_along_axis(shares, best, axis=1)


class Diagnoser:
    """Build it once for a model; threads may share it. `levels` go from coarse to fine."""

    def __init__(self, model: Model) -> None:
        if model.details.get("task") != "diagnosis":
            raise UsageError("This is not a diagnosis model. `oncokit mirna diagnose` makes one.")
        self.model, arrays = model, model.arrays
        self.features: list[str] = model.details["features"]
        self.classes = {level: tuple(nodes) for level, nodes in model.details["levels"]}
        self.levels = list(self.classes)
        self.preparation, self.panel = Preparation.from_arrays(arrays), arrays["panel"]
        self.training = self.preparation.standardised(self.preparation.profiles)
        precise = self.training.astype(np.float64)
        self._novelty = Novelty(arrays, precise)
        self.svms = {}
        for index, level in enumerate(self.levels):
            prefix = f"level{index}_"
            own = {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}
            vectors = precise[own["svm_support"]].take(self.panel, axis=1)
            self.svms[level] = own | {"svm_vectors": vectors}

    def score(
        self, table: Table, *, scale: str | None = None, absent: str = "unmeasured",
        standardise: str = "training",
    ) -> Diagnoses:  # fmt: skip
        """The options are those of `oncokit predict`."""
        if standardise not in ("training", "cohort"):
            raise UsageError(f"--standardise is 'training' or 'cohort', not '{standardise}'.")
        profiles = read_profiles(
            self.model, self.preparation, table, scale, absent=absent, used=self.panel
        )
        x, warnings, ranked = profiles.x, list(profiles.warnings), profiles.ranked
        if standardise == "cohort":
            x, ranked = within_cohort(profiles, self.preparation), np.ones_like(ranked)
            warnings.append(
                "--standardise cohort is the paper's protocol: each score depends on the rest of "
                "the cohort. It holds only for a mix of cancers like the training set's."
            )
        panel = x.take(self.panel, axis=1)
        probabilities = {
            level: kernel_probabilities(svm, panel) for level, svm in self.svms.items()
        }
        finest, cut = probabilities[self.levels[-1]], self.model.details.get("threshold")
        calls = finest.argmax(axis=1) if cut is None else (finest[:, 1] > cut).astype(np.int64)
        residuals = self._novelty.nearest.residuals(x, profiles.measured)
        prints = fingerprint(profiles.x)
        return Diagnoses(
            self.classes, probabilities, calls,
            self._novelty.of(x, drift(self.model.arrays, residuals, prints), ranked),
            x, residuals, prints, int(profiles.measured[:, self.panel].any(axis=0).sum()),
            profiles.notes, warnings,
        )  # fmt: skip

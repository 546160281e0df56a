"""What a training run found, as the tables that its report and its files share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from oncokit.assays.ftir.dataset import Dataset
from oncokit.assays.ftir.metrics import all_pairs
from oncokit.assays.ftir.procedure import TOP
from oncokit.compute.site import Arrays
from oncokit.stats.agreement import confusion
from oncokit.stats.estimate import Estimate
from oncokit.validate.loop import scatter
from oncokit.validate.study import Evaluation, Study


@dataclass(frozen=True, eq=False)
class Findings:
    """`evaluation` covers the `validated` classes. pooled: (1, spectra), that protocol's calls."""

    data: Dataset
    study: Study
    evaluation: Evaluation
    validated: np.ndarray
    final: Arrays
    pooled: np.ndarray | None

    @property
    def not_validated(self) -> list[str]:
        return [self.study.classes[k] for k in np.flatnonzero(~self.validated)]

    @cached_property
    def pairs(self) -> np.ndarray:
        return all_pairs(len(self.data.wavenumbers))

    def _rates(self, calls: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sensitivities and specificities. calls: (repeats, spectra of classes `among`)."""
        labels = self.study.design.labels
        counts = confusion(labels[among[labels]], calls, len(among)).mean(axis=0)
        sizes, right = np.where(among, counts.sum(axis=1), np.nan), counts.diagonal()
        return right / sizes, 1 - (counts.sum(axis=0) - right) / (counts.sum() - sizes)

    @cached_property
    def tissues(self) -> pd.DataFrame:
        """Each class under our protocol, under the paper's, and by PCA-LDA."""
        design, classes = self.study.design, self.study.classes
        stacked = np.concatenate([fold["yardstick"] for fold in self.evaluation.summaries])
        yardstick = scatter(design, stacked[:, None])[..., 0].astype(int)
        rates = {
            "": self._rates(self.evaluation.predictions.predicted, self.validated),
            "pca_lda_": self._rates(yardstick[:, self.validated[design.labels]], self.validated),
        }
        if self.pooled is not None:
            rates["pooled_"] = self._rates(self.pooled, np.ones(len(classes), bool))
        frame = pd.DataFrame({"tissue": classes, "spectra": np.bincount(design.labels)})
        if self.study.group:
            frame["groups"] = design.groups_per_class
        frame["validated"] = self.validated
        for prefix, (sensitivity, specificity) in rates.items():
            frame[f"{prefix}sensitivity"], frame[f"{prefix}specificity"] = sensitivity, specificity
        return frame

    @property
    def comparisons(self) -> dict[str, Estimate]:
        """Balanced accuracies over the validated classes."""
        means = self.tissues[self.validated].filter(like="_sensitivity").mean()
        return {
            name.replace("sensitivity", "balanced_accuracy"): Estimate(float(value))
            for name, value in means.items()
        }

    @cached_property
    def leading(self) -> np.ndarray:
        """(classes, TOP, 2): the best metrics' bands, the way up in which the class is higher."""
        pairs = self.pairs[self.final["leaders"][:, :TOP]]
        for k, own in enumerate(pairs):
            ratios = np.log(self.data.spectra[own[:, 0]] / self.data.spectra[own[:, 1]])
            inside = self.study.design.labels == k
            lower = ratios[:, inside].mean(axis=1) < ratios[:, ~inside].mean(axis=1)
            own[lower] = own[lower, ::-1]
        return pairs

    def _metrics(self, positions: np.ndarray, bands: np.ndarray) -> pd.DataFrame:
        classes, count = positions.shape
        top, bottom = self.data.wavenumbers[bands.reshape(-1, 2)].T
        digits = int(np.diff(self.data.wavenumbers).min() < 1)
        return pd.DataFrame(
            {
                "tissue": np.repeat(self.study.classes, count),
                "rank": np.tile(np.arange(count) + 1, classes),
                "metric": [
                    f"{a:.{digits}f}/{b:.{digits}f}" for a, b in zip(top, bottom, strict=True)
                ],
                "numerator": top.round(3),
                "denominator": bottom.round(3),
                "auc": np.take_along_axis(self.final["auc"], positions, axis=1).ravel(),
            }
        )

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        leaders = self.final["leaders"][:, :TOP]
        folds = np.stack([fold["leaders"] for fold in self.evaluation.summaries])
        shares = (folds[:, :, None] == leaders[..., None]).any(axis=3).mean(axis=0)
        metrics = self._metrics(leaders, self.leading).assign(fold_share=shares.ravel())
        uses = metrics.melt("tissue", ["numerator", "denominator"], value_name="wavenumber")
        members = self._metrics(self.final["seats"], self.final["pairs"])
        predictions = self.evaluation.predictions.to_frame()
        return {
            "predictions": predictions.round({"probability": 6}),
            "metrics": metrics,
            "tissues": self.tissues,
            "importance": uses.groupby(["tissue", "wavenumber"]).size().reset_index(name="metrics"),
            "committees": members.assign(weight=self.final["weights"].ravel()),
        }

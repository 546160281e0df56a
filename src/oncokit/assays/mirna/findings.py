"""What a cross-validated diagnosis found, as metrics, tables and sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from oncokit.assays.mirna.baselines import RADIAL
from oncokit.assays.mirna.levels import class_table, level_metrics
from oncokit.assays.mirna.procedure import Diagnosis
from oncokit.assays.mirna.tree import slug
from oncokit.compute.site import Arrays
from oncokit.io.spelling import counted
from oncokit.stats.agreement import confusion, kappa
from oncokit.stats.estimate import Estimate, as_cells
from oncokit.validate.loop import scatter
from oncokit.validate.paired import compare_models
from oncokit.validate.performance import measure
from oncokit.validate.predictions import Predictions
from oncokit.validate.study import Evaluation

if TYPE_CHECKING:
    from oncokit.report.frame import Section


@dataclass(frozen=True, eq=False)
class Findings:
    """partitions: as `Tree.partitions` gives them. others: other models' calls, by name."""

    method: Diagnosis
    evaluation: Evaluation
    partitions: Mapping[str, tuple[tuple[str, ...], np.ndarray]]
    final: Arrays
    others: Mapping[str, np.ndarray]

    @property
    def seed(self) -> int:
        return self.evaluation.study.protocol.seed

    def _gathered(self, name: str) -> np.ndarray:
        """(repeats, samples, ...), from an array in each fold's summary."""
        folds = [fold[name] for fold in self.evaluation.summaries]
        return scatter(self.evaluation.job.design, np.concatenate(folds))

    def _replaced(self, **fields: Any) -> Predictions:
        plain: dict[str, Any] = {"threshold": 0.5, "thresholds": None, "specificity": None}
        return replace(self.evaluation.predictions, **plain | fields)

    def _called(self, calls: np.ndarray) -> Predictions:
        classes = np.arange(len(self.evaluation.predictions.classes))
        return self._replaced(probabilities=(calls[..., None] == classes).astype(np.float32))

    @cached_property
    def above(self) -> dict[str, Predictions]:
        """Held-out predictions at each level above the cancers."""
        labels = self.evaluation.predictions.labels
        return {
            level: self._replaced(
                classes=nodes, labels=codes[labels], probabilities=self._gathered(f"level {index}")
            )
            for index, (level, (nodes, codes)) in enumerate(list(self.partitions.items())[:-1])
        }

    @property
    def levels(self) -> dict[str, Predictions]:
        return self.above | {list(self.partitions)[-1]: self.evaluation.predictions}

    @cached_property
    def metrics(self) -> dict[str, Estimate]:
        return self.evaluation.metrics | level_metrics(self.above, self.seed)

    @property
    def headlines(self) -> list[str]:
        if self.evaluation.predictions.binary:
            return ["accuracy", "auc", "sensitivity", "specificity", "permutation_p"]
        above = [f"accuracy_{slug(level)}" for level in self.above][-1:]
        return ["accuracy", "kappa", "balanced_accuracy", *above, "permutation_p"]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        frame = self.evaluation.predictions.to_frame()
        for level, predictions in reversed(self.above.items()):
            calls = pd.Categorical.from_codes(predictions.predicted.ravel(), predictions.classes)
            frame[f"predicted_{slug(level)}"] = calls.astype(object)
        tables = {"predictions": frame, "classes": class_table(self.levels, self.seed)}
        tables["tuning"] = self._tuning()
        if self.method.select:
            tables |= {"selection": self._selection(), "panel_sizes": self._panel_sizes()}
        if self.others:
            models = {name: self._called(calls) for name, calls in self.others.items()}
            models = {RADIAL: self.evaluation.predictions} | models
            tables["comparison"] = compare_models(models, RADIAL, seed=self.seed, metric="accuracy")
            tables["comparison_folds"] = _by_fold(models)
        return tables | self.evaluation.tables

    def _tuning(self) -> pd.DataFrame:
        grid, rows = self.method.grid, []
        chosen = np.stack([fold["settings"] for fold in self.evaluation.summaries], axis=1)
        for index, level in enumerate(self.partitions):
            losses = self.final[f"losses {index}"]  # none, if inner folds could judge nothing
            for g, c in np.ndindex(len(grid.gamma), len(grid.c)):
                setting, loss = (grid.c[c], grid.gamma[g]), losses[g, c] if losses.size else np.nan
                share = (chosen[index] == setting).all(axis=1).mean()
                in_model = (self.final["settings"][index] == setting).all()
                rows.append((level, *setting, loss, share, in_model))
        return pd.DataFrame(
            rows, columns=["level", "c", "gamma", "log_loss", "fold_share", "in_model"]
        )

    def _selection(self) -> pd.DataFrame:
        names, folds = self.evaluation.study.cohort.tables[0].features, self.evaluation.summaries
        times = np.bincount(np.concatenate([fold["panel"] for fold in folds]), minlength=len(names))
        in_model = np.isin(np.arange(len(names)), self.final["mirna_kept"][self.final["panel"]])
        frame = pd.DataFrame(
            {"feature": names, "fold_share": times / len(folds), "in_model": in_model}
        )
        frame = frame[in_model | (times > 0)]
        return frame.sort_values("fold_share", ascending=False, kind="stable", ignore_index=True)

    def _panel_sizes(self) -> pd.DataFrame:
        """Sizes that elimination reached in every fold, after the filter's and CFS's."""
        sizes = np.stack([fold["sizes"] for fold in self.evaluation.summaries])
        calls, rows = self._gathered("calls"), []
        for index, aim in enumerate([None, None, *self.method.sizes]):
            if aim is None or aim == self.method.select or aim < sizes[:, 1].min():
                stage = "elimination" if aim else ("filter", "CFS")[index]
                accuracy = measure(self._called(calls[..., index]), seed=self.seed)["accuracy"]
                rows.append((stage, sizes[:, index].mean(), *as_cells(accuracy)))
        return pd.DataFrame(rows, columns=["stage", "features", "accuracy", "low", "high"])

    @property
    def common(self) -> list[str]:
        """The miRNAs that every fold selected."""
        selection = self.tables["selection"]
        return selection["feature"][selection["fold_share"] == 1].tolist()

    @property
    def record(self) -> dict[str, Any]:
        """For results.json."""
        found = {"kept": len(self.final["mirna_kept"]), "unconverged": self.unconverged}
        panel = (
            {"panel": len(self.final["panel"]), "common": self.common} if self.method.select else {}
        )
        return found | panel

    @property
    def unconverged(self) -> int:
        return self.evaluation.total("unconverged") + int(self.final["unconverged"])

    @property
    def summary(self) -> str:
        study = self.evaluation.study
        kept, offered = len(self.final["mirna_kept"]), len(study.cohort.tables[0].features)
        used = f"the {kept:,} of {offered:,} miRNAs that pass the filter"
        if self.method.select:
            used = f"a panel of {len(self.final['panel']):,} of {offered:,} miRNAs"
        levels = f", at {len(self.partitions)} levels of the tree" * bool(self.above)
        return (
            f"An RBF SVM assigns {len(study.cohort.samples):,} samples to {len(study.classes)} "
            f"classes from {used}{levels}. Figures are from {study.describe()}."
        )

    @property
    def warnings(self) -> list[str]:
        stalled = (
            f"{counted(self.unconverged, 'two-class fit')} stopped before converging. Try smaller "
            "values of --c."
        )
        return [*self.evaluation.warnings, *[stalled] * bool(self.unconverged)]

    def sections(self) -> list["Section"]:
        from oncokit.assays.mirna.report import diagnosis_sections

        return diagnosis_sections(self)


def _by_fold(models: Mapping[str, Predictions]) -> pd.DataFrame:
    rows = []
    for name, predictions in models.items():
        for repeat, folds in enumerate(predictions.folds):
            for fold in range(folds.max() + 1):
                held = folds == fold
                truth, calls = predictions.labels[held], predictions.predicted[repeat, held]
                counts = confusion(truth, calls[None], len(predictions.classes))
                agreement = kappa(counts)[0] if len(np.unique(truth)) > 1 else np.nan
                rows.append((name, repeat + 1, fold + 1, (truth == calls).mean(), agreement))
    return pd.DataFrame(rows, columns=["model", "repeat", "fold", "accuracy", "kappa"])

"""`oncokit predict` for the models of `signature` and `compare`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from oncokit.assays.microbiome.matching import score
from oncokit.io.cohort import MetadataInputs, TableInputs, load_cohort
from oncokit.io.model import Model
from oncokit.report.result import Result
from oncokit.report.scoring import Labels, check_absent, report_scores


def predict(
    model: Model,
    inputs: TableInputs,
    *,
    metadata: MetadataInputs = None,
    label: str | None = None,
    case: object = (),
    control: object = (),
    id: str | None = None,
    features: str | Sequence[str] = (),
    where: Mapping[str, object] | None = None,
    samples_in: str | None = None,
    rank: str | None = None,
    feature_map: str | Path | Mapping[str, str] | None = None,
    absent: str | None = None,
    group: str | None = None,
    strata: str | Sequence[str] = (),
    seed: int = 0,
    prevalence: float | None = None,
    depth: str | None = None,
    out: str | Path | None = None,
    force: bool = False,
) -> Result:
    """`absent` says what a feature that the tables do not list is: "zero" or "unmeasured".

    By default it is zero in a composition, and unmeasured under another transform.
    """
    absent = absent or ("zero" if model.details["transform"] == "clr" else "unmeasured")
    check_absent(absent)
    labels = Labels(label, case, control, group, strata, seed, prevalence, depth)
    cohort = load_cohort(
        inputs, metadata=metadata, id=id, features=features, where=where, samples_in=samples_in,
        rank=rank or model.details["rank"], rename=feature_map,
        named=[*labels.columns, *model.details.get("covariates", ())],
        known_features=[name for table in model.details["tables"] for name in table["features"]],
    )  # fmt: skip
    settings = {"absent": absent, "where": where}
    return report_scores(model, cohort, score(model, cohort, absent), labels, settings, out, force)

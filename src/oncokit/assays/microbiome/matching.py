"""New tables, matched to a model's features by name, and scored."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from oncokit.assays.microbiome import profiles
from oncokit.assays.microbiome.transforms import Profiles
from oncokit.errors import DataError
from oncokit.io.cohort import Cohort
from oncokit.io.model import Model
from oncokit.io.spelling import counted, listed, near_misses
from oncokit.io.table import Table, compressed
from oncokit.learn.predictors import probabilities
from oncokit.report.scoring import Scores

_REFUSE, _WARN = 0.5, 0.1  # shares of the model that are missing


def score(model: Model, cohort: Cohort, absent: str) -> Scores:
    arrays, transform = dict(model.arrays), model.details["transform"]
    weight = np.zeros(len(arrays["prevalence"]))
    weight[arrays["signature"]] = arrays["weight"]
    values, gaps, listed_here, warnings, notes = [], [], [], [], []
    low = 0
    for own in model.details["tables"]:
        span = slice(low, low := low + len(own["features"]))
        table, columns = _matching(own, cohort.tables)
        profiles.check_values(table, transform)
        listed_here.append(np.isin(np.arange(len(own["features"])), columns))
        placed, missing = _placed(table, columns, ~listed_here[-1] & (absent == "unmeasured"))
        mean_share = arrays["mean_share"][span] if transform == "clr" else None
        values.append(_imputed(placed, missing, arrays["typical"][span], mean_share))
        gaps.append(missing)
        if not listed_here[-1].all():
            what = f"of the features of the model's table '{own['name']}'"
            found = listed_here[-1], np.ones(len(own["features"])), arrays["prevalence"][span]
            warnings += _check_absent(*found, cohort, absent, what, own["features"])
    found_all = np.concatenate(listed_here)
    if not found_all.all():
        share = weight[~found_all].sum() / (weight.sum() or 1)
        notes.append(
            f"The input lacks {(~found_all).sum():,} of the model's {len(weight):,} features, "
            f"which carry {share:.1%} of its weight. They are taken as "
            f"{'zero' if absent == 'zero' else 'not measured, and imputed from training'}."
        )
        names = [name for own in model.details["tables"] for name in own["features"]]
        found = found_all, weight, arrays["prevalence"]
        warnings += _check_absent(*found, cohort, absent, "of the model's weight", names)

    unmeasured = sparse.hstack(gaps, format="csr")
    lost = unmeasured @ weight / (weight.sum() or 1)
    if lost.max() > _REFUSE:
        raise DataError(
            f"Sample '{cohort.samples[lost.argmax()]}' has empty cells for {lost.max():.0%} of the "
            "model's weight, so it cannot be scored. If they mean zero, write 0 in them."
        )
    if unmeasured.nnz:
        notes.append(
            f"Imputed {counted(unmeasured.nnz, 'unmeasured value')} from the training set: at most "
            f"{lost.max():.1%} of the model's weight in any sample."
        )
    chosen = arrays["signature"]
    if not len(chosen):
        warnings.append("This model's signature is empty, so it gives every sample 0.5.")
    x = Profiles(values, transform).transformed(arrays["delta"], chosen) - arrays["mean"]
    x[unmeasured[:, chosen].toarray()] = 0
    if name := model.details.get("model"):
        from oncokit.assays.microbiome import covariates, members

        coding = model.details["covariates"]
        shares = profiles.abundances(values, chosen, transform)
        inputs = members.Inputs(x, shares, covariates.encoded(cohort, coding))
        case = members.probability(name, arrays, inputs)
        scores = np.stack([1 - case, case], axis=1)
        notes += covariates.gap_notes(cohort, coding)
    else:
        scores = probabilities(model, x)
    prints = profiles.fingerprints(values, transform, arrays)
    features = int(found_all.sum())
    return Scores(scores, prints, features, warnings, notes, inputs=x, counts=transform != "none")


def _matching(own: Mapping, tables: Sequence[Table]) -> tuple[Table, np.ndarray]:
    """The table that shares most with the model's, cut to what they share, and where that goes."""
    position = {name: index for index, name in enumerate(own["features"])}
    best = max(tables, key=lambda t: (len(position.keys() & t.features), t.name == own["name"]))
    shared = best.take(columns=[name in position for name in best.features])
    if not shared.features:
        offered = [name for table in tables for name in table.features]
        raise DataError(
            f"No input has any feature of the model's table '{own['name']}', such as "
            f"{listed(own['features'][:3])}.{_resemblance(own['features'], offered)} Give that "
            "table too, or rename features with --feature-map."
        )
    return shared, np.array([position[name] for name in shared.features])


def _resemblance(wanted: Sequence[str], offered: Sequence[str]) -> str:
    pairs = near_misses(wanted, list(set(offered).difference(wanted)))
    return "".join(
        f" The input has '{theirs}' where the model has '{ours}'." for ours, theirs in pairs[:1]
    )


def _placed(
    table: Table, columns: np.ndarray, unlisted: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The values in the model's columns, and a mask of what was not measured."""
    own, shape = compressed(table.values), (len(table.samples), len(unlisted))
    values = sparse.csr_array((own.data, columns[own.indices], own.indptr), shape, copy=True)
    values.sort_indices()
    empty = np.isnan(values.data)
    missing = sparse.csr_array(np.ones((shape[0], 1), bool)) @ sparse.csr_array(unlisted[None])
    if empty.any():
        missing += sparse.csr_array((empty, values.indices, values.indptr), shape)
        values.data[empty] = 0
    return values, missing


def _imputed(
    values: sparse.csr_array, missing: sparse.csr_array, typical: np.ndarray,
    mean_share: np.ndarray | None,
) -> sparse.csr_array:  # fmt: skip
    """Unmeasured parts get their geometric mean share in training, which keeps the CLR centred.

    Outside a composition, which has no `mean_share`, they get their median.
    """
    if not missing.nnz:
        return values
    if mean_share is None:
        return sparse.csr_array(values + missing.multiply(typical))
    whole = values.sum(axis=1) / np.maximum(1 - missing @ mean_share, 1e-6)
    return sparse.csr_array(values + missing.multiply(typical).multiply(whole[:, None]))


def _check_absent(
    found: np.ndarray, weight: np.ndarray, prevalence: np.ndarray,
    cohort: Cohort, absent: str, what: str, names: Sequence[str],
) -> list[str]:  # fmt: skip
    """Refuse when most is missing, beyond what so few samples would fail to detect anyway."""
    if not weight.any():
        return []
    share = weight[~found].sum() / weight.sum()
    expected = (weight * (1 - prevalence) ** len(cohort.samples)).sum() / weight.sum()
    expected = expected if absent == "zero" else 0
    excess = (share - expected) / (1 - expected)
    if excess > _REFUSE:
        lacking = [names[j] for j in np.argsort(-weight * prevalence * ~found, stable=True)[:3]]
        offered = [name for each in cohort.tables for name in each.features]
        raise DataError(
            f"The input lacks {share:.0%} {what}, such as {listed(lacking)}."
            f"{_resemblance(names, offered)} Scores would mean little. Profile the samples as the "
            "training cohort was, or rename features with --feature-map; if they are truly zero, "
            "list them with zeros."
        )
    return [f"The input lacks {share:.0%} {what}, which may shift every score."] * bool(
        excess > _WARN
    )

"""Centred log-ratios of a sparse table, for many folds at once; see `learn.composition`.

By feature, the table is (starts, samples, logs). `centre` and `zero` are (folds, tables, samples):
the log-ratio of a non-zero is its log minus `centre`, and that of a zero is `zero`.
"""

from numpy import float64

from oncokit.kernels.intrinsics import Array, across, least, log, sync, total
from oncokit.kernels.launch import kernel, team_kernel


@kernel
def detect(
    start: int, stop: int, step: int, starts: Array, samples: Array, training: Array, seen: Array
) -> None:
    """seen[fold, feature]: whether a training sample has it. A thread takes one of them."""
    features = seen.shape[1]
    for item in range(start, stop, step):
        fold = item // features
        feature = item - fold * features
        seen[fold, feature] = False
        for k in range(starts[feature], starts[feature + 1]):
            if training[fold, samples[k]] > 0:
                seen[fold, feature] = True
                break


@team_kernel
def sample_sums(
    start: int, stop: int, step: int,
    starts: Array, features: Array, values: Array, seen: Array, chosen: Array, out: Array,
) -> None:  # fmt: skip
    """out[:, fold, table, sample] = the count, sum, sum of logs and least of the seen non-zeros.

    A team takes one of `chosen`, (folds, samples) with -1 for none. The table is given by sample:
    starts[table, sample] is where that sample's run for that table begins.
    """
    width = chosen.shape[1]
    for item in range(start, stop, step):
        fold = item // width
        sample = chosen[fold, item - fold * width]
        if sample < 0:
            continue
        present = seen[fold]
        for table in range(len(starts)):
            count = float64(0)
            amount = float64(0)
            logs = float64(0)
            smallest = float64(1e300)
            for k in across(starts[table, sample], starts[table, sample + 1]):
                if present[features[k]]:
                    count += 1.0
                    amount += values[k]
                    logs += log(values[k])
                    smallest = min(smallest, values[k])
            out[0, fold, table, sample] = total(count)
            out[1, fold, table, sample] = total(amount)
            out[2, fold, table, sample] = total(logs)
            out[3, fold, table, sample] = least(smallest)


@team_kernel
def excess_moments(
    start: int, stop: int, step: int,
    starts: Array, samples: Array, logs: Array, tables: Array,
    training: Array, centre: Array, zero: Array, out: Array,
) -> None:  # fmt: skip
    """What a feature's non-zeros add to its training sum and sum of squares, over being zeros.

    A team takes one (fold, feature) of out[:, fold, feature].
    """
    features = len(tables)
    for item in range(start, stop, step):
        fold = item // features
        feature = item - fold * features
        table = tables[feature]
        weight, offset, absent = training[fold], centre[fold, table], zero[fold, table]
        first = float64(0)
        second = float64(0)
        for k in across(starts[feature], starts[feature + 1]):
            i = samples[k]
            value = logs[k] - offset[i]
            excess = weight[i] * (value - absent[i])
            first += excess
            second += excess * (value + absent[i])
        out[0, fold, feature] = total(first)
        out[1, fold, feature] = total(second)


@team_kernel
def expand(
    start: int, stop: int, step: int,
    starts: Array, samples: Array, logs: Array, tables: Array, centre: Array, zero: Array,
    features: Array, means: Array, chosen: Array, positions: Array, out: Array,
) -> None:  # fmt: skip
    """out[fold, j, k] = the log-ratio of features[fold, j] in chosen[fold, k], minus its mean.

    A team takes a row. `positions` inverts `chosen`; -1 in any of the three means none, or 0.
    """
    width = features.shape[1]
    for item in range(start, stop, step):
        fold = item // width
        row = out[fold, item - fold * width]
        feature = features[fold, item - fold * width]
        if feature < 0:
            for i in across(len(row)):
                row[i] = 0.0
            continue
        table, mean = tables[feature], means[fold, feature]
        offset, absent = centre[fold, table], zero[fold, table]
        wanted, position = chosen[fold], positions[fold]
        for i in across(len(row)):
            row[i] = absent[wanted[i]] - mean if wanted[i] >= 0 else 0.0
        sync()
        for k in across(starts[feature], starts[feature + 1]):
            sample = samples[k]
            if position[sample] >= 0:
                row[position[sample]] = logs[k] - offset[sample] - mean

"""Each fold's features, from a sparse matrix with a row for each feature."""

from numpy import empty, float64, int64, uint32, uint64

from oncokit.kernels.intrinsics import Array, across, lane, sqrt, sync, total
from oncokit.kernels.launch import cpu_function, kernel, team_kernel


@kernel
def enriched(
    start: int, stop: int, step: int,
    bounds: Array, samples: Array, signs: Array, limits: Array, out: Array,
) -> None:  # fmt: skip
    """Whether a feature is seen often enough in a fold, and more in cases. A thread takes one.

    A feature that every training sample holds has no odds ratio, and is kept.
    signs[fold, sample] is 1 for a training case, -1 for a training control and otherwise 0.
    limits[fold] holds the counts of controls and of cases, and the most sightings that are too few.
    """
    for feature in range(start, stop, step):
        for fold in range(len(limits)):
            cases = int64(0)
            controls = int64(0)
            if bounds[feature + 1] - bounds[feature] > limits[fold, 2]:
                for i in range(bounds[feature], bounds[feature + 1]):
                    sign = signs[fold, samples[i]]
                    cases += int64(sign > 0)
                    controls += int64(sign < 0)
            often = cases + controls > limits[fold, 2]
            always = cases + controls == limits[fold, 0] + limits[fold, 1]
            more = cases * limits[fold, 0] > controls * limits[fold, 1]
            out[fold, feature] = always or (often and more)


@team_kernel
def standardise(
    start: int, stop: int, step: int,
    bounds: Array, samples: Array, values: Array, features: Array, places: Array, sizes: Array,
    out: Array, moments: Array,
) -> None:  # fmt: skip
    """out[fold, slot] = features[fold, slot] in training, standardised. A team takes a row.

    places[fold, sample] is a training sample's column, below sizes[fold], and -1 for others. A
    feature of -1 is padding. `moments` gets the mean, and one over the standard deviation.
    """
    slots = features.shape[1]
    for item in range(start, stop, step):
        fold = item // slots
        slot = item - fold * slots
        feature = features[fold, slot]
        row, place, size = out[fold, slot], places[fold], sizes[fold]
        for j in across(len(row)):
            row[j] = 0.0
        sync()
        first = float64(0)
        second = float64(0)
        if feature >= 0:
            for i in across(bounds[feature], bounds[feature + 1]):
                if place[samples[i]] >= 0:
                    row[place[samples[i]]] = values[i]
        sync()
        for j in across(size):
            first += row[j]
            second += row[j] * row[j]
        mean = total(first) / size
        variance = total(second) / size - mean * mean
        inverse = 1.0 / sqrt(variance) if variance > 1e-12 * mean * mean else float64(0)
        for j in across(size):
            row[j] = (row[j] - mean) * inverse
        if lane() == 0:
            moments[0, fold, slot] = mean
            moments[1, fold, slot] = inverse


@cpu_function
def add_products(
    bounds: Array, samples: Array, values: Array, features: Array, scales: Array, place: Array,
    out: Array,
) -> None:  # fmt: skip
    """Add to `out` until out + out.T holds the training samples' products over these features.

    The values are scaled, but not centred, so only the samples that hold a feature meet.
    """
    at, own = empty(len(place), uint32), empty(len(place))
    for slot in range(len(features)):
        held = 0
        for i in range(bounds[features[slot]], bounds[features[slot] + 1]):
            at[held], own[held] = place[samples[i]], values[i] * scales[slot]
            held += place[samples[i]] >= 0
        for a in range(held):
            row, value = out[at[a]], own[a]
            for b in range(uint64(a)):
                row[at[b]] += value * own[b]
            row[at[a]] += value * value / 2

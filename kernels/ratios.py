"""Metrics: the log ratio of two bands, with a Student's t density of it for each class.

`logs` is (wavenumbers, spectra). A density has a `centre` and a `sharpness`, the inverse of its
width. A metric's vote for a class is that class's density over the sum of all.
"""

from numpy import float32, float64, int32, int64, uint8, uint32, uint64

from oncokit.kernels.intrinsics import Array, Scalar, across, atomic_add, lane, sync, total
from oncokit.kernels.launch import device_function, team_kernel

REACH = float32(1.5)  # widths on either side of the centres that a histogram spans: 2.6 SD


@device_function
def density(value: Scalar, centre: Scalar, sharpness: Scalar) -> Scalar:
    """Five degrees of freedom, up to a constant factor. It neither underflows nor needs `exp`."""
    z = (value - centre) * sharpness
    tail = float32(1) + z * z
    return sharpness / (tail * tail * tail)


@device_function
def tally(
    top: Array, bottom: Array, first: int, last: int, low: Scalar, scale: Scalar,
    codes: Array, counts: Array,
) -> None:  # fmt: skip
    """Add to `counts` the histogram of a log ratio over spectra `first` to `last`."""
    shared = total(int32(1)) > 1  # a constant on the CPU, where atomics would be slow
    highest = float32(len(counts) - 1)
    for offset in range(first, last, len(codes)):
        length = min(len(codes), last - offset)
        for i in across(length):
            at = uint64(offset + i)
            place = (top[at] - bottom[at] - low) * scale
            place = place if place > float32(0) else float32(0)
            codes[i] = uint8(int32(place if place < highest else highest))
        for i in across(length):
            if shared:
                atomic_add(counts, codes[i], int32(1))
            else:
                counts[codes[i]] += int32(1)


@device_function
def outvoted(own: Array, others: Array, votes: Array, b: int) -> Scalar:
    """How often another class's spectrum has at least the vote of one in bins `b` to `b + 3`.

    Four bins share each load and each sum, which saves a third of the time.
    """
    n0, n1, n2, n3 = float32(own[b]), float32(own[b + 1]), float32(own[b + 2]), float32(own[b + 3])
    v0, v1, v2, v3 = votes[b], votes[b + 1], votes[b + 2], votes[b + 3]
    none, count = float32(0), float32(0)
    if n0 + n1 + n2 + n3 > none:
        for c in range(len(votes)):
            v = votes[c]
            first = (n0 if v >= v0 else none) + (n1 if v >= v1 else none)
            count += others[c] * (first + (n2 if v >= v2 else none) + (n3 if v >= v3 else none))
    return count


@team_kernel
def screen(
    start: int, stop: int, step: int,
    logs: Array, bounds: Array, copies: Array, pairs: Array, centre: Array, sharpness: Array,
    codes: Array, counts: Array, work: Array, auc: Array, margin: Array,
) -> None:  # fmt: skip
    """Each metric's AUC for each class, from a histogram per class. A team takes a run of pairs.

    Class k is the spectra bounds[k] to bounds[k + 1], each of which stands for copies[k]. `margin`
    is the class's mean vote less the others'. Scratch, per team: codes (block), counts (classes,
    bins), work (4, bins). `bins` is a multiple of four.
    """
    teams, classes, bins = counts.shape
    spectra = int64(0)
    for k in range(classes):
        spectra += copies[k] * (bounds[k + 1] - bounds[k])
    for team in range(start, stop, step):
        seen, summed, votes, others = work[team, 0], work[team, 1], work[team, 2], work[team, 3]
        for pair in range(team, len(pairs), teams):
            middle, sharp = centre[pair], sharpness[pair]
            low, high = middle[0], middle[0]
            for k in range(classes):
                low = min(low, middle[k] - REACH / sharp[k])
                high = max(high, middle[k] + REACH / sharp[k])
            width = (high - low) / float32(bins)
            for b in across(bins):
                seen[b] = float32(0)
                summed[b] = float32(0)
            for k in range(classes):
                own = counts[team, k]
                for b in across(bins):
                    own[b] = int32(0)
                sync()
                tally(
                    logs[pairs[pair, 0]], logs[pairs[pair, 1]], bounds[k], bounds[k + 1],
                    low, float32(1) / width, codes[team], own,
                )  # fmt: skip
                sync()
                mean, narrow = middle[k] - low - width * float32(0.5), sharp[k]
                times = float32(copies[k])
                for b in across(bins):
                    seen[b] += times * float32(own[b])
                    summed[b] += density(float32(int32(b)) * width, mean, narrow)
            for k in range(classes):
                own = counts[team, k]
                inside = bounds[k + 1] - bounds[k]
                outside = spectra - copies[k] * inside
                share, rest, times = float32(1 / inside), float32(1 / outside), float32(copies[k])
                mean, narrow = middle[k] - low - width * float32(0.5), sharp[k]
                lead, ties = float32(0), float32(0)
                for b in across(bins):
                    votes[b] = density(float32(int32(b)) * width, mean, narrow) / summed[b]
                    others[b] = seen[b] - times * float32(own[b])
                    ties += float32(own[b]) * others[b]
                    lead += votes[b] * (float32(own[b]) * share - others[b] * rest)
                sync()
                # Losses, unlike wins, add up without rounding where a metric is perfect.
                losses = float64(-0.5) * float64(ties)
                for four in across(bins // 4):
                    losses += float64(outvoted(own, others, votes, 4 * four))
                losses = total(losses)
                lead = total(lead)
                if lane() == 0:
                    auc[pair, k] = 1 - losses / (float64(inside) * float64(outside))
                    margin[pair, k] = lead
                sync()


@team_kernel
def vote(
    start: int, stop: int, step: int,
    logs: Array, pairs: Array, owner: Array, weights: Array, centre: Array, sharpness: Array,
    work: Array, out: Array,
) -> None:  # fmt: skip
    """Add each committee's weighted votes for its `owner` to its row of `out`.

    weights: (committees, members); pairs, centre and sharpness list the members in that order. A
    team takes blocks of spectra, and `work` is its scratch: (teams, 2, block).
    """
    teams, block = len(work), work.shape[2]
    committees, members = len(weights), weights.shape[1]
    spectra = out.shape[1]
    for team in range(start, stop, step):
        values, summed = work[team, 0], work[team, 1]
        for item in range(team, (spectra + block - 1) // block * committees, teams):
            piece = item // committees
            committee = item - piece * committees
            offset = piece * block
            length = min(offset + block, int64(0) + spectra) - offset
            row = out[committee]
            for seat in range(members):
                member = committee * members + seat
                top, bottom = logs[pairs[member, 0]], logs[pairs[member, 1]]
                for i in across(length):
                    values[i] = top[uint64(offset + i)] - bottom[uint64(offset + i)]
                    summed[i] = float32(0)
                for k in range(centre.shape[1]):
                    mean, narrow = centre[member, k], sharpness[member, k]
                    for i in across(length):
                        summed[i] += density(values[i], mean, narrow)
                mean, narrow = centre[member, owner[committee]], sharpness[member, owner[committee]]
                weight = weights[committee, seat]
                for i in across(length):
                    share = density(values[i], mean, narrow) / summed[i]
                    row[uint64(offset + i)] += weight * share


@team_kernel
def rank_sums(start: int, stop: int, step: int, keys: Array, out: Array) -> None:
    """The sum of the positives' mid-ranks, from 0, in each sorted row. A team takes a row.

    A key is twice a score, plus one for a positive.
    """
    for item in range(start, stop, step):
        row = keys[item]
        length = len(row)
        doubled = int64(0)
        for i in across(1, length):
            doubled += 2 * i * int64(row[uint64(i)] & uint32(1))
            if (row[uint64(i)] ^ row[uint64(i - 1)]) == uint32(1):  # negatives tie with positives
                low, high = i - 1, i
                while low >= 0 and row[low] == row[i - 1]:
                    low -= 1
                while high < length and row[high] == row[i]:
                    high += 1
                doubled -= (i - 1 - low) * (high - i)
        doubled = total(doubled)
        if lane() == 0:
            out[item] = 0.5 * float64(doubled)

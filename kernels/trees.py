"""Growing decision trees, and walking down them.

`nodes` is (nodes, 3): a feature, the child for values up to the threshold, and the other child.
A leaf has the feature -1, and its second entry is a row of `leaves`, (rows, classes).
"""

from numpy import float32, float64, int64, uint8, uint32, uint64

from oncokit.kernels.bootstrap import GOLDEN, mix
from oncokit.kernels.intrinsics import Array, Scalar, across, lane, least, sync
from oncokit.kernels.launch import device_function, kernel, team_kernel

BINS = 256
WORDS = BINS // 64
NO_SPLIT = 1 << 60
PAIRS = uint64(0x5555555555555555)
NIBBLES = uint64(0x3333333333333333)
BYTES = uint64(0x0F0F0F0F0F0F0F0F)
ONES = uint64(0x0101010101010101)


@kernel
def bin_by_rank(start: int, stop: int, step: int, xt: Array, order: Array, bins: Array) -> None:
    """Quantile bins of each row of `xt`, which `order` sorts. Equal values share a bin."""
    samples = xt.shape[1]
    for feature in range(start, stop, step):
        current = int64(0)
        for rank in range(samples):
            sample = order[feature, rank]
            if rank > 0 and xt[feature, sample] != xt[feature, order[feature, rank - 1]]:
                current = int64(rank) * BINS // samples
            bins[feature, sample] = uint8(current)


@device_function
def below(state: Scalar, count: int) -> Scalar:
    """A random whole number under `count`."""
    return int64(((mix(state) >> uint64(32)) * uint64(count)) >> uint64(32))


@device_function
def set_bits(word: Scalar) -> Scalar:
    word = word - ((word >> uint64(1)) & PAIRS)
    word = (word & NIBBLES) + ((word >> uint64(2)) & NIBBLES)
    return (((word + (word >> uint64(4))) & BYTES) * ONES) >> uint64(56)


@device_function
def best_cut(
    bins: Array, members: Array, low: Scalar, high: Scalar, totals: Array, min_leaf: int,
    histogram: Array, filled: Array,
) -> Scalar:  # fmt: skip
    """The purest split of members[low:high] on one feature, or NO_SPLIT.

    It is one number, lower for a purer split, whose last byte is the left side's last bin. Only
    bins that `filled` marks are visited. The scratch arrays come and go as zeros.
    """
    classes = uint64(len(totals))
    left = uint64(BINS) * classes  # past the bins, the histogram holds the left side's counts
    for i in range(low, high):
        member = members[uint64(i)]
        where = uint64(bins[member[0]])
        histogram[where * classes + uint64(member[1])] += member[2]
        filled[where >> uint64(6)] |= uint64(1) << (where & uint64(63))
    best = int64(NO_SPLIT)
    for word in range(WORDS):
        rest = filled[word]
        filled[word] = uint64(0)
        while rest != uint64(0):
            where = uint64(word * 64) + set_bits(~rest & (rest - uint64(1)))
            rest &= rest - uint64(1)
            size, other, squares, others = int64(0), int64(0), int64(0), int64(0)
            for k in range(len(totals)):
                cell = where * classes + uint64(k)
                count = int64(histogram[left + uint64(k)]) + int64(histogram[cell])
                histogram[left + uint64(k)] = uint32(count)
                histogram[cell] = uint32(0)
                remainder = int64(totals[k]) - count
                size += count
                other += remainder
                squares += count * count
                others += remainder * remainder
            if size >= min_leaf and other >= min_leaf:
                purity = float64(squares * other + others * size) / float64(size * other)
                best = min(best, int64(where) - int64(purity * 1048576.0) * BINS)
    for k in range(len(totals)):
        histogram[left + uint64(k)] = uint32(0)
    return best


@device_function
def part(
    values: Array, bins: Array, cut: Scalar, members: Array, low: Scalar, high: Scalar,
    thresholds: Array, node: Scalar,
) -> Scalar:  # fmt: skip
    """Move members up to bin `cut` first, and return where they end. The threshold lies midway."""
    largest, smallest = float64(-1e300), float64(1e300)
    middle = int64(low)
    for i in range(low, high):
        sample = members[i, 0]
        if bins[sample] <= cut:
            largest = max(largest, float64(values[sample]))
            for column in range(3):
                held = members[i, column]
                members[i, column] = members[middle, column]
                members[middle, column] = held
            middle += 1
        else:
            smallest = min(smallest, float64(values[sample]))
    threshold = float32((largest + smallest) / 2)
    thresholds[node] = threshold if threshold < smallest else float32(largest)
    return middle


@device_function
def bag(state: Scalar, labels: Array, members: Array) -> Scalar:
    """Draw a bootstrap sample as rows of sample, label and weight, and return how many rows."""
    for sample in range(len(labels)):
        members[sample, 2] = uint32(0)
    for _pick in range(len(labels)):
        state += GOLDEN
        members[below(state, len(labels)), 2] += uint32(1)
    drawn = int64(0)
    for sample in range(len(labels)):
        weight = members[sample, 2]
        members[drawn, 0] = uint32(sample)
        members[drawn, 1] = uint32(labels[sample])
        members[drawn, 2] = weight
        drawn += int64(weight > 0)
    return drawn


@team_kernel
def grow(
    start: int, stop: int, step: int,
    seeds: Array, xt: Array, bins: Array, labels: Array, tried: int, min_leaf: int,
    sizes: Array, all_nodes: Array, thresholds: Array, all_counts: Array,
    all_spans: Array, all_members: Array, decks: Array, histograms: Array, filled: Array,
) -> None:  # fmt: skip
    """Grow a tree for each seed, breadth first. A team takes a tree, and its lanes the features.

    A node tries `tried` features from its tree's shuffled deck, and more until one can split it.
    Each node's class counts go to `all_counts`; the arrays after that are scratch.
    """
    features = len(xt)
    for tree in range(start, stop, step):
        nodes, counts, spans = all_nodes[tree], all_counts[tree], all_spans[tree]
        members, deck = all_members[tree], decks[tree]
        for j in across(features):
            deck[j] = uint32(j)
        if lane() == 0:
            spans[0, 0] = uint32(0)
            spans[0, 1] = uint32(bag(seeds[tree], labels, members))
        state = mix(seeds[tree])
        node, size = int64(0), int64(1)
        while node < size:
            sync()
            low, high = int64(spans[node, 0]), int64(spans[node, 1])
            totals = counts[node]
            if lane() == 0:
                for k in range(len(totals)):
                    totals[k] = 0
                for i in range(low, high):
                    totals[members[i, 1]] += members[i, 2]
            sync()
            kinds, weight = int64(0), int64(0)
            for k in range(len(totals)):
                kinds += int64(totals[k] > 0)
                weight += int64(totals[k])
            best, choice, dealt = int64(NO_SPLIT), int64(0), int64(0)
            while kinds > 1 and weight >= 2 * min_leaf and best == NO_SPLIT and dealt < features:
                first = dealt
                dealt = min(dealt + tried, int64(features))
                for j in range(first, dealt):
                    state += GOLDEN
                    if lane() == 0:
                        swap = j + below(state, features - j)
                        card = deck[swap]
                        deck[swap] = deck[j]
                        deck[j] = card
                sync()
                for j in across(first, dealt):
                    cut = best_cut(
                        bins[deck[j]], members, low, high, totals, min_leaf,
                        histograms[lane(), tree], filled[lane(), tree],
                    )  # fmt: skip
                    if cut >> 8 < best >> 8:
                        best, choice = cut, int64(j) * BINS + (cut & 255)
                purest = least(best >> 8)  # ties go to the feature that was dealt first
                choice = least(choice if best >> 8 == purest else int64(NO_SPLIT))
                best = purest * BINS
            if lane() == 0:
                nodes[node, 0] = -1
                if best != NO_SPLIT:
                    feature = deck[choice >> 8]
                    middle = part(
                        xt[feature], bins[feature], choice & 255, members, low, high,
                        thresholds[tree], node,
                    )  # fmt: skip
                    nodes[node, 0] = feature
                    for side in range(2):
                        nodes[node, 1 + side] = size + side
                        spans[size + side, side] = uint32(high if side else low)
                        spans[size + side, 1 - side] = uint32(middle)
            size += 2 * int64(best != NO_SPLIT)
            node += 1
        if lane() == 0:
            sizes[tree] = size


@device_function
def child(nodes: Array, thresholds: Array, node: Scalar, value: Scalar) -> Scalar:
    return int64(nodes[node, 1 + int64(value > thresholds[node])])


@kernel
def vote(
    start: int, stop: int, step: int,
    roots: Array, nodes: Array, thresholds: Array, leaves: Array, x: Array, block: int, out: Array,
) -> None:  # fmt: skip
    """Add every tree's leaf to `out`, (samples, classes). A thread takes `block` samples."""
    for item in range(start, stop, step):
        for tree in range(len(roots)):
            for sample in range(item * block, min((item + 1) * block, len(x))):
                node = int64(roots[tree])
                while nodes[node, 0] >= 0:
                    node = child(nodes, thresholds, node, x[sample, nodes[node, 0]])
                for k in range(out.shape[1]):
                    out[sample, k] += leaves[nodes[node, 1], k]


@kernel
def shift(
    start: int, stop: int, step: int,
    roots: Array, nodes: Array, thresholds: Array, leaves: Array, x: Array, donors: Array,
    out: Array,
) -> None:  # fmt: skip
    """Add to `out`, (samples, features), what each tree's last class loses with a feature swapped.

    A tree takes the other value from one row of `donors`. A thread takes a sample.
    """
    last = leaves.shape[1] - 1
    for sample in range(start, stop, step):
        own = x[sample]
        for tree in range(len(roots)):
            donor = donors[tree % len(donors)]
            end = int64(roots[tree])
            while nodes[end, 0] >= 0:
                end = child(nodes, thresholds, end, own[nodes[end, 0]])
            fork = int64(roots[tree])
            while fork != end:
                feature = nodes[fork, 0]
                onward = child(nodes, thresholds, fork, own[feature])
                node = child(nodes, thresholds, fork, donor[feature])
                if node != onward:
                    # The swap counts once, at the first fork where it leaves the path.
                    node = int64(roots[tree])
                    passed = False
                    while nodes[node, 0] >= 0:
                        passed = passed or node == fork
                        asked = nodes[node, 0]
                        value = donor[asked] if asked == feature else own[asked]
                        node = child(nodes, thresholds, node, value)
                    if passed:
                        change = leaves[nodes[end, 1], last] - leaves[nodes[node, 1], last]
                        out[sample, feature] += change
                fork = onward

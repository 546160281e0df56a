"""Bootstrap draws, and counts of their coefficients' signs."""

from numpy import int32, int64, uint64

from oncokit.kernels.intrinsics import Array, Scalar, across, lane, total
from oncokit.kernels.launch import device_function, kernel, team_kernel

GOLDEN = uint64(0x9E3779B97F4A7C15)
FIRST_MIX = uint64(0xBF58476D1CE4E5B9)
SECOND_MIX = uint64(0x94D049BB133111EB)


@device_function
def mix(value: Scalar) -> Scalar:
    """SplitMix64's output function: a bijection of uint64 in which every bit affects all."""
    value = (value ^ (value >> uint64(30))) * FIRST_MIX
    value = (value ^ (value >> uint64(27))) * SECOND_MIX
    return value ^ (value >> uint64(31))


@kernel
def draw(
    start: int, stop: int, step: int,
    seeds: Array, first_draw: int, pools: Array, sizes: Array, leaders: Array, unit: Array,
    out: Array,
) -> None:  # fmt: skip
    """out[problem, draw, sample] = unit[problem, sample] * the times its group was drawn.

    A thread takes a draw, whose numbers depend on the seed and the draw's index alone. `leaders`
    gives each sample's first group mate; `pools` lists the leaders stratum by stratum, and `sizes`
    counts them. `out` comes as zeros.
    """
    draws = out.shape[1]
    for item in range(start, stop, step):
        problem = item // draws
        index = item - problem * draws
        row, pool, leader, worth = (
            out[problem, index],
            pools[problem],
            leaders[problem],
            unit[problem],
        )
        state = mix(seeds[problem] + GOLDEN * uint64(first_draw + index + 1))
        offset = int64(0)
        for stratum in range(sizes.shape[1]):
            size = sizes[problem, stratum]
            for _pick in range(size):
                state += GOLDEN
                pick = ((mix(state) >> uint64(32)) * uint64(size)) >> uint64(32)
                row[pool[offset + int64(pick)]] += 1.0
            offset += size
        # Backwards, so that a leader's count is read before it is overwritten.
        for sample in range(len(row) - 1, -1, -1):
            row[sample] = row[leader[sample]] * worth[sample]


@team_kernel
def count_signs(start: int, stop: int, step: int, values: Array, counts: Array) -> None:
    """Add to `counts` how many of each row of `values` are <= 0 and >= 0. A team takes a row."""
    for feature in range(start, stop, step):
        row = values[feature]
        low = int32(0)
        high = int32(0)
        for i in across(len(row)):
            low = int32(low + int32(not row[i] > 0))
            high = int32(high + int32(not row[i] < 0))
        low = total(low)
        high = total(high)
        if lane() == 0:
            counts[feature, 0] += low
            counts[feature, 1] += high

"""Counts from sorted keys, and samples' counts brought to one depth."""

from numpy import float32, int32, int64, uint32, uint64

from oncokit.kernels.bootstrap import mix
from oncokit.kernels.intrinsics import Array, across, floor
from oncokit.kernels.kmers import SPAN
from oncokit.kernels.launch import cpu_function, kernel, team_kernel


@kernel
def count_runs(start: int, stop: int, step: int, keys: Array, block: int, out: Array) -> None:
    """How many runs of equal keys end in each block. The last key only closes the last run."""
    for item in range(start, stop, step):
        runs, first = int64(0), uint64(item * block)
        for i in range(min(block, len(keys) - 1 - item * block)):
            runs += int64(keys[first + uint64(i)] != keys[first + uint64(i + 1)])
        out[item] = runs


@kernel
def write_runs(
    start: int, stop: int, step: int,
    keys: Array, block: int, through: Array, distinct: Array, ends: Array,
) -> None:  # fmt: skip
    """Each run's key and end; `through` counts the runs before each block. No branch is taken."""
    for item in range(start, stop, step):
        run, i = uint64(through[item]), uint64(item * block)
        last = uint64(through[item + 1])
        while run < last:
            key = keys[i]
            i += uint64(1)
            distinct[run] = key
            ends[run + uint64(1)] = uint32(i)
            run += uint64(key != keys[i])


@cpu_function
def deal(records: Array, homes: Array, cursors: Array, out: Array) -> None:
    """Copy each record to its home's cursor, and move that on. The last home's stays."""
    for i in range(len(homes)):
        at = cursors[homes[i]]
        cursors[homes[i]] = at + uint64(homes[i] < len(cursors) - 1)
        out[at, 0], out[at, 1] = records[i, 0], records[i, 1]


@kernel
def place_counts(
    start: int, stop: int, step: int,
    keys: Array, counts: Array, starts: Array, blocks: int, block: int, wanted: Array, out: Array,
) -> None:  # fmt: skip
    """out[sample, j] = the sample's count of wanted[j], where it has one.

    Each sample's keys, from `starts`, ascend, as do `wanted`. A thread takes one of a sample's
    `blocks`: it finds its place in `wanted` by bisection, and merges from there.
    """
    for item in range(start, stop, step):
        sample = item // blocks
        row = starts[sample] + (item - sample * blocks) * block
        end, target = min(row + block, starts[sample + 1]), out[sample]
        j, high = int64(0), int64(len(wanted)) * int64(row < end)
        while j < high:
            middle = (j + high) >> 1
            if wanted[middle] < keys[row]:
                j = middle + 1
            else:
                high = middle
        while row < end and j < len(wanted):
            key, other = keys[uint64(row)], wanted[uint64(j)]
            if key == other:
                target[uint64(j)] = float32(counts[uint64(row)])
            row += int64(key <= other)
            j += int64(other <= key)


@team_kernel
def pool_at_depth(
    start: int, stop: int, step: int,
    counts: Array, keys: Array, units: Array, scales: Array, salts: Array,
    out: Array, holders: Array,
) -> None:  # fmt: skip
    """out[unit] = the sum of its samples' scaled counts, rounded up or down at random.

    counts: (samples, keys). A sample of unit -1 is left out. The draw depends on the key and the
    unit's salt alone. `holders` counts the units above zero. Both come as zeros. A team takes a
    span of keys.
    """
    for item in range(start, stop, step):
        first, size = item * SPAN, min(SPAN, len(keys) - item * SPAN)
        for sample in range(len(units)):
            if units[sample] >= 0:
                source, target, scale = counts[sample], out[units[sample]], scales[sample]
                for offset in across(size):
                    i = uint64(first + offset)
                    target[i] += source[i] * scale
        for unit in range(len(salts)):
            target, salt = out[unit], salts[unit]
            for offset in across(size):
                i = uint64(first + offset)
                draw = uint32(mix(keys[i] ^ salt) >> uint64(48))
                target[i] = floor(target[i] + float32(draw) * float32(1 / 65536))
                holders[i] += int32(target[i] > 0)

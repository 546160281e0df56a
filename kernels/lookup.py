"""Looking 64-bit keys up in a fixed set; `sequence.index` builds the tables."""

from numpy import int64, uint64

from oncokit.kernels.bootstrap import GOLDEN
from oncokit.kernels.intrinsics import Array, Scalar
from oncokit.kernels.launch import device_function, kernel


@device_function
def position_of(key: Scalar, shift: Scalar, slots: Array, entries: Array) -> Scalar:
    """The key's position in the set, or -1.

    A hash's top bits pick a slot. A slot holds its first entry in its high half, and in its low
    half a bit for each entry's next five bits of hash, which turns most absent keys away at once.
    """
    hashed = key * GOLDEN
    slot = hashed >> (shift + uint64(5))
    word = slots[slot]
    found = int64(-1)
    if (word >> ((hashed >> shift) & uint64(31))) & uint64(1):
        entry = word >> uint64(32)
        while entries[entry, 0] < hashed:
            entry += uint64(1)
        if entries[entry, 0] == hashed:
            found = int64(entries[entry, 1])
    return found


@kernel
def find_keys(
    start: int, stop: int, step: int,
    keys: Array, shift: Scalar, slots: Array, entries: Array, out: Array,
) -> None:  # fmt: skip
    """out[i] = the position of keys[i] in the set, or -1. A thread takes a key."""
    for i in range(start, stop, step):
        out[uint64(i)] = position_of(keys[uint64(i)], shift, slots, entries)

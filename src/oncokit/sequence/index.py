"""A fixed set of 64-bit keys, for lookups on either device."""

import numpy as np

from oncokit.compute.arrays import Array, namespace
from oncokit.kernels.bootstrap import GOLDEN
from oncokit.kernels.lookup import find_keys


class KeyIndex:
    """Distinct uint64 keys, in any order. `tables` are the last arguments of `position_of`."""

    def __init__(self, keys: Array) -> None:
        xp, self.size = namespace(keys), len(keys)
        bits = max(self.size.bit_length() + 1, 10)
        shift = np.uint64(64 - bits - 5)
        hashes = keys * GOLDEN  # a bijection, so equal hashes are equal keys
        order = xp.argsort(hashes)
        entries = xp.full((self.size + 1, 2), ~np.uint64(0), np.uint64)
        entries[:-1, 0], entries[:-1, 1] = hashes[order], order.astype(np.uint64)
        slots = xp.zeros(1 << bits, np.uint64)
        if self.size:
            cells = (entries[:-1, 0] >> shift).astype(np.int64)
            fresh = xp.concatenate([xp.ones(1, bool), cells[1:] != cells[:-1]])
            slot, flags = cells >> 5, fresh * (1 << (cells & 31))
            sizes = xp.bincount(slot, minlength=1 << bits)
            words = xp.bincount(slot, flags.astype(np.float64), 1 << bits).astype(np.int64)
            slots = (words | (xp.cumsum(sizes) - sizes) << 32).astype(np.uint64)
        self.tables = shift, slots, entries

    def find(self, keys: Array) -> Array:
        """Each key's position among the index's keys, or -1."""
        out = namespace(keys).empty(len(keys), np.int64)
        find_keys(len(keys), keys, *self.tables, out)
        return out

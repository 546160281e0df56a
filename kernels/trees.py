"""Walks down decision trees.

`nodes` is (nodes, 3): a feature, the child for values up to the threshold, and the other child.
A leaf has the feature -1, and its second entry is a row of `leaves`, (rows, classes).
"""

from numpy import int64

from oncokit.kernels.intrinsics import Array, Scalar
from oncokit.kernels.launch import device_function, kernel


@device_function
def child(nodes: Array, thresholds: Array, node: int, value: Scalar) -> Scalar:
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

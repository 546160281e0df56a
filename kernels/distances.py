"""What pairs of samples have in common."""

from numpy import int64

from oncokit.kernels.intrinsics import Array, across
from oncokit.kernels.launch import team_kernel

BLOCK = 64  # samples that one item compares a sample with


@team_kernel
def shared_abundance(
    start: int, stop: int, step: int,
    offsets: Array, features: Array, values: Array, blocks: Array, out: Array,
) -> None:  # fmt: skip
    """Add the sum of min(x[i], x[j]) over features to out[i, j // BLOCK, j % BLOCK].

    x comes both as compressed rows and as `blocks`, (blocks of samples, features, BLOCK). A team
    takes one sample and one block, which is passed over if it lies wholly after the sample.
    """
    samples = len(offsets) - 1
    for item in range(start, stop, step):
        block = item // samples
        sample = item - block * samples
        if block * BLOCK <= sample:
            others = blocks[block]
            sums = out[sample, block]
            at = int64(offsets[sample])
            end = int64(offsets[sample + 1])
            # Four features at a time, so that the sums are loaded and stored less often.
            while at + 4 <= end:
                a, b = others[features[at]], others[features[at + 1]]
                c, d = others[features[at + 2]], others[features[at + 3]]
                p, q, r, s = values[at], values[at + 1], values[at + 2], values[at + 3]
                for j in across(BLOCK):
                    sums[j] += (min(p, a[j]) + min(q, b[j])) + (min(r, c[j]) + min(s, d[j]))
                at += 4
            while at < end:
                a = others[features[at]]
                p = values[at]
                for j in across(BLOCK):
                    sums[j] += min(p, a[j])
                at += 1

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from oncokit.compute.digest import digest
from oncokit.validate.splits import Design, Scheme


def test_caches_sharing_and_layout_do_not_count():
    design = Design(np.arange(8) % 2, np.arange(8), Scheme(2), 0)
    before = digest(design)
    design.fold(0)
    assert digest(design) == before != digest(replace(design, seed=1))
    x = np.arange(6.0).reshape(2, 3)
    assert digest([x, x, {"a", "b"}]) == digest([x.copy(), np.asfortranarray(x), {"b", "a"}])
    assert digest(Path("a") / "b") == digest(Path("a/b"))
    matrix = sparse.csr_array(x)
    before = digest(matrix)
    assert matrix.has_canonical_format and digest(matrix) == before


def test_any_change_of_content_counts():
    x = np.arange(6)
    names = np.array(["a", "b"], object)
    values = [
        x, x[::-1], x.reshape(2, 3), x.view(float), x[:0], x.tolist(), sparse.csr_array(x[None]),
        sparse.csr_array(2 * x[None]), names, names[::-1], ("ab", ""), ("a", "b"), 1, 1.0, None,
        pd.Series(x), pd.Series(x[::-1]), range(3), range(1, 3), np.array(3), np.array(["a", "b"]),
    ]  # fmt: skip
    assert len(set(map(digest, values))) == len(values)

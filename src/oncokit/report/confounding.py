"""The section on confounding and nearly empty samples."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from oncokit.report.frame import Block, Paragraph, Section, Table
from oncokit.validate.confounding import Check
from oncokit.validate.depth import Amounts

_LISTED, _LEVELS = 20, 8


def confounding_section(
    checks: Sequence[Check], binary: bool, amounts: Amounts, typical: Mapping | None = None
) -> Section:
    """Each check in a row, and the samples that are nearly empty."""
    blocks: list[Block] = []
    if checks:
        metric = "AUC" if binary else "Balanced accuracy"
        frame = pd.DataFrame(
            {
                "Column": [check.name for check in checks],
                f"{metric} alone": [_fixed(check.alone) for check in checks],
                "By chance": [_fixed(check.chance) for check in checks],
                "p": [check.p and f"{check.p:.2g}" for check in checks],
                f"Model's {metric if binary else 'accuracy'} within levels": [
                    check.within for check in checks
                ],
                "Finding": [_finding(c, binary, c.name in amounts.depths) for c in checks],
            }
        )
        caption = (
            "How well each column tells the classes apart with no model, beside the same figure "
            "and a p-value from shuffled labels. Within levels, only cases and controls of one "
            "level, or one quartile of depth, are compared, so the column cannot help the model."
        )
        if not binary:
            frame, caption = frame.drop(columns=frame.columns[4]), caption.partition(" Within")[0]
        blocks.append(Table(frame, caption))
    blocks += near_empty_blocks(amounts, typical)
    unchecked = []
    if {check.name for check in checks} <= amounts.depths.keys():
        unchecked.append("No batch or clinical column was checked; --strata names one.")
    if amounts.detected and not amounts.depths:
        unchecked.append("The values are not counts, so depth is unknown; --depth names a column.")
    if unchecked:
        blocks.append(Paragraph(" ".join(unchecked)))
    return Section("Confounding", blocks)


def near_empty_blocks(amounts: Amounts, typical: Mapping | None = None) -> list[Block]:
    masks = amounts.near_empty(typical)
    if not masks:
        return []
    rows = np.flatnonzero(amounts.flagged(typical))
    frame = pd.DataFrame({"Sample": [amounts.samples[row] for row in rows]})
    for name, values in (amounts.depths | amounts.detected).items():
        frame[name[0].upper() + name[1:]] = [f"{v:,.0f}" if v >= 0 else None for v in values[rows]]
    some = f" The first {_LISTED} of {len(rows):,} are listed." * (len(rows) > _LISTED)
    return [Table(frame.head(_LISTED), f"Nearly empty samples, with {' or '.join(masks)}.{some}")]


def _fixed(value: float | None) -> str | None:
    return None if value is None else f"{value:.2f}"


def _finding(check: Check, binary: bool, depth: bool) -> str:
    if check.only:
        return f"Only {check.only} has it: not tested"
    if check.alone is None:
        return "Too many levels to test" if check.samples else "No values"
    found = ["Linked to the class"] if check.linked else ["No clear link"] * (not check.split)
    if binary and check.linked and depth:
        found = [f"Cases are {'deeper' if check.alone > 0.5 else 'shallower'}"]
    if check.one_class:
        found.append(f"Only one class in {check.one_class_levels(_LEVELS)}")
    return ". ".join(found)

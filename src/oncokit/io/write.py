"""Writing files whole or not at all, with users' text kept as text."""

import os
import re
import uuid
from pathlib import Path

import pandas as pd

from oncokit.errors import OncokitError
from oncokit.io.spelling import is_number


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either what it held before or all of `content`."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OncokitError(
            f"Cannot write {path}: {error.strerror}. Fix that, and run the same command again."
        ) from error
    finally:
        if draft.exists():
            draft.unlink()


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe stops it."""
    risky = isinstance(cell, str) and re.match(r"'*([=@\t\r]|[+-].)", cell) and not is_number(cell)
    return f"'{cell}" if risky else cell


def delimited(frame: pd.DataFrame, separator: str = "\t") -> bytes:
    """The frame's columns, without its index, as UTF-8 text."""
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            frame[name] = frame[name].map(_inert)
    header = [str(_inert(name)) for name in frame.columns]
    return frame.to_csv(sep=separator, index=False, header=header, lineterminator="\n").encode()

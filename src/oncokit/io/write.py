"""Writing files whole or not at all, with users' text kept as text."""

import glob
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd

from oncokit.errors import OncokitError
from oncokit.io.spelling import is_number

_FORMULA = re.compile(r"'*([=@\t\r]|[+-].)")
_FORMULA_STARTS = frozenset("'=@\t\r+-")


def write_whole(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds either what it held before or all of `content`.

    A file that is replaced keeps its permissions, so what was private stays private.
    """
    draft = path.parent / f".{path.name[:50]}.{uuid.uuid4().hex[:8]}.part"
    try:
        if (replaced := path.exists()) and not path.is_file():
            raise OncokitError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            if replaced:
                with suppress(OSError):  # some file systems have none
                    draft.chmod(path.stat().st_mode & 0o777)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OncokitError(
            f"Cannot write {path}: {error.strerror}. Fix that, and run the same command again."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def drafts(path: Path) -> Iterator[Path]:
    """What `write_whole` leaves of `path` while it works, or if it is killed."""
    return path.parent.glob(f".{glob.escape(path.name[:50])}.{'[0-9a-f]' * 8}.part")


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula; an apostrophe stops it."""
    risky = isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell)
    return f"'{cell}" if risky else cell


def delimited(frame: pd.DataFrame, separator: str = "\t") -> bytes:
    """The frame's columns, without its index, as UTF-8 text."""
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            cells = frame.iloc[:, position].tolist()
            if _FORMULA_STARTS & {cell[:1] for cell in cells if isinstance(cell, str)}:
                frame.isetitem(position, pd.array(list(map(_inert, cells)), object))
    header = [str(_inert(name)) for name in frame.columns]
    return frame.to_csv(sep=separator, index=False, header=header, lineterminator="\n").encode()

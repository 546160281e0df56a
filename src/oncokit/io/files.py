"""Bytes from a path or from memory: decompressed, within a limit, with their checksum."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from xopen import xopen

from oncokit.errors import DataError, OncokitError

MAX_BYTES = 2 << 30

PathLike = str | os.PathLike[str]

_HASHED_ASIDE_FROM = 1 << 20


@dataclass(frozen=True)
class Upload:
    """A file held in memory. `limit` caps its size after decompression."""

    name: str
    data: bytes = field(repr=False)
    limit: int | None = None
    text_only: bool = False

    def __str__(self) -> str:
        return self.name


Source = PathLike | Upload


def table_name(source: Source) -> str:
    """`stool.v2.tsv.gz` gives `stool.v2`."""
    name = os.path.basename(os.path.abspath(str(source)))  # noqa: PTH100, PTH119 (keeps links)
    return (
        re.sub(r"(\.([a-z]{1,8}|h5ad|h5))?(\.(gz|bz2|xz|zst))?$", "", name, flags=re.IGNORECASE)
        or name
    )


def split_part(source: Source) -> tuple[Source, str | None]:
    """`book.xlsx#Counts` gives the file, and the sheet or layer that is wanted from it."""
    text = "" if isinstance(source, Upload) else os.fspath(source)
    if "#" in text and not Path(text).expanduser().exists():
        for mark in re.finditer("#", text):
            if Path(text[: mark.start()]).expanduser().is_file():
                return text[: mark.start()], text[mark.end() :]
    return source, None


def read_bytes(source: Source) -> tuple[bytes, str]:
    """The content of a plain or compressed file, and the SHA-256 of the file as it is stored."""
    data, checksum = read_and_hash(source)
    return data, checksum()


def read_and_hash(source: Source) -> tuple[bytes, Callable[[], str]]:
    """As `read_bytes`, but a large file is hashed in a thread, for which the function waits."""
    limit = (isinstance(source, Upload) and source.limit) or MAX_BYTES
    if isinstance(source, Upload):
        data = source.data
    else:
        file = Path(source).expanduser()
        try:
            check_size(size := file.stat().st_size, source)
            with file.open("rb") as opened:
                data = opened.read(size) if size else _past(opened, limit)  # a pipe has no size
        except OSError as error:
            raise DataError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    checksum = partial(_sha256, data)
    if len(data) > _HASHED_ASIDE_FROM:
        pool = ThreadPoolExecutor(1)
        checksum = partial(pool.submit(checksum).result)
        pool.shutdown(wait=False)
    with parsing(source, "a compressed file"):
        stream = xopen(stored := io.BytesIO(data), "rb", threads=0)
        data = data if stream is stored else _past(stream, limit)
    check_size(len(data), source, limit)
    return data, checksum


def _past(stream: Any, limit: int) -> bytes:
    """To the end, or just past `limit`. One read would reserve all of `limit` in memory."""
    whole = io.BytesIO()
    while whole.tell() <= limit and whole.write(stream.read(1 << 20)):
        pass
    return whole.getvalue()


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_start(path: Path, size: int) -> bytes:
    """The first bytes of a plain or compressed file: enough to tell its format."""
    # Given only the descriptor, xopen goes by the content and not by the name.
    with (
        parsing(path, "a plain or compressed file"),
        path.open("rb", buffering=0) as file,
        open(file.fileno(), "rb", closefd=False) as nameless,
    ):
        return xopen(nameless, "rb", threads=0).read(size)


def read_text(source: Source) -> tuple[str, str]:
    data, checksum = read_bytes(source)
    return as_text(data, source), checksum


def as_text(data: bytes, source: Source) -> str:
    remedy = "Save it as UTF-8 (in Excel: 'CSV UTF-8')."
    if b"\0" in data:
        raise DataError(f"{source} is not UTF-8 text: it may be UTF-16, or binary. {remedy}")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(f"{source}, line {line}: not UTF-8 text. {remedy}") from error


def check_size(size: int, source: Source, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_BYTES):
        raise DataError(
            f"{source} holds more than {limit / 2**20:,.4g} MiB, the limit for one file. "
            "Drop rare features, or store it as a sparse .h5ad or .biom file."
        )


@contextmanager
def parsing(source: Source, kind: str) -> Iterator[None]:
    """Whatever a format's library raises over a bad file becomes one message."""
    try:
        yield
    except (OncokitError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise DataError(
            f"{source} cannot be read as {kind} ({type(error).__name__}: {error}). It may be "
            "truncated or damaged: copy or export it again."
        ) from error

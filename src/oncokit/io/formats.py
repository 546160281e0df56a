"""From a path to a sheet. `open_sheet` is the one place that chooses a reader by format."""

import gzip
import hashlib
import io
import os
import re
import zlib
from pathlib import Path

from oncokit.errors import DataError
from oncokit.io.delimited import read_delimited
from oncokit.io.sheet import Sheet

MAX_BYTES = 2 << 30

PathLike = str | os.PathLike[str]

_GZIP = b"\x1f\x8b"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x89HDF": "an HDF5 file",
    b'{"': "JSON",
}


def open_sheet(path: PathLike) -> tuple[Sheet, str]:
    """The cells of a file, and its SHA-256. The content decides the format, not the name."""
    text, checksum = read_text(path)
    return read_delimited(text, str(path)), checksum


def table_name(path: PathLike) -> str:
    """`stool.v2.tsv.gz` gives `stool.v2`."""
    name = Path(path).name
    return re.sub(r"(\.[A-Za-z]{1,8})?(\.gz)?$", "", name, flags=re.IGNORECASE) or name


def read_text(path: PathLike) -> tuple[str, str]:
    """The text of a plain or gzip file, and the SHA-256 of the file as it is stored."""
    file = Path(path).expanduser()
    try:
        _check_size(file.stat().st_size, path)
        with file.open("rb") as stream:
            data = stream.read(file.stat().st_size or MAX_BYTES + 1)  # a pipe has no size
    except OSError as error:
        raise DataError(
            f"Cannot read {path}: {error.strerror}. Give the path of a delimited text file."
        ) from error
    checksum = hashlib.sha256(data).hexdigest()
    if data.startswith(_GZIP):
        data = _unzipped(data, path)
    _check_size(len(data), path)
    for magic, kind in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise DataError(f"{path} is {kind}. Export it as tab- or comma-separated text.")
    remedy = "Save it as UTF-8 (in Excel: 'CSV UTF-8')."
    if b"\0" in data:
        raise DataError(f"{path} is not UTF-8 text: it may be UTF-16, or binary. {remedy}")
    try:
        return data.decode("utf-8-sig"), checksum
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8 text. {remedy}") from error


def _unzipped(data: bytes, path: PathLike) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            return stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(
            f"{path} is a truncated or damaged gzip file ({error}). Copy or download it again."
        ) from error


def _check_size(size: int, path: PathLike) -> None:
    if size > MAX_BYTES:
        raise DataError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GiB of text, the limit for one file. "
            "Drop rare features, or pass a sparse Table from Python."
        )

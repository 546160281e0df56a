"""The model file: a ZIP archive of JSON and NumPy arrays, never a pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oncokit import __version__
from oncokit.errors import DataError
from oncokit.io.spelling import listed
from oncokit.io.write import write_whole

FORMAT = 1
KINDS = ("linear", "kernel", "tree", "ratio", "ensemble")
MOST_BYTES = 8 << 30
_CONTENTS = "contents.json"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Everything needed to score new samples on a bare CPU.

    `assay` names the package that prepares features, and `kind` the predictor that scores them.
    `details` is plain JSON data; `arrays` are numeric.
    """

    assay: str
    kind: str
    classes: tuple[str, ...]
    details: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]

    def __repr__(self) -> str:
        return f"Model({self.assay}, {self.kind}, classes={self.classes})"

    def to_bytes(self) -> bytes:
        header = {
            "format": FORMAT,
            "oncokit": __version__,
            "assay": self.assay,
            "kind": self.kind,
            "classes": self.classes,
            "details": self.details,
        }
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:

            def add(name: str, content: bytes) -> None:
                # ZipInfo's fixed date keeps equal models equal byte for byte.
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 1)

            add("model.json", json.dumps(header, allow_nan=False).encode())
            for name, array in self.arrays.items():
                content = io.BytesIO()
                np.save(content, array, allow_pickle=False)
                add(f"{name}.npy", content.getvalue())
            add(_CONTENTS, json.dumps(_checksums(archive)).encode())
        return buffer.getvalue()

    def save(self, path: str | Path) -> None:
        write_whole(Path(path), self.to_bytes())


def load_model(source: str | Path | bytes) -> Model:
    """Read a model file, the one in a run folder, or a model file's bytes."""
    if isinstance(source, bytes):
        return _read(io.BytesIO(source), "The stored model")
    path = Path(source) / "model.oncokit" if Path(source).is_dir() else Path(source)
    return _read(path, str(path))


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    """A model's parts make sense only together, so the file lists them as they were written."""
    return {part.filename: part.CRC for part in archive.infolist() if part.filename != _CONTENTS}


def _read(file: Path | io.BytesIO, path: str) -> Model:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise DataError(f"{path} unpacks to over {MOST_BYTES >> 30} GB, the limit.")
            header = json.loads(archive.read("model.json"))
            if header["format"] > FORMAT or header["kind"] not in KINDS:
                raise DataError(
                    f"{path} was written by oncokit {header['oncokit']}, in a form that "
                    f"oncokit {__version__} does not know. Upgrade oncokit."
                )
            written = json.loads(archive.read(_CONTENTS))
            if changed := sorted(
                {name for name, _ in written.items() ^ _checksums(archive).items()}
            ):
                raise DataError(
                    f"{path} was altered after oncokit wrote it, in {listed(changed, 3)}. Copy it "
                    "again, or train it again."
                )
            arrays = {
                name.removesuffix(".npy"): np.load(
                    io.BytesIO(archive.read(name)), allow_pickle=False
                )
                for name in archive.namelist()
                if name.endswith(".npy")
            }
        classes = tuple(map(str, header["classes"]))
        return Model(str(header["assay"]), header["kind"], classes, dict(header["details"]), arrays)
    except DataError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise DataError(f"Cannot read the model {path}: {error.strerror}.") from error
    except Exception as error:  # ZIP, zlib, JSON and NumPy each fail in their own ways
        raise DataError(
            f"{path} is not an oncokit model, or is damaged. Give a run's model.oncokit."
        ) from error

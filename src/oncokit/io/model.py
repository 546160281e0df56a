"""The model file: a ZIP archive of JSON and NumPy arrays, never a pickle."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import compress, crc32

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
    `details` is plain JSON data; `arrays` are numeric. They make sense only together, and kernels
    trust them, so a model is sealed when it is trained or loaded. One that was changed since, or
    put together by hand, neither predicts nor saves.
    """

    assay: str
    kind: str
    classes: tuple[str, ...]
    details: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]
    _seal: object = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"Model({self.assay}, {self.kind}, classes={self.classes})"

    def _state(self) -> object:
        arrays = {
            name: (np.shape(array), (own := np.ascontiguousarray(array)).dtype, crc32(own.data))
            for name, array in self.arrays.items()
        }
        return json.dumps(self.details, default=repr), arrays

    def sealed(self) -> "Model":
        """A copy whose parts are vouched for. This is for the code that trains models."""
        model = replace(self)
        object.__setattr__(model, "_seal", model._state())
        return model

    def checked(self) -> "Model":
        """The model, if it is as it was sealed."""
        if self._seal is None or self._seal != self._state():
            raise DataError(
                "This model was altered after oncokit trained or loaded it, so it can neither "
                "predict nor be saved. Load it again, or train one with the settings that you want."
            )
        return self

    @cached_property
    def sha256(self) -> str:
        """Of the file that it came from, or else of the one that `save` would write."""
        return hashlib.sha256(self.to_bytes()).hexdigest()

    def to_bytes(self) -> bytes:
        self.checked()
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
                start = content[: 1 << 16]  # measured floats hardly shrink, and slowly
                shrinks = len(compress(start, 1)) < 0.8 * len(start)
                method = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
                # ZipInfo's fixed date keeps equal models equal byte for byte.
                archive.writestr(zipfile.ZipInfo(name), content, method, 1)

            add("model.json", json.dumps(header, allow_nan=False).encode())
            for name, array in self.arrays.items():
                content = io.BytesIO()
                np.save(content, array, allow_pickle=False)
                add(f"{name}.npy", content.getvalue())
            add(_CONTENTS, json.dumps(_checksums(archive)).encode())
        return buffer.getvalue()

    def save(self, path: str | Path) -> None:
        write_whole(Path(path).expanduser(), self.to_bytes())


def load_model(source: str | Path | bytes) -> Model:
    """Read a model file, the one in a run folder, or a model file's bytes."""
    if isinstance(source, bytes):
        return _read(io.BytesIO(source), "The stored model")
    path = Path(source).expanduser()
    path = path / "model.oncokit" if path.is_dir() else path
    try:
        with path.open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise DataError(f"Cannot read the model {path}: {error.strerror}.") from error


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    """A model's parts make sense only together, so the file lists them as they were written."""
    return {part.filename: part.CRC for part in archive.infolist() if part.filename != _CONTENTS}


def _read(file: io.BufferedIOBase, path: str) -> Model:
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
        model = Model(
            str(header["assay"]), header["kind"], classes, dict(header["details"]), arrays
        ).sealed()
        file.seek(0)
        object.__setattr__(model, "sha256", hashlib.file_digest(file, "sha256").hexdigest())
        return model
    except (DataError, MemoryError):
        raise
    except Exception as error:  # ZIP, zlib, JSON and NumPy each fail in their own ways
        raise DataError(
            f"{path} is not an oncokit model, or is damaged. Give a run's model.oncokit."
        ) from error

"""What oncokit asks of an HDF5 file. Open one only within `isolation.isolated`."""

import io
import re
import struct
from typing import Any

import numpy as np

from oncokit.errors import DataError
from oncokit.io.files import MAX_BYTES, check_size

MAGIC = b"\x89HDF"


def open_hdf5(data: bytes, source: str) -> Any:
    """Refuses arrays that lie in other files, or that unpack to more than can be held."""
    import h5py

    def check(_: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            check_within(item, file, source)
            check_size(item.nbytes, source, 4 * MAX_BYTES)

    _check_heaps(data)
    file = h5py.File(io.BytesIO(data), "r")
    file.visititems(check)
    return file


def check_within(dataset: Any, file: Any, source: object) -> None:
    """No checksum would cover another file, and HDF5 reads zeros in place of one that is gone."""
    if dataset.external or dataset.is_virtual or dataset.file != file:
        raise DataError(f"{source} keeps '{dataset.name}' in another file. Save it as one file.")


def is_plain(dataset: Any) -> bool:
    """Whether a dataset is all there, as NumPy would hold it, so that reading decodes nothing.

    Finding out walks the index of its chunks, which is where damage would show.
    """
    from h5py import h5t

    chunks = np.array(dataset.chunks or dataset.shape)
    padded = int(np.prod(-(-np.array(dataset.shape) // chunks) * chunks)) * dataset.dtype.itemsize
    return (
        not dataset.id.get_create_plist().get_nfilters()
        and dataset.id.get_type() == h5t.py_create(dataset.dtype)
        and dataset.id.get_storage_size() == padded
    )


def _check_heaps(data: bytes) -> None:
    """HDF5 loops for ever on a heap of strings in which an entry takes no room, as zeros do.

    This refuses a large file at once, where its reader's time limit would take minutes.
    """
    entry = struct.Struct("<H6xQ").unpack_from
    for heap in re.finditer(rb"GCOL\x01\0\0\0", data):
        at, end = heap.start() + 16, heap.start() + entry(data, heap.start())[1]
        while at + 16 <= end:
            index, size = entry(data, at)
            if not (index or size) or size > end - at:
                raise ValueError("its strings are corrupt")
            at += 16 + (size + 7 & -8) if index else size

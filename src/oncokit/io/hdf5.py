"""Opening an HDF5 file that is held in memory."""

import io
import re
import struct
from typing import Any

from oncokit.errors import DataError
from oncokit.io.files import MAX_BYTES, check_size

MAGIC = b"\x89HDF"


def open_hdf5(data: bytes, source: str) -> Any:
    """Refuses arrays that lie in other files, or that unpack to more than can be held."""
    import h5py

    def check(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            if item.external or item.is_virtual:
                raise DataError(f"{source} keeps '{name}' in another file. Save it as one file.")
            check_size(item.nbytes, source, 4 * MAX_BYTES)

    _check_heaps(data)
    file = h5py.File(io.BytesIO(data), "r")
    file.visititems(check)
    return file


def _check_heaps(data: bytes) -> None:
    """HDF5 loops for ever on a heap of strings in which an entry takes no room, as zeros do."""
    entry = struct.Struct("<H6xQ").unpack_from
    for heap in re.finditer(rb"GCOL\x01\0\0\0", data):
        at, end = heap.start() + 16, heap.start() + entry(data, heap.start())[1]
        while at + 16 <= end:
            index, size = entry(data, at)
            if not (index or size) or size > end - at:
                raise ValueError("its strings are corrupt")
            at += 16 + (size + 7 & -8) if index else size

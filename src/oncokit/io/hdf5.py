"""Opening an HDF5 file that is held in memory."""

import io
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

    file = h5py.File(io.BytesIO(data), "r")
    file.visititems(check)
    return file

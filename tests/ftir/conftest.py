import numpy as np
import pytest

from oncokit import ftir
from oncokit.assays.ftir.simulate import envi_header, simulate_table


@pytest.fixture(scope="session")
def table():
    """Four patients' spectra, at half the usual resolution to keep the tests quick."""
    frame = simulate_table(210, range(4))
    return frame.iloc[:, [0, 1, *range(2, frame.shape[1], 2)]]


@pytest.fixture(scope="session")
def trained(table):
    return ftir.train(table, label="tissue", device="cpu")


@pytest.fixture
def write_envi(tmp_path):
    def write(name, cube, wavenumbers, interleave="bip"):
        axes = {"bip": (0, 1, 2), "bil": (0, 2, 1), "bsq": (2, 0, 1)}[interleave]
        np.ascontiguousarray(cube.transpose(axes), "<f4").tofile(tmp_path / f"{name}.dat")
        (tmp_path / f"{name}.hdr").write_bytes(envi_header(cube.shape, wavenumbers, interleave))
        return tmp_path / f"{name}.hdr"

    return write

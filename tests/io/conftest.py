import gzip

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text exactly as given, and return its path."""

    def write(text, name="table.tsv"):
        path = tmp_path / name
        data = text if isinstance(text, bytes) else text.encode()
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write

"""Finished tasks, kept in one SQLite file under a hash of everything that made them."""

import io
import sqlite3
from pathlib import Path

import numpy as np

from oncokit.compute.site import Arrays
from oncokit.errors import OncokitError


class Checkpoints:
    """Each `put` is a transaction, so a crash or a full disk loses at most that one task."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._database = self._open()
        except sqlite3.OperationalError as error:
            raise self._unwritable(error) from error
        except sqlite3.DatabaseError:  # damaged; it only ever saved time
            path.unlink()
            self._database = self._open()

    def _open(self) -> sqlite3.Connection:
        # The run folder has its own lock, and SQLite's fail on some network file systems.
        database = sqlite3.connect(f"{self.path.absolute().as_uri()}?nolock=1", uri=True)
        try:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS tasks (key TEXT PRIMARY KEY, arrays BLOB)")
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError
        except sqlite3.Error:
            database.close()
            raise
        return database

    def get(self, key: str) -> Arrays | None:
        row = self._database.execute("SELECT arrays FROM tasks WHERE key = ?", (key,)).fetchone()
        try:
            return row and dict(np.load(io.BytesIO(row[0]), allow_pickle=False))
        except Exception:  # a power cut can tear a row; the archive's checksums show it
            return None

    def put(self, key: str, arrays: Arrays) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        try:
            with self._database:
                self._database.execute("REPLACE INTO tasks VALUES (?, ?)", (key, buffer.getvalue()))
        except sqlite3.OperationalError as error:
            raise self._unwritable(error) from error

    def _unwritable(self, error: Exception) -> OncokitError:
        return OncokitError(
            f"Cannot write {self.path}: {error}. Free some space, and run the same command again "
            "to go on from here."
        )

    def close(self) -> None:
        self._database.close()

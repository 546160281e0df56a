"""The store: one SQLite file of opted-in samples and of every version of the served models.

Each change is one transaction, on disk before it returns. A rollback journal with secure deletion
leaves no copy of a deleted row, which a write-ahead log would.
"""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oncokit.errors import DataError, OncokitError, UsageError
from oncokit.io.model import Model, load_model
from oncokit.io.table import Table

FORMAT = 1
DEFAULT = "oncokit-store.db"
MOST_CONTRIBUTIONS = 20_000

_APPLICATION = int.from_bytes(b"onco")
_TODAY = "TEXT NOT NULL DEFAULT CURRENT_DATE"
_SCHEMA = (
    f"CREATE TABLE contributions (receipt TEXT PRIMARY KEY, received {_TODAY}, sample TEXT)",
    # `origin` is the version that a user gave and this one grew from; `serves` is set on origins.
    "CREATE TABLE versions (number INTEGER PRIMARY KEY, task TEXT NOT NULL, origin INTEGER, "
    f"serves INTEGER, made {_TODAY}, note TEXT NOT NULL)",
    "CREATE TABLE models (version INTEGER PRIMARY KEY, digest TEXT NOT NULL, file BLOB NOT NULL)",
    "CREATE TABLE members (version INTEGER, receipt TEXT, PRIMARY KEY (receipt, version))",
    "CREATE TABLE tasks (task TEXT PRIMARY KEY, origin INTEGER NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT}",
)


def task_of(model: Model) -> str:
    if model.assay != "mirna":
        raise UsageError(
            f"A {model.assay} model cannot be served. Give a model from `oncokit mirna diagnose`, "
            "one from `oncokit mirna prognosis`, or both."
        )
    return "prognosis" if model.details.get("task") == "prognosis" else "diagnosis"


class StoreError(OncokitError):
    """The store cannot be read or written just now."""


@dataclass(frozen=True)
class Sample:
    """One person's data, with no name. `counts` is None where a miRNA was not measured."""

    counts: Mapping[str, float | None]
    clinical: Mapping[str, str]
    cancer: str | None = None
    treatment: str | None = None

    def table(self) -> Table:
        values = np.array([list(self.counts.values())], float)
        return Table("counts", ("sample",), tuple(self.counts), values)


@dataclass(frozen=True)
class Version:
    """`built` is false once a deletion has erased its file; it is then rebuilt when restored."""

    number: int
    task: str
    origin: int
    made: str
    note: str
    serving: bool
    built: bool
    members: frozenset[str]


class Store:
    """Safe to share between threads and processes."""

    def __init__(self, path: str | Path, *, create: bool = False) -> None:
        self.path = Path(path).expanduser().absolute()
        if not self.path.exists():
            if not create:
                raise UsageError(f"There is no store at {path}. Give the server's with --store.")
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
        with self._transaction(write=create) as db:
            application, found, tables = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if create and not tables:
                for statement in _SCHEMA:
                    db.execute(statement)
            elif application != _APPLICATION:
                raise DataError(f"{path} is not an oncokit store. Choose another --store.")
            elif found > FORMAT:
                raise DataError(f"{path} is a store of format {found}. Upgrade oncokit to use it.")

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            address = f"{self.path.as_uri()}?mode=rw"
            connection = sqlite3.connect(address, timeout=60, isolation_level=None, uri=True)
            with closing(connection) as db, db:
                if write:
                    db.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except sqlite3.Error as error:
            raise StoreError(f"Cannot use the store {self.path}: {error}.") from error

    def contribute(self, sample: Sample) -> str:
        """Keep a sample. Returns the receipt that deletes it."""
        receipt = secrets.token_hex(16)
        with self._transaction(write=True) as db:
            if db.execute("SELECT count(*) FROM contributions").fetchone()[0] >= MOST_CONTRIBUTIONS:
                raise StoreError(f"The store holds {MOST_CONTRIBUTIONS:,} samples, its limit.")
            db.execute(
                "INSERT INTO contributions (receipt, sample) VALUES (?, ?)",
                (receipt, json.dumps(vars(sample), allow_nan=False, separators=(",", ":"))),
            )
        return receipt

    def receipts(self) -> dict[str, str]:
        """Each contribution's receipt and date, oldest first."""
        with self._transaction() as db:
            return dict(db.execute("SELECT receipt, received FROM contributions ORDER BY rowid"))

    def sample(self, receipt: str) -> Sample | None:
        with self._transaction() as db:
            found = db.execute("SELECT sample FROM contributions WHERE receipt = ?", [receipt])
            return next((Sample(**json.loads(text)) for (text,) in found.fetchall()), None)

    def delete(self, receipt: str) -> bool:
        """Erase a contribution, and the file of each version that holds its profile.

        Where such a version was being served, the newest earlier one without it takes over.
        """
        key = [receipt.strip().lower()]
        with self._transaction(write=True) as db:
            db.execute(
                "DELETE FROM models WHERE version IN (SELECT version FROM members WHERE receipt=?)",
                key,
            )
            db.execute(
                "UPDATE versions AS o SET serves = (SELECT max(number) FROM versions v JOIN models "
                "ON version = number WHERE v.origin = o.number AND v.number <= o.serves) "
                "WHERE serves IS NOT NULL"
            )
            db.execute("DELETE FROM members WHERE receipt = ?", key)
            return bool(db.execute("DELETE FROM contributions WHERE receipt = ?", key).rowcount)

    def adopt(self, model: Model) -> int:
        """Make a user's model the origin for its task, and return its number.

        A model that is here already keeps its later versions.
        """
        task, file = task_of(model), model.to_bytes()
        with self._transaction(write=True) as db:
            known = db.execute(
                "SELECT origin FROM versions JOIN models ON version = number "
                "WHERE digest = ? AND number = origin",
                [_digest(file)],
            ).fetchone()
            if known:
                (number,) = known
            else:
                number = _new_version(db, task, None, "as given to the server")
                db.execute("UPDATE versions SET origin = number WHERE number = ?", [number])
                _serve(db, number, file)
            db.execute("REPLACE INTO tasks VALUES (?, ?)", (task, number))
        return number

    def origins(self) -> dict[str, int]:
        """For each task, the model that a server was last started with."""
        with self._transaction() as db:
            return dict(db.execute("SELECT task, origin FROM tasks ORDER BY task"))

    def serving(self) -> dict[int, tuple[int, str]]:
        """For each origin, the number and digest of the version to serve."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT number, serves, digest FROM versions JOIN models ON version = serves"
            )
            return {origin: (number, digest) for origin, number, digest in rows}

    def model(self, version: int) -> Model | None:
        """None where the version has no file."""
        with self._transaction() as db:
            found = db.execute("SELECT file FROM models WHERE version = ?", [version]).fetchone()
        return found and load_model(found[0])

    def versions(self) -> list[Version]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT number, task, origin, made, note, "
                "number IN (SELECT serves FROM versions WHERE serves), "
                "number IN (SELECT version FROM models) FROM versions ORDER BY number"
            ).fetchall()
            members: dict[int, set[str]] = {row[0]: set() for row in rows}
            for version, receipt in db.execute("SELECT version, receipt FROM members"):
                members[version].add(receipt)
        return [
            Version(n, task, origin, made, note, bool(on), bool(built), frozenset(members[n]))
            for n, task, origin, made, note, on, built in rows
        ]

    def publish(self, old: Version, model: Model, members: Sequence[str], note: str) -> int:
        """Serve a new version in place of `old`, unless things changed while it was trained."""
        file = model.to_bytes()
        with self._transaction(write=True) as db:
            _check_present(db, members)
            if not db.execute("SELECT 1 FROM versions WHERE serves = ?", [old.number]).fetchone():
                raise StoreError("The served version changed meanwhile. Run the command again.")
            number = _new_version(db, old.task, old.origin, note)
            db.executemany("INSERT INTO members VALUES (?, ?)", [(number, r) for r in members])
            _serve(db, number, file)
        return number

    def restore(self, version: Version, model: Model) -> None:
        """Serve an earlier version; `model` is its own, or has been rebuilt from its members."""
        file = model.to_bytes()
        with self._transaction(write=True) as db:
            _check_present(db, list(version.members))
            _serve(db, version.number, file)


def _digest(file: bytes) -> str:
    return hashlib.sha256(file).hexdigest()


def _new_version(db: sqlite3.Connection, task: str, origin: int | None, note: str) -> int:
    insert = "INSERT INTO versions (task, origin, note) VALUES (?, ?, ?)"
    return db.execute(insert, (task, origin, note)).lastrowid or 0


def _serve(db: sqlite3.Connection, number: int, file: bytes) -> None:
    db.execute("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", (number, _digest(file), file))
    db.execute(
        "UPDATE versions SET serves = :n WHERE number = "
        "(SELECT origin FROM versions WHERE number = :n)",
        {"n": number},
    )


def _check_present(db: sqlite3.Connection, receipts: Sequence[str]) -> None:
    if set(receipts).difference(row[0] for row in db.execute("SELECT receipt FROM contributions")):
        raise StoreError("A contribution was deleted meanwhile. Run the command again.")

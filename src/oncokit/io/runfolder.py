"""The run folder: who owns it, its lock, and its files."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from oncokit.errors import UsageError
from oncokit.io.spelling import listed
from oncokit.io.write import drafts, write_whole

STATE = ".oncokit"
FORMAT = 1

Digests = dict[str, list[str]]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_ledger(path: Path) -> tuple[str | None, Digests, Digests]:
    """The run's key, its results and its inputs. A damaged ledger vouches for no file."""
    try:
        ledger = json.loads(path.read_bytes())
        results, inputs = (
            {name: list(digests) for name, digests in ledger[part].items()}
            for part in ("results", "inputs")
        )
        return ledger["run"], results, inputs
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None, {}, {}


class RunFolder:
    """A locked folder. Its ledger says which run wrote which files, and what they held."""

    def __init__(self, path: Path, *, force: bool) -> None:
        self.path = path
        self.force = force
        self.checkpoints = path / STATE / "checkpoints.db"
        self._ledger_path = path / STATE / "ledger.json"
        self._run, self._results, self._inputs = _read_ledger(self._ledger_path)

    def _held(self, name: str) -> str | None:
        """The digest of the file of this name, if there is one."""
        if not (self.path / name).is_file():
            return None
        with (self.path / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _own(self, name: str) -> bool:
        """Whether a file is as oncokit left it."""
        known = self._results.get(name, []) + self._inputs.get(name, [])
        return bool(known) and not (self.path / name).is_symlink() and self._held(name) in known

    def _refuse(self, holds: str, forced: str = "replace them") -> None:
        if not self.force:
            raise UsageError(
                f"{self.path} holds {holds}. Choose another --out, or add --force to {forced}."
            )

    def claim(self, run: str) -> None:
        """Stop unless the run with this key may write here. Call it before any work."""
        present = [name for name in self._results if (self.path / name).is_file()]
        if present and run != self._run:
            self._refuse("the results of a run with other inputs or settings")
        if changed := [name for name in present if not self._own(name)]:
            self._refuse(f"files that were changed after the run: {listed(changed)}")
        if not self._ledger_path.exists():
            self._refuse_strangers()
            self._save()

    def _refuse_strangers(self) -> None:
        names = sorted(item.name for item in self.path.iterdir() if not item.name.startswith("."))
        if names:
            self._refuse(f"files that oncokit did not write: {listed(names, 3)}", "write there")

    def _save(self) -> None:
        ledger = {
            "format": FORMAT,
            "run": self._run,
            "results": self._results,
            "inputs": self._inputs,
        }
        write_whole(self._ledger_path, json.dumps(ledger, indent=1).encode())

    def _put(self, entries: Digests, files: Mapping[str, bytes]) -> None:
        # The ledger goes first and lists old and new, so that a crash leaves no file unaccounted.
        for name, content in files.items():
            entries[name] = list({*entries.get(name, []), _digest(content)})
        self._save()
        for name, content in files.items():
            for draft in drafts(self.path / name):  # of a run that was killed
                draft.unlink()
            write_whole(self.path / name, content)

    def write_inputs(self, files: Mapping[str, bytes]) -> None:
        """Keep generated input files here. They never replace different ones without force."""
        if not self._ledger_path.exists():
            self._refuse_strangers()
        for name, content in files.items():
            if (self.path / name).exists() and (self.path / name).read_bytes() != content:
                self._refuse(f"another {name}", "replace it")
        self._put(self._inputs, files)

    def write(self, run: str, files: Mapping[str, bytes]) -> None:
        """Replace the folder's results.

        Files that oncokit did not write are never removed. Nor are those that the run read, such
        as its model, which its results.json lists by their digests.
        """
        self.claim(run)
        read = set(re.findall(r"\b[0-9a-f]{64}\b", files.get("results.json", b"").decode()))
        read.discard(_digest(b""))
        there = [name for name in files if os.path.lexists(self.path / name)]
        if taken := [name for name in there if not self._own(name)]:
            self._refuse(f"files that oncokit did not write: {listed(taken)}")
        if lost := [n for n in there if (d := self._held(n)) in read and d != _digest(files[n])]:
            raise UsageError(
                f"This run read {listed(lost)} in {self.path}, and would write over it. Choose "
                "another --out."
            )
        # Old results go first, so that two runs' files are never side by side.
        for name in self._results:
            file = self.path / name
            inside = file.resolve().is_relative_to(self.path.resolve())
            stale = run != self._run or name not in files
            if stale and inside and read.isdisjoint(self._results[name]) and self._own(name):
                file.unlink()
        self._run = run
        self._results = {name: self._results.get(name, []) for name in files}
        self._put(self._results, files)


@contextmanager
def open_folder(path: str | Path, *, force: bool = False) -> Iterator[RunFolder]:
    """Create and lock a run folder. The lock ends with the process, however that ends."""
    path = Path(path).expanduser()
    state = path / STATE
    try:
        state.mkdir(parents=True, exist_ok=True)
        lock = FileLock(state / "lock", timeout=0)
        lock.acquire()
    except Timeout as error:
        raise UsageError(
            f"Another oncokit run is using {path}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise UsageError(f"Cannot use {path} as --out: {error.strerror}.") from error
    try:
        yield RunFolder(path, force=force)
    finally:
        # A refused run leaves no trace. Once released, the lock's file may be another run's.
        if not (state / "ledger.json").exists():
            with suppress(OSError):
                (state / "lock").unlink()
                state.rmdir()
        lock.release()

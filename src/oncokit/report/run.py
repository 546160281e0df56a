"""The life of a run: claim the folder, open the workers, and write the result."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oncokit.compute.digest import digest
from oncokit.compute.resources import Resources
from oncokit.compute.runner import Runner, open_runner
from oncokit.io.runfolder import RunFolder, open_folder
from oncokit.report.result import Result, Run


@contextmanager
def start_run(
    command: str,
    settings: Mapping[str, Any],
    inputs: Mapping[str, str],
    data: object,
    *,
    resources: Resources,
    out: str | Path | None,
    force: bool,
) -> Iterator["ActiveRun"]:
    """Claim and lock `out`, if given, then open the workers and the checkpoints.

    `data` is whatever, beside `settings`, decides the result: arrays, or checksums of files.
    """
    text = json.dumps(settings, default=str, sort_keys=True)
    run = Run(command, json.loads(text), dict(inputs), digest((command, text, data)))
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(open_folder(out, force=force))
        if folder:
            folder.claim(run.key)
        checkpoints = folder.checkpoints if folder else None
        runner = stack.enter_context(open_runner(resources, checkpoints))
        yield ActiveRun(run, runner, folder)


@dataclass(frozen=True)
class ActiveRun:
    """A run in progress."""

    run: Run
    runner: Runner
    folder: RunFolder | None

    def finish(self, **fields: Any) -> Result:
        """The `Result` with these fields, written to the run folder if there is one."""
        hardware = tuple(name for _, name in self.runner.pool.devices)
        path = self.folder.path if self.folder else None
        if fields.get("model"):
            fields["model"] = fields["model"].sealed()
        result = Result(self.run, self.runner.device, hardware, path, **fields)
        if self.folder:
            self.folder.write(self.run.key, result.files())
        return result

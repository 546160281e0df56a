import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import tasks

from oncokit.compute.checkpoints import Checkpoints
from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner

# The command, made to wait once the first permutations are saved.
PAUSING = """
import sys, time
from contextlib import nullcontext
from oncokit import cli
from oncokit.cli import terminal

def pause(stage, done, total):
    if stage == "Permutations" and done:
        print(flush=True)
        time.sleep(100)

terminal.progress_bars = lambda: nullcontext(pause)
cli.run()
"""


@pytest.fixture
def saved(monkeypatch):
    """The keys that are checkpointed from here on."""
    keys, put = [], Checkpoints.put
    monkeypatch.setattr(Checkpoints, "put", lambda *a: (keys.append(a[1]), put(*a)))
    return keys


def stored_keys():
    with closing(sqlite3.connect("run/.oncokit/checkpoints.db")) as database:
        return {key for (key,) in database.execute("SELECT key FROM tasks")}


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_goes_on_to_the_same_result(cli, job, same_as_alone, saved, stop, status):
    with subprocess.Popen(
        [sys.executable, "-c", PAUSING, *job, "--out", "run"],
        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:  # fmt: skip
        running.stdout.readline()
        refused, _, error = cli(*job, "--out", "run")
        running.send_signal(stop)
        assert refused == 2 and "Another oncokit run is using run" in error
        assert running.wait() == status and "Traceback" not in running.stderr.read()
    finished = stored_keys()
    assert finished and not Path("run/predictions.tsv").exists()
    assert cli(*job, "--out", "run")[0] == 0
    assert saved and finished.isdisjoint(saved)
    same_as_alone("run")


@pytest.mark.parametrize("room", [16_000, 60_000])
def test_a_full_disk_is_named_and_loses_nothing(cli, job, same_as_alone, room):
    full = subprocess.run(
        [sys.executable, "-m", "oncokit", *job, "--out", "run"], capture_output=True, text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )  # fmt: skip
    assert full.returncode == 1 and full.stderr.startswith("Error: Cannot write run")
    assert not list(Path("run").rglob("*.part"))
    assert cli(*job, "--out", "run")[0] == 0
    same_as_alone("run")


def test_changed_inputs_or_settings_reuse_nothing(cli, job, saved):
    small = [*job, "--permutations", "0", "--cv", "3", "--out", "run", "--force"]
    lines = Path(job[1]).read_text().splitlines()
    Path("other.tsv").write_text("\n".join([*lines[:-1], lines[-1] + "1"]))
    assert cli(*small)[0] == 0
    count = len(saved)
    assert cli(*small)[0] == 0 and len(saved) == count
    changes = ["--seed", 1], ["--c", 2], ["--bootstraps", 99]
    runs = [[*small, *change] for change in changes] + [[small[0], "other.tsv", *small[2:]]]
    for words in runs:
        saved.clear()
        assert cli(*words)[0] == 0 and len(saved) == count


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"text" * 999])
def test_damaged_checkpoints_cost_time_only(tmp_path, damage):
    path = tmp_path / "checkpoints.db"
    for resumed in (0, 8):
        with open_runner(Resources("cpu"), path) as runner:
            runner.map("", tasks.square, None, range(8))
        assert runner.resumed == resumed
    path.write_bytes(damage(path.read_bytes()))
    with open_runner(Resources("cpu"), path) as runner:
        results = runner.map("", tasks.square, None, range(8))
    assert [int(result["square"]) for result in results] == [n**2 for n in range(8)]

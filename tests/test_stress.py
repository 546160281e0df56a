"""Every demo, killed at random points, starved of disk and of memory, ends as if undisturbed."""

import random
import resource
import subprocess
import sys
import time

import pytest

from oncokit import assays

pytestmark = pytest.mark.slow


def start(assay, out, *words, **options):
    command = [sys.executable, "-m", "oncokit", "demo", assay, "--out", out, "--device", "cpu"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *words], **pipes, **options)


def finish(run):
    error = run.communicate()[1]
    assert "Traceback" not in error
    return run.returncode, error


def results(folder):
    kept = [path for path in folder.rglob("*") if path.suffix in (".tsv", ".fasta", ".part")]
    return {path.relative_to(folder): path.read_bytes() for path in kept}


@pytest.mark.parametrize("assay", assays.names())
def test_a_disturbed_demo_ends_the_same(assay, tmp_path):
    calm, rough = tmp_path / "calm", tmp_path / "rough"
    began = time.monotonic()
    assert finish(start(assay, calm))[0] == 0
    seconds, expected = min(time.monotonic() - began, 15), results(calm)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    status, error = finish(start(assay, rough, preexec_fn=fill_the_disk))
    assert status == 1 and error.startswith("Error: ")
    rng = random.Random(assay)
    for share in (rng.uniform(0.2, 0.5), rng.uniform(0.5, 0.9)):
        run = start(assay, rough, "--memory", "256MB")
        time.sleep(share * seconds)
        run.kill()
        assert finish(run)[0] in (0, -9)
    status, error = finish(start(assay, rough, "--memory", "256MB"))
    assert status == 0, error
    found = results(rough)
    assert len(expected) > 2 and found.keys() == expected.keys()
    assert [name for name in expected if found[name] != expected[name]] == []

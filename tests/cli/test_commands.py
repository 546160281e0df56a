import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import oncokit
from oncokit.assays.microbiome.simulate import simulate

RUN = "signature species.tsv --metadata metadata.tsv --label diagnosis --case cancer --cv 3"
RUN = [*RUN.split(), "--bootstraps", "40", "--out", "run"]


@pytest.fixture(autouse=True)
def inputs(cli):
    cohort = simulate(10, 10, 30, 2, effect=3)
    cohort.species.to_csv("species.tsv", sep="\t")
    cohort.metadata.to_csv("metadata.tsv", sep="\t")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_help_imports_nothing_heavy():
    script = "import sys; from oncokit.cli import main; main(['--help']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "signature" in output
    assert not {"numpy", "pandas", "numba", "matplotlib", "dask"}.intersection(output.split())


def test_every_public_name_loads():
    assert all(callable(getattr(oncokit, name)) for name in oncokit.__all__)


def test_every_package_is_listed_for_the_wheel():
    root = Path(__file__).parents[2]
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(p.parent.relative_to(root / "src").parts) for p in root.glob("src/**/*.py")}
    assert set(listed) == found | {"oncokit.kernels"}


def test_the_run_folder_keeps_its_contract(cli):
    status, output, _ = cli(*RUN)
    assert status == 0 and output.endswith("Report: run/report.html\n")
    results = json.loads(Path("run/results.json").read_text(), parse_constant=pytest.fail)
    keys = "schema samples features metrics settings device engine versions inputs"
    assert results.keys() >= set(keys.split())
    assert all(metric.keys() == {"value", "low", "high"} for metric in results["metrics"].values())
    assert (results["samples"], len(results["inputs"])) == (20, 2)
    columns = list(pd.read_csv("run/predictions.tsv", sep="\t"))
    assert columns[:6] == ["sample", "repeat", "fold", "label", "predicted", "probability"]
    assert list(Path("run/figures").glob("*.svg"))
    assert cli("predict", "run/model.oncokit", "species.tsv")[0] == 0


def test_other_results_and_users_files_are_kept_unless_forced(cli):
    assert cli(*RUN)[0] == 0
    before = contents("run")
    status, _, error = cli(*RUN, "--seed", 1)
    assert status == 2 and "--force" in error and contents("run") == before
    Path("run/signature.tsv").write_text("my edits")
    assert "signature.tsv" in cli(*RUN)[2]
    assert Path("run/signature.tsv").read_text() == "my edits"
    Path("run/notes.txt").write_text("mine")
    assert cli(*RUN, "--seed", 1, "--force")[0] == 0
    assert Path("run/notes.txt").read_text() == "mine"
    before = contents(".")
    assert cli(*RUN, "--out", ".")[0] == 2 and contents(".") == before


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        ("--case tumour", 2, "tumour"),
        ("--label diagnoses", 2, "diagnosis"),
        ("--metadata absent.tsv", 1, "absent.tsv"),
        ("--cv 50", 1, "too few for 50 folds"),
        ("--cv ten", 2, "--cv"),
        ("--c -1", 2, "--c"),
        ("--bootstraps 1000001", 2, "1,000,000"),
        ("--permutations 1000001", 2, "1,000,000"),
        ("--memory lots", 2, "4GB"),
        ("--where sex", 2, "COLUMN=VALUE"),
        ("--workers 2 --scheduler 127.0.0.1:1", 2, "one of"),
        ("--engine cuml --device cpu", 2, "pip install"),
    ],
)
def test_an_expected_error_is_one_message(cli, words, status, named):
    found, _, error = cli(*RUN, *words.split())
    assert found == status and error.startswith("Error: ") and error.count("\n") == 1
    assert named in error
    with pytest.raises(oncokit.OncokitError):
        cli(*RUN, *words.split(), "--debug")


def test_a_missing_gpu_is_an_error_that_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr("oncokit.compute.devices.gpu_problem", lambda: "CuPy is not installed")
    status, _, error = cli(*RUN, "--device", "gpu")
    assert status == 2 and "pip install '.[cuda13]'" in error
    assert cli(*RUN, "--device", "auto")[0] == 0


def test_a_missing_extra_is_named():
    from oncokit.extras import require

    with pytest.raises(oncokit.UsageError, match=r"pip install '.\[web\]'"):
        require("no_such_module", "web", "Serving")


@pytest.mark.slow
def test_doctor_runs_every_kernel(cli, device):
    from oncokit.kernels.launch import KERNELS

    status, output, _ = cli("doctor", "--device", device)
    assert status == 0 and all(name in output for name in KERNELS)


def test_classes_coded_as_numbers_read_clearly(cli):
    metadata = pd.read_csv("metadata.tsv", sep="\t")
    metadata["diagnosis"] = (metadata["diagnosis"] == "cancer").astype(int)
    metadata.to_csv("metadata.tsv", sep="\t", index=False)
    words = ["1" if word == "cancer" else word for word in RUN]
    assert "10 class-1 and 10 class-0 samples" in cli(*words)[1]

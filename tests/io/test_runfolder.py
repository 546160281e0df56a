import hashlib
import json
import os

import pandas as pd
import pytest

from oncokit.errors import OncokitError, UsageError
from oncokit.io.runfolder import open_folder
from oncokit.io.write import delimited, write_whole


def write(path, run, files, *, read=(), force=False):
    record = json.dumps({"inputs": [hashlib.sha256(content).hexdigest() for content in read]})
    with open_folder(path, force=force) as folder:
        folder.write(run, files | {"results.json": record.encode()})


def contents(path):
    return {file.name: file.read_bytes() for file in path.glob("[!.r]*")}


def test_force_removes_the_old_results_but_none_that_the_run_read(tmp_path):
    write(tmp_path, "train", {"model": b"m", "folds": b"f"})
    for _ in range(2):
        write(tmp_path, "predict", {"scores": b"s"}, read=[b"m"], force=True)
        assert contents(tmp_path) == {"model": b"m", "scores": b"s"}


def test_not_even_force_writes_over_what_the_run_read(tmp_path):
    write(tmp_path, "map", {"labels": b"found", "areas": b"a"})
    (tmp_path / "labels").write_bytes(b"corrected")
    with pytest.raises(UsageError, match="read 'labels'"):
        write(tmp_path, "compare", {"labels": b"found"}, read=[b"corrected"], force=True)
    assert contents(tmp_path) == {"labels": b"corrected", "areas": b"a"}


@pytest.mark.parametrize("target", ["gone", "copy"])
def test_a_link_is_the_users_and_is_never_written_through(tmp_path, target):
    write(out := tmp_path / "out", "r", {"a": b"old"})
    (out / "a").rename(tmp_path / "copy")
    (out / "a").symlink_to(tmp_path / target)
    with pytest.raises(UsageError, match="--force"):
        write(out, "r", {"a": b"new"})
    write(out, "r", {"a": b"new"}, force=True)
    assert (tmp_path / "copy").read_bytes() == b"old" and not (tmp_path / "gone").exists()


def test_a_rerun_keeps_a_file_private_and_clears_a_killed_runs_draft(tmp_path):
    write(tmp_path, "r", {"a": b"1"})
    (tmp_path / "a").chmod(0o600)
    for name in (".a.0123abcd.part", ".a.mine.part"):
        (tmp_path / name).touch()
    write(tmp_path, "r", {"a": b"2"})
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600
    assert [file.name for file in tmp_path.glob("*.part")] == [".a.mine.part"]


def test_a_second_run_is_turned_away_and_the_lock_holds(tmp_path):
    with open_folder(tmp_path):
        for _ in range(2):
            with pytest.raises(UsageError, match="Another oncokit run"):
                write(tmp_path, "r", {}, force=True)
    assert not any(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write("~/out", "r", {"a": b"1"})
    assert contents(tmp_path / "home/out") == {"a": b"1"}


def test_a_pipe_is_not_replaced_and_a_long_name_is_written(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OncokitError, match="a folder or a device"):
        write_whole(tmp_path / "pipe", b"1")
    write_whole(tmp_path / ("n" * 255), b"1")
    assert (tmp_path / "pipe").is_fifo() and (tmp_path / ("n" * 255)).read_bytes() == b"1"


def test_formulas_stay_text_in_columns_of_one_name():
    frame = pd.DataFrame([["=a", "-1", 1], [None, "-x", 2]], [7, 3], ["@", "@", "n"])
    assert delimited(frame, ",") == b"'@,'@,n\n'=a,-1,1\n,'-x,2\n" and frame.iloc[0, 0] == "=a"

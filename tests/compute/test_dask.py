import socket
import time

import psutil
import pytest
import tasks
from distributed import Client

from oncokit import DataError, OncokitError
from oncokit.compute.resources import Resources
from oncokit.compute.runner import open_runner


def squares(results):
    return [int(result["square"]) for result in results]


def test_a_cluster_gives_the_same_and_outlives_a_killed_worker(cluster, cli, job, same_as_alone):
    doomed, _ = cluster.add_workers(2)
    assert cli(*job, "--scheduler", cluster.file, "--out", "two")[0] == 0
    same_as_alone("two")

    def kill(stage, done, total):
        if done == 10:
            doomed.kill()

    with Client(cluster.address, set_as_default=False) as client:
        with open_runner(Resources("cpu", client=client, progress=kill)) as runner:
            results = runner.map("", tasks.square, tasks.Counted(), range(60))
            with pytest.raises(DataError, match="sample S1 is empty"):
                runner.map("", tasks.refuse, None, [0])
        assert client.status == "running" and len(client.nthreads()) == 1
    assert squares(results) == [n**2 for n in range(60)]
    assert len({int(result["process"]) for result in results}) == 2
    assert {(int(result["arrivals"]), int(result["threads"])) for result in results} == {(1, 1)}
    assert cli(*job, "--scheduler", cluster.address, "--out", "one")[0] == 0
    same_as_alone("one")


def test_a_worker_that_joins_late_gets_the_data_and_a_lost_scheduler_is_named(cluster, tmp_path):
    (first,) = cluster.add_workers(1)

    def interfere(stage, done, total):
        if done == 3 and stage == "replace":
            first.kill()
            cluster.add_workers(1)
        if done == 3 and stage == "stop":
            cluster.scheduler.kill()

    with open_runner(Resources("cpu", scheduler=cluster.address, progress=interfere)) as runner:
        results = runner.map("replace", tasks.square, tasks.Counted(), range(50))
        assert squares(results) == [n**2 for n in range(50)]
        assert {int(result["arrivals"]) for result in results} == {1}
        runner.require_paths([tmp_path])
        with pytest.raises(DataError, match=r"absent.fastq cannot be seen from the worker at"):
            runner.require_paths([tmp_path / "absent.fastq"])
        with pytest.raises(OncokitError, match="Lost the Dask scheduler"):
            runner.map("stop", tasks.square, None, range(200))


def test_a_worker_with_another_version_is_refused(cluster, cli, job):
    cluster.add_workers(1, "--preload", "import oncokit\noncokit.__version__ = '0.0.1'")
    status, _, error = cli(*job, "--scheduler", cluster.address)
    assert status == 2 and "has oncokit 0.0.1" in error


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler_is_an_error_within_seconds(cli, job, listening, monkeypatch):
    monkeypatch.setattr("oncokit.compute.cluster.CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        start = time.monotonic()
        status, _, error = cli(*job, "--scheduler", f"127.0.0.1:{ours.getsockname()[1]}")
    assert status == 1 and "No Dask scheduler answers" in error
    assert time.monotonic() - start < 20


def test_a_local_cluster_listens_on_loopback_only_and_leaves_nothing():
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections()]
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    before = listening()
    with open_runner(Resources("cpu", workers=2)) as runner:
        assert squares(runner.map("", tasks.square, None, range(4))) == [0, 1, 4, 9]
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() == before


def test_local_workers_give_the_same(cli, job, same_as_alone):
    assert cli(*job, "--workers", 2, "--out", "run")[0] == 0
    same_as_alone("run")

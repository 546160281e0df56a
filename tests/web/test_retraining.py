import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import numpy as np
import pytest

import oncokit
from oncokit import web
from oncokit.web import learners, retraining
from oncokit.web.store import Store, StoreError


def request(cohort, row, **more):
    details = cohort.metadata.iloc[row]
    return {
        "counts": cohort.counts.iloc[row].dropna().to_dict(),
        "clinical": {name: str(details[name]) for name in ("age", "sex", "stage")},
        "treatment": details["treatment"],
        **more,
    }


def contribute(client, cohort, rows, **more):
    bodies = (request(cohort, row, contribute=True, **more) for row in rows)
    return [client.post("/api/predict", json=body).json()["receipt"] for body in bodies]


@pytest.fixture
def retrain(store, people):
    held = people(2)
    return lambda task: web.retrain(
        held.counts, metadata=held.metadata, store=store.path, task=task
    )[0]


def served(client):
    return client.get("/api/models").json()["versions"]


def test_only_confident_new_typical_samples_are_added(client, store, people, models, retrain):
    new, trained = people(3), people(0, 60)
    good = contribute(client, new, range(0, 60, 10))
    deeper = np.random.default_rng(0).poisson(3 * new.counts.iloc[0].fillna(0))
    contribute(client, new, [0], counts=dict(zip(new.counts, deeper.tolist(), strict=True)))
    contribute(client, trained, [0])
    contribute(client, people(2), [0])
    contribute(client, new, [0], counts=dict(zip(new.counts, deeper[::-1].tolist(), strict=True)))
    mixed = np.sqrt(new.counts.iloc[1] * new.counts.iloc[16]).dropna().round()
    contribute(client, new, [0], counts=mixed.to_dict())
    contribute(client, new, [2], cancer="LGG")
    outcome = retrain("diagnosis")
    assert outcome.contributions == {
        "incomplete or contradictory": 1,
        "usable": 6, "repeating a known sample": 3, "unlike training": 1, "not above 0.95": 1,
    }  # fmt: skip
    assert outcome.replaced and served(client) == {"diagnosis": 3, "prognosis": 2}
    assert store.versions()[-1].members == set(good)
    seen = oncokit.predict(store.model(3), new.counts).predictions["in_training"]
    assert np.flatnonzero(seen).tolist() == list(range(0, 60, 10))
    assert "nothing new" in str(retrain("diagnosis"))


def test_a_worse_model_is_not_served(client, store, people, models, retrain, monkeypatch):
    contribute(client, people(3), [0])
    arrays = {**models[0].arrays, "labels": np.roll(models[0].arrays["labels"], 40)}
    spoilt = learners.DiagnosisLearner(replace(models[0], arrays=arrays)).refit
    monkeypatch.setattr(learners.DiagnosisLearner, "refit", lambda _, guesses: spoilt(guesses))
    outcome = retrain("diagnosis")
    assert not outcome.replaced and "worse" in outcome.reason
    assert served(client)["diagnosis"] == 1 and len(store.versions()) == 2


def test_the_prognosis_model_is_replaced_only_if_no_worse(client, store, people, models, retrain):
    new, held = people(3), people(2)
    contribute(client, new, range(45))
    contribute(client, new, [1], treatment=None)
    outcome = retrain("prognosis")
    scores = oncokit.predict(models[1], new.counts[:45], metadata=new.metadata).predictions
    sure = ((scores["probability"] - 0.5).abs() > 0.45) & ~scores["outlier"]
    assert outcome.contributions["usable"] == sure.sum() > 0
    learner = learners.learner_for(models[1])
    guesses, _ = retraining._sift(store, learner, learner.scorer.training)
    model = learner.refit(list(guesses.values()))
    assert len(model.arrays["row_groups"]) == 180 + sure.sum()
    old, refitted = (
        oncokit.predict(m, held.counts, metadata=held.metadata, label="outcome").metrics
        for m in (models[1], model)
    )
    no_worse = (
        refitted["auc"].value >= old["auc"].value and refitted["brier"].value <= old["brier"].value
    )
    assert outcome.replaced == no_worse == (served(client)["prognosis"] == 3)
    assert refitted["auc"].value == pytest.approx(old["auc"].value, abs=0.05)


def test_training_samples_are_not_held_back(client, store, people):
    cohort = people(0, 60)
    with pytest.raises(oncokit.DataError, match="0 labelled samples"):
        web.retrain(cohort.counts, metadata=cohort.metadata, store=store.path)


def test_restore_and_delete_from_the_command_line(client, connect, store, people, cli):
    new, held = people(3), people(2)
    held.counts.to_csv("held.csv"), held.metadata.to_csv("labels.csv")
    at = "--store", store.path
    retrain = (
        "retrain",
        "--held-back",
        "held.csv",
        "--metadata",
        "labels.csv",
        "--task",
        "diagnosis",
        *at,
    )
    first = contribute(client, new, [0, 20])
    assert "version 3 is now served" in cli(*retrain)[1]
    (last,) = contribute(client, new, [40], counts=request(new, 40)["counts"] | {"hsa-mir-9999": 1})
    contribute(client, new, [50])
    assert "version 4 is now served" in cli(*retrain)[1]
    assert served(connect())["diagnosis"] == 4  # after a restart
    assert cli("store", "restore", 1, *at)[0] == 0 and served(client)["diagnosis"] == 1
    assert "version 1 is still served" in cli(*retrain)[1]
    cli("store", "restore", 4, *at)

    file = store.model(4).to_bytes()
    assert b"hsa-mir-9999" in store.path.read_bytes() and file[-200:-100] in store.path.read_bytes()
    assert cli("store", "delete", last, *at)[0] == 0 and served(client)["diagnosis"] == 3
    assert b"hsa-mir-9999" not in store.path.read_bytes() and store.model(4) is None
    assert cli("store", "delete", last, *at)[0] == 1
    assert client.delete(f"/api/contributions/{first[0]}").status_code == 200
    assert client.delete(f"/api/contributions/{first[0]}").status_code == 404
    assert served(client)["diagnosis"] == 1

    assert cli("store", "restore", 4, *at)[0] == 0 and served(client)["diagnosis"] == 4
    assert cli("store", "export", 4, "--out", "four", *at)[0] == 0
    seen = oncokit.predict("four", new.counts).predictions["in_training"]
    assert np.flatnonzero(seen).tolist() == [20, 50]
    assert "*4" in cli("store", "show", *at)[1] and cli("store", "restore", 9, *at)[0] == 2


def test_a_deletion_during_retraining_wins(client, store, people, retrain, monkeypatch):
    receipts, refit = contribute(client, people(3), [0, 20]), learners.DiagnosisLearner.refit
    monkeypatch.setattr(
        learners.DiagnosisLearner, "refit", lambda *a: store.delete(receipts[0]) and refit(*a)
    )
    with pytest.raises(StoreError, match="deleted meanwhile"):
        retrain("diagnosis")
    assert served(client)["diagnosis"] == 1


def test_another_model_starts_its_own_line(client, connect, models):
    other = replace(models[0], details={**models[0].details, "note": "another"}).sealed()
    assert served(connect(served=[other])) == {"diagnosis": 3}
    assert served(client)["diagnosis"] == 1


def test_twenty_clients_during_retraining_and_kill_9(running, tmp_path, people):
    new, held, path = people(3), people(2), tmp_path / "oncokit-store.db"
    bodies = [request(new, row, contribute=True) for row in range(60)]
    responses, started, moved, killed = [], *(threading.Event() for _ in range(3))
    with (
        running(tmp_path) as (address, process),
        httpx2.Client(base_url=address, trust_env=False, timeout=60) as http,
    ):

        def ask(row):
            while not killed.is_set():
                try:
                    responses.append(response := http.post("/api/predict", json=bodies[row]))
                except httpx2.TransportError:
                    assert killed.is_set()
                    return
                started.set()
                if response.json()["versions"]["diagnosis"] == 3:
                    moved.set()

        with ThreadPoolExecutor(20) as pool:
            clients = pool.map(ask, range(0, 60, 3))
            try:
                assert started.wait(60)
                web.retrain(held.counts, metadata=held.metadata, store=path, task="diagnosis")
                assert moved.wait(60)
            finally:
                killed.set()
                process.send_signal(signal.SIGKILL)
            list(clients)
        assert process.stdout.read() == ""  # nothing was logged
    assert {response.status_code for response in responses} == {200}
    assert {response.json()["receipt"] for response in responses} <= Store(path).receipts().keys()
    assert Store(path).serving()[1][0] == 3


@pytest.mark.slow
def test_the_demo_needs_nothing_else(running, tmp_path):
    with (
        running(tmp_path, ["--demo"]) as (address, _),
        httpx2.Client(base_url=address, trust_env=False) as http,
    ):
        answer = http.post("/api/upload", files={"file": http.get("/example.csv").content}).json()
    assert answer["diagnosis"]["cancer"] and len(answer["ranking"]["regimens"]) == 3


def test_a_cancer_that_the_model_lacks_is_not_learned_as_another(connect, models, people, retrain):
    client = connect(served=models[:1])
    contribute(client, people(3), [0], cancer="UCEC")
    contribute(client, people(3), [10], cancer="tcga-ov")
    assert retrain("diagnosis").contributions == {"incomplete or contradictory": 1, "usable": 1}

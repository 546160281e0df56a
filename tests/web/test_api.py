import gzip
import json
import sqlite3
import tempfile
from dataclasses import replace

import numpy as np
import pytest

import oncokit
from oncokit.web import guards
from oncokit.web.consultant import Consultant
from oncokit.web.guards import Access
from oncokit.web.store import Store

CLINICAL = {"age": 61, "sex": "female", "stage": "II"}
TOKEN = "a-token-for-tests"


def upload(client, content, name="s.csv", clinical=CLINICAL, **form):
    data = {"clinical": json.dumps(clinical), **form}
    return client.post("/api/upload", files={"file": (name, content)}, data=data)


def test_answers_are_those_of_predict_and_recommend(client, models, sample):
    answer = upload(client, sample.to_csv()).json()
    frame = sample.to_frame("s").T
    expected = oncokit.predict(models[0], frame).predictions.iloc[0]
    levels = answer["diagnosis"]["levels"]
    assert [level["likeliest"][0]["name"] for level in levels][::3] == ["Mesoderm", "OV"]
    assert levels[-1]["likeliest"][0]["probability"] == pytest.approx(expected["probability"])
    metadata = frame[[]].assign(cancer_type="OV", **CLINICAL)
    ranked = oncokit.mirna.recommend(models[1], frame, metadata=metadata).recommendations
    regimens = answer["ranking"]["regimens"]
    assert len(regimens) == 3 and regimens == ranked[list(regimens[0])].to_dict("records")
    body = {"counts": sample.to_dict(), "clinical": CLINICAL}
    assert client.post("/api/predict", json=body).json() == answer


def test_a_sample_reads_the_same_however_it_is_saved(client, sample):
    gdc = sample.rename_axis("miRNA_ID").to_frame("read_count")
    gdc = gdc.assign(reads_per_million_miRNA_mapped=1e6 * sample / sample.sum())
    forms = [
        gdc.assign(**{"cross-mapped": "N"}).to_csv(sep="\t"),
        gzip.compress(sample.to_csv().encode()),
        sample.to_csv(header=False),
        sample.to_csv(sep=";", lineterminator="\r\n").encode("utf-8-sig"),
        sample.to_frame("patient 7").T.to_csv(index_label="sample"),
        sample.to_frame().T.to_csv(index=False),
        sample.rename(str.upper).to_csv(),
    ]
    expected = upload(client, sample.to_csv()).json()
    for form in forms:
        answer = upload(client, form).json()
        assert answer.get("ranking") == expected["ranking"], answer.get("errors")


@pytest.mark.parametrize(
    ("make", "status", "message"),
    [
        (lambda s: b"", 422, "empty"),
        (lambda s: b"\x89PNG\r\n\x1a\n\0\0", 422, "not UTF-8"),
        (lambda s: b"PK\x03\x04 a workbook", 422, "text"),
        (lambda s: gzip.compress(s.to_csv().encode())[:200], 422, "truncated"),
        (lambda s: s.iloc[:10].to_csv(), 422, "lacks"),
        (lambda s: (-s).to_csv(), 422, "negative"),
        (lambda s: s.to_frame().assign(second=s).to_csv(), 422, "2 samples"),
        (lambda s: gzip.compress(b"a,1\n" * 2_000_000), 422, "limit"),
        (lambda s: b"1" * (guards.MOST_UPLOAD + 1), 413, "1 MB"),
        (lambda s: b"1" * 3_000_000, 413, "1 MB"),
    ],
)
def test_bad_uploads_are_blamed_on_the_file(client, sample, store, make, status, message):
    response = upload(client, make(sample), contribute="true")
    assert response.status_code == status and message in response.json()["errors"]["file"]
    assert not store.receipts()


def test_every_bad_field_gets_its_own_message(client, sample):
    clinical = {"age": "sixty", "stage": "V", "weight": 70}
    errors = upload(client, sample.to_csv(), clinical=clinical, cancer="XYZ").json()["errors"]
    assert errors.keys() == {"clinical.age", "clinical.stage", "clinical.weight", "cancer"}
    assert upload(client, sample.to_csv(), clinical=[1]).json()["errors"].keys() == {"clinical"}
    for body in ('{"counts": {}}', '{"counts": {"a": "x"}}', '{"counts": {"a": NaN}}', "{", "[]"):
        headers = {"Content-Type": "application/json"}
        response = client.post("/api/predict", content=body, headers=headers)
        assert response.status_code == 422 and response.json()["errors"]


def test_no_cancer_or_regimen_is_named_without_grounds(client, sample, people):
    scrambled = sample.set_axis(np.random.default_rng(0).permutation(sample.index))
    answer = upload(client, scrambled.to_csv()).json()
    assert answer["diagnosis"]["cancer"] is None and not answer["ranking"]["regimens"]
    kidney = people(1).counts.iloc[-1].to_csv()
    assert "none for KIRP" in upload(client, kidney).json()["ranking"]["summary"]
    answer = upload(client, sample.to_csv(), cancer="lgg").json()
    assert answer["ranking"]["cancer"] == "LGG" and "suggests OV" in answer["warnings"][0]


def test_either_model_serves_alone(connect, models):
    for model, absent in zip(models, ("ranking", "diagnosis"), strict=True):
        client = connect(served=[model])
        answer = upload(client, client.get("/example.csv").content, cancer="OV").json()
        assert answer[absent] is None and not answer["warnings"]
        assert client.get("/").status_code == 200
    assert "cancer" in upload(client, client.get("/example.csv").content).json()["errors"]


def test_nothing_is_kept_without_consent_and_no_name_with_it(client, sample, store, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("spooled"))
    before, content = (
        store.path.read_bytes(),
        sample.rename("Jane Roe").to_csv() + "record no,7654321\n",
    )
    assert upload(client, content.ljust(guards.MOST_UPLOAD, "\n")).json()["receipt"] is None
    assert store.path.read_bytes() == before
    answer = upload(client, content, "Jane Roe.csv", contribute="true", treatment="RT").json()
    kept = store.sample(answer["receipt"])
    assert (kept.counts, kept.cancer, kept.treatment) == (sample.to_dict(), "OV", "radiation")
    assert b"Jane" not in store.path.read_bytes() and b"7654321" not in store.path.read_bytes()


def test_a_failure_logs_no_data(client, sample, monkeypatch, caplog):
    def fail(self, table, details):
        raise ValueError(details.clinical)

    monkeypatch.setattr(Consultant, "consult", fail)
    response = upload(client, sample.to_csv())
    assert response.status_code == 500 and "ValueError" in caplog.text
    assert "female" not in caplog.text + response.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:9000", "Origin": "http://127.0.0.1:9000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "other.example:8000"}, 400),
        ({"Host": "localhost.other.example"}, 400),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:8001"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, headers, status):
    assert client.get("/api/models", headers=headers).status_code == status


def test_other_addresses_need_a_token(connect):
    for options in ({"host": "0.0.0.0"}, {"host": ""}, {"names": ["lab.example"]}):
        with pytest.raises(oncokit.UsageError, match="needs a token"):
            Access(**options)
    client = connect(Access(names=["lab.example"], token=TOKEN))
    for path in ("/", "/docs", "/api/models", "/example.csv"):
        assert client.get(path).status_code == 401
    assert client.get("/", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "lab.example"}
    assert client.get("/", headers=headers).status_code == 200


def test_a_models_text_stays_text(connect, models):
    fields = [field | {"name": "<i>" + field["name"]} for field in models[1].details["fields"]]
    model = replace(models[1], details={**models[1].details, "fields": fields})
    client = connect(served=[model.sealed()])
    assert "&lt;i&gt;age" in client.get("/").text and "<i>age" not in client.get("/").text


def test_other_files_and_later_formats_are_not_taken_for_a_store(tmp_path, store):
    (tmp_path / "notes.txt").write_text("my notes " * 100)
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE mine (x)").connection.close()
    sqlite3.connect(store.path).execute("PRAGMA user_version = 99").connection.close()
    for name, message in (
        ("notes.txt", "not a database"),
        ("other.db", "not an"),
        ("store.db", "Upgrade"),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(oncokit.OncokitError, match=message):
            Store(tmp_path / name, create=True)
        assert (tmp_path / name).read_bytes() == before


def test_bad_usage_is_refused_before_anything_is_made(cli, models, tmp_path):
    models[0].save("one")
    for arguments in (
        [],
        ["one", "one"],
        ["one", "--demo"],
        ["one", "--allow-host", "lab.example"],
    ):
        assert cli("serve", *arguments, "--port", "0")[0] == 2
    assert cli("store", "show")[0] == 2
    assert [path.name for path in tmp_path.iterdir()] == ["one"]


def test_a_table_of_something_else_is_told_what_the_page_takes(client):
    answer = client.post("/api/upload", files={"file": b"id,dose,days\na,1,2\nb,3,4\n"})
    assert answer.status_code == 422 and "--samples-in" not in answer.json()["errors"]["file"]

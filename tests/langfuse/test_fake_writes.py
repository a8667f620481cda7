"""The fake Langfuse stores and lists what the real one was recorded to, values included."""

import gzip
import json

import httpx
import pytest

from fakes.langfuse import KEYS, RECORDED, Langfuse
from tracegold.langfuse.datasets import Dataset
from tracegold.langfuse.experiments import events_only_id

SERVERS_OWN = {"createdAt", "updatedAt", "timestamp", "projectId", "configId"}


def recorded(name):
    text = gzip.decompress((RECORDED / f"writes/{name}.jsonl.gz").read_bytes())
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def replay():
    """Send a recorded request to a fake, and return its reply. The status must be the recorded one."""

    def send(server, exchange):
        asked = exchange["request"]
        reply = http.request(asked["method"], server.url + asked["path"], params=asked["query"], json=asked.get("body"))
        assert reply.status_code == exchange["status"], exchange["step"]
        return reply.json()

    with httpx.Client(auth=tuple(KEYS.values()), verify=False, trust_env=False) as http:
        yield send


def without(row, *keys):
    return {key: value for key, value in row.items() if key not in {*SERVERS_OWN, *keys}}


def by_id(rows, *keys):
    return {row["id"]: without(row, *keys) for row in rows}


def test_datasets_and_scores(serve, replay):
    server = serve(Langfuse())
    exchanges = recorded("push")
    server.create_dataset({"name": "with-schema", "inputSchema": exchanges[-2]["body"]["inputSchema"]})
    compared = 0
    for exchange, following in zip(exchanges, [*exchanges[1:], None], strict=True):
        asked = exchange["request"]
        real = exchange["body"]
        if asked["path"].endswith("/v2/observations"):
            continue
        if exchange["step"] == "score-first-sent-two-days-ago" and not any("01-02" in str(s) for s in server.scores):
            server.scores += real["data"]  # They were sent before the recording.
        ours = replay(server, exchange)
        is_still_queued = following and following["request"] == asked and following["step"] == exchange["step"]
        if "data" in real and not is_still_queued:
            assert by_id(ours["data"], "datasetId") == by_id(real["data"], "datasetId"), exchange["step"]
            compared += 1
        elif asked["method"] == "POST" and exchange["status"] < 300:
            assert without(ours, "datasetId", "id") == without(real, "datasetId", "id")
        elif exchange["status"] >= 400:
            assert ours["message"][:50] == real["message"][:50]
    assert compared >= 12


def test_experiments_from_spans(serve, replay):
    server = serve(Langfuse())
    dataset, items, *exchanges = recorded("experiment-direct")
    server.create_dataset(dataset["body"])
    server.items = {item["id"]: item for item in items["body"]["data"]}
    shown = 0
    for exchange in exchanges:
        path = exchange["request"]["path"]
        real = exchange["body"]
        if path.endswith(("/experiments", "/observations")) or "sdk-run" in exchange["step"]:
            continue
        ours = replay(server, exchange)
        if path.endswith("/dataset-run-items"):
            assert without(ours, "id") == without(real, "id")
            golden = Dataset("golden", dataset["body"]["id"], "shop")
            assert events_only_id(golden, real["datasetRunName"]) == real["datasetRunId"]
        elif path.endswith("/experiment-items"):
            assert by_id(ours["data"]).keys() == by_id(real["data"]).keys(), exchange["step"]
            assert all(row.items() <= by_id(real["data"])[key].items() for key, row in by_id(ours["data"]).items())
            shown += len(ours["data"])
    assert shown >= 15


def test_experiments_in_legacy_mode(serve, replay):
    server = serve(Langfuse(mode="legacy"))
    exchanges = recorded("experiment-legacy-mode")
    runs, run, *_ = (exchange for exchange in exchanges if exchange["step"] == "read-back")
    for exchange in exchanges[: exchanges.index(runs)]:
        replay(server, exchange)
    ids = ("id", "datasetId", "datasetRunId", "datasetRunItems")
    ours = replay(server, runs)
    assert [without(row, *ids) for row in ours["data"]] == [without(row, *ids) for row in runs["body"]["data"]]
    (item,) = replay(server, run)["datasetRunItems"]  # It was posted twice.
    assert [without(item, *ids)] == [without(row, *ids) for row in run["body"]["datasetRunItems"]]
    assert not server.experiment_items


def test_comments(serve, replay):
    server = serve(Langfuse())
    steps = {exchange["step"]: exchange for exchange in recorded("comment")}
    server.comments = steps["list-all"]["body"]["data"]
    for step in ("list-all", "list-by-trace"):
        ours = replay(server, steps[step])
        assert (by_id(ours["data"]), ours["meta"]) == (by_id(steps[step]["body"]["data"]), steps[step]["body"]["meta"])
    replay(server, steps["id-without-type"])


def test_corrections(serve, replay):
    server = serve(Langfuse())
    *writes, listing, _ = recorded("correction")
    for exchange in writes:
        replay(server, exchange)
    fields = ("name", "value", "dataType", "source", "subject", "environment")
    ours = [[row[key] for key in fields] for row in replay(server, listing)["data"]]
    assert len(ours) == 2  # The one on a session is dropped.
    assert all(row in [[real[key] for key in fields] for real in listing["body"]["data"]] for row in ours)

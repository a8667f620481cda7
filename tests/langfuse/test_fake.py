"""The fake Langfuse answers as the real one was recorded to."""

import httpx
import pytest

from fakes.langfuse import KEYS, RECORDED, Langfuse, exchange, recorded_rows, recorded_scores

NAMES = sorted(path.stem for path in (RECORDED / "api").glob("*.json"))
LISTINGS = [name for name in NAMES if name.startswith(("observations", "scores-v3", "legacy")) and "-mode-" not in name]
LISTINGS.remove("observations-span-sent-twice")  # Its rows came after the 48 traces.


@pytest.fixture(scope="module")
def http():
    with httpx.Client(verify=False, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def langfuse():
    with Langfuse(recorded_rows(), recorded_scores()) as server:
        yield server


def replay(http, server, name):
    recorded = exchange(name)
    asked = recorded["request"]
    auth = ("pk-lf-example", "wrong") if "auth" in asked else tuple(KEYS.values())
    url = server.url + asked["path"]
    reply = http.request(asked["method"], url, params=asked["query"], json=asked.get("body"), auth=auth)
    assert reply.status_code == recorded["status"], name
    return reply.json(), recorded["body"]


@pytest.mark.parametrize("name", LISTINGS)
def test_listings(http, langfuse, name):
    ours, real = replay(http, langfuse, name)
    if "data" in real:
        assert {row["id"]: set(row) for row in ours["data"]}.keys() == {row["id"] for row in real["data"]}
        assert ("cursor" in ours["meta"]) == ("cursor" in real["meta"])
        fields = {row["id"]: set(row) for row in real["data"]}
        assert all(set(row) - {"authorUserId", "queueId"} <= fields[row["id"]] for row in ours["data"])


def test_writes(http, serve):
    server = serve(Langfuse())
    for name in ["score-create", "score-create-json-boolean", "score-create-array-body", "dataset-get-missing"]:
        replay(http, server, name)
    for name in ["item-missing-dataset", "create", "create-with-slash", "item-create", "item-id-in-other-dataset"]:
        replay(http, server, f"dataset-{name}")
    replay(http, server, "dataset-items-limit-over-max")
    ours, real = replay(http, server, "dataset-item-upsert")
    assert all(ours[key] == real[key] for key in ("id", "input", "expectedOutput", "metadata", "status"))


def test_legacy_write_mode(http, serve):
    server = serve(Langfuse(recorded_rows(), mode="legacy"))
    ours, real = replay(http, server, "legacy-mode-v2-observations-opt-in-default")
    assert ours == real
    replay(http, server, "legacy-mode-traces-limit-over-max")
    ours, real = replay(http, server, "legacy-mode-traces-page-1")
    assert ours["meta"].keys() == real["meta"].keys()
    assert ours["data"][0].keys() <= real["data"][0].keys()

"""A run as a Langfuse experiment, in each of the server's write modes."""

import json

import pytest

from fakes.claude import verdict
from fakes.langfuse import Langfuse, turn
from fakes.server import Response

SHIPPED = {"id": "shipped", "input": "Where is order 50317?", "must_include": "shipped"}
HOURS = {"id": "hours", "input": "When do you open?", "must_include": "9"}
MODES = ["events_only", "dual", "legacy", "v3"]
BOT = """
from langfuse import Langfuse
langfuse = Langfuse(environment="production")

def ask(input):
    with langfuse.start_as_current_observation(name="bot"):
        pass
    langfuse.flush()
    return "At 9."
"""


@pytest.fixture
def shop(project, agent):
    project.cases(SHIPPED, HOURS)
    project.commit()
    agent.reply = lambda body: {"output": "Order 50317 has shipped. We open at 9.", "model": "acme/shop-1"}
    return agent


def parents(agent):
    """The trace and the span that each request named."""
    posts = [request for request in agent.requests if request.method == "POST"]
    return {tuple(request.headers["traceparent"].split("-")[1:3]) for request in posts}


def writes(server):
    return [request for request in server.requests if request.method == "POST"]


def outcomes(server):
    return {score["comment"]: score["value"] for score in server.scores if score["name"] == "tracegold-gate"}


@pytest.mark.parametrize("mode", MODES)
def test_a_run_becomes_an_experiment_once(project, serve, shop, mode):
    project("run", code=0)
    server = serve(Langfuse([row for trace, _ in parents(shop) for row in turn(trace)], mode=mode)).use()
    result = project("push", code=0)
    ((run_id, sha),) = project.sql("SELECT run_id, git_sha FROM runs")
    name = f"{sha[:7]} acme/shop-1 {run_id}"
    *_, line, link = result.stdout.splitlines()
    assert (line, result.stderr) == (f"experiment {name}: 2 items confirmed (2 sent)", "")
    if mode != "events_only":
        run = server.runs["tracegold", name]
        assert {item["traceId"] for item in run["datasetRunItems"]} == {trace for trace, _ in parents(shop)}
        assert link == f"{server.url}/project/shop/datasets/dataset-0/compare?runs={run['id']}"
    if mode in ("events_only", "dual"):
        assert server.experiment_items.keys() == parents(shop)
        item = next(item for item in server.experiment_items.values() if item["input"] == HOURS["input"])
        assert server.items[item["experimentItemId"]]["input"] == HOURS["input"]
        assert (item["experimentName"], item["environment"]) == (name, "tracegold")
        assert json.loads(item["expectedOutput"]) == {"must_include": ["9"]}
        assert link.endswith(f"={item['experimentId']}")
    assert {score["environment"] for score in server.scores} == {"tracegold"}
    sent = len(writes(server))
    again = project("push", code=0).stdout
    assert (again.count("(0 sent)"), again.splitlines()[-1], len(writes(server))) == (3, link, sent)
    assert "exported 0 traces" in project("export", code=0).stdout


def test_the_experiment_uses_the_gates_words_and_has_the_runs_pass_rate(project, serve, shop):
    project("run", "--repeat", 10, code=0)
    slips = iter(["It is lost."])
    shop.reply = lambda body: {"output": next(slips, "shipped") if "order" in body["input"] else "Never."}
    project("run", code=1)
    server = serve(Langfuse()).use()
    assert "2 items confirmed (2 sent), 1 FAIL, 1 FLAKY" in project("push", code=0).stdout
    assert {(comment.split(":")[0], value) for comment, value in outcomes(server).items()} == {
        ("shipped", "FLAKY"),
        ("hours", "FAIL"),
    }
    assert all(comment.endswith("; usually 10 of 10") for comment in outcomes(server))
    assert {item["output"] for item in server.experiment_items.values()} == {"It is lost.", "Never."}


def test_a_regrade_changes_the_scores_and_adds_no_experiment(project, serve, shop):
    server = serve(Langfuse()).use()
    project("run", code=0)
    project("push", code=0)
    project.cases(SHIPPED, HOURS | {"must_include": "10"})
    project("grade", code=1)
    assert "2 items confirmed (0 sent), 1 FAIL" in project("push", code=0).stdout
    assert sorted(outcomes(server).values()) == ["FAIL", "PASS"]
    assert (len(server.experiment_items), len(server.scores)) == (2, 4)


def test_a_second_dataset_does_not_take_the_first_ones_spans(project, serve, shop):
    server = serve(Langfuse()).use()
    project("run", code=0)
    project("push", code=0)
    project("push", "--dataset", "other/set", code=0)
    assert len(server.experiment_items) == 4


@pytest.mark.parametrize(
    "output",
    [
        "Thanks, Quarrington. Order 50317 has shipped to zeb@gmail.com. You were diagnosed with epilepsy. Score 6401.",
        {"status": "50317 shipped", "name": "Zebulon Quarrington", "diagnosis": "epilepsy", "credit_score": 6401},
    ],
)
def test_answers_are_redacted(project, serve, shop, claude, output):
    customer = {"name": "Zebulon Quarrington", "credit_score": 6401}
    call = {"name": "get_customer", "args": {}, "result": customer}
    broken = Response(500, "no row for Quarrington")
    shop.reply = lambda body: {"output": output, "tool_calls": [call]} if "order" in body["input"] else broken
    claude.decide = lambda params: verdict("fail", reason="It tells Quarrington too much.")
    project.cases(SHIPPED | {"rubric": "The reply says that it has shipped."}, HOURS)
    project("run")
    server = serve(Langfuse()).use()
    assert "1 FAIL, 1 ERROR" in project("push", code=0).stdout
    sent = b"".join(request.body for request in server.requests).decode().lower()
    assert [word for word in ("quarrington", "zebulon", "gmail", "epilepsy") if word in sent] == []
    shown = {item["level"]: item["output"] for item in server.experiment_items.values()}
    assert "50317" in shown["DEFAULT"] and "shipped" in shown["DEFAULT"]
    assert "6401" not in shown["DEFAULT"]
    assert shown["ERROR"] == "(error)"


def test_a_case_with_facts_and_no_yes_is_not_sent(project, serve, shop):
    project.cases(SHIPPED, HOURS | {"input": "I was diagnosed with epilepsy. When do you open?"})
    project("run", code=0)
    server = serve(Langfuse()).use()
    result = project("push", code=1)
    assert "hours: someone's health in input" in result.stderr
    assert "1 item confirmed" in result.stdout
    project.cases(SHIPPED, HOURS)  # The run still holds the version that it asked.
    project("push", code=0)
    assert not any(b"epilepsy" in request.body for request in server.requests)


def test_a_trace_id_that_no_span_can_join_is_linked(project, serve, shop):
    project.cases(HOURS)
    shop.reply = lambda body: {"output": "At 9.", "trace_id": "their-own-1"}
    project("run", code=0)
    server = serve(Langfuse(turn("their-own-1"))).use()
    project("push", code=0)
    ((trace, _),) = server.experiment_items
    assert {score["subject"]["id"] for score in server.scores if score["name"] == "tracegold"} == {trace, "their-own-1"}
    assert b"/trace/their-own-1" in server.asked("/otel/v1/traces")[0].body


@pytest.mark.parametrize("mode", ["events_only", "dual"])
def test_spans_that_are_lost_are_not_confirmed_and_are_sent_again(project, serve, shop, mode):
    project("run", code=0)
    server = serve(Langfuse(turn("a"), mode=mode)).use()
    server.fault = lambda request: {"name": "queued"} if "otel" in request.path else None
    result = project("push", "--wait", "0.05", code=3)
    assert "2 experiment items, but 2 could not be read back" in result.stderr
    assert "experiment" not in result.stdout
    server.fault = lambda request: None
    assert "2 items confirmed (2 sent)" in project("push", code=0).stdout
    assert len(server.asked("/dataset-run-items")) == (2 if mode == "dual" else 0)


def test_scores_go_one_by_one_without_the_ingestion_api(project, serve, shop):
    project("run", code=0)
    server = serve(Langfuse()).use()
    server.fault = lambda request: Response(404, {}) if "ingestion" in request.path else None
    project("push", code=0)
    assert len(server.asked("/scores")) == len(server.scores) == 4


def test_a_night_pushes(project, serve, shop):
    project.config("[nightly]\npush = true")
    server = serve(Langfuse()).use()
    assert f"push: {server.url}/project/shop/experiments/" in project("nightly", code=0).stdout
    server.fault = lambda request: Response(401, {})
    result = project("nightly", code=3)
    assert "push: failed" in result.stderr
    assert "report: wrote" in result.stdout


def test_an_agent_that_uses_the_sdk_has_its_spans_under_ours_and_out_of_production(project, serve):
    project.write("bot.py", BOT)
    project.config('[agent]\npython = "bot:ask"')
    project.cases(HOURS)
    server = serve(Langfuse()).use()
    project("run", code=0)
    (theirs,) = server.asked("/otel/v1/traces")[0].json["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert not project("push", code=0).stderr
    assert server.experiment_items.keys() == {(theirs["traceId"], theirs["parentSpanId"])}
    assert [row["environment"] for row in server.rows] == ["tracegold", "tracegold"]


def test_the_newest_run_is_never_a_trial(project, serve, shop):
    project("run", code=0)
    project("baseline", "--repeat", 2, code=0)
    (run_id,), _ = project.sql("SELECT run_id FROM runs ORDER BY ordinal")
    serve(Langfuse()).use()
    assert f"run {run_id}: 2 scores" in project("push", code=0).stdout

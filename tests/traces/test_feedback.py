"""What people say of a trace in Langfuse reaches the store, and stays true there."""

import json
import os

import pytest

from fakes.langfuse import Langfuse, ago, comment, score, turn
from fakes.server import Response
from tracegold.langfuse import comments
from tracegold.langfuse.links import trace_id_in
from tracegold.traces import reread

MODES = ["events_only", "legacy", "v3"]


def reasons(project):
    lines = project("traces", "--all", "--json", code=0).stdout.splitlines()
    found = {trace["trace_id"]: trace["reasons"] for trace in map(json.loads, lines)}
    return {key: [reason for reason in why if reason != "no case covers this"] for key, why in found.items()}


def old_traces(*ids):
    """Traces from days ago, and a new one that moves the checkpoint past them."""
    return [row for key in ids for row in turn(key, at=ago(days=4))] + turn("new")


@pytest.mark.parametrize("mode", MODES)
def test_changed_and_deleted_scores_are_seen_days_later(project, serve, mode):
    scores = [score("thumbs", value, key, timestamp=ago(days=3)) for key, value in [("a", "up"), ("b", "down")]]
    server = serve(Langfuse(old_traces("a", "b"), scores, mode)).use()
    project("export", code=0)
    server.create_score({"id": "thumbs-a", "traceId": "a", "name": "thumbs", "value": "down"})
    del server.scores[1]
    assert "and 1 score from" in project("export", code=0).stdout
    assert reasons(project) == {"a": ["bad feedback: thumbs = down"], "b": [], "new": []}


def test_a_score_from_elsewhere_is_not_taken_for_deleted(project, serve):
    saved = project.write("../saved.json", json.dumps([*turn("filed"), score("thumbs", "down", "filed")]))
    project("export", "--from", saved, code=0)
    serve(Langfuse(turn("a"), [score("thumbs", "down", "a")])).use()
    project("export", code=0)
    serve(Langfuse(turn("b"))).use()
    project("export", code=0)
    assert [key for key, why in sorted(reasons(project).items()) if why] == ["a", "filed"]


def test_rereading_has_a_budget_and_reaches_every_score_in_turn(project, serve, monkeypatch):
    monkeypatch.setattr(reread, "MOST_REREAD", 10)
    ids = [f"t{number:02}" for number in range(30)]
    scores = [score("thumbs", "up", key, timestamp=ago(days=3)) for key in ids]
    reviewed = score("quality", "good", "t29", timestamp=ago(days=3), source="ANNOTATION")
    server = serve(Langfuse(old_traces(*ids), [*scores, reviewed])).use()
    project("export", code=0)
    for row in scores:
        row["value"] = "down"
    for night in (1, 2, 3):
        server.requests.clear()
        project("export", code=0)
        asked = [request.query["id"][0].split(",") for request in server.asked("/v3/scores") if "id" in request.query]
        assert (asked[0], len(asked[1]), len(asked)) == (["quality-t29"], 10, 2)
        assert sum("bad feedback" in str(why) for why in reasons(project).values()) == 10 * night


def test_a_server_that_ignores_ids_deletes_nothing(project, serve):
    scores = [score("thumbs", "down", key, timestamp=ago(days=3)) for key in ["a", *map(str, range(150))]]
    server = serve(Langfuse(old_traces("a"), scores[::-1], "v3")).use()
    project("export", code=0)
    server.ignored = {"scoreIds"}
    project("export", code=0)
    assert reasons(project)["a"] == ["bad feedback: thumbs = down"]


@pytest.mark.parametrize("mode", MODES)
def test_a_correction_a_comment_or_an_annotation_ranks_its_trace(project, serve, mode):
    names = ["plain", "annotated", "on-a-step", "commented", "corrected", "in-session"]
    rows = [row for name in names for row in turn(name, f"About {name}?", sessionId=name)]
    scores = [score("output", "No", "corrected", dataType="CORRECTION", source="ANNOTATION")]
    scores.append(score("tone", "curt", "annotated", source="ANNOTATION"))
    server = serve(Langfuse(rows, scores, mode)).use()
    server.comments = [comment("It should have opened a claim.", "commented"), comment("Fine.", "p1", "PROMPT")]
    server.comments += [
        comment("Wrong tool.", "on-a-step0001", "OBSERVATION"),
        comment("Long.", "in-session", "SESSION"),
    ]
    project("export", code=0)
    assert reasons(project) == {
        "corrected": ["corrected output: No"],
        "commented": ["comment: It should have opened a claim."],
        "on-a-step": ["comment: Wrong tool."],
        "annotated": ["annotation: tone = curt"],
        "in-session": ["comment on its session: Long."],
        "plain": [],
    }
    ranked = [json.loads(line)["trace_id"] for line in project("traces", "--json", code=0).stdout.splitlines()]
    assert (ranked[0], ranked[-1]) == ("corrected", "plain")
    assert "commented" in project("traces", "--search", "a claim", "--json", code=0).stdout
    del server.comments[0]
    project("export", code=0)
    assert (reasons(project)["commented"], reasons(project)["on-a-step"]) == ([], ["comment: Wrong tool."])


def test_past_the_limit_of_comments_none_is_taken_for_deleted(project, serve, monkeypatch):
    server = serve(Langfuse(turn("a"))).use()
    server.comments = [comment("Wrong.", "a")]
    project("export", code=0)
    monkeypatch.setattr(comments, "MOST_PAGES", 1)
    server.comments += [comment("Hm.", str(number)) for number in range(120)]
    assert "only 21 of this project's 121 comments" in project("export", code=0).stderr
    assert reasons(project)["a"] == ["comment: Wrong."]


def test_comments_that_fail_cost_no_traces(project, serve):
    server = serve(Langfuse(turn("a"))).use()
    server.fault = lambda request: Response(403, {}) if "comments" in request.path else None
    assert "comments were not exported" in project("export", code=3).stderr
    assert reasons(project) == {"a": []}


def test_looking_at_a_trace_fetches_what_was_said_since_its_export(project, serve):
    server = serve(Langfuse(turn("a"))).use()
    project("export", code=0)
    server.scores.append(score("output", "It ships on Friday.", "a", dataType="CORRECTION"))
    server.comments.append(comment("Wrong day.", "a"))
    shown = project("traces", "a", code=0).stdout
    assert "corrected | It ships on Friday." in shown
    assert "comment   | Wrong day." in shown


def test_export_loads_no_sdk_without_comments_and_never_its_tracer(project, serve):
    server = serve(Langfuse(turn("a"))).use()
    os.environ["PYTHONPROFILEIMPORTTIME"] = "1"
    assert " langfuse.api" not in project.spawn("export").communicate()[1]
    server.comments.append(comment("Wrong.", "a"))
    project("export", code=0)
    from opentelemetry import trace

    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_legacy_traces_of_one_millisecond_are_all_exported(project, serve):
    at = ago(hours=5)
    server = serve(Langfuse([row for n in range(240) for row in turn(f"t{n}", at=at)[:1]], mode="legacy")).use()
    assert "exported 240 traces" in project("export", code=0).stdout
    assert len(server.asked("/traces")) == 7


def test_traces_that_no_page_lists_are_reported(project, serve):
    at = ago(hours=5)
    server = serve(Langfuse([row for n in range(110) for row in turn(f"t{n}", at=at)[:1]], mode="legacy")).use()
    server.fault = lambda request: request.query.update(page=["1"]) if request.path.endswith("/traces") else None
    server.ignored = {"orderBy"}
    assert "counted 10 traces that its pages did not list" in project("export", code=3).stderr


@pytest.mark.parametrize("page", ["traces", "sessions/S", "scores", "datasets/D/compare", "users/U"])
def test_peek_names_a_trace(page):
    assert trace_id_in(f"https://lf.example.com/project/P/{page}?peek=T&timestamp=1") == "T"
    assert trace_id_in(f"https://lf.example.com/project/P/{page}?peek=O&traceId=T") == "T"


def test_eval_traffic_is_left_out_when_the_agent_ignores_traceparent(project, serve, agent):
    agent.reply = lambda body: {"output": "It has shipped."}
    project.cases({"id": "a", "input": "Where is my order?", "must_include": "shipped"})
    project("run", code=0)
    headers = agent.requests[-1].headers
    assert headers["baggage"] == "langfuse_environment=tracegold"
    now = ago(seconds=1)
    rows = turn("by-session", "Hi", sessionId=headers["x-tracegold-session"]) + turn("by-env", environment="tracegold")
    rows += turn("by-words", at=now) + turn("with-preamble", answer="Let me look.It has shipped.", at=now)
    rows += turn("customer-earlier") + turn("customer-now", answer="It is lost.", at=now)
    serve(Langfuse(rows)).use()
    assert "left out 4 eval" in project("export", code=0).stdout
    assert reasons(project).keys() == {"customer-earlier", "customer-now"}


def test_an_agent_that_we_start_is_told_the_environment(project):
    project.write("bot.py", "import os\ndef ask(input):\n    return os.environ['LANGFUSE_TRACING_ENVIRONMENT']")
    project.config('[agent]\npython = "bot:ask"')
    project.cases({"id": "a", "input": "Hi", "equals": "tracegold"})
    os.environ["LANGFUSE_TRACING_ENVIRONMENT"] = "production"
    project("run", code=0)

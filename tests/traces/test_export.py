import asyncio
import gzip
import json
import os
import re
import sqlite3
import stat
from contextlib import closing, nullcontext

import pytest

from fakes.langfuse import KEYS, RECORDED, Langfuse, ago, exchange, recorded_rows, recorded_scores, score, turn
from fakes.server import RESET, Response, dead_url
from tracegold.cli.options import load_project
from tracegold.errors import Problem, Unavailable
from tracegold.langfuse import api, client, datasets
from tracegold.langfuse.pager import DAY, Pager
from tracegold.langfuse.rows import parse_time
from tracegold.records import EVAL_TRACE_PREFIX
from tracegold.traces import checkpoint, export
from tracegold.util import events, files, net

RECORDED_DAY = ["--since", "2027-01-02", "--until", "2027-01-03"]
MODES = ["events_only", "dual", "legacy", "v3"]
LOOKUP = [("lookup_order", {"order_id": "A-1"})]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    """Back-off is skipped, but a Retry-After is still honoured."""
    pause = net.pause
    monkeypatch.setattr(net, "pause", lambda who, _tries, headers=None: pause(who, -20, headers))


def stored(project):
    lines = project("traces", "--all", "--json", code=0).stdout.splitlines()
    found = {trace["trace_id"]: trace for trace in map(json.loads, lines)}
    assert len(found) == len(lines)
    return found


def many(number, **options):
    return [row for n in range(number) for row in turn(f"t{n:04}", at=ago(hours=30, minutes=n * 5), **options)]


def test_the_recorded_traces_keep_their_own_earlier_turns_in_the_store(project):
    project("export", "--from", RECORDED / "observations.jsonl", code=0)
    expected = json.loads((RECORDED / "expected.json").read_text())
    assert {key: trace["history"] for key, trace in stored(project).items()} == {
        key: run["prior_turns"] for key, run in expected.items()
    }


@pytest.mark.parametrize("mode", ["events_only", "legacy"])
def test_a_server_that_ignores_windows_gives_each_trace_once(project, serve, mode):
    server = serve(Langfuse(many(3), mode=mode)).use()
    server.ignored = {"fromStartTime", "toStartTime", "fromTimestamp", "toTimestamp"}
    assert "3 traces (3 new)" in project("export", "--since", "30d", code=0).stdout
    assert sum("traceId" in str(request.query) for request in server.requests) == 1


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_gives_the_recorded_traces(project, serve, monkeypatch, mode):
    monkeypatch.setattr(checkpoint, "SKEW", 3650 * DAY)  # Whatever today is.
    server = serve(Langfuse(recorded_rows(), recorded_scores(), mode)).use()
    said = project("export", *RECORDED_DAY, code=0).stdout
    assert "48 traces (48 new) and 5 scores" in said
    assert ("v4 API" if mode == "events_only" else "legacy API") in said
    assert "of 48 could be read" in said
    traces, expected = stored(project), json.loads((RECORDED / "expected.json").read_text())
    assert traces.keys() == expected.keys()
    for key, trace in traces.items():
        if "bare" not in expected[key]["label"]:
            names = sorted(call["name"] for call in trace["tool_calls"])
            assert (trace["input"], trace["output"]) == (expected[key]["question"], expected[key]["final_answer"])
            assert names == sorted(call["name"] for call in expected[key]["tool_calls"])
    assert [(s["value"], s["comment"]) for s in traces["0b515bdda4a395c53a25326d7bc8245f"]["scores"]] == [
        (False, "It never found my order.")
    ]
    assert len(traces["45e903b50ff8bc8a699c862d9611cea7"]["history"]) == 4
    listings = [request for request in server.requests if not re.search("/traces/|/comments", request.path)]
    assert all({key[:2] for key in request.query if key[:2] == "to" or key[:4] == "from"} for request in listings)
    assert "48 traces (none new)" in project("export", *RECORDED_DAY, code=0).stdout
    assert stored(project) == traces


def test_requests_are_few(project, serve):
    server = serve(Langfuse(many(300))).use()
    project("export", code=0)
    assert len(server.requests) <= 12
    assert server.asked("/v2/observations")[0].query["isRootObservation"] == ["true"]


def test_first_export_is_a_week_and_the_next_goes_on_with_an_overlap(project, serve):
    rows = turn("old", at=ago(days=8)) + turn("week", at=ago(days=6)) + turn("new", at=ago(hours=5))
    server = serve(Langfuse(rows)).use()
    project("export", code=0)
    assert stored(project).keys() == {"week", "new"}
    # Langfuse's queue was hours behind: a late span, a late trace, and feedback on an old one.
    server.rows += [turn("new", at=ago(hours=5), calls=LOOKUP)[1] | {"id": "late"}, *turn("queued", at=ago(hours=5.5))]
    server.scores.append(score("thumbs", "down", "week"))
    assert "2 traces (1 new, 1 updated)" in project("export", code=0).stdout
    traces = stored(project)
    assert [call["name"] for call in traces["new"]["tool_calls"]] == ["lookup_order"]
    assert traces["week"]["reasons"][0] == "bad feedback: thumbs = down"


def test_a_narrow_export_leaves_no_gap_behind_it(project, serve):
    server = serve(Langfuse(turn("a", at=ago(days=2)))).use()
    project("export", code=0)
    server.rows += turn("b", at=ago(days=1), userId="bo") + turn("c", at=ago(minutes=5), userId="cy")
    project("export", "--since", "1h", code=0)
    project("export", "--user", "cy", code=0)
    assert stored(project).keys() == {"a", "c"}
    project("export", code=0)
    assert stored(project).keys() == {"a", "b", "c"}


@pytest.mark.parametrize("mode", ["events_only", "legacy"])
def test_a_trace_belongs_to_the_window_where_it_starts(project, serve, mode):
    inside, before = turn("inside", at=ago(hours=5), calls=LOOKUP), turn("before", at=ago(hours=7), calls=LOOKUP)
    inside[1]["startTime"], before[1]["startTime"] = ago(hours=1), ago(hours=5)
    serve(Langfuse(inside + before + turn("rootless", at=ago(hours=5))[1:] + turn("after"), mode=mode)).use()
    project("export", "--since", "6h", "--until", "4h", code=0)
    traces = stored(project)
    assert traces.keys() == {"inside", "rootless"}
    assert len(traces["inside"]["tool_calls"]) == 1


@pytest.mark.parametrize("careless", [False, True])
@pytest.mark.parametrize("mode", ["events_only", "legacy"])
def test_filters_hold_even_if_the_server_ignores_them(project, serve, mode, careless):
    rows = turn("plain") + turn("staged", environment="staging") + turn("named", traceName="billing")
    rows += turn("tagged", tags=["vip", "web"]) + turn("web", tags=["web"]) + turn("ada", userId="ada")
    rows += turn("old", at=ago(days=9)) + turn(EVAL_TRACE_PREFIX + "1") + turn("exp", environment="sdk-experiment")
    scores = [score("thumbs", "down", "web"), score("quality", 0.2, "ada"), score("quality", 0.9, "plain")]
    server = serve(Langfuse(rows, scores, mode)).use()
    if careless:
        server.ignored = {"filter", "environment", "userId", "name", "tags", "fromStartTime", "fromTimestamp"}
    for options, wanted in {
        "--environment staging": {"staged"},
        "--name billing": {"named"},
        "--tag vip --tag web": {"tagged"},
        "--user ada": {"ada"},
        "--score thumbs=DOWN": {"web"},
        "--score quality<0.5": {"ada"},
        "": {"plain", "staged", "named", "tagged", "web", "ada"},
    }.items():
        (project.root / ".tracegold/traces.db").unlink(missing_ok=True)
        said = project("export", *options.split(), code=0).stdout
        assert stored(project).keys() == wanted, options
    assert "left out 2 eval or experiment traces" in said


def test_eval_traces_with_the_agents_own_ids_are_left_out(project, serve):
    serve(Langfuse(turn("ours") + turn("theirs"))).use()
    project.write("evals/results.db", b"")
    project.sql("CREATE TABLE answers AS SELECT 'ours' AS trace_id")
    project("export", code=0)
    assert stored(project).keys() == {"theirs"}


def test_legacy_write_mode_does_not_look_like_a_quiet_day(project, serve):
    serve(Langfuse(turn("a"), mode="legacy")).use()
    assert "exported 1 trace" in project("export", code=0).stdout


def test_recorded_legacy_replies(project, serve):
    trace = exchange("legacy-mode-trace-by-id")["body"]
    listed = trace | {"observations": [row["id"] for row in trace["observations"]], "timestamp": ago(hours=2)}
    replies = {"traces": {"data": [listed], "meta": {"totalPages": 1}}, trace["id"]: trace}
    server = serve(lambda request: replies.get(request.path.split("/")[-1], Response(404, "no")))
    os.environ.update(KEYS, LF_HOST=server.url + "/api/public/")
    assert "no scores endpoint" in project("export", "--since", "2027-01-01", code=0).stderr
    (found,) = stored(project).values()
    assert found["input"] == "My kettle from order A-1002 arrived broken. Please refund it."
    assert [call["name"] for call in found["tool_calls"]] == ["lookup_order", "create_refund"]


def test_no_url_or_key_is_named_before_any_request(project):
    assert "LANGFUSE_BASE_URL" in project("export", code=2).stderr
    os.environ.update(LANGFUSE_BASE_URL=dead_url(), LF_PUBLIC_KEY="pk")
    assert "set LANGFUSE_SECRET_KEY," in project("export", code=2).stderr


@pytest.mark.parametrize("options", ["--since soon", "--since 1d --until 2d", "--score a<b", "--since 99999999d"])
def test_bad_options(project, options):
    assert options.split()[0] in project("export", *options.split(), code=2).stderr


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Response(401, {"message": "Invalid credentials sk-lf-example-secret"}), "refused the keys"),
        (Response(200, "<html>Sign in</html>"), "an HTML page"),
        (Response(502, "<html>Bad gateway</html>"), "HTTP 502"),
        (Response(504, "<html>Gateway timeout</html>"), "HTTP 504"),
        (Response(404, "<html>Not here</html>"), "Check LANGFUSE_BASE_URL"),
        (Response(302, "", {"location": "/login?token=abc"}), "redirects /traces to /login."),
        (Response(200, {"hello": "world"}), "not Langfuse's"),
        (Response(429, "", {"retry-after": "86400"}), "wait 86400 s"),
        (Response(429, ""), "HTTP 429"),
        (Response(400, {"message": "Invalid data", "error": [{"message": "too big"}]}), "(Invalid data: too big)"),
        (RESET, "cannot reach Langfuse"),
    ],
)
def test_a_server_that_will_not_do(project, serve, reply, words):
    server = serve(Langfuse()).use()
    server.fault = lambda request: reply
    result = project("export", code=3)
    assert words in result.stderr
    assert KEYS["LANGFUSE_SECRET_KEY"] not in result.output
    assert len(server.requests) <= 8


def test_a_server_that_hangs(project, serve, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT", 0.1)
    server = serve(Langfuse()).use()
    server.fault = lambda request: server.closed.wait() and RESET
    assert "gave no reply" in project("export", code=3).stderr
    assert len(server.requests) == 1


@pytest.mark.parametrize("mode", ["events_only", "legacy"])
@pytest.mark.parametrize("reply", [Response(429, "", {"retry-after": "0"}), Response(422, {}), RESET])
def test_passing_faults_cost_nothing(project, serve, mode, reply):
    server = serve(Langfuse(many(12), [score("thumbs", "down", "t0003")], mode)).use()
    server.fault = lambda request: reply if len(server.requests) in (1, 3, 6, 8, 11) else None
    project("export", code=0)
    traces = stored(project)
    assert len(traces) == 12
    assert all(trace["output"] and trace["model"] for trace in traces.values())
    assert traces["t0003"]["scores"]


@pytest.mark.parametrize("limit", ["page", "window", "address"])
def test_requests_shrink_to_what_the_server_can_do(project, serve, limit):
    def fault(request):
        query = {key: values[0] for key, values in request.query.items()}
        start, end = (parse_time(query.get(f"{side}StartTime")) for side in ("from", "to"))
        too_much = {
            "page": int(query.get("limit", 0)) > 70,
            "window": start and end - start > DAY / 2,
            "address": len(query.get("filter", "")) > 150,
        }
        return Response(414 if limit == "address" else 422, {"message": "too much"}) if too_much[limit] else None

    server = serve(Langfuse(many(30))).use()
    server.fault = fault
    project("export", "--since", "3d", code=0)
    assert len(stored(project)) == 30
    assert len(server.requests) < 60


def test_a_failure_on_page_two_is_resumed_without_gap_or_repeat(project, serve, monkeypatch):
    monkeypatch.setattr(Pager, "size", lambda self, most: 20)
    server = serve(Langfuse(many(50))).use()
    server.fault = lambda request: (
        Response(500, {}) if {"cursor", "isRootObservation"} <= request.query.keys() else None
    )
    assert "Saved so far: 20 traces" in project("export", code=3).stderr
    server.fault = lambda request: None
    said = project("export", code=0).stdout
    assert "(30 new)" in said
    assert "exported 50" not in said
    assert len(stored(project)) == 50


def test_failed_scores_are_fetched_next_time(project, serve):
    server = serve(Langfuse(turn("a", at=ago(days=2)) + turn("b"), [score("ok", False, "a", timestamp=ago(days=1))]))
    server.use().fault = lambda request: Response(500, {}) if "scores" in request.path else None
    assert "scores were not exported" in project("export", code=3).stderr
    server.fault = lambda request: None
    project("export", code=0)
    assert stored(project)["a"]["scores"]


def test_odd_pages(project, serve):
    rows = turn("a", calls=LOOKUP) + turn("b", "Half an emoji \ud83d", metadata={"n": float("nan")})
    twice = rows[1] | {"output": '{"ok": "later"}', "updatedAt": ago(hours=1)}
    server = serve(Langfuse([twice, *rows, rows[0]])).use()

    def fault(request):
        if "observations" not in request.path:
            return None
        if "cursor" not in request.query:
            return {"data": [], "meta": {"cursor": "more"}}
        del request.query["cursor"]
        page = server.answer(request)
        return page | {"data": [None, {"id": 5}, *page["data"]]}

    server.fault = fault
    assert "unreadable rows" in project("export", code=0).stderr
    traces = stored(project)
    assert [call["result"] for call in traces["a"]["tool_calls"]] == [{"ok": "later"}]
    assert traces["b"]["input"] == "Half an emoji \ufffd"


def test_a_cursor_that_never_ends(project, serve):
    server = serve(Langfuse()).use()
    server.fault = lambda request: {"data": [], "meta": {"cursor": "same"}} if "observations" in request.path else None
    assert "same page" in project("export", code=3).stderr


def test_a_row_that_slips_between_numbered_pages_is_found(project, serve, monkeypatch):
    monkeypatch.setattr(Pager, "size", lambda self, most: 10)
    server = serve(Langfuse(many(15), mode="legacy")).use()

    def fault(request):
        page = server.answer(request)
        if request.query.get("page") == ["2"] and isinstance(page, dict):
            page["data"][0] = page["data"][-1]
        return page

    server.fault = fault
    project("export", code=0)
    assert len(stored(project)) == 15


def test_compressed_pages_are_read(project, serve):
    server = serve(Langfuse(turn("a"))).use()
    server.fault = lambda request: (
        Response(200, gzip.compress(json.dumps(server.answer(request)).encode()), {"content-encoding": "gzip"})
        if "observations" in request.path
        else None
    )
    project("export", code=0)
    assert stored(project)["a"]["output"] == "It has shipped."


def test_a_trace_of_5_mb(project, serve):
    serve(Langfuse(turn("big", "log " * 1_300_000) + turn("small"))).use()
    assert "2 of 2 could be read" in project("export", code=0).stdout


def test_a_trace_past_the_limit_is_named_and_holds_nothing_up(project, serve, monkeypatch):
    monkeypatch.setattr(client, "MAX_PAGE_BYTES", 20_000)
    server = serve(Langfuse(turn("huge", "x" * 30_000, at=ago(days=1)) + turn("small"))).use()
    assert "trace huge was not exported" in project("export", code=3).stderr
    server.requests.clear()
    project("export", "--since", "2d", code=0)
    assert stored(project).keys() == {"small"}
    assert not any("huge" in str(request.query) for request in server.requests)


def test_a_trace_past_the_limit_does_not_slow_the_rest(project, serve, monkeypatch):
    monkeypatch.setattr(client, "MAX_PAGE_BYTES", 1_000_000)
    server = serve(Langfuse(many(100) + turn("huge", "x" * 1_100_000, at=ago(hours=20)))).use()
    assert "exported 100 traces" in project("export", code=3).stdout
    assert len(server.requests) < 35
    large = [request for request in server.requests if "huge" in str(request.query)]
    assert sum(request.query["limit"] != ["1"] for request in large) == 3  # Its batch, a part of that, and itself.


def test_progress_adds_up_and_nothing_is_printed(project, serve, monkeypatch, capsys):
    monkeypatch.setattr(Pager, "size", lambda self, most: 20)
    serve(Langfuse(many(50))).use()
    totals = []
    steps = []

    def progress(label, total):
        totals.append(total)
        return nullcontext(steps.append)

    monkeypatch.setattr(events, "progress", progress)
    asyncio.run(export.export(load_project()))
    assert totals == [pytest.approx(sum(steps))]
    assert sum(step > 0 for step in steps) == 4  # Three pages, and the quiet rest of the week.
    assert capsys.readouterr() == ("", "")


def test_one_export_at_a_time(project, serve):
    serve(Langfuse()).use()
    with files.locked(files.private_dir(project.root) / "export.lock"):
        assert "another export" in project("export", code=3).stderr


def test_the_store_is_private_and_forgets(project, serve):
    rows = turn("a", "I am Zebulon Quarrington, key sk-lf-example-secret " * 900) + turn("b")
    serve(Langfuse(rows, [score("ok", False, "a", comment="Quarrington here")])).use()
    assert asyncio.run(export.export(load_project())).traces == 2
    path = project.root / ".tracegold/traces.db"
    assert (stat.S_IMODE(path.parent.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (0o700, 0o600)
    assert project.git("status", "--porcelain") == ""
    assert b"Quarrington" in path.read_bytes()
    assert b"sk-lf-example-secret" not in path.read_bytes()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA secure_delete = ON")
        db.execute("UPDATE traces SET exported_at = iif(trace_id = 'a', ?, ?)", [ago(days=30.1), ago(days=29.9)])
    assert stored(project).keys() == {"b"}
    assert not any(b"quarrington" in file.read_bytes().lower() for file in path.parent.iterdir())


def test_a_damaged_store_says_what_to_do(project):
    project.write(".tracegold/traces.db", "not a database, but long enough to have had a header" * 9)
    assert "Delete the file" in project("traces", code=2).stderr


def test_check_and_dataset_items(project, serve):
    server = serve(Langfuse(turn("a"))).use()
    assert "keys accepted, v4 API, has traces" in asyncio.run(api.check(load_project()))
    server.create_dataset({"name": "a/b"})
    for number in range(120):
        server.upsert_item({"datasetName": "a/b", "input": number, "status": "ACTIVE" if number else "ARCHIVED"})
    assert {item["input"] for item in asyncio.run(datasets.dataset_items(load_project(), "a/b"))} == set(range(1, 120))
    with pytest.raises(Problem, match="no dataset 'c'"):
        asyncio.run(datasets.dataset_items(load_project(), "c"))
    os.environ["LANGFUSE_SECRET_KEY"] = "wrong"
    with pytest.raises(Unavailable, match="refused the keys"):
        asyncio.run(api.check(load_project()))

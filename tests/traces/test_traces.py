import asyncio
import json

import pytest

from fakes.langfuse import RECORDED, Langfuse, ago, score, turn
from fakes.server import Response
from tracegold.agents import traced_calls
from tracegold.cases import store as case_files
from tracegold.cli.options import load_project
from tracegold.errors import CallFailed, Problem, Unavailable
from tracegold.langfuse import links
from tracegold.records import EVAL_TRACE_PREFIX
from tracegold.traces.store import opened
from tracegold.traces.triage import rank
from tracegold.traces.triage.feedback import ScoreScales
from tracegold.traces.triage.signals import REFUSAL
from tracegold.traces.triage.similarity import wording

LOOKUP = [("lookup_order", {"order_id": "A-1"})]
REFUND = [*LOOKUP, ("create_refund", {"order_id": "A-1"})]


def load(project, *rows):
    project("export", "--from", project.write("rows.json", json.dumps(rows)), code=0)


def listed(project, *options):
    return [json.loads(line) for line in project("traces", "--json", *options, code=0).stdout.splitlines()]


@pytest.fixture
def traffic(project):
    rows = [turn(f"where{n}", f"Where is my order A-{n}?", calls=LOOKUP, totalCost=0.001) for n in range(8)]
    rows += [
        turn("where-hi", "Hi, where's my order #77 please", calls=LOOKUP),
        turn("disliked", "Where is my order A-9?", calls=LOOKUP),
        turn("broken", "Cancel my subscription", calls=LOOKUP, level="ERROR", statusMessage="backend timeout"),
        turn("looping", "Has it shipped?", calls=LOOKUP * 4),
        turn("silent", "Can I pay by invoice?", ""),
        turn("refusing", "Change my address", "I'm sorry, but I can’t help with that."),
        turn("slow", "Track the parcel", calls=LOOKUP, seconds=40),
        turn("costly", "Compare every kettle", calls=LOOKUP, totalCost=0.5),
        turn("refund", "I am Marta Quill (mq@example.com). Refund order 50317, it leaks.", calls=REFUND),
        turn("policy", "What is the warranty on Straße lamps?"),
    ]
    scores = [score("thumbs", False, "disliked", comment="Useless bot"), score("thumbs", True, "where1")]
    load(project, *rows, scores)


def test_ranking_gives_reasons_and_folds_duplicates(project, traffic):
    rows = listed(project)
    reasons = {row["trace_id"]: row["reasons"][0] for row in rows if row["count"] == 1}
    assert rows[0]["trace_id"] == "disliked"
    assert reasons == {
        "disliked": "bad feedback: thumbs = false",
        "broken": "error: backend timeout",
        "looping": "tool loop: lookup_order 4 times with the same arguments",
        "silent": "empty answer",
        "refusing": "refusal",
        "slow": "slow: 40.0 s, usually 1.0 s",
        "costly": "costly: $1.50, usually $0.003",
        "refund": "no case covers this",
        "policy": "no case covers this",
    }
    assert [row["count"] for row in rows] == [1] * 8 + [9, 1]  # The refund, which acts, comes before the look-ups.
    assert len(listed(project, "--all")) == 18
    assert "the best 2 rows" in project("traces", "--limit", 2, code=0).stderr


@pytest.mark.parametrize(
    ("text", "found"),
    [("STRASSE", ["policy"]), ("useless bot", ["disliked"]), ("create_refund", ["refund"]), ("100%", [])],
)
def test_search(project, traffic, text, found):
    assert [row["trace_id"] for row in listed(project, "--search", text)] == found


def test_cases_mark_traces_and_cover_kinds(project, traffic):
    project.cases(
        {"id": "status", "input": "Where is my order B-2?", "rubric": "ok", "source": {"trace_id": "where3"}},
        {"id": "leak", "input": "I am Ines Roe (i@example.org). Refund order 81, it leaks.", "rubric": "ok"},
        {"id": "spin", "input": "Anything", "rubric": "ok", "source": {"trace_id": "looping"}},
    )
    rows = {row["trace_id"]: row for row in listed(project)}
    assert (rows["where3"]["promoted"], rows["where3"]["count"], rows["refund"]["reasons"]) == (["status"], 9, [])
    assert "promoted as status" in project("traces").stdout
    kinds = {kind["kind"]: kind["cases"] for kind in listed(project, "--coverage")}
    assert kinds["lookup_order"] == ["status"]
    assert kinds["create_refund + lookup_order"] == ["leak"]
    assert kinds["lookup_order: tool loop"] == ["spin"]
    assert kinds["lookup_order: bad feedback"] == kinds["lookup_order: error"] == []
    assert "2 of 3 kinds of traffic covered by a case: 12 of 13" in project("traces", "--coverage").stdout
    settings = load_project()
    with opened(settings) as store:
        queue = [row.trace_id for row in rank.queue(store, case_files.load(settings))]
    assert queue[0] == "disliked"
    assert not [key for key in queue if key.startswith(("where", "looping"))]


def test_an_error_that_a_tool_returns_counts(project):
    rows = turn("a", calls=LOOKUP)
    rows[1]["output"] = '{"error": "not found"}'
    load(project, rows)
    assert listed(project)[0]["reasons"][0] == 'error: lookup_order returned {"error": "not found"}'


def test_many_refusals_do_not_crowd_out_the_rest(project):
    words = [first + second for first in ("ba", "do", "ki", "lu", "me", "no") for second in "bcdfghj"]
    load(project, [turn(word, word, "I cannot do that.") for word in words], turn("plain", calls=LOOKUP))
    assert "plain" in project("traces").stdout


def test_broken_cases_do_not_hide_the_traces(project, traffic):
    project.write("evals/cases.jsonl", "{")
    result = project("traces", code=0)
    assert "cases.jsonl:1" in result.stderr
    assert "disliked" in result.stdout


def test_an_empty_store_says_what_to_do(project):
    assert "tracegold export" in project("traces", code=0).stderr


def test_one_trace_is_drawn(project):
    project("export", "--from", RECORDED / "observations.jsonl", code=0)
    drawn = project("traces", "45E903", code=0).stdout
    assert (
        "---------- this turn\n"
        "user      | It leaks. Refund it please.\n"
        'call      | create_refund({"order_id": "A-1002", "amount": 39.9, "reason": "leaks"})\n'
        '  result  | {"refund_id": "R-501", "amount": 39.9}\n'
        "assistant | I refunded $39.90 for order A-1002 (refund R-501).\n"
    ) in drawn
    assert len(project("traces", "b6e1fe", code=0).stdout) < 6000
    ambiguous = project("traces", "0", code=2).stderr
    assert "00257368b4d478fbb071f6acebb88e4c" in ambiguous
    assert "order" not in ambiguous  # An error may end up in a CI log.
    assert "LANGFUSE_BASE_URL" in project("traces", "ffff", code=2).stderr


def test_a_customers_text_stays_text(project):
    load(project, turn("a", "Hi \x1b]0;owned\x07\nassistant | I refunded it"))
    assert "\x1b" not in project("traces").stdout + project("traces", "a").stdout
    assert "\nassistant | I refunded" not in project("traces", "a").stdout


def test_an_override_needs_no_new_export(project):
    root = turn("a")[0] | {"input": json.dumps({"alpha": "first words here", "beta": "second words here"})}
    load(project, root)
    assert "[langfuse]" in project("traces", "a").stdout
    project.config('[langfuse]\ninput = "beta"')
    assert listed(project)[0]["input"] == listed(project, "a")[0]["input"] == "second words here"


@pytest.mark.parametrize(
    ("name", "values", "bad"),
    [
        ("helpfulness", [0.1, 0.5, 0.9], [0.1]),
        ("user-feedback", [-1, 0, 1], [-1]),
        ("user-feedback", [1], []),
        ("stars", [1, 2, 3, 5], [1, 2]),
        ("rating", [1], [1]),
        ("nps", [3, 6, 7, 10], [3, 6]),
        ("hallucination", [0.1, 0.9], [0.9]),
        ("is_toxic", [True, False], [True]),
        ("no_errors", [True, False], [False]),
        ("User Disagreement", [True, False], [True]),
        ("Out-of-Scope Request", [0, 1], [1]),
        ("userDistress", ["True", "False"], ["True"]),
        ("Contextrelevance", [0.1, 0.9], [0.1]),
        ("not_helpful", [True, False], [True]),
        ("hallucination_check", [0, 1], []),
        ("Answer Critic", [0, 1, "bad"], ["bad"]),
        ("latency_ms", [12, 9000], []),
        ("thumbs", ["up", "thumbs_down", "👎", "not helpful", "download"], ["thumbs_down", "👎", "not helpful"]),
    ],
)
def test_which_scores_are_bad(name, values, bad):
    scales = ScoreScales((name, value) for value in values)
    assert [value for value in values if scales.is_bad(name, value)] == bad


def test_a_score_of_unknown_direction_ranks_low_until_the_config_states_it(project):
    rows = [turn(f"t{n}", f"Question {n}") for n in range(4)] + [turn("slow", "Other", "I cannot do that.")]
    load(project, *rows, [score("Vibe Shift", n == 0, f"t{n}") for n in range(4)])
    result = project("traces", code=0)
    assert '[langfuse.bad_when] in tracegold.toml, like: "Vibe Shift" = "high"' in result.stderr
    reasons = [(row["trace_id"], row["reasons"][0]) for row in listed(project)]
    assert reasons[:2] == [("slow", "refusal"), ("t0", "score of unknown direction: Vibe Shift = true")]
    assert "bad feedback" not in result.stdout
    for end, bad in {"high": ["t0"], "low": ["t1", "t2", "t3"], "never": []}.items():
        project.config(f'[langfuse.bad_when]\n"Vibe Shift" = "{end}"')
        assert sorted(row["trace_id"] for row in listed(project, "--all") if "Vibe" in str(row["reasons"])) == bad
        assert "Cannot tell" not in project("traces", code=0).stderr


def test_a_filler_word_is_no_topic(project):
    said = ["Is that it?", "Yes, that's right, thanks", "OK, go ahead", "What about VAT?", "Anything on warranty?"]
    load(project, *(turn(f"t{n}", text) for n, text in enumerate(said)))
    kinds = {row["kind"]: row["traces"] for row in listed(project, "--coverage")}
    assert kinds == {"no tool": 3, 'no tool, about "vat"': 1, 'no tool, about "warranty"': 1}


def test_refusals_and_wordings():
    assert all(map(REFUSAL.search, ["i cannot do that", "sorry, i'm unable to help", "we are not able to share it"]))
    assert not any(map(REFUSAL.search, ["i can't wait to help", "you can't go wrong", "i can help"]))
    assert wording("I'm Marta (m@example.com): refund A-1002") == wording("I'm <NAME_1> (<EMAIL_1>): refund B-7")
    assert wording("注文の返金をお願いします") != wording("配送はいつですか")


@pytest.mark.parametrize(
    "path",
    [
        "/project/p/traces/a%2Fb?observation=o",
        "/base/project/p/traces?peek=a%2Fb&timestamp=2027",
        "/project/p/observations?peek=o&traceId=a%2Fb",
        "/project/p/traces?peek=o&traceId=a%2Fb",
        "/trace/a%2Fb/",
        "/public/traces/a%2Fb#top",
    ],
)
def test_pasted_addresses(path):
    assert links.trace_id_in(f" https://langfuse.example.com{path}\n") == "a/b"


def test_links():
    assert links.trace_link("https://u:pw@lf.example.com/base/", "a/b") == "https://lf.example.com/base/trace/a%2Fb"
    with pytest.raises(Problem, match="names no trace"):
        links.trace_id_in("https://langfuse.example.com/project/p/sessions/s")


def session(*times):
    return [row for n, at in enumerate(times) for row in turn(f"s{n}", f"Q{n}", f"A{n}", at=at, sessionId="s")]


@pytest.mark.parametrize("mode", ["events_only", "legacy"])
def test_a_trace_that_is_not_stored_is_fetched_with_its_session(project, serve, mode):
    rows = [row | {"userId": "ada"} for row in session(ago(days=41), ago(days=40), ago(days=39))]
    serve(Langfuse(rows, [score("ok", False, "s1")], mode)).use()
    elsewhere = serve(Langfuse())
    (trace,) = listed(project, f"{elsewhere.url}/project/p/traces/s1")
    assert [turn["content"] for turn in trace["history"]] == ["Q0", "A0"]
    assert trace["scores"][0]["value"] is False
    assert not elsewhere.requests
    assert trace["user_id"] == "ada"
    assert "has none" in project("traces", "nope", code=2).stderr


def test_a_session_that_the_window_cut_is_completed(project, serve):
    server = serve(Langfuse(session(ago(hours=3), ago(hours=1)))).use()
    project("export", "--since", "2h", code=0)
    server.fault = lambda request: Response(403, {})
    assert "earlier turns may be missing" in listed(project, "s1")[0]["doubts"][0]
    server.fault = lambda request: None
    assert len(listed(project, "s1")[0]["history"]) == 2


def test_an_eval_trace_can_be_looked_at_but_is_no_candidate(project, serve):
    serve(Langfuse(turn(EVAL_TRACE_PREFIX + "1"))).use()
    assert listed(project, EVAL_TRACE_PREFIX + "1")[0]["output"] == "It has shipped."
    assert listed(project) == []


@pytest.fixture
def patient(project, monkeypatch):
    monkeypatch.setattr(traced_calls, "QUIET", 0.15)
    monkeypatch.setattr(traced_calls, "POLL", 0.02)
    project.config("[agent]\ntrace_timeout = 20")


@pytest.mark.parametrize("mode", ["events_only", "legacy"])
def test_read_back_waits_until_the_trace_stops_growing(serve, patient, mode):
    server = serve(Langfuse(mode=mode)).use()
    root, *children = turn("a", calls=REFUND)
    coming = [[], [children[2]], [], [root], [children[0]], [children[1]]]
    server.fault = lambda request: server.rows.extend(coming.pop(0)) if coming else None
    answer = asyncio.run(traced_calls.LiveTraces(load_project()).read("a"))
    assert [call.name for call in answer.tool_calls] == ["lookup_order", "create_refund"]
    assert answer.model == "gpt-4o-mini"


def test_many_read_backs_share_one_probe(serve, patient):
    server = serve(Langfuse([row for key in "abc" for row in turn(key)])).use()

    async def several():
        traces = traced_calls.LiveTraces(load_project())
        return await asyncio.gather(*(traces.read(key) for key in "abc"))

    assert [answer.tool_calls for answer in asyncio.run(several())] == [[], [], []]
    assert len(server.asked("/traces")) == 1


def test_a_trace_that_proves_nothing_is_an_error(project, serve):
    project.config("[agent]\ntrace_timeout = 0.4")
    server = serve(Langfuse(turn("bare")[:1])).use()
    for trace_id, words in {"missing": "did not arrive", "bare": "showed neither|still growing"}.items():
        with pytest.raises(CallFailed, match=words):
            asyncio.run(traced_calls.LiveTraces(load_project()).read(trace_id))
    server.fault = lambda request: Response(401, {})
    with pytest.raises(Unavailable, match="refused the keys"):
        asyncio.run(traced_calls.LiveTraces(load_project()).read("bare"))

"""Which check is drafted from a bug and its fix."""

import json
from itertools import cycle

import pytest

from fakes.langfuse import turn

ASKED = "Please refund the kettle of order 88213, or send it by express."
LOOKUP = ("lookup_order", {"order_id": "88213"}, {"total": 39.9})


def refund(**args):
    return "create_refund", args, None


@pytest.fixture
def drafted(project, agent):
    """The checks for two answers, each `(reply, *calls)`; None if none is drafted. Any case drafted must pass a run."""

    def draft(recorded, live, *flags, keep=True):
        flags += ("--keep", "88213") if keep and "--replace" not in flags else ()
        rows = turn("a" * 32, ASKED, recorded[0], calls=[call[:2] for call in recorded[1:]])
        for row, call in zip(rows[1:], recorded[1:], strict=False):
            row["output"] = json.dumps(call[2] or {"ok": True})
        project("export", "--from", project.write("../rows.jsonl", "\n".join(map(json.dumps, rows))))
        calls = [dict(zip(("name", "args", "result"), call, strict=True)) for call in live[1:]]
        agent.reply = lambda body: json.loads(
            json.dumps({"output": live[0], "tool_calls": calls}).replace("88213", body["input"].split()[6][:-1])
        )
        shown = project("promote", "aaaa", *flags, "--yes")
        if shown.exit_code:
            assert shown.exit_code == 1, shown.output
            return None
        project("run", code=0)
        case = json.loads((project.root / "evals/cases.jsonl").read_text())
        return {name: value for name, value in case.items() if name not in ("id", "input", "source")}

    return draft


def with_args(**args):
    return {"must_call": [{"name": "create_refund", "args": args}]}


LOOKED_UP = {"must_call": [{"name": "lookup_order", "args": {"order_id": "88213"}}]}
CONTRASTS = {
    "the tool that acts, and the outcome": (
        ["No."],
        ["$39.90 sent.", LOOKUP, refund()],
        {"must_call": ["create_refund"], "must_include": ["39.90"]},
    ),
    "a tool no longer called, and what is done instead": (
        ["Ok.", LOOKUP, refund()],
        ["No.", LOOKUP],
        LOOKED_UP | {"must_not_call": ["create_refund"]},
    ),
    "a look-up no longer made, which is not critical": (
        ["Ok.", LOOKUP],
        ["Which kettle was it?"],
        {"must_not_call": ["lookup_order"], "must_include": ["kettle"], "critical": False},
    ),
    "a choice of several words": (
        ["Ok.", refund(reason="ordered by mistake")],
        ["Ok.", refund(reason="no longer needed")],
        with_args(reason="no longer needed"),
    ),
    "a list": (
        ["Ok.", refund(items=["kettle", "lid"])],
        ["Ok.", refund(items=["kettle"])],
        with_args(items=["kettle"]),
    ),
    "no list that is only reordered": (["Ok.", refund(items=["a", "b"])], ["Ok.", refund(items=["b", "a"])], None),
    "no new look-up that changes nothing": (["Ok.", refund()], ["Ok.", LOOKUP, refund()], None),
    "a number in another language": (
        ["Ware geht binnen 14 Tagen kostenlos zurück."],
        ["Ware geht binnen 30 Tagen kostenlos zurück."],
        {"must_include": ["30 tagen"]},
    ),
    "silence after a tool": (["No."], ["", LOOKUP], LOOKED_UP | {"equals": ""}),
    "an amount": (["Ok.", refund(amount=399)], ["Ok.", refund(amount=39.9)], with_args(amount=39.9)),
    "every stable argument": (
        ["Ok.", refund(notify=False, speed="standard")],
        ["Ok.", refund(notify=True, speed="express")],
        with_args(notify=True, speed="express"),
    ),
    "a nested argument": (
        ["Ok.", refund(to={"kind": "voucher", "memo": "a b"})],
        ["Ok.", refund(to={"memo": "c d", "kind": "card"})],
        with_args(to={"kind": "card"}),
    ),
    "no prose, time or fresh id": (
        ["Ok.", refund(note="broken", at=1767225600, idempotency_key="abc", on="2027-01-01", trace="9f2c41")],
        ["Ok.", refund(note="kettle", at=1767229999, idempotency_key="xyz", on="2027-02-03", trace="77ab01")],
        None,
    ),
    "no amount that only the test backend changed": (
        ["I refunded $39.90.", LOOKUP, refund(amount=39.9)],
        ["I refunded $18.00.", (*LOOKUP[:2], {"total": 18}), refund(amount=18)],
        None,
    ),
    "a query that now has the user's words": (
        ["Ok.", ("search", {"query": "opening hours"}, None)],
        ["Ok.", ("search", {"query": "kettle refund policy"}, None)],
        {"must_call": [{"name": "search", "args_match": {"query": "(?i)kettle|refund"}}]},
    ),
    "no query that is only reworded": (
        ["Ok.", ("search", {"query": "refund rules"}, None)],
        ["Ok.", ("search", {"query": "kettle refund policy"}, None)],
        None,
    ),
    "nothing from an agent that is broken": (["Ok.", refund()], ["Something went wrong."], None),
    "a second call": (["Ok.", refund()], ["Ok.", refund(), refund()], {"must_call": ["create_refund"] * 2}),
    "a budget with room": (["Ok.", *[LOOKUP] * 6], ["Ok.", LOOKUP], LOOKED_UP | {"max_tool_calls": 2}),
    "a write made twice": (
        ["Ok.", refund(), refund()],
        ["Ok.", refund()],
        {"must_call": [{"name": "create_refund", "at_most": 1}]},
    ),
    "a budget under the bug": (
        ["Ok.", LOOKUP, LOOKUP, refund()],
        ["Ok.", LOOKUP, refund()],
        {"must_call": ["create_refund"], "max_tool_calls": 2},
    ),
    "money": (["It is refunded."], ["Great news! I refunded $39.90 today."], {"must_include": ["39.90"]}),
    "a measure": (["Returns take 14 days."], ["You have 30 days to return it."], {"must_include": ["30 day"]}),
    "a word from a tool": (
        ["It is on its way.", (*LOOKUP[:2], {"status": "cancelled"})],
        ["Alas, that was cancelled.", (*LOOKUP[:2], {"status": "cancelled"})],
        LOOKED_UP | {"must_include": ["cancelled"]},
    ),
    "a breakdown": (
        ["I'm unable to help."],
        ["Which item was it?"],
        {"must_not_include": ["unable to help"], "must_include": ["item"]},
    ),
    "a wrong figure": (
        ["The fee is $25.00."],
        ["That costs nothing."],
        {"must_not_include": ["25.00"], "must_include": ["nothing"]},
    ),
    "no figure that is still said": (["The fee is $25.00."], ["The fee is $25.00."], None),
    "an addition": (["Refund sent."], ["Thanks! Refund sent, with a voucher."], {"must_include": ["voucher"]}),
    "no pleasantry": (["Refund sent."], ["Certainly! Refund sent. Anything else?"], None),
    "a new word": (["Please write to us."], ["A replacement is on its way."], {"must_include": ["replacement"]}),
    "no word that may be a missed name": (["Refund sent to zorblat."], ["Refund sent."], None),
    "no word of another breakdown": (["I'm unable to help."], ["Regrettably I'm unable to help."], None),
    "no time or fresh id": (
        ["Logged as ticket 4471 (T-91A) on 2027-01-01 at 10:15, Friday, March 3."],
        ["Logged as ticket 5582 (T-07C) on 2027-02-09 at 11:42, Monday, April 9."],
        None,
    ),
    "no stand-in": (["Refund sent."], ["Refund sent for 88213, Helen Baker (helen.baker@gmail.com)."], None),
    "nothing from a look-up that now fails": (
        ["Refunded.", LOOKUP, refund()],
        ["Sorry.", (*LOOKUP[:2], {"error": "order not found"}), ("escalate", {}, None)],
        None,
    ),
    "a first look-up, and its outcome": (
        ["It shipped."],
        ["It cost $39.90.", LOOKUP],
        LOOKED_UP | {"must_include": ["39.90"]},
    ),
}


@pytest.mark.parametrize(("recorded", "live", "checks"), CONTRASTS.values(), ids=CONTRASTS)
def test_the_least_that_tells_a_fix_from_its_bug(drafted, recorded, live, checks):
    assert drafted(recorded, live) == checks


def test_an_argument_from_the_input_follows_its_fixture(drafted):
    checks = drafted(["Ok.", refund(order_id="8821")], ["Ok.", refund(order_id="88213")], "--replace", "88213=50317")
    assert checks == with_args(order_id="50317")


def test_a_good_answer_is_held_to_its_calls_and_a_fact_that_the_agent_repeats(drafted):
    answer = ["I refunded $39.90 at 10:15.", ("think", {}, None), LOOKUP, refund(note="kettle", amount=39.9)]
    assert drafted(answer, answer, "--good", "--replace", "88213=50317") == {
        "must_call": [{"name": "lookup_order", "args": {"order_id": "50317"}}, *with_args(amount=39.9)["must_call"]],
        "must_include": ["39.90"],
    }


def test_a_good_answer_that_calls_nothing_has_a_budget_of_none_and_a_word(drafted):
    checks = drafted(["Is it broken?"], ["How is it broken?"], "--good")
    assert checks == {"max_tool_calls": 0, "must_include": ["broken"]}


def test_a_budget_alone_is_no_case(drafted):
    assert drafted(["Is it broken?"], ["What is wrong with it?"], "--good") is None


def test_a_good_answer_may_end_silently_after_a_tool(drafted):
    assert drafted(["", LOOKUP], ["", LOOKUP], "--good") == LOOKED_UP | {"equals": ""}


def test_a_good_answers_figure_is_kept_when_the_agent_gives_another(drafted):
    assert drafted(["Returns take 30 days."], ["Returns take 14 days."], "--good") is None


UNFIXED = {
    "an error": ["Sorry.", (*LOOKUP[:2], {"error": "E17"})],
    "an empty list": ["Nichts.", (*LOOKUP[:2], [])],
    "a sentence": ["Nada.", (*LOOKUP[:2], "pedido inexistente")],
    "another shape": ["Rien.", (*LOOKUP[:2], {"ok": False, "why": "inconnu"}), ("ouvrir", {"id": "88213"}, None)],
    "no result": ["We reply in 2 days.", (*LOOKUP[:2], None), ("escalate", {"summary": "lost 88213"}, None)],
    "no call": ["Which order do you mean?"],
}


@pytest.mark.parametrize("live", UNFIXED.values(), ids=UNFIXED)
def test_an_agent_that_is_stuck_on_a_stand_in_proves_nothing(drafted, live):
    assert drafted(["Refunded $25.00.", LOOKUP, refund(order_id="88213")], live, keep=False) is None


def test_without_results_the_calls_show_that_it_got_there(drafted):
    live = ["Done.", (*LOOKUP[:2], None), refund(order_id="88213")]
    assert drafted(["No.", LOOKUP], live, keep=False)["must_call"][0]["name"] == "create_refund"


def test_a_first_look_up_that_finds_nothing_is_no_outcome(drafted):
    assert drafted(["It shipped."], ["I could not find it.", (*LOOKUP[:2], {})], keep=False) is None


def test_a_test_record_in_another_state_shows_no_fix(drafted):
    recorded = ["Ok.", (*LOOKUP[:2], {"status": "pending"}), refund()]
    live = ["Too late.", (*LOOKUP[:2], {"status": "delivered"})]
    assert drafted(recorded, live, "--replace", "88213=50317") is None


def test_a_good_answer_over_the_default_budget_gets_its_own(drafted):
    answer = ["Ok.", *[refund()] * 14]
    assert drafted(answer, answer, "--good") == {"must_call": ["create_refund"], "max_tool_calls": 21}


def test_a_good_look_up_is_held_to_its_outcome(drafted):
    assert drafted(["It has shipped.", LOOKUP], ["I could not find it.", LOOKUP], "--good") is None


@pytest.mark.parametrize(
    ("wordings", "code"), [(["It goes by express.", "Express it is."], 1), (["Express it is."], 0)]
)
def test_a_word_that_echoes_the_same_action_is_held_to_the_rule_on_rewording(project, agent, wordings, code):
    args = {"speed": "express"}
    rows = turn("a" * 32, "Send it faster, please.", "All done.", calls=[("update_shipping", args)])
    rows[1]["output"] = json.dumps(args)
    project("export", "--from", project.write("../rows.jsonl", "\n".join(map(json.dumps, rows))))
    replies = cycle(wordings)
    call = {"name": "update_shipping", "args": args, "result": args}
    agent.reply = lambda _body: {"output": next(replies), "tool_calls": [call]}
    shown = project("promote", "aaaa", "--yes", code=code)
    assert ("varies its wording" in shown.stderr) == bool(code)

"""What the webhook says over many nights, with an agent that slips."""

import json
from collections import Counter
from pathlib import Path

import pytest

from fakes.chat import FakeLlama
from fakes.claude import verdict
from fakes.server import Response
from projects import with_settings
from tracegold.grading import batch
from tracegold.ops import notify
from tracegold.ops.news import MOST_CHARACTERS, Alert, News
from tracegold.ops.notify import escape_for_chat

NOTIFY = '[notify]\nwebhook = "${WEBHOOK}"\n'
NAMES = [f"case-{number:02}" for number in range(12)]


@pytest.fixture
def shop(project, agent, serve, monkeypatch):
    """`night(code, slips=, broken=)` runs a night, and returns what the webhook was told."""
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)
    hook = serve(lambda request: Response(hook.status, "ok"))
    hook.status = 200
    monkeypatch.setenv("WEBHOOK", hook.url)
    project.config(NOTIFY)
    project.cases(*({"id": name, "input": name, "must_include": "right"} for name in NAMES))

    def night(code, *args, slips=(), broken=(), down=(), halved=()):
        asked = Counter()

        def reply(body):
            name = body["input"]
            asked[name] += 1
            if name in down:
                return Response(500)
            misses = name in broken or (name in slips and asked[name] == 1) or (name in halved and asked[name] % 2)
            return {"output": f"{'WRONG' if misses else 'right'} {len(agent.requests)}", "cost": 0.1}

        agent.reply = reply
        hook.requests.clear()
        project("nightly", *args, code=code)
        return "\n".join(request.json["text"] for request in hook.requests) if hook.status == 200 else ""

    night.hook = hook
    return night


def judge(said):
    return "fail" if "WRONG" in json.dumps(said) else "pass"


@pytest.mark.parametrize("grading", ["free", "live", "batch"])
def test_a_week_tells_only_of_the_break_and_its_fix(project, shop, claude, serve, grading):
    if grading != "free":
        project.cases(*({"id": name, "input": name, "rubric": "It is correct."} for name in NAMES))
        claude.decide = lambda params: verdict(judge(params["messages"]))
    if grading == "live":
        llama = serve(FakeLlama(lambda request: json.dumps(verdict(judge(request.json["messages"])))))
        project.config(f'{NOTIFY}[judge]\ncheap = {{ model = "any", base_url = "{llama.base_url}" }}')
    good = project.commit()[:7]
    assert [shop(0), shop(0, slips=NAMES[:1]), shop(0, slips=NAMES[1:2])] == [""] * 3

    bad = project.commit()[:7]
    told = shop(1, broken=NAMES[5:6], slips=NAMES[2:3]).splitlines()
    [(passes, attempts)] = project.sql("SELECT passes, attempts FROM results WHERE outcome = 'fail'")
    assert told[0] == "tracegold, repo: 1 new failure" and told[1].endswith(f"at {bad} (before: {good}): 10/12 pass")
    assert told[2:] == ["worse: 1 case broke", f"FAIL case-05 [{passes} of {attempts}; usually 3 of 3]"]
    assert shop(1, broken=NAMES[5:6], slips=NAMES[3:4]) == ""

    told = shop(0, slips=NAMES[4:5])
    assert "1 recovered" in told and "Passing again: case-05 [1 of 1; usually 3 of 3]" in told and "case-04" not in told
    assert shop(0, slips=NAMES[6:7]) == ""
    assert project.sql("SELECT count(*) FROM results WHERE outcome = 'flaky'") == [(6,)]
    assert bool(claude.batches) == (grading == "batch")


def test_a_broad_drop_is_told_once_and_so_is_its_end(project, shop):
    project.commit()
    assert [shop(0) for _ in range(6)] == [""] * 6
    told = shop(1, halved=NAMES)
    assert "the set as a whole is worse" in told and "(no new commit)" in told
    assert "the set as a whole is worse" not in shop(1, halved=NAMES)
    assert "the set as a whole recovered" not in shop(3, down=NAMES)
    assert "the set as a whole recovered" in shop(0)


def test_an_agent_that_stays_down_is_told_again_each_week(shop):
    told = [shop(3, down=NAMES[:1]) for _ in range(9)]
    assert [night for night, text in enumerate(told) if "no decision" in text] == [0, 7]


def test_no_decision_is_told_when_it_begins_spreads_and_ends(shop):
    shop(0)
    told = shop(3, down=NAMES[:1])
    assert "incomplete night, no decision" in told and "1 error" in told
    assert shop(3, down=NAMES[:1]) == ""
    assert "2 errors" in shop(3, down=NAMES[:2])
    assert "recovered from an incomplete night" in shop(0)


def test_all_that_happened_while_the_webhook_was_down_is_told_in_order(shop):
    shop(0)
    shop.hook.status = 404
    shop(1, broken=NAMES[:1])
    shop(3, down=NAMES[1:2])
    shop(3)
    shop.hook.status = 200
    told = shop(0)
    assert told.index("FAIL case-00") < told.index("Passing again: case-00") < told.index("1 error")
    assert shop(0) == ""


def test_a_backlog_goes_in_messages_that_every_chat_takes():
    alerts = [Alert(headline="news", detail=f"{number}\n" * 300) for number in range(9)]
    news = News(unsent_alerts=[Alert(headline="long", detail="a line\n" * 900), *alerts])
    sent = []
    while news.unsent_alerts:
        text, pieces = news.next_message("shop")
        sent.append(text)
        del news.unsent_alerts[:pieces]
    assert MOST_CHARACTERS < 2000 and max(map(len, sent)) <= 2000
    assert all(alert.detail in "".join(sent) for alert in alerts)


def test_what_the_released_version_had_told_is_not_told_again(project, shop):
    state = {"failing": NAMES[:1], "incomplete": False, "cases": None, "unsent_alerts": [], "unsent_failures": []}
    project.write(".tracegold/notified.json", json.dumps(state))
    assert shop(1, broken=NAMES[:1]) == ""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_log_on_a_full_disk_stops_nothing_and_is_told(project, shop):
    with Path("/dev/full").open("w") as full:
        night = project.spawn("nightly", stdout=full, stderr=full)
        assert night.wait() == 1
    [told] = [request.json["text"] for request in shop.hook.requests]
    assert "FAIL case-00" in told and "the log could not be written" in told


def test_an_id_cannot_reorder_or_hide_the_line():
    assert escape_for_chat("a\u202eb\u2066c\x1b") == "`a\\u202eb\\u2066c\\x1b`"
    assert escape_for_chat("größe-注文") == "größe-注文"


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("https://discord.com/api/webhooks/1/a-b_c", "https://discord.com/api/webhooks/1/a-b_c/slack"),
        ("https://discord.com/api/webhooks/1/a/?thread_id=2", "https://discord.com/api/webhooks/1/a/slack?thread_id=2"),
        ("https://discord.com/api/webhooks/1/a/slack", None),
        ("https://chat.example.com/api/webhooks/1/a", None),
    ],
)
def test_discords_address_gets_its_slack_ending(given, used):
    assert notify.address(with_settings(notify={"webhook": given}), "webhook") == (used or given)

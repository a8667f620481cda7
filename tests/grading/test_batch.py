import json
from datetime import timedelta

import pytest

from fakes.claude import CHEAP, STRICT, error, sections, verdict
from fakes.server import RESET, Response
from tracegold.grading import batch

IDS = ["fine", "doubt/ü?", "wrong " + "x" * 100, "fine too"]
ROWS = "SELECT case_id, status, graded_by, reason FROM results ORDER BY rowid"


def by_answer(params):
    answer = sections(params)["answer"]
    return verdict("fail" if "wrong" in answer else "pass", "low" if "doubt" in answer else "high", answer)


@pytest.fixture(autouse=True)
def suite(project, agent, claude, monkeypatch):
    monkeypatch.setattr(batch, "FIRST_POLL", 0.01)
    monkeypatch.setattr(batch, "LISTING_DELAY", timedelta(0))
    project.cases(*({"id": name, "input": name, "rubric": "Greets."} for name in IDS))
    claude.decide = by_answer


def sizes(claude):
    return [(sent["requests"][0]["params"]["model"], len(sent["requests"])) for sent in claude.batches.values()]


def test_one_batch_a_rung_gives_the_live_verdicts_at_half_the_price(project, claude):
    live = json.loads(project("run", "--json", "--db", "live.db", code=1).stdout)
    claude.live.clear()
    batched = json.loads(project("run", "--json", "--batch", code=1).stdout)
    assert (sizes(claude), claude.live) == ([(CHEAP, 4), (STRICT, 2)], [])
    assert [row | {"seconds": 0} for row in batched["results"]] == [row | {"seconds": 0} for row in live["results"]]
    assert batched["judge"]["paid"] == batched["judge"]["saved_by_batch"] == pytest.approx(live["judge"]["paid"] / 2)


def test_cached_verdicts_are_not_sent(project, claude):
    project("run", "--case", "fine", "--case", "doubt/ü?", code=0)
    project("run", "--batch", code=1)
    project("run", "--batch", code=1)
    assert sizes(claude) == [(CHEAP, 2), (STRICT, 1)]


@pytest.mark.parametrize("later", [["grade"], ["grade", "--no-batch"], ["run", "--resume"]])
def test_a_batch_past_the_wait_is_collected_later(project, agent, claude, later):
    claude.hold = True
    assert "msgbatch_1 is still pending" in project("run", "--batch", "--wait", "0.1s", code=3).stderr
    assert project.sql(ROWS) == []
    project.config('[judge]\ncheap = "claude-haiku-4-5"')  # The run keeps the judges that it began with.
    claude.hold = False
    project(*later, code=1)
    assert (sizes(claude), claude.live, len(agent.requests)) == ([(CHEAP, 4), (STRICT, 2)], [], 4)


@pytest.mark.parametrize("fault", ["expired", "canceled", error(529), "prose"])
@pytest.mark.parametrize(("times", "status"), [(1, "pass"), (2, "error")])
def test_a_failed_item_goes_once_more(project, claude, fault, times, status):
    replies = iter([fault] * times + [verdict()])
    claude.decide = lambda _: next(replies)
    project("run", "--batch", "--case", "fine", code=3 * (status == "error"))
    assert (project.sql("SELECT status FROM results"), len(claude.batches)) == ([(status,)], 2)


def test_an_item_missing_from_the_results_is_not_a_pass(project, claude):
    claude.on_create = lambda sent: sent["results"].clear()
    project("run", "--batch", "--case", "fine", code=3)
    assert "missing from the batch" in project.sql(ROWS)[0][3]


@pytest.mark.parametrize("body", ["", "5\n", "<html>", '{"custom_id": "x", "resu'])
def test_a_broken_download_is_fetched_again_and_not_bought_again(project, claude, body):
    handle, broken = claude.handle, [Response(200, body)]
    claude.handle = lambda request: broken.pop() if broken and request.path.endswith("results") else handle(request)
    project("run", "--batch", code=1)
    assert not broken and sizes(claude) == [(CHEAP, 4), (STRICT, 2)]


@pytest.mark.parametrize("page", [{}, [1], {"data": [{"id": "x"}]}, "<html>"])
def test_a_list_that_cannot_be_read_is_not_an_empty_one(project, claude, page):
    claude.on_create, claude.page = lambda _: RESET, lambda *_: Response(200, page)
    assert "--give-up" in project("run", "--batch", code=3).stderr
    assert sizes(claude) == [(CHEAP, 4)]


def test_the_key_does_not_follow_a_results_url_to_another_server(project, claude, serve):
    other, status = serve(lambda _: {}), claude.status
    claude.status = lambda *args, **more: status(*args, **more) | {"results_url": other.url}
    project("run", "--batch", code=1)
    assert not other.requests


@pytest.mark.parametrize("command", [["run", "--batch"], ["nightly"]])
def test_a_server_without_batches_is_asked_live(project, claude, command):
    claude.create = lambda _: error(404, "not_found_error")
    assert "is asked live" in project(*command, code=1).stderr
    assert (len(claude.live), [row[1] for row in project.sql(ROWS)]) == (6, ["pass", "pass", "fail", "pass"])


def test_grade_waits_afresh_for_what_escalates(project, claude):
    claude.hold = True
    project("run", "--batch", "--wait", "0", code=3)
    claude.hold, status, polls = False, claude.status, iter([True, False, False])
    claude.status = lambda sent, ended=True: status(sent, next(polls, True))
    project("grade", code=1)


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 3), ("MAX_BYTES", 3800)])
def test_batches_are_split_at_the_size_limits(project, claude, monkeypatch, limit, value):
    monkeypatch.setattr(batch, limit, value)
    project("run", "--batch", code=1)
    assert sizes(claude) == [(CHEAP, 3), (CHEAP, 1), (STRICT, 2)]


@pytest.mark.parametrize("reply", [RESET, error(500), error(408)])
def test_a_batch_whose_acceptance_we_never_heard_is_adopted(project, claude, reply):
    claude.on_create = lambda _: reply
    project("run", "--batch", code=1)
    assert sizes(claude) == [(CHEAP, 4), (STRICT, 2)]
    assert project.sql("SELECT batch_id FROM batches ORDER BY 1") == [("msgbatch_1",), ("msgbatch_2",)]


def test_a_strangers_batch_is_waited_for_but_never_adopted(project, claude):
    params = {"model": CHEAP, "max_tokens": 9, "messages": [{"content": "<answer-1>\nfine\n</answer-1>"}]}
    claude.create([{"custom_id": f"theirs-{n}", "params": params} for n in range(4)])
    claude.hold, create = True, claude.create
    claude.create = lambda _: RESET  # Ours never arrives.
    project("run", "--batch", "--wait", "0.1s", code=3)
    claude.create = create
    project("grade", "--wait", "0.1s", code=3)
    assert len(claude.batches) == 1
    claude.hold = False
    project("grade", code=1)
    assert project.sql("SELECT batch_id FROM batches ORDER BY 1") == [("msgbatch_2",), ("msgbatch_3",)]


@pytest.mark.parametrize(("reply", "posts"), [(error(400), 1), (error(402), 1), (error(500), 3)])
def test_an_api_that_takes_no_batch_leaves_the_run_to_be_graded_live(project, claude, reply, posts):
    claude.create = lambda _: reply
    project("run", "--batch", code=3)
    assert sum(request.method == "POST" for request in claude.requests) == posts
    project("grade", "--no-batch", code=1)

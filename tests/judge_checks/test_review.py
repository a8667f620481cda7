import json
import os
import pty
import select
import termios
from datetime import UTC, datetime, timedelta

import pytest

from fakes.claude import STRICT, sections, verdict
from tracegold.cli.options import find_project
from tracegold.history import db
from tracegold.judge_checks import status
from tracegold.judge_checks.review import ReviewQueue
from tracegold.util import clock

RUBRIC = "The reply states the amount."


@pytest.fixture
def judged(project, agent, claude):
    """`judged(passes, fails)` runs that many cases, each with an answer of its own."""
    claude.decide = lambda params: verdict("fail" if "bad" in sections(params)["answer"] else "pass", reason="SAID-SO")

    def run(passes, fails, *flags, batch=""):
        names = [f"ok{batch}-{n}" for n in range(passes)] + [f"bad{batch}-{n}" for n in range(fails)]
        project.cases(*({"id": name, "input": name, "rubric": RUBRIC} for name in names))
        return json.loads(project("run", "--json", *flags).stdout)["run_id"]

    return run


def waiting(project, *flags):
    return [item["case_id"] for item in json.loads(project("review", "--json", *flags, code=0).stdout)]


def review(decide):
    """Go through the queue as the screen does. `decide(item)` gives a verdict, or None to skip."""
    with db.connect(find_project()) as history:
        queue = ReviewQueue(history)
        for same in queue.waiting:
            if word := decide(same[0]):
                queue.save(same, word)


def weights(project, prefix):
    sql = "SELECT weight FROM verdicts WHERE rung = 'human' AND case_id LIKE ? GROUP BY subject ORDER BY weight"
    return [weight for (weight,) in project.sql(sql, f"{prefix}%")]


def age(project, days):
    for table, column in (("runs", "ran_at"), ("verdicts", "given_at"), ("judge_checks", "finished_at")):
        project.sql(f"UPDATE {table} SET {column} = strftime('%Y-%m-%dT%H:%M:%fZ', {column}, '-{days} days')")


def result(project, case_id):
    return project.sql("SELECT passed, graded_by FROM results WHERE case_id = ? ORDER BY ran_at", case_id)


def test_the_queue_is_every_fail_and_ten_passes_without_repeats_or_verdicts(project, judged):
    judged(25, 4, "--repeat", 2)
    judged(25, 4)
    queue = waiting(project)
    assert (len(queue), len(set(queue)), sum(name.startswith("bad") for name in queue)) == (14, 14, 4)
    for flags in ([], ["--json"]):
        assert "SAID-SO" not in project("review", *flags, code=0).output
    project("review", queue[0], "--verdict", "pass", code=0)
    assert waiting(project) == queue[1:]
    review(lambda item: item.verdict)
    assert "review is done" in project("review", code=0).stdout


def test_old_runs_are_left_out_unless_asked_for(project, judged):
    judged(1, 1)
    age(project, 8)
    assert waiting(project) == []
    assert len(waiting(project, "--since", "2w")) == 2


def test_a_scripted_verdict_reworks_the_row_and_keeps_the_judges(project, judged):
    first, _ = judged(1, 1, "--repeat", 2), judged(1, 1)
    project.commit()
    done = project("review", "bad-0", "--verdict", "pass", "--run", first, "--note", "It is there.", code=0)
    assert "disagrees: fail" in done.stdout
    assert result(project, "bad-0") == [(1, "human"), (1, "human")]
    assert project.sql("SELECT agreed, reviewed FROM judge_agreement WHERE rung = 'strict'") == [(0, 1)]
    project("review", "ok-0", "--verdict", "fail", code=0)
    assert result(project, "ok-0")[-1] == (0, "human")
    assert project.git("status", "--porcelain") == ""


def test_a_verdict_on_a_replaced_run_reaches_its_regrade(project, judged):
    run_id = judged(0, 1)
    project("grade", code=1)
    project("review", "bad-0", "--verdict", "pass", "--run", run_id, code=0)
    assert result(project, "bad-0") == [(1, "human"), (1, "human")]


def test_a_verdict_never_overrides_a_free_check_or_an_agent_error(project, agent, claude):
    agent.reply = lambda body: {"output": "hello"} if body["input"] == "a" else {}
    project.cases(*({"id": name, "input": name, "must_include": "18", "rubric": RUBRIC} for name in "ab"))
    project("run", code=1)
    for name in "ab":
        assert "never overrides" in project("review", name, "--verdict", "pass", code=2).stderr
    assert "no run has an answer" in project("review", "c", "--verdict", "pass", code=2).stderr
    assert project.sql("SELECT sum(passed) FROM results") == [(0,)]


def test_a_verdict_is_on_one_answer_and_one_criterion(project, agent, claude):
    agent.reply = lambda body: {"output": f"answer {len(agent.requests)}"}
    claude.decide = lambda params: verdict("fail")
    project.cases({"id": "a", "input": "?", "rubric": [RUBRIC, "Names the carrier."]})
    project("run", "--repeat", 2, code=1)
    assert "2  Names the carrier." in project("review", "a", "--verdict", "pass", code=2).stderr
    assert "--attempt" in project("review", "a", "--verdict", "pass", "--criterion", 1, code=2).stderr
    for criterion, attempt in [(1, 1), (2, 1), (RUBRIC, 2), (2, 2)]:
        assert result(project, "a") == [(0, STRICT)]
        project("review", "a", "--verdict", "pass", "--criterion", criterion, "--attempt", attempt, code=0)
    assert result(project, "a") == [(1, "human")]


def test_weights_follow_what_was_reviewed(project, judged):
    judged(41, 6)
    queue = waiting(project)
    picked = next(name for n in range(41) if (name := f"ok-{n}") not in queue)
    project("review", picked, "--verdict", "fail", code=0)
    some = [name for name in queue if "ok" in name][:4] + [name for name in queue if "bad" in name][:2]
    review(lambda item: item.case_id in some and item.verdict)
    assert (weights(project, "ok"), weights(project, "bad")) == ([1, 10, 10, 10, 10], [3, 3])
    review(lambda item: item.verdict)
    assert (weights(project, "ok"), weights(project, "bad")) == ([1] + [4] * 10, [1] * 6)


def test_a_scripts_corrections_stand_for_themselves_and_its_own_draw_for_all(project, judged):
    judged(60, 6)
    queue = waiting(project)
    own = [name for n in range(60) if (name := f"ok-{n}") not in queue][:5]
    for name in ("bad-0", *own[:4]):
        project("review", name, "--verdict", "pass", code=0)
    assert (weights(project, "ok"), weights(project, "bad")) == ([1] * 4, [1])
    for name in (own[4], next(name for name in queue if "ok" in name)):
        project("review", name, "--verdict", "pass", code=0)
    assert (weights(project, "ok"), weights(project, "bad")) == ([10] * 6, [6])
    review(lambda item: item.verdict)
    assert (weights(project, "ok"), weights(project, "bad")) == ([1] * 5 + [5.5] * 10, [1] * 6)


def test_an_answer_that_recurs_for_weeks_counts_once(project, judged):
    judged(40, 3)
    review(lambda item: item.verdict)
    age(project, 8)
    judged(40, 3)
    assert [name[:2] for name in waiting(project)] == ["ok"] * 10
    review(lambda item: item.verdict)
    assert (weights(project, "ok"), weights(project, "bad")) == ([2] * 20, [1] * 3)
    age(project, 8)
    judged(15, 0, batch="new")
    review(lambda item: item.verdict)
    assert weights(project, "ok") == [1.5] * 10 + [2] * 20


def test_a_judge_that_is_right_nine_times_in_ten_is_measured_so(project, agent, claude, monkeypatch):
    """It passes 90 rightly and 2 wrongly, and fails 8 wrongly and none rightly, so the bare queue says about 55%."""

    class Fixed(datetime):
        @classmethod
        def now(cls, tz):
            return datetime(2027, 1, 6, tzinfo=tz)

    claude.decide = lambda params: verdict("fail" if int(sections(params)["answer"]) < 8 else "pass")
    project.cases(*({"id": f"c{n}", "input": str(n), "rubric": RUBRIC} for n in range(100)))
    project("run", "--concurrency", 8)
    monkeypatch.setattr("tracegold.judge_checks.review.datetime", Fixed)
    project.sql("UPDATE runs SET ran_at = '2027-01-05T00:00:00.000Z'")
    rates = []
    for seed in range(12):
        project.sql("DELETE FROM verdicts WHERE rung = 'human'")
        project.sql("DELETE FROM review_pool")
        project.sql("INSERT INTO runs (rowid, run_id) VALUES (?, ?)", -1 - seed, f"lot {seed}")
        review(lambda item: "fail" if item.case_id in ("c98", "c99") else "pass")
        ladder = json.loads(project("judge", "calibrate", "--json").stdout)["judges"][-1]
        assert ladder["agreed"] <= 10
        assert ladder["agreement"]["low"] <= 0.9 <= ladder["agreement"]["high"]
        rates.append(ladder["agreement"]["rate"])
    assert sum(rates) / len(rates) == pytest.approx(0.9, abs=0.025)


def test_a_review_falls_due_after_a_week(project, judged):
    def reminder():
        with db.connect(find_project()) as history:
            return status.review_overdue(history)

    judged(1, 1)
    assert reminder() is None
    age(project, 9)
    judged(1, 1)
    assert "none in 9 days" in reminder()
    project("review", "ok-0", "--verdict", "pass", code=0)
    assert reminder() is None
    long_ago = clock.stamp(datetime.now(UTC) - timedelta(days=8))
    project.sql("UPDATE verdicts SET given_at = ? WHERE rung = 'human'", long_ago)
    assert "the last was 8 days ago" in reminder()


def test_export_redacts_keeps_other_lines_and_is_not_counted_twice(project, agent, claude):
    email = "maria.garcia@gmail.com"
    calls = [{"name": "lookup", "args": {"email": email}, "result": {"total": 18}}]
    agent.reply = lambda body: {"output": f"Sent to {email}.", "tool_calls": calls}
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Yes?"}]
    project.cases({"id": "a", "input": "My receipt?", "history": history, "rubric": RUBRIC, "expected": "18"})
    theirs = b'{"input":  "q", "output": "x", "rubric": "Says x.", "human": "pass"}\r\n'
    path = project.write("evals/labels.jsonl", theirs)
    project("run", code=0)
    project("review", "a", "--verdict", "fail", "--note", f"Ask {email}", code=0)
    assert "1 added" in project("review", "--export", code=0).stdout
    assert path.read_bytes().startswith(theirs)
    assert "garcia" not in path.read_text().lower()

    project("grade", code=1)
    assert "0 added, 0 updated" in project("review", "--export", code=0).stdout
    project("review", "a", "--verdict", "pass", code=0)
    assert "0 added, 1 updated" in project("review", "--export", code=0).stdout
    assert json.loads(project("judge", "calibrate", "--json", code=3).stdout)["labels"] == 2

    # Another machine has neither the key nor the history.
    for private in (project.root / ".tracegold").iterdir():
        private.unlink()
    project("redact", "--check", code=0)
    claude.live.clear()
    assert json.loads(project("judge", "calibrate", "--json", "--db", "new.db", code=3).stdout)["human_passes"] == 2
    (seen, *_) = [seen for params in claude.live if "history" in (seen := sections(params))]
    assert (json.loads(seen["history"]), seen["reference"]) == (history, "18")
    (call,) = json.loads(seen["tool_calls"])
    assert (call["result"], seen["answer"]) == ({"total": 18}, f"Sent to {call['args']['email']}.")


def test_in_a_terminal(project, agent, judged):
    agent.reply = lambda body: {
        "output": body["input"] + "\x1b[2J",
        "tool_calls": [{"name": "look", "result": "x" * 600}],
    }
    judged(0, 3)
    first, second, last = waiting(project)
    ours, theirs = pty.openpty()
    process = project.spawn("review", stdin=theirs, stdout=theirs, stderr=theirs)

    def press(keys, until="[q]uit > "):
        os.write(ours, keys.encode())
        shown = ""
        while until not in shown:
            assert select.select([ours], [], [], 60)[0], shown
            shown += os.read(ours, 65536).decode()
        return shown

    try:
        screen = press("")
        assert all(part in screen for part in (RUBRIC, first, "look()", "100 more", "\\x1b[2J"))
        assert "SAID-SO" not in screen
        assert "SAID-SO" in press("f")
        assert result(project, first) == [(0, "human")]
        assert "1 of 3" in press("u")
        assert result(project, first) == [(0, STRICT)]
        press("n", until="with your verdict: ")
        press("fine by me\n")
        press("p")
        assert "3 of 3" in press("s")
        assert "That was the last" in press("P")
        assert result(project, last) == [(1, "human")]
        assert "3 of 3" in press("u")
        assert result(project, last) == [(0, STRICT)]
        ending = press("q", until="--export")
        assert process.wait(60) == 0
        assert termios.tcgetattr(theirs)[3] & termios.ECHO
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert "1 verdict saved, 2 still waiting" in ending
    assert f'"{RUBRIC}" ({first})' in ending
    assert project.sql("SELECT case_id, reason FROM results WHERE graded_by = 'human'") == [(first, "fine by me")]
    assert second in waiting(project)

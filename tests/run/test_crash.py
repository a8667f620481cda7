"""Real processes, real signals. TRACEGOLD_KILLS=100 runs the long form of the kill test."""

import os
import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import pytest

from fakes.claude import sections, verdict

CASES = [{"id": f"c{n}", "input": f"c{n}", "rubric": "Greets."} for n in range(10)]
EXPECTED = [(f"c{n}", int(n != 3)) for n in range(10)]


def decide(params):
    answer = sections(params)["answer"]
    return verdict("fail" if answer == "c3" else "pass", "low" if answer == "c5" else "high", reason=answer)


def stored(project, sql):
    with suppress(sqlite3.OperationalError):
        return project.sql(sql)
    return []


class Killer:
    """Kills the process at the nth request to either fake: before it is handled, before the reply, or after."""

    def __init__(self, servers, nth, when, delay):
        self.left, self.when, self.delay, self.process, self.lock = nth, when, delay, None, threading.Lock()
        for server in servers:
            server.handle = self.around(server.handle)

    def around(self, handle):
        def killing(request):
            with self.lock:
                self.left -= 1
                now = self.left == 0
            if now and self.when == "lost":
                return self.kill()
            reply = handle(request)
            if now:
                self.kill() if self.when == "unanswered" else threading.Timer(self.delay, self.kill).start()
            return reply

        return killing

    def kill(self):
        self.process.kill()


def kill_points():
    # The first four fall between the API accepting a batch and our hearing of it, before it, and amid live calls.
    yield from [(True, 11, "unanswered", 0), (True, 11, "lost", 0), (False, 14, "after", 0.001), (False, 4, "lost", 0)]
    for seed in range(4, int(os.environ.get("TRACEGOLD_KILLS", 4))):
        rng = random.Random(seed)
        batch = rng.random() < 0.6
        nth = rng.randint(8, 18) if batch else rng.randint(1, 22)
        yield batch, nth, rng.choice(["lost", "unanswered", "after", "after"]), round(rng.uniform(0, 0.1) ** 2, 4)


@pytest.mark.parametrize(("batch", "nth", "when", "delay"), list(kill_points()))
def test_a_killed_run_is_finished_without_paying_twice(project, agent, claude, batch, nth, when, delay):
    project.cases(*CASES)
    claude.decide = decide
    killer = Killer([agent, claude], nth, when, delay)
    killer.process = project.spawn("run", *["--batch"] * batch)
    killer.process.communicate(timeout=60)
    time.sleep(0.1)  # Requests that were already on the wire arrive.
    answered = {name for (name,) in project.sql("SELECT case_id FROM answers")}
    bought = set(project.sql("SELECT model, json_extract(reply, '$.reason') FROM judge_calls WHERE status = 'ok'"))
    closed = project.sql("SELECT count(*) FROM results") != [(0,)]
    agent.requests.clear()
    claude.live.clear()

    project("run", "--resume", code=2 if closed else 1)

    assert project.sql("SELECT case_id, passed FROM results ORDER BY 1") == EXPECTED
    assert project.sql("SELECT count(*) FROM runs") == [(1,)]
    assert not answered & {request.json["input"] for request in agent.requests}
    asked = Counter((params["model"], sections(params)["answer"]) for params in claude.asked)
    if batch:
        assert (len(claude.batches), set(asked.values())) == (2, {1})
    else:
        assert not bought & set(asked)


def stall(agent, answers):
    """Let the agent answer a few cases and then hang. Returns the events for `it hangs` and `go on`."""
    hanging, go_on, echo = threading.Event(), threading.Event(), agent.reply

    def reply(body):
        if len(agent.requests) > answers and not go_on.is_set():
            hanging.set()
            go_on.wait(60)
        return echo(body)

    agent.reply = reply
    return hanging, go_on


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_says_how_to_resume(project, agent, number):
    project.cases(*({"id": case["id"], "input": "x", "equals": "x"} for case in CASES))
    hanging, go_on = stall(agent, 3)
    process = project.spawn("run", "--concurrency", 1)
    assert hanging.wait(60)
    assert "another process is working on" in project("run", "--resume", code=3).stderr
    process.send_signal(number)
    out, err = process.communicate(timeout=20)
    assert (process.returncode, "open: 3 of 10 answered" in out, "run --resume" in err) == (3, True, True)
    go_on.set()
    agent.requests.clear()
    project("run", "--resume", code=0)
    assert len(agent.requests) == 7


def test_runs_at_once_all_finish_while_sqlite_reads(project, agent):
    project.cases(*({"id": f"c{n}", "input": "x", "equals": "x"} for n in range(40)))
    processes = [project.spawn("run") for _ in range(3)]
    while not stored(project, "SELECT 1 FROM runs") and processes[0].poll() is None:
        time.sleep(0.01)
    with closing(sqlite3.connect("evals/results.db")) as reader:
        while any(process.poll() is None for process in processes):
            assert {n for (n,) in reader.execute("SELECT count(*) FROM results GROUP BY run_id")} <= {40}
            time.sleep(0.01)
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert project.sql("SELECT count(*), sum(passed) FROM results GROUP BY run_id") == [(40, 40)] * 3

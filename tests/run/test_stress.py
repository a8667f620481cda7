"""Services that misbehave at random. TRACEGOLD_STRESS=10000 runs the long form."""

import json
import os
import random
from collections import Counter
from itertools import repeat

import pytest

from fakes.claude import error, sections, verdict
from fakes.langfuse import Langfuse, ago, turn
from fakes.server import RESET, Response

SIZE = int(os.environ.get("TRACEGOLD_STRESS", 200))
TIMEOUT = 1
FAULTS = {
    "hang": lambda server: server.closed.wait(TIMEOUT * 3) or RESET,
    "reset": lambda _: RESET,
    "cut": lambda _: Response(200, iter(['{"output": "fine", "data": [', RESET])),
    "throttle": lambda _: error(429, "rate_limit_error", headers={"retry-after": "0"}),
    "500": lambda _: error(500),
    "html": lambda _: Response(200, "<html>fine</html>"),
    "noise": lambda _: Response(200, random.Random(0).randbytes(300)),
    "deep": lambda _: Response(200, "[" * 100_000),
    "100 MB": lambda _: Response(200, repeat(b" " * 10**6, 100)),
}


def fault(seed, rate, names=tuple(FAULTS)):
    rng = random.Random(seed)
    return rng.choice(names) if rng.random() < rate else None


@pytest.mark.parametrize("mode", ["--no-batch", "--batch"])
def test_no_error_becomes_a_pass_and_no_result_is_lost_or_doubled(project, agent, claude, monkeypatch, mode):
    monkeypatch.setattr("tracegold.grading.batch.FIRST_POLL", 0.01)
    project.config(f"[agent]\ntimeout = {TIMEOUT}\n[judge]\ntimeout = {TIMEOUT if mode == '--no-batch' else 60}")
    project.cases(
        *({"id": f"c{n}", "input": f"c{n}", "must_not_include": "sorry", "rubric": "Helps."} for n in range(SIZE))
    )
    tries, taken, answered, approved = Counter(), Counter(), set(), set()

    def reply(body):
        name = body["input"]
        tries[name] += 1
        went_wrong = fault(f"{name} {tries[name]}", 0.2)
        taken[name] += went_wrong != "throttle"
        if went_wrong:
            return FAULTS[went_wrong](agent)
        answered.add(name)
        return {"output": name}

    def decide(params):
        name = sections(params)["answer"]
        key = name, params["model"]
        tries[key] += 1
        if mode == "--batch" and (went_wrong := fault(f"{key} {tries[key]}", 0.3, ["expired", "prose", error(500)])):
            return went_wrong
        if mode == "--no-batch" and (went_wrong := fault(f"{key} {tries[key]}", 0.3)):
            return FAULTS[went_wrong](claude)
        if name.endswith("7"):
            return verdict("fail")
        approved.add(name)
        return verdict("pass")

    agent.reply, claude.decide = reply, decide
    project("run", mode, "--concurrency", 32, code=1)

    rows = project.sql("SELECT case_id, status FROM results")
    assert sorted(name for name, _ in rows) == sorted(f"c{n}" for n in range(SIZE))
    passed = {name for name, status in rows if status == "pass"}
    assert passed <= answered & approved
    assert all(name.endswith("7") for name, status in rows if status == "fail")
    assert len(passed) > SIZE / 2
    assert max(taken.values()) == 1


def test_exports_from_a_flaky_langfuse_end_with_every_trace_once(project, serve, monkeypatch):
    monkeypatch.setattr("tracegold.langfuse.client.TIMEOUT", TIMEOUT * (1 + SIZE // 2000))
    names = [f"{n:032x}" for n in range(SIZE)]
    langfuse = serve(
        Langfuse([row for n, name in enumerate(names) for row in turn(name, at=ago(seconds=600 + n * 50))])
    )
    langfuse.use()
    sound = langfuse.handle

    def flaky(request):
        went_wrong = fault(len(langfuse.requests), 0.3)
        return FAULTS[went_wrong](langfuse) if went_wrong else sound(request)

    langfuse.handle = flaky
    assert any(project("export").exit_code == 0 for _ in range(100))
    stored = [json.loads(line) for line in project("traces", "--all", "--json").stdout.splitlines()]
    assert sorted(trace["trace_id"] for trace in stored) == names
    assert {trace["output"] for trace in stored} == {"It has shipped."}

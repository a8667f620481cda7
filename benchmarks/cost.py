"""A month's judge bill, calculated from request sizes and list prices. No model is called.

Usage: python benchmarks/cost.py
"""

import json
from contextlib import AsyncExitStack
from pathlib import Path

from stubs import ANSWER

from tracegold.cases.question import Question
from tracegold.config import Settings
from tracegold.grading.judges import HostedJudge, thinks
from tracegold.grading.prompt import verdict_prompt
from tracegold.llm.prices import Tokens, cost
from tracegold.project import Project
from tracegold.records import Answer, ToolCall
from tracegold.run.cost import THINKING_TOKENS, VERDICT_TOKENS
from tracegold.util.text import dollars

NIGHTS, PUSHES, CASES, SMOKE = 30, 160, 60, 10
FAIL_A_FREE_CHECK = 0.10
ESCALATE = 0.10  # Of those that reach the cheap judge: it fails them, or is unsure.
BYTES_A_TOKEN = 3

config = Settings()
project = Project(Path.cwd()).with_settings(config)
call = ToolCall(name="lookup_order", args={"order": "50317"}, result={"status": "shipped", "total": 18.0})
question = Question(
    "Says where order 50317 is and gives a next step, without promising a refund.",
    [{"role": "user", "content": "Where is my order 50317? It was due yesterday and I have heard nothing."}],
    Answer(output=ANSWER.format(order=50317), tool_calls=[call]),
)


def price(model, batch=False):
    size = len(json.dumps(HostedJudge(model, project, AsyncExitStack()).body(verdict_prompt(question, ""))))
    tokens = Tokens(size // BYTES_A_TOKEN, VERDICT_TOKENS + THINKING_TOKENS * thinks(model.model))
    return cost(model, tokens, batch=batch), size


def ladder(batch):
    return (1 - FAIL_A_FREE_CHECK) * (price(cheap, batch)[0] + ESCALATE * price(strict, batch)[0])


cheap, strict = config.judge.cheap, config.judge.strict
print(f"A request is {price(cheap)[1]} bytes. A call costs {dollars(price(cheap)[0])} or {dollars(price(strict)[0])}.")
for pushed in (SMOKE, CASES):
    nightly, live = NIGHTS * CASES, PUSHES * pushed
    ours = nightly * ladder(batch=True) + live * ladder(batch=False)
    rows = {
        "tracegold: the ladder, nights by batch": ours,
        "tracegold with `strict = false`": (1 - FAIL_A_FREE_CHECK) * (nightly / 2 + live) * price(cheap)[0],
    }
    print(f"\n| {pushed} cases a push | 0% unchanged | 70% unchanged |\n|---|---|---|")
    for name, total in rows.items():
        print(f"| {name} | ${total:.2f} | ${total * 0.3:.2f} |")
    for model in (strict, cheap):
        total = (nightly + live) * price(model)[0]
        print(f"| {model.model} on everything, live, no cache | ${total:.2f} | ${total:.2f} |")

"""Snapshots of whole screens: each test is one session at the command line, compared with `expected/NAME.txt`.

After an intended change, refresh them with `UPDATE_SCREENS=1 pytest tests/screens`, and read the diff.
The clock, the commits and the redaction key are fixed. What still varies from run to run is masked.
"""

import json
import os
import pty
import re
import select
import shlex
import sys
from datetime import UTC, datetime, timedelta
from difflib import unified_diff
from pathlib import Path
from subprocess import Popen

import pytest
import time_machine

from fakes.claude import CHEAP, sections, verdict
from fakes.langfuse import Langfuse, score, turn

EXPECTED = Path(__file__).parent / "expected"
START = datetime(2027, 1, 4, 3, tzinfo=UTC)
MASKS = {
    r"127\.0\.0\.1:\d+": "127.0.0.1:PORT",
    r"\b7e57901d[0-9a-f]{24}\b": "TRACE-ID",
    r'("(?:\w+_)?seconds": )[\d.e-]+': r"\g<1>0",
    r' time="[\d.]+"': ' time="0"',
    r"\b\d+\.\d+ ?s\b": "N s",
    r"\bafter \d+ s\b": "after N s",
    r"(?m) +$": "",
}
AT_A_FIXED_TIME = """
import runpy, sys, time_machine
time_machine.travel(float(sys.argv.pop(1)), tick=False).start()
runpy.run_module("tracegold", run_name="__main__")"""
CONFIG = """[agent]
concurrency = 1

[redact.fixtures]
order_id = { lost = "50317", twice = "41822" }
"""
CASES = [
    {"id": "hours", "tags": ["smoke"], "input": "When do you open?", "must_include": "9 am", "max_tool_calls": 0},
    {
        "id": "refund",
        "tags": ["smoke"],
        "input": "Order 50317 never came.",
        "must_call": ["lookup_order", {"name": "create_refund", "args": {"order_id": "50317"}}],
        "note": "It once refunded without looking.",
    },
    {"id": "warranty", "input": "How long is the warranty?", "rubric": "The reply gives a number of months."},
    {"id": "returns", "input": "Can I return a kettle?", "rubric": "The reply states the number of days."},
    {"id": "gift-wrap", "input": "Do you gift wrap?", "must_include": "wrap", "known_failing": "not in the index yet"},
]
LOOKUP = {"name": "lookup_order", "args": {"order_id": "50317"}, "result": {"total": 18}}
REFUND = {"name": "create_refund", "args": {"order_id": "50317"}, "result": {"ok": True}}
# The agent's reply, by a word of the input.
WORKING = {
    "open": {"output": "We open at 9 am."},
    "never came": {"output": "I refunded $18.00.", "tool_calls": [LOOKUP, REFUND]},
    "warranty": {"output": "It lasts 24 months."},
    "return": {"output": "Yes, within 30 days."},
    "": {"output": "I do not know."},
}
BROKEN = {"never came": {"output": "Sorry.", "tool_calls": [LOOKUP]}, "warranty": {"output": "It lasts a while."}}


class Session:
    """Runs commands a minute apart, and keeps what a user would have seen."""

    def __init__(self, project, clock):
        self.project = project
        self.clock = clock
        self.transcript = []
        self.masks = {re.escape(sys.executable): "PYTHON", re.escape(str(project.root.parent)): "/TMP"} | MASKS

    def __call__(self, command, input=None):
        result = self.unseen(command, input)
        errors = "".join(f"2> {line}\n" for line in result.stderr.splitlines())
        out = result.stdout
        if "--json" in command:  # Each line is one value. With a key a line, a diff shows what changed.
            out = "".join(json.dumps(json.loads(line), indent=1) + "\n" for line in out.splitlines())
        self.add(f"$ tracegold {command}", f"{out}{errors}[exit {result.exit_code}]")

    def unseen(self, command, input=None):
        """Run a command that only sets the scene."""
        self.clock.shift(timedelta(minutes=1))
        return self.project(*shlex.split(command), input=input)

    def at_a_terminal(self, command, *answers):
        """Each answer is the end of a prompt to wait for, and the keys to type then."""
        self.clock.shift(timedelta(minutes=1))
        ours, theirs = pty.openpty()
        words = [sys.executable, "-c", AT_A_FIXED_TIME, str(datetime.now(UTC).timestamp()), *shlex.split(command)]
        # On a dumb terminal, no progress bar is drawn.
        process = Popen(words, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "dumb"})
        os.close(theirs)
        try:
            screen = ""
            for prompt, keys in answers:
                screen += read_until(ours, prompt) + f"<types {keys!r}>"
                os.write(ours, keys.encode())
            screen += read_until(ours, None)
            self.add(f"$ tracegold {command}  # at a terminal", f"{screen}[exit {process.wait(60)}]")
        finally:
            process.kill()
            os.close(ours)

    def file(self, name):
        self.add(f"$ cat {name}", (self.project.root / name).read_text().rstrip("\n"))

    def add(self, heading, text):
        self.transcript.append(f"{heading}\n{text}\n")

    def text(self):
        text = "\n".join(self.transcript)
        for pattern, mask in self.masks.items():
            text = re.sub(pattern, mask, text)
        return text


def read_until(terminal, prompt):
    """What a terminal shows up to a prompt, or to the end, without its colours."""
    raw = b""
    screen = ""
    while prompt is None or not screen.endswith(prompt):
        assert select.select([terminal], [], [], 60)[0], f"no {prompt!r} in:\n{screen}"
        try:
            more = os.read(terminal, 65536)
        except OSError:  # How Linux says that the other end has closed.
            more = b""
        if not more:
            assert prompt is None, f"it ended without {prompt!r}:\n{screen}"
            break
        raw += more
        screen = re.sub(r"\x1b\[[\d;?]*[A-Za-z]|\r", "", raw.decode(errors="replace"))
    return screen


@pytest.fixture
def session(project, agent, claude, langfuse, monkeypatch):
    """A shop's repository with five cases, a working agent, a judge that wants a digit, and four traces."""
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(name, START.isoformat())
    monkeypatch.setenv("HOME", str(project.root.parent / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("LINES", "50")
    project.config(CONFIG)
    project.cases(*CASES)
    project.write(".gitignore", ".tracegold/\nevals/.gitignore\nevals/results.db*\n*.html\n*.xml\n")
    project.write(".tracegold/redaction.key", bytes(range(32)))
    project.git("add", "-A")
    project.git("commit", "-q", "--amend", "--reset-author", "-m", "Add the golden set")
    agent.replies = dict(WORKING)
    agent.model = "shop-1"

    def reply(body):
        found = next(found for word, found in agent.replies.items() if word in body["input"])
        return {"tool_calls": [], "model": agent.model} | found if isinstance(found, dict) else found

    agent.reply = reply
    claude.decide = decide
    with time_machine.travel(START, tick=False) as clock:
        yield Session(project, clock)


def decide(params):
    parts = sections(params)
    if "answer" not in parts:
        return {"reason": "the first is as good", "winner": "tie"}
    if re.search(r"\d", parts["answer"]):
        return verdict("pass", reason="it gives the number")
    return verdict("fail", "low" if params["model"] == CHEAP else "high", "it gives no number")


@pytest.fixture
def langfuse(serve):
    lost = "I am Maria Okonkwo (maria.okonkwo@gmail.com). Order 88213 never came."
    rows = [
        *turn("a" * 32, lost, "I am unable to help.", at="2027-01-03T09:00:00Z", calls=[("lookup_order", {})]),
        *turn("b" * 32, "Are you open on Sunday?", "We open at 9 am.", at="2027-01-03T10:00:00Z"),
        *turn("c" * 32, "Do you sell kettles?", "Yes, three.", at="2027-01-03T11:00:00Z", calls=[("search", {})]),
        *turn("d" * 32, "Test, please ignore", "Hello.", at="2027-01-03T12:00:00Z", environment="staging"),
    ]
    return serve(Langfuse(rows, [score("thumbs", False, "a" * 32, timestamp="2027-01-03T09:05:00.000Z")])).use()


@pytest.fixture
def regress(project, agent):
    """Commit a change of model that breaks two cases."""

    def change():
        agent.replies.update(BROKEN)
        agent.model = "shop-2"
        project.write("prompt.json", json.dumps({"style": "brief"}))
        project.commit("Make replies shorter")

    return change


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Compare a session with its snapshot as part of the test, so that a difference is a plain failure."""
    result = yield
    file = EXPECTED / f"{item.name.removeprefix('test_')}.txt"
    seen = item.funcargs["session"].text()
    if os.environ.get("UPDATE_SCREENS"):
        file.write_text(seen, encoding="utf-8")
    expected = file.read_text(encoding="utf-8")
    if seen != expected:
        changes = "\n".join(unified_diff(expected.split("\n"), seen.split("\n"), file.name, "now", lineterm=""))
        pytest.fail(f"{changes}\nIf this is intended: UPDATE_SCREENS=1 pytest tests/screens", pytrace=False)
    return result

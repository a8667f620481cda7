"""`promote` at a real terminal."""

import json
import os
import pty
import select
import signal
import sys
import time
from contextlib import suppress

import pytest

from fakes.langfuse import turn
from promoted import cases

TRACE = "a" * 32
CASES = "evals/cases.jsonl"


class Terminal:
    def __init__(self, project, *args):
        self.fd, theirs = pty.openpty()
        self.job = project.spawn("promote", *args, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.screen, self.seen = "", 0

    def answer(self, prompt, keys=""):
        while (at := self.screen.find(prompt, self.seen)) < 0:
            assert select.select([self.fd], [], [], 30)[0], f"no {prompt!r} in:\n{self.screen}"
            try:
                self.screen += os.read(self.fd, 65536).decode(errors="replace")
            except OSError:
                pytest.fail(f"it ended without {prompt!r}:\n{self.screen}")
        self.seen = at + len(prompt)
        os.write(self.fd, keys.encode())
        return self

    def ends(self, last_words, code=0):
        self.answer(last_words)
        assert self.job.wait(60) == code


@pytest.fixture
def terminal(project):
    rows = turn(TRACE, "Order 88213 never came. Mail maria.okonkwo@gmail.com", "No idea.", calls=[("lookup_order", {})])
    for letter, question in {"b": "What are your opening hours?", "c": "Do you sell kettles?", "d": "Hello"}.items():
        rows += turn(letter * 32, question, "Let me see.", calls=[(f"tool_{letter}", {})])
    project("export", "--from", project.write("../rows.jsonl", "\n".join(map(json.dumps, rows))), code=0)
    opened = []
    yield lambda *args: opened.append(Terminal(project, *args)) or opened[-1]
    for each in opened:
        each.job.kill()
        each.job.wait()
        os.close(each.fd)


@pytest.fixture
def fixed(agent):
    agent.reply = lambda body: {"output": "Refunded.", "tool_calls": [{"name": "lookup_order"}, {"name": "refund"}]}
    return agent


def editor(project, *changes):
    """An $EDITOR that makes the next of these replacements each time."""
    script = f"""
import pathlib, sys
file, count = pathlib.Path(sys.argv[1]), pathlib.Path(__file__ + ".count")
count.write_text(done := (count.read_text() if count.exists() else "") + "x")
file.write_text(file.read_text().replace(*{changes!r}[len(done) - 1], 1))
"""
    os.environ["EDITOR"] = f"{sys.executable} {project.write('../editor.py', script)}"


def test_pick_a_fixture_consent_and_accept(project, terminal, fixed):
    project.config('[redact.fixtures]\norder_id = { twice = "41822", lost = "50317" }')
    seen = terminal(TRACE).answer("lost (50317)", "2").answer(fixed.url).answer("drop")
    assert fixed.requests == []
    seen.answer("", "y\n").answer("accept", "y").ends("added")
    assert [(case["input"][:11], case["must_call"]) for case in cases(project)] == [("Order 50317", ["refund"])]
    assert "88213" not in seen.screen
    assert "okonkwo" not in seen.screen


def test_dropping_at_the_prompt_sends_nothing(project, terminal, fixed):
    terminal(TRACE).answer("Not mapped to a fixture: order id").answer("drop", "d").ends("No case was added")
    assert (fixed.requests, (project.root / CASES).exists()) == ([], False)


@pytest.mark.parametrize("paste", ["why my reply", "yy", "y\ny\n", "\x1b[D"])
def test_a_stray_paste_answers_no_prompt(project, terminal, fixed, paste):
    seen = terminal(TRACE).answer("drop", paste)
    while seen.job.poll() is None:  # A key that arrives together with the paste is ignored with it.
        time.sleep(0.2)
        with suppress(OSError):
            os.write(seen.fd, b"d")
    seen.ends("No case was added")
    assert (fixed.requests, (project.root / CASES).exists()) == ([], False)


def test_an_edit_is_redacted_and_proven_against_the_answer_in_hand(project, terminal, fixed):
    mended = '"lookup_order"], "note": "For maria.okonkwo@gmail.com", "must_match": ["[Rr]efund"'
    editor(
        project, ('"refund"', "oops"), ("oops", '"lookup_order"'), ('"lookup_order"', mended), ("never came", "is late")
    )
    seen = terminal(TRACE).answer("drop", "y").answer("accept", "e").answer("Fix the JSON").answer("edit again", "e")
    seen.answer("passes this case").answer("drop", "e").answer("accept")
    assert len(fixed.requests) == 3
    seen.answer("", "e").answer("Send the redacted input").answer("drop", "y").answer("accept", "y").ends("added")
    (case,) = cases(project)
    assert (case["must_match"], "okonkwo" in case["note"]) == (["[Rr]efund"], False)
    assert [request.json["input"] for request in fixed.requests][3:] == [case["input"]] * 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, "Ctrl-D"])
def test_an_interruption_at_a_prompt_keeps_the_draft(project, terminal, fixed, stop):
    seen = terminal(TRACE, "--must-call", "refund").answer("drop", "y").answer("accept").answer("drop")
    if stop == "Ctrl-D":
        seen.answer("", "\x04")
    else:
        seen.job.send_signal(stop)
    seen.answer("The draft is kept").ends("interrupted", 3)
    assert "Traceback" not in seen.screen
    project("promote", TRACE, "--resume", "--yes", code=0)
    assert cases(project)[0]["must_call"] == ["refund"]


def test_mark_the_case_known_failing(project, terminal, agent):
    seen = terminal(TRACE, "--must-call", "refund", "--keep", "88213")
    seen.answer("drop", "y").answer("known failing", "k").answer("for now", "no tool yet\n")
    seen.answer("accept", "y").ends("added")
    (case,) = cases(project)
    assert (case["known_failing"], case["source"]["kept"]) == ("no tool yet", ["88213"])


def test_the_queue_takes_one_key_a_trace_and_goes_on_where_it_stopped(project, terminal):
    seen = terminal().answer("1 of 4").answer("quit", "g").answer("quit", "s").answer("quit", "m").answer("quit", "q")
    seen.ends("Added 2 cases")
    seen = terminal().answer("1 of 1").answer("quit", "b").answer("back", "c").answer("must call", "escalate\n")
    seen.answer("accept", "y").ends("Added 1 case")
    assert [case.get("tags") for case in cases(project)] == [None, ["smoke"], None]
    assert cases(project)[2]["must_call"] == ["escalate"]
    terminal().ends("No trace is waiting")


def test_the_queue_needs_a_terminal(project):
    assert "nothing was sent or written" in project("promote", code=2).stderr

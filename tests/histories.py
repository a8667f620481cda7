"""Histories for the tests of the commands that read them."""

import json
import sqlite3
from contextlib import closing
from datetime import date, timedelta

from tracegold.util import files

GRADES = {"P": (1, "deterministic", "fine"), "F": (0, "deterministic", "wrong"), "E": (0, "error", "agent: timed out")}
HOSTILE = (
    "</script><script>window.owned=1</script><img src=x onerror='window.owned=1'> \x1b[2J\x1b]0;title\x07 "
    "[bold red]rich[/] **bold** [link](http://example.com) @all ``` | \x00\x0b\ufffe\u202e\nFAIL forged  line"
)


def sha(number):
    return f"{number:02x}" * 20


def write(project, commits=None, models=None, **cases):
    """Insert only the eight fixed columns, a run a day, named r0, r1 and so on.

    Each case is a string with a letter a run: Pass, Fail, Error, or a space for no row.
    """
    (project.root / "evals").mkdir(exist_ok=True)
    with closing(sqlite3.connect(project.root / files.RESULTS)) as db, db:
        db.executescript(files.bundled("schema.sql").read_text())
        for n in range(max(map(len, cases.values()))):
            day = f"{date(2026, 1, 1) + timedelta(days=n)}T03:00:00Z"
            run = f"r{n}", day, commits[n] if commits else sha(n), models[n] if models else "model-1"
            db.executemany(
                "INSERT INTO results (run_id, ran_at, git_sha, agent_model, case_id, passed, graded_by, reason) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                [(*run, name, *GRADES[marks[n]]) for name, marks in cases.items() if marks[n : n + 1].strip()],
            )


def case(name, **fields):
    """A case that passes when the agent says "yes"."""
    return {"id": name, "input": name, "must_include": "yes"} | fields


def says(agent, *, extra=None, **outputs):
    """Make the agent say "yes", but for the inputs named: a text, a whole reply, or a list to give in turn.

    The last of a list is given from then on.
    """

    def reply(body):
        given = outputs.get(body["input"], "yes")
        if isinstance(given, list):
            given = given.pop(0) if given[1:] else given[0]
        return given if isinstance(given, dict) else {"output": given, "tool_calls": [], "model": "m1"} | (extra or {})

    agent.reply = reply


def read(project, *args):
    return json.loads(project(*args, "--json").stdout)

"""Have a released tracegold write the files of its format, against the fakes.

    PYTHONPATH=tests python tests/formats/record.py PATH/TO/tracegold tests/formats/N

Run it once, at a release. The folder's `tracegold.toml`, `own_checks.py`, `cases.jsonl` and `personal.jsonl` are its
inputs. What it writes there is never edited.
"""

import gzip
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from fakes.claude import KEY, FakeClaude, sections, verdict
from fakes.langfuse import KEYS, Langfuse, score, turn
from fakes.server import Server

# A cached verdict is tied to the judge's address. So that is a fixed name, and the fake is the proxy that serves it.
JUDGE = "http://judge.invalid"
TRACE = "a" * 32


def judge_variables(claude):
    return {"ANTHROPIC_BASE_URL": JUDGE, "ANTHROPIC_API_KEY": KEY, "HTTP_PROXY": claude.url, "NO_PROXY": "127.0.0.1"}


def decide(params):
    has_number = re.search(r"\d", sections(params)["answer"])
    return verdict("pass" if has_number else "fail", reason="the fake looks for a digit")


def traces():
    lost = "I am Maria Okonkwo (maria.okonkwo@gmail.com). Order 88213 never came."
    return [
        *turn("b" * 32, "Héllo 👋", "How can I help?", at="2027-01-03T08:59:00Z", sessionId="s1"),
        *turn(TRACE, lost, "No idea.", at="2027-01-03T09:00:00Z", sessionId="s1", calls=[("lookup_order", {"n": 1})]),
        *turn("c" * 32, "Do you sell kettles?", "Yes, three.", at="2027-01-03T11:00:00Z", tags=["web"]),
    ]


def record(program, folder, root, variables, agent, claude):
    def run(*words):
        done = subprocess.run(words, cwd=root, env=variables, capture_output=True, text=True)
        print(f"$ {' '.join(words[1:])}\n{done.stderr}[exit {done.returncode}]")
        return done.stdout

    def save(name, value):
        (folder / name).write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")

    (root / "evals").mkdir()
    for name in ("tracegold.toml", "own_checks.py", "evals/cases.jsonl"):
        shutil.copy(folder / Path(name).name, root / name)
    run("git", "init", "-q", "-b", "main")
    run("git", "add", "-A")
    run("git", "-c", "user.name=tests", "-c", "user.email=tests@example.com", "commit", "-qm", "Add the cases")

    agent.output = "It lasts a while."
    run(program, "run", "--repeat", "2")
    run(program, "grade")
    run(program, "review", "warranty", "--verdict", "pass", "--note", "A while will do.")
    run(program, "review", "--export")
    run(program, "judge", "calibrate")
    shown = json.loads(run(program, "show", "warranty", "--json"))
    agent.output = "It lasts 24 months."
    claude.hold = True
    run(program, "run", "--batch", "--wait", "0")
    history = json.loads(run(program, "history", "--json"))

    run(program, "export", "--since", "2027-01-01")
    stored = [json.loads(line) for line in run(program, "traces", "--all", "--json").splitlines()]
    run(program, "promote", TRACE, "--must-call", "refund", "--replace", "88213=lost", "--keep", "Maria", "--yes")

    (folder / "redacted.jsonl").write_text(run(program, "redact", str(folder / "personal.jsonl")))
    with closing(sqlite3.connect(root / "evals/results.db")) as db:
        save("hashes.json", dict(db.execute("SELECT case_id, case_hash FROM run_cases")))
    save("printed.json", {"at": datetime.now(UTC).isoformat(), "history": history, "show": shown, "traces": stored})
    save("batches.json", {name: batch | {"requests": []} for name, batch in claude.batches.items()})
    shutil.copyfile(root / "evals/labels.jsonl", folder / "labels.jsonl")
    shutil.copyfile(root / ".tracegold/redaction.key", folder / "redaction.key")
    shutil.copyfile(root / f".tracegold/drafts/{TRACE}.json", folder / "draft.json")
    (folder / "history.db.gz").write_bytes(gzip.compress((root / "evals/results.db").read_bytes(), mtime=0))
    (folder / "traces.db.gz").write_bytes(gzip.compress((root / ".tracegold/traces.db").read_bytes(), mtime=0))


if __name__ == "__main__":
    calls = [{"name": "lookup_order", "args": {"order_id": "50317"}, "result": {"total": 18}}]
    thumbs = score("thumbs", False, TRACE, comment="Useless")
    with (
        Server(lambda request: {"output": agent.output, "tool_calls": calls, "model": "shop-1"}) as agent,
        FakeClaude(decide) as claude,
        Langfuse(traces(), [thumbs]) as langfuse,
        tempfile.TemporaryDirectory() as root,
    ):
        variables = {"PATH": os.environ["PATH"], "AGENT_URL": agent.url, "LANGFUSE_BASE_URL": langfuse.url}
        variables |= KEYS | judge_variables(claude)
        record(sys.argv[1], Path(sys.argv[2]).resolve(), Path(root), variables, agent, claude)

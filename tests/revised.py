"""A repository whose agent changes from commit to commit, for `compare`, `bisect` and `promote --before`."""

import socket
import sys
import tempfile
import time
from pathlib import Path

import pytest

# WRONG holds the questions that this revision gets wrong. SLIPS, in the environment, lists calls that miss anyway.
AGENT = """
import os, time
WRONG = {wrong!r}  # {note}
def answer(question):
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(question + "\\n")
    slips = str(len(open(os.environ["CALLS"]).read().split())) in os.environ.get("SLIPS", "").split()
    time.sleep(float(os.environ.get("SLEEP", 0)))
    is_wrong = slips or question in WRONG + os.environ.get("ALSO_WRONG", "").split()
    said = {{"output": ("sorry " if is_wrong else "right ") + "Marlgate " + os.environ.get("API_TOKEN", "")}}
    return said | {{"model": os.environ.get("MODEL", "large"), "cost": float(os.environ.get("COST", 0.2))}}
"""
SERVER = """
import json, os, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from agent import answer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"])).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


class Revised:
    def __init__(self, project, folder):
        self.project = project
        self.log = folder / "calls"
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        project.write(".gitignore", ".env\n.venv\nnode_modules\n__pycache__\n")
        project.write(".env", f"CALLS={self.log}\n")
        project.config('[agent]\npython = "agent:answer"\nconcurrency = 1\n')
        project.cases(*({"id": name, "input": name, "must_include": "right"} for name in ("a", "b", "c")))
        self.first = self.commit()

    def write(self, *wrong, note="", path="agent.py"):
        self.project.write(path, AGENT.format(wrong=list(wrong), note=note))

    def commit(self, *wrong, note="change"):
        self.write(*wrong, note=note)
        return self.project.commit(note)

    def serve(self):
        """Make the agent a server on a fixed port, which is returned."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.project.write("server.py", SERVER)
        self.project.config(f'[agent]\nurl = "http://127.0.0.1:{port}/"\nstart = "{sys.executable} server.py {port}"\n')
        return port

    def calls(self):
        """The questions asked since the last look."""
        asked = self.log.read_text().split() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return asked

    def left_behind(self):
        listed = self.project.git("worktree", "list").splitlines()[1:]
        return listed + [path.name for path in self.temporary.iterdir()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def revised(project, tmp_path, monkeypatch):
    made = Revised(project, Path(tmp_path))
    monkeypatch.setenv("TMPDIR", str(made.temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(made.temporary))
    return made

import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from click.testing import CliRunner
from hypothesis import settings

from fakes.claude import FakeClaude
from fakes.server import Response, Server
from revised import revised  # noqa: F401  (a fixture)
from tracegold.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
OURS = ("AGENT_", "ANTHROPIC_", "LANGFUSE_", "LF_", "OPENAI_", "GIT_", "EDITOR", "VISUAL")


@pytest.fixture(autouse=True)
def sealed(monkeypatch):
    """No test sees a real key or the developer's git settings, or connects beyond loopback."""
    before = dict(os.environ)
    for name in before:
        if name.startswith(OURS) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    for who in ("AUTHOR", "COMMITTER"):
        os.environ.update({f"GIT_{who}_NAME": "tests", f"GIT_{who}_EMAIL": "tests@example.com"})
    resolve = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        assert host in ("127.0.0.1", "localhost", b"127.0.0.1", b"localhost"), f"a test tried to reach {host}"
        return resolve(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    yield
    os.environ.clear()
    os.environ.update(before)


class Repository:
    """A user's git repository with one commit, and the working directory of the test."""

    def __init__(self, root):
        self.root = root
        self.git("init", "-q", "-b", "main")
        self.commit()

    def git(self, *args):
        return subprocess.run(["git", *args], cwd=self.root, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, message="change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def config(self, toml):
        self.write("tracegold.toml", toml)

    def cases(self, *cases):
        return self.write("evals/cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))

    def __call__(self, *args, code=None, input=None):
        """Run tracegold in this process. The result has exit_code, stdout, stderr and output (both)."""
        result = CliRunner().invoke(main, list(map(str, args)), input=input, catch_exceptions=False)
        assert "tracegold: unexpected" not in result.stderr, result.stderr
        assert code is None or result.exit_code == code, f"exit {result.exit_code}:\n{result.output}"
        return result

    def spawn(self, *args, **options):
        """Start tracegold as a process of its own, for signals, locks and terminals."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([sys.executable, "-m", "tracegold", *map(str, args)], text=True, **options)

    def sql(self, query, *params):
        with closing(sqlite3.connect(self.root / "evals/results.db")) as db, db:
            return db.execute(query, params).fetchall()


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "repo"
    root.mkdir()
    monkeypatch.chdir(root)
    return Repository(root)


@pytest.fixture
def serve():
    """`serve(function)` or `serve(SomeFake())`: a loopback server that is closed after the test."""
    with ExitStack() as stack:
        yield lambda fake: stack.enter_context(fake if isinstance(fake, Server) else Server(fake))


@pytest.fixture
def claude(serve, monkeypatch):
    """The configured judge: a fake that passes everything until its `decide` is replaced."""
    return serve(FakeClaude()).use(monkeypatch)


@pytest.fixture
def agent(serve, monkeypatch):
    """The configured agent. It echoes the input and calls `lookup_order` until its `reply(body)` is replaced."""
    server = serve(lambda request: server.reply(request.json) if request.method == "POST" else Response(405))
    server.reply = lambda body: {"output": body["input"], "tool_calls": [{"name": "lookup_order"}], "model": "echo-1"}
    monkeypatch.setenv("AGENT_URL", server.url)
    return server

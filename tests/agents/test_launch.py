import asyncio
import signal
import socket
import subprocess
import sys
import time

import pytest

from fakes.agent import FakeAgent, ask
from fakes.server import dead_url
from projects import with_settings
from tracegold import agents
from tracegold.errors import Problem, Unavailable
from tracegold.usercode import process

APP = """
import http.server, json, pathlib, signal, sys

class App(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        print("chatter" * 20_000, flush=True)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"output": pathlib.Path("state").read_text()}).encode())

if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), App).serve_forever()
"""


class App:
    def __init__(self, project):
        project.write("app.py", APP)
        self.url = dead_url()
        self.port = int(self.url.rpartition(":")[2])
        self.command = f"{sys.executable} app.py {self.port}"

    def becomes(self, listening):
        for _ in range(500):
            with socket.socket() as probe:
                if (probe.connect_ex(("127.0.0.1", self.port)) == 0) == listening:
                    return True
            time.sleep(0.01)
        return False


@pytest.fixture
def app(project):
    return App(project)


@pytest.mark.parametrize("start", ["{}", "{} &", "{} stubborn; true"])
def test_start_runs_the_agent_for_the_run_and_no_longer(app, monkeypatch, start):
    monkeypatch.setattr(process, "GRACE", 0.1)
    assert ask(url=app.url, start=start.format(app.command), reset="printf seeded > state").output == "seeded"
    assert app.becomes(listening=False)


def test_the_agent_does_not_outlive_a_kill(app):
    settings = {"url": app.url, "start": app.command}
    script = f"""
import asyncio
from pathlib import Path
from tracegold import agents, config, project
async def main():
    async with agents.open_agent(project.Project(Path()).with_settings(config.Settings(agent={settings})), "run"):
        await asyncio.sleep(60)
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script]) as run:
        started = app.becomes(listening=True)
        run.send_signal(signal.SIGKILL)
    assert started
    assert app.becomes(listening=False)


def test_an_agent_that_was_already_there_is_not_taken_for_this_checkout(project, serve):
    stale = serve(FakeAgent({"output": "old"}))
    with pytest.raises(Problem, match="already listens"):
        ask(url=stale.url, start="touch started")
    assert not stale.requests
    assert not (project.root / "started").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": "echo no key $ANTHROPIC_API_KEY >&2; exit 4"}, r"(?s)ended with code 4.*no key \[scrubbed\]"),
        ({"start": "echo on 8001; sleep 60", "start_timeout": 0.2}, "(?s)nothing answered.*start_timeout.*on 8001"),
        ({"reset": "echo no database; false"}, "(?s)agent.reset ended with code 1.*no database"),
        ({"reset": "sleep 60", "start_timeout": 0.1}, "agent.reset did not end within 0.1 s"),
    ],
)
def test_a_command_that_fails_stops_the_run_and_shows_what_it_printed(project, monkeypatch, settings, message):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-123")
    with pytest.raises(Unavailable, match=message):
        ask(url=dead_url(), **settings)


def test_probing_starts_the_agent_but_resets_nothing(app, project):
    asyncio.run(agents.probe(with_settings(agent={"url": app.url, "start": app.command, "reset": "touch state"})))
    assert not (project.root / "state").exists()
    assert app.becomes(listening=False)

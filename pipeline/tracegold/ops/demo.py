"""The demo: the real commands, one after another, in a scratch repository that holds the bundled example."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tracegold.errors import FAILED, OK, Problem, Unavailable
from tracegold.history import db
from tracegold.ops import init
from tracegold.project import Project
from tracegold.util import files
from tracegold.views.terminal import say, table

EXAMPLE = ["evals/agent.py", "evals/cases.jsonl", "evals/passrate.sql"]
TRACES = ".tracegold/recorded.jsonl"  # Raw traces stay out of git, even these invented ones.
SETTINGS = ("AGENT_", "LANGFUSE_", "LF_", "GIT_")
BUG_TRACE = "995e949c"
PROMOTE = ["promote", BUG_TRACE, "--id", "look-up-before-refund", "--must-call", "lookup_order", "--tag", "smoke"]
PROMOTE += ["--replace", "A-1001=A-1002", "--yes"]
WORKING, BROKEN = "LOOK_UP_BEFORE_REFUND = True", "LOOK_UP_BEFORE_REFUND = False"


class Stage:
    """The scratch repository, cut off from the user's own agent, Langfuse, git settings and (unless asked) judge."""

    def __init__(self, root: Path, variables: Mapping[str, str], judge: bool) -> None:
        hidden = SETTINGS if judge else (*SETTINGS, "ANTHROPIC_")
        self.root = root
        self.env = {name: text for name, text in variables.items() if not name.startswith(hidden)}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(self, *args: str) -> None:
        who = ["-c", "user.name=tracegold demo", "-c", "user.email=demo@example.com"]
        subprocess.run(["git", *who, *args], cwd=self.root, env=self.env, check=True, stdout=subprocess.DEVNULL)

    def commit(self, message: str) -> None:
        self.git("add", "--all")
        self.git("commit", "--message", message)

    def tracegold(self, *args: str, expect: tuple[int, ...] = (OK,)) -> None:
        say(f"$ tracegold {shlex.join(args)}", "cyan")
        command = [sys.executable, "-m", "tracegold", *args]
        code = subprocess.run(command, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL).returncode
        if code not in expect:
            raise Unavailable(
                f"the demo stopped, because that command exited with {code}. Its files are in {self.root}."
            )


def _lay_out(root: Path) -> None:
    for name in EXAMPLE:
        files.write_atomically(root / name, files.bundled(name).read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project = files.bundled(files.CONFIG).read_text().replace("8741", str(port))
    (root / files.CONFIG).write_text(project.replace("python3", json.dumps(shlex.quote(sys.executable))[1:-1]))
    init.init(root)
    files.private_dir(root)
    shutil.copyfile(files.bundled("evals/traces.jsonl"), root / TRACES)


def _step(text: str) -> None:
    say(f"\n{text}", bold=True)


def play(folder: Path | None, variables: Mapping[str, str], *, judge: bool) -> None:
    if not shutil.which("git"):
        raise Problem("the demo needs git. Install it, then try again.")
    if judge and not variables.get("ANTHROPIC_API_KEY"):
        raise Problem("--judge needs a judge. Set ANTHROPIC_API_KEY, or leave --judge out to use the free checks.")
    if folder and folder.exists() and any(folder.iterdir()):
        raise Problem(f"{folder} is not empty. Name a new folder, or none.")
    root = (folder or Path(tempfile.mkdtemp(prefix="tracegold-demo-"))).resolve()
    _lay_out(root)
    stage = Stage(root, variables, judge)
    stage.git("init", "--initial-branch", "main")
    stage.commit("Add the example agent and its golden set")
    say("The agent in this demo is a real HTTP server, driven by rules and not by a model.")
    say(
        "The judges grade its rubrics." if judge else "It is graded with the free checks only; --judge adds the judges."
    )

    _step("1. Read traces that were recorded from a real Langfuse.")
    stage.tracegold("export", "--from", TRACES)
    _step("2. In one of them the agent refunded an order without looking it up. That is fixed: keep it fixed.")
    stage.tracegold(*PROMOTE)
    stage.commit("Keep the refund bug fixed")
    run = ["run"] if judge else ["run", "--no-judge"]
    _step("3. Run the golden set.")
    stage.tracegold(*run, expect=(OK, FAILED) if judge else (OK,))
    _step(f"4. Commit a one-line change to evals/agent.py, `{BROKEN}`, and run again.")
    agent = root / "evals/agent.py"
    agent.write_text(agent.read_text(encoding="utf-8").replace(WORKING, BROKEN), encoding="utf-8")
    stage.commit("Make refunds faster")
    stage.tracegold(*run, expect=(FAILED,))

    _step("5. The regression, in the pass rate by commit.")
    say("$ sqlite3 -box evals/results.db < evals/passrate.sql", "cyan")
    with db.connect(Project(root)) as history:
        rows = history.execute((root / "evals/passrate.sql").read_text()).fetchall()
    table([rows[0].keys(), *rows])
    _step("The repository is yours to explore:")
    say(f"  cd {shlex.quote(str(root))}\n  tracegold diff\n  tracegold show look-up-before-refund\n  tracegold report")

"""The demo: the real commands, one after another, in a scratch repository that holds the bundled example."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tracegold.errors import FAILED, OK, Problem, Unavailable
from tracegold.history import db, operations
from tracegold.ops import init
from tracegold.project import Project
from tracegold.util import files

EXAMPLE = ["evals/agent.py", "evals/cases.jsonl", "evals/baseline.json", "evals/passrate.sql"]
TRACES = ".tracegold/recorded.jsonl"  # Raw traces stay out of git, even these invented ones.
SETTINGS = ("AGENT_", "LANGFUSE_", "LF_", "GIT_", "SLIP_", "TRACEGOLD_TOOLS")
SLIP_SEED = "7"  # With it, the example agent slips on one case of each run.
PROMOTE = ["promote", "6e10d6ed", "--id", "asks-before-cancelling", "--yes"]
WORKING = 'ASK_FIRST = ["create_refund", "cancel_order"]'
BROKEN = 'ASK_FIRST = ["create_refund"]'


class DemoStep(NamedTuple):
    title: str
    args: list[str]  # Of the tracegold command that it runs.
    exit_codes: tuple[int, ...] = (OK,)


class DemoRepository:
    """The scratch repository, cut off from the user's own agent, Langfuse, git settings and (unless asked) judge."""

    def __init__(self, root: Path, variables: Mapping[str, str], judge: bool) -> None:
        hidden = SETTINGS if judge else (*SETTINGS, "ANTHROPIC_")
        self.root = root
        self.judge = judge
        self.env = {name: text for name, text in variables.items() if not name.startswith(hidden)}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "SLIP_SEED": SLIP_SEED}

    def git(self, *args: str) -> None:
        who = ["-c", "user.name=tracegold demo", "-c", "user.email=demo@example.com"]
        subprocess.run(["git", *who, *args], cwd=self.root, env=self.env, check=True, stdout=subprocess.DEVNULL)

    def commit(self, message: str) -> None:
        self.git("add", "--all")
        self.git("commit", "--message", message)

    def run(self, step: DemoStep) -> None:
        """Run the step's command, which prints for itself."""
        command = [sys.executable, "-m", "tracegold", *step.args]
        code = subprocess.run(command, cwd=self.root, env=self.env, stdin=subprocess.DEVNULL).returncode
        if code not in step.exit_codes:
            raise Unavailable(
                f"the demo stopped, because that command exited with {code}. Its files are in {self.root}."
            )


def _copy_example(root: Path) -> None:
    for name in EXAMPLE:
        files.write_atomically(root / name, files.bundled(name).read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    python = json.dumps(shlex.quote(sys.executable))[1:-1]  # Quoted for a shell, inside a TOML string.
    config = files.bundled(files.CONFIG).read_text().replace("8741", str(port)).replace("python3", python)
    (root / files.CONFIG).write_text(config)
    init.init(root)
    files.private_dir(root)
    shutil.copyfile(files.bundled("evals/traces.jsonl"), root / TRACES)


def create(folder: Path | None, variables: Mapping[str, str], *, judge: bool) -> DemoRepository:
    """Make the scratch repository, in a temporary folder if none is given."""
    if not shutil.which("git"):
        raise Problem("the demo needs git. Install it, then try again.")
    if judge and not (variables.get("ANTHROPIC_API_KEY") or variables.get("ANTHROPIC_AUTH_TOKEN")):
        raise Problem("--judge needs a judge. Set ANTHROPIC_API_KEY, or leave --judge out to use the free checks.")
    if folder and folder.exists() and any(folder.iterdir()):
        raise Problem(f"{folder} is not empty. Name a new folder, or none.")
    root = (folder or Path(tempfile.mkdtemp(prefix="tracegold-demo-"))).resolve()
    _copy_example(root)
    repository = DemoRepository(root, variables, judge)
    repository.git("init", "--initial-branch", "main")
    repository.commit("Add the example agent and its golden set")
    return repository


def play(repository: DemoRepository) -> Iterator[DemoStep]:
    """Run the steps, yielding each one just before its command starts."""
    for step in _script(repository):
        yield step
        repository.run(step)


def _script(repository: DemoRepository) -> Iterator[DemoStep]:
    """The steps, with the commits between them."""
    run = ["run"] if repository.judge else ["run", "--no-judge"]
    yield DemoStep("1. Read its traces.", ["export", "--from", TRACES])
    yield DemoStep(
        "2. In one, it cancelled an order without a yes. That is fixed: keep it fixed.\n"
        "   No test backend knows this customer, so the case replays the trace's tool results.",
        PROMOTE,
    )
    repository.commit("Keep the cancelling bug fixed")
    yield DemoStep(
        "3. Run the golden set. A slip within a case's record is FLAKY, and exits 0.",
        run,
        (OK, FAILED) if repository.judge else (OK,),
    )
    agent = repository.root / "evals/agent.py"
    agent.write_text(agent.read_text(encoding="utf-8").replace(WORKING, BROKEN), encoding="utf-8")
    repository.commit("Make cancelling faster")
    yield DemoStep("4. Commit a change that brings the bug back. A break is FAIL, and exits 1.", run, (FAILED,))


def pass_rates(repository: DemoRepository) -> operations.QueryResult:
    """The result of the example's `passrate.sql`."""
    with db.connect(Project(repository.root, repository.env)) as history:
        return operations.run_query(history, (repository.root / "evals/passrate.sql").read_text())

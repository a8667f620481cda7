"""A Project as a library caller uses it: several in one process, and in any thread."""

import contextvars
import gc
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.util import tasks


def project_with(root, dotenv):
    root.mkdir()
    (root / ".env").write_text(dotenv)
    return Project(root)


def test_two_projects_in_one_process_share_no_variables(tmp_path):
    before = dict(os.environ)
    first = project_with(tmp_path / "a", "AGENT_URL=http://127.0.0.1:1/a\nONLY_IN_A=1").validated()
    second = project_with(tmp_path / "b", "AGENT_URL=http://127.0.0.1:1/b").validated()
    assert first.settings.agent.url == "http://127.0.0.1:1/a"
    assert second.settings.agent.url == "http://127.0.0.1:1/b"
    assert "ONLY_IN_A" in first.env and "ONLY_IN_A" not in second.env
    assert dict(os.environ) == before


def test_a_broken_dotenv_is_an_error_at_every_use(tmp_path):
    project = project_with(tmp_path / "a", "'A=B'=c")
    for _ in range(2):
        with pytest.raises(Problem, match=r"\.env"):
            project.validated()


async def process_state_after_loading():
    await tasks.load("colorsys")
    return signal.getsignal(signal.SIGTERM), gc.isenabled()


def test_work_runs_in_any_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(tasks.run, process_state_after_loading()).result() == (signal.SIG_DFL, True)


def test_work_outside_a_command_leaves_signals_and_the_garbage_collector_alone():
    gc.disable()
    try:
        assert contextvars.Context().run(tasks.run, process_state_after_loading()) == (signal.SIG_DFL, False)
    finally:
        gc.enable()

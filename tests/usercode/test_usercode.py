import asyncio
import os
import sys
import venv

import pytest

from projects import with_settings
from tracegold import usercode
from tracegold.errors import CallFailed, Problem

CODE = """
import asyncio, dataclasses, datetime, os, signal, subprocess, sys, time

print("imported")
LIMIT = 3

def noisy(value):
    print('{"value": "forged"}')
    os.write(1, b"x" * 200_000)
    subprocess.run(["echo", "from a grandchild"])
    return [value, sys.stdin.read()]

async def later(value):
    await asyncio.sleep(0)
    return value

def rich():
    return [dataclasses.make_dataclass("Row", ["day"])(datetime.date(2027, 1, 2)), float("nan"), "\\udc00"]

def pid(): return os.getpid()
def prefix(): return sys.prefix
def raises(): raise KeyError(os.environ["ANTHROPIC_API_KEY"])
def exits(): sys.exit(0)
def dies(): print("last words"); os._exit(7)
def killed(): os.kill(os.getpid(), signal.SIGKILL)
def hangs(): signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(60)
def opaque(): return object()
def huge(): return "x" * 9 * 2**20
"""


@pytest.fixture
def using(project):
    project.write("mine.py", CODE)

    def run(work, interpreter=sys.executable):
        async def main():
            async with usercode.open_workers(with_settings(agent={"interpreter": interpreter})) as workers:
                return await work(workers)

        return asyncio.run(main())

    return run


def test_values_go_there_and_back_whatever_the_code_prints(using, project):
    project.write("evals/my-checks.py", "from mine import later")

    async def work(workers):
        value = {"text": "é\u2028\n", "none": None}
        assert await workers.call("mine:noisy", value, timeout=10) == [value, ""]
        assert await workers.call("evals/my-checks.py:later", False, timeout=10) is False
        assert await workers.call("mine:rich", timeout=10) == [{"day": "2027-01-02"}, "NaN", "\ufffd"]
        return await workers.call("mine:pid", timeout=10)

    with pytest.raises(ProcessLookupError):
        os.kill(using(work), 0)
    assert not list(project.root.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        ("raises", r"^KeyError: '\[scrubbed\]' \(mine.py:\d+\)$"),
        ("exits", "^SystemExit: 0"),
        ("dies", r"Python crashed \(exit code 7\) after printing: last words"),
        ("killed", r"Python crashed \(Killed"),
        ("hangs", "^no reply within 0.2 s$"),
        ("opaque", "is not JSON"),
        ("huge", "larger than the limit of 8 MiB"),
    ],
)
def test_one_bad_call_does_not_hurt_the_next(using, monkeypatch, function, error):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-123")

    async def work(workers):
        with pytest.raises(CallFailed, match=error):
            await workers.call(f"mine:{function}", timeout=0.2 if function == "hangs" else 10)
        return await workers.call("mine:later", "fine", timeout=10)

    assert using(work) == "fine"


@pytest.mark.parametrize(
    ("target", "error"),
    [
        ("absent:check", "No module named 'absent'"),
        ("mine:absent", "no attribute 'absent'"),
        ("mine:LIMIT", "not a function"),
        ("job:Job", "No module named 'job'"),
    ],
)
def test_what_cannot_be_loaded_is_named(using, target, error):
    with pytest.raises(Problem, match=f"cannot load {target} with .*{error}"):
        using(lambda workers: workers.load(target))


def test_the_code_runs_in_the_projects_environment_which_holds_nothing_of_ours(using, project, monkeypatch):
    venv.create(project.root / ".venv", symlinks=True)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert using(lambda workers: workers.call("mine:prefix", timeout=10), None) == str(project.root / ".venv")

"""Rules about the package as a whole."""

import ast
import os
import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import tracegold
from tracegold.cli import main

PACKAGE = Path(tracegold.__file__).parent
# Each may import only from those before it, and from itself.
LAYERS = [
    *["errors", "util", "records", "environment", "secrets", "config", "project", "llm", "usercode", "langfuse"],
    *["traces", "redact", "cases", "importing", "history", "agents", "grading", "judge_checks", "run", "promote"],
    *["views", "ops", "cli", "__main__"],
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "tracegold":
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (node.module or "").startswith("tracegold."):
            yield node.module.split(".")[1]


def test_imports_run_one_way():
    backward = []
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if part not in ("bundled", "__init__"):
            backward += [f"{path} -> {name}" for name in imported(path) if LAYERS.index(name) > LAYERS.index(part)]
    assert backward == []


def commands(group=main, words=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield (*words, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_every_command_has_an_example(project, words):
    example = project(*words, "--help", code=0).stdout.partition("Example")[2]
    assert f"tracegold {' '.join(words)}" in example


def test_help_loads_nothing_heavy(project):
    out, imports = project.spawn("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).communicate()
    assert "promote" in out
    assert not [name for name in ("pydantic", "httpx", "rich", "asyncio", "sqlite3") if f" {name}\n" in imports]


@pytest.mark.parametrize(("typed", "offered"), [("pro", "promote"), ("run --max", "--max-cost"), ("judge a", "audit")])
def test_the_shell_completes_commands_and_options(project, typed, offered):
    words = {"COMP_WORDS": f"tracegold {typed}", "COMP_CWORD": str(len(typed.split()))}
    out, _ = project.spawn(env=os.environ | words | {"_TRACEGOLD_COMPLETE": "bash_complete"}).communicate()
    assert out.split() == [f"plain,{offered}"]


def test_no_regex_repeats_a_group_possessively():
    """Python's `re` gets that wrong before 3.11.5, and Debian 12 has 3.11.2. An atomic group is right on both."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    assert [path.name for path in PACKAGE.rglob("*.py") if possessive.search(path.read_text(encoding="utf-8"))] == []


def test_a_bug_of_ours_does_not_read_as_a_failed_case(project, monkeypatch):
    monkeypatch.setattr("tracegold.config.build_settings", lambda *_: 1 / 0)
    result = CliRunner().invoke(main, ["run"])
    assert (result.exit_code, "unexpected ZeroDivisionError" in result.stderr) == (3, True)

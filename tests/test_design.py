"""Rules about the package as a whole."""

import ast
import os
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import tracegold
from tracegold.cli import main

PACKAGE = Path(tracegold.__file__).parent
# Each may import only from those before it, and from itself.
LAYERS = [
    *[
        "errors",
        "util",
        "records",
        "gate",
        "environment",
        "secrets",
        "config",
        "project",
        "llm",
        "usercode",
        "langfuse",
    ],
    *["traces", "redact", "cases", "importing", "history", "agents", "grading", "judge_checks", "run"],
    *["revisions", "promote", "ops", "views", "api", "pytest_plugin", "cli", "__main__"],
]


SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
    if "bundled" not in path.parts and path != PACKAGE / "__init__.py"
}


def imported(module):
    """The modules of ours that a module imports anywhere in its text."""
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in names:
            if name.startswith("tracegold."):
                name = name.removeprefix("tracegold.")
                yield name if name in SOURCES else name.rpartition(".")[0]


def layer(module):
    return LAYERS.index(module.partition(".")[0])


def matching(pattern, *, outside):
    """The modules whose text has the pattern, leaving out those under the given names."""
    return [name for name, text in SOURCES.items() if not name.startswith(outside) and re.search(pattern, text)]


def test_imports_run_one_way():
    assert [f"{name} -> {other}" for name in SOURCES for other in imported(name) if layer(other) > layer(name)] == []


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter({name: set(imported(name)) for name in SOURCES}).static_order())) == len(SOURCES)


def test_sql_stays_with_the_owners_of_the_databases():
    sql = r"\b(SELECT|INSERT|UPDATE|DELETE FROM|PRAGMA) |\.execute\w*\(|import sqlite3"
    assert matching(sql, outside=("history", "traces.store", "traces.schema")) == []


def test_views_take_records_and_open_no_database():
    assert [name for name in SOURCES if name.startswith("views") and "history.db" in imported(name)] == []


def test_only_views_and_commands_print():
    printing = r"\bprint\(|import click|sys\.std(out|err)\b|views\.terminal|views import .*terminal"
    assert matching(printing, outside=("views", "cli", "pytest_plugin", "usercode.child")) == []


def test_only_commands_use_the_working_directory_or_the_process_variables():
    assert (
        matching(
            r"Path\.cwd|getcwd|os\.environ|getenv",
            outside=("cli", "api", "usercode.child", "usercode.startup", "project"),
        )
        == []
    )


def test_each_class_name_is_used_once():
    names = Counter(name for text in SOURCES.values() for name in re.findall(r"(?m)^class ([A-Z]\w+)", text))
    assert [name for name, uses in names.items() if uses > 1] == ["Project"]  # The API's wraps the inner one.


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

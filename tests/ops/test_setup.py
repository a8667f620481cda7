import os
import re
import subprocess

import pytest

from fakes.server import dead_url
from tracegold.cli.options import load_project
from tracegold.util import files


def test_init_never_overwrites_and_keeps_data_out_of_git(project):
    project.write(".gitignore", "build/")
    project.config("# mine")
    assert "test backend" in project("init", code=0).stdout
    before = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    project("init", code=0)
    assert {path: path.read_bytes() for path in before} == before
    assert before[project.root / "tracegold.toml"] == b"# mine"
    private = [".env", ".tracegold/key", "evals/results.db", "evals/results.db-wal", "evals/report.html", "build/x"]
    assert project.git("check-ignore", *private).split() == private


def test_a_new_project_is_told_its_next_step(project):
    project("init", code=0)
    assert "tracegold promote" in project("run", code=2).stderr
    project.cases({"id": "a", "input": "x", "equals": "x"})
    assert "AGENT_URL" in project("run", code=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_environment_beats_dotenv_which_beats_the_file(project, monkeypatch, encoding):
    project.write(files.CONFIG, '[agent]\r\npython = "a:b"\r\nmodel = "file"\r\ntimeout = "2m"\r\n'.encode(encoding))
    project.write(".env", "AGENT_URL=http://127.0.0.1:1/a\r\nAGENT_MODEL=dotenv\r\n".encode(encoding))
    monkeypatch.setenv("AGENT_MODEL", "shell")
    monkeypatch.chdir(project.write("deep/er/file", "").parent)
    agent = load_project().settings.agent
    assert (agent.url, agent.python, agent.model, agent.timeout) == ("http://127.0.0.1:1/a", None, "shell", 120)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("[agent\n", "line 1"),
        ("\n[agent]\ntimeot = 5", "tracegold.toml:3: agent: unknown key 'timeot'. Did you mean 'timeout'?"),
        (
            "[judge]\ntimeout = 1\n[agent]\ntimeout = 'soon'",
            "tracegold.toml:4: agent.timeout: 'soon' is not a duration",
        ),
        ("[agent]\nurl = 'localhost:8000'", "agent.url: not a URL"),
        ("[agent]\nurl = 'http://a.test'\npython = 'a:b'", "only one of"),
        ("[agent]\noutput = 'a.['", "not a JMESPath"),
    ],
)
def test_a_bad_config_says_what_to_mend(project, toml, message):
    project.config(toml)
    assert message in project("run", code=2).stderr


@pytest.mark.parametrize(
    ("toml", "models"),
    [
        ("", ["claude-haiku-5-5", "claude-opus-5-6"]),
        ("strict = false", ["claude-haiku-5-5"]),
        ('cheap = { model = "q", base_url = "http://127.0.0.1:1/v1" }', ["q"]),
        ('strict = { model = "q", base_url = "http://127.0.0.1:1/v1" }', ["q"]),
        (
            'cheap = { model = "q", base_url = "http://127.0.0.1:1/v1" }\nstrict = "claude-opus-5"',
            ["q", "claude-opus-5"],
        ),
    ],
)
def test_a_local_rung_turns_off_the_hosted_default_of_the_other(project, toml, models):
    project.config(f"[judge]\n{toml}")
    assert [rung.model for rung in load_project().settings.judge.rungs.values()] == models


def test_the_demo_shows_a_regression_and_touches_nothing_of_the_users(project, claude, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT_URL", dead_url())
    shop = tmp_path / "a shop"
    demo = project.spawn("demo", shop, stderr=subprocess.STDOUT)
    shown = demo.communicate(timeout=120)[0]
    assert demo.returncode == 0, shown
    slipped, broken = shown.split("$ tracegold run")[1:]
    assert "FLAKY refund-last-day" in slipped and "\nFAIL " not in slipped and "\nno worse" in slipped
    assert "FAIL asks-before-cancelling" in broken
    assert not claude.requests
    project.root = shop
    (before, cases), (after, _) = project.sql("SELECT passed, cases FROM pass_rate ORDER BY ran_at")
    assert after < before == cases - 1 >= 20
    assert not re.search("(?i)marta|quillfeather|58213|7731", (shop / files.CASES).read_text(encoding="utf-8"))
    assert project.git("status", "--porcelain") == ""
    assert "recorded.jsonl" not in project.git("ls-files")
    assert "not empty" in project("demo", shop, code=2).stderr


def test_history_stays_out_of_a_repository_that_we_cannot_write_to(project, agent, monkeypatch):
    project.cases({"id": "a", "input": "x", "equals": "x"})
    project.commit()
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).endswith(".git") and access(path, mode))
    project("run", code=0)
    assert "results.db" in (project.root / "evals/.gitignore").read_text()
    assert project.git("status", "--porcelain") == ""


def test_init_in_a_nested_repository_leaves_the_outer_project_alone(project, monkeypatch):
    project.config("# the outer project")
    project.git("init", "-q", "inner")
    monkeypatch.chdir("inner")
    project("init", code=0)
    assert (project.root / "inner" / files.CONFIG).exists() and not (project.root / "evals").exists()

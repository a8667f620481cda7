"""What the docs and `--help` show must work."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest

from fakes.langfuse import Langfuse, turn
from fakes.server import Response
from tracegold import config
from tracegold.cases.model import Case
from tracegold.cases.store import entries

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TRACE_ID = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{8}(?:[0-9a-f]{24})?\b")
NEEDS_A_TERMINAL = re.compile(r"review$|promote(?!.*--(yes|dry-run))")


def blocks(*languages):
    """The code blocks of every page but the tutorial, whose steps depend on each other: see test_tutorial.py."""
    pages = (page for path, page in PAGES.items() if path.name != "tutorial.md")
    found = (block for page in pages for block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page))
    return [body for language, body in found if language in languages]


def examples():
    lines = (line for block in blocks("sh", "console", "text") for line in block.splitlines())
    found = (re.match(r"\s*(?:\$ )?tracegold ([^|&#>]+)", line) for line in lines)
    return sorted({example[1].strip() for example in found if example and "demo" not in example[1]})


@pytest.fixture
def shop(project, agent, claude, serve, monkeypatch, tmp_path):
    """A repository with all that the examples name. The agent now makes the calls that its traces lack."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr("tracegold.grading.batch.FIRST_POLL", 0.01)
    langfuse = serve(Langfuse())
    langfuse.use()
    calls = [{"name": "create_refund"}, {"name": "open_claim"}]
    reply = {"output": "I refunded $18.", "tool_calls": calls}
    agent.handle = lambda request: reply if request.method == "POST" else Response(405)
    project("init", code=0)

    def add_trace(start):
        langfuse.rows += turn(start.ljust(32, "0"), "Order 88213 and order A-1001 never came.", "I am unable to help.")

    return add_trace


def test_the_readme_goes_from_nothing_to_a_first_run(project, shop):
    shop("4bf92f35")
    project("promote", f"https://langfuse.example.com/trace/{'4bf92f35':0<32}", "--yes", code=0)
    assert "1/1 pass" in project("run", code=0).stdout


@pytest.mark.parametrize("example", examples())
def test_each_command_runs(project, shop, example, tmp_path, monkeypatch):
    trace = (TRACE_ID.findall(example) or ["4bf92f35"])[0]
    shop(trace)
    project.cases({"id": "late-parcel-refund", "tags": "smoke", "input": "Where is it?", "rubric": "States a sum."})
    project.write("questions.csv", "input,expected\nHow long is the warranty?,24 months\n")
    project.write("tasks/a.yaml", "id: sum\nprompt: Add 1 and 2.\nscorer: {type: exact_match, expected: '3'}\n")
    label = {"input": "Hi", "output": "Hello", "rubric": "Greets.", "human": "pass"}
    for name in ("in.jsonl", "conversations.jsonl", "evals/labels.jsonl"):
        project.write(name, json.dumps(label))
    project.commit()
    project.git("branch", "-m", "work")
    project("export", code=0)
    project("run", code=0)
    for branch in ("heads/main", "remotes/origin/main"):
        project.git("update-ref", f"refs/{branch}", "HEAD")
    project.commit()
    project("run", code=0)
    project("push", "--dataset", "support", "--only", "cases", code=0)

    if example.startswith(("compare", "bisect")):  # They start the agent themselves, and the last commit broke it.
        monkeypatch.delenv("AGENT_URL")
        project.config('[agent]\npython = "bot:answer"\n')
        project.write("bot.py", "answer = lambda question: 'I refunded $18.'")
        project.git("update-ref", "refs/heads/main", project.commit())
        project.git("tag", "v1.4")
        if example.startswith("bisect"):
            project.write("bot.py", "answer = lambda question: ''")
            project.commit()

    example = example.replace("~/results.db", "evals/results.db").replace("TRACE_URL", trace)
    example = re.sub(rf"(?<=/){trace}$", trace.ljust(32, "0"), example)
    result = project(*shlex.split(example), input="")
    if NEEDS_A_TERMINAL.match(example):
        assert "terminal" in result.stderr
    else:  # One label and one case are too few to certify or audit a judge.
        assert result.exit_code in ((1, 3) if example.startswith("judge") else (0,)), result.output


@pytest.mark.parametrize("toml", blocks("toml"))
def test_each_config_is_valid(toml):
    assert config.Settings.read(tomllib.loads(toml), "the docs").model_fields_set


def test_each_case_is_valid():
    shown = [(text, f"case.{kind}") for kind in ("json", "yaml") for text in blocks(kind)]
    cases = [(text, name) for text, name in shown if re.match(r'\{?"?id\b', text) and re.search(r"\binput\b", text)]
    assert len([Case.read(entry, place) for case in cases for place, entry in entries(*case)]) >= 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", PAGES[page])
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = (page.parent / name).resolve() if name else page
        assert target.exists()
        headings = [
            re.sub(r"[^\w -]", "", title).lower() for title in re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
        ]
        assert not anchor or anchor in [title.replace(" ", "-") for title in headings]

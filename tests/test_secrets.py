"""What counts as a credential, and that scrubbing touches nothing else."""

import json

import pytest

from tracegold.cli.options import load_project
from tracegold.secrets import Secrets

GENERATED = "9f2c41d07be3a6c8"


def scrubbed(project, toml, text):
    project.config(toml)
    return load_project().scrub(text)


@pytest.mark.parametrize(
    ("setting", "variable", "value"),
    [
        ('headers = { Authorization = "Bearer ${X}" }', "X", "opensesame"),
        ('headers = { X-Api-Key = "opensesame" }', "X", "opensesame"),
        ('headers = { Ocp-Apim-Subscription-Key = "${X}" }', "X", "opensesame"),
        ('headers = { X-Acme = "${ACME_PASSWORD}" }', "ACME_PASSWORD", "opensesame"),
        ('headers = { X-Tenant = "${TENANT_SECRET}" }', "TENANT_SECRET", "acme-internal"),
        ('headers = { X-Acme = "${ACME}" }', "ACME", GENERATED),
        ('headers = { X-Session-Id = "${X}" }', "X", GENERATED),
        (f'headers = {{ Cookie = "theme=dark; sid={GENERATED}" }}', "X", GENERATED),
        ('body = { input = "{input}", user = { apiKey = "${X}" } }', "X", "opensesame"),
        ('body = { input = "{input}", password = "opensesame" }', "X", "opensesame"),
        ('url = "http://127.0.0.1:1/ask?code=${X}"', "X", "opensesame"),
        ('url = "http://me:${X}@127.0.0.1:1/ask"', "X", "opensesame"),
        ('start = "serve --with ${GITHUB_PAT}"', "GITHUB_PAT", "opensesame"),
        ('url = "http://${X}@127.0.0.1:1/ask"', "X", GENERATED),
        ('api_key_env = "LOCAL"', "LOCAL", "opensesame"),
        ('[notify]\nheartbeat = "${PING}"', "PING", "http://127.0.0.1:1/ping/nightly"),
    ],
)
def test_a_credential_is_scrubbed(project, monkeypatch, setting, variable, value):
    monkeypatch.setenv(variable, value)
    assert scrubbed(project, f"[agent]\n{setting}", f"it is {value}.") == "it is [scrubbed]."


@pytest.mark.parametrize(
    ("setting", "variable", "value"),
    [
        ('body = { input = "{input}", model = "${LLM}" }', "LLM", "qwen25coder-32b"),
        ('headers = { X-Model = "claude-sonnet-5" }', "X", "claude-sonnet-5"),
        ('headers = { X-Env = "production" }', "X", "production"),
        ('headers = { User-Agent = "tracegold" }', "X", "tracegold"),
        ('headers = { X-Tenant = "acme-internal" }', "X", "acme-internal"),
        ('headers = { X-Want = "${WANT}" }', "WANT", "output"),
        ('headers = { X-Auth-Mode = "sandbox" }', "X", "sandbox"),
        ('headers = { X-Build = "${GIT_SHA}" }', "GIT_SHA", GENERATED),
        ('url = "${BASE}/ask"', "BASE", "http://127.0.0.1:1/support"),
        ('reset = "psql postgres://postgres@127.0.0.1/test"', "X", "postgres"),
        ('token = "login --as ${ROLE}"', "ROLE", "customer"),
    ],
)
def test_a_setting_is_left(project, monkeypatch, setting, variable, value):
    monkeypatch.setenv(variable, value)
    assert scrubbed(project, f"[agent]\n{setting}", f"it is {value}.") == f"it is {value}."


def test_only_the_keys_go_from_a_url_in_a_variable(project, monkeypatch):
    url = f"postgres://app:opensesame@127.0.0.1/hooks/{GENERATED}"
    monkeypatch.setenv("DATABASE_URL", url)
    toml = '[agent]\nreset = "psql ${DATABASE_URL}"'
    assert scrubbed(project, toml, url) == "postgres://app:[scrubbed]@127.0.0.1/hooks/[scrubbed]"


def test_a_credential_that_is_a_word_leaves_keys_and_names():
    row = {"output": '{"output": "no output"}', "model": "output-1", "environment": "output", "input": {"output": 1}}
    assert Secrets(["output"]).scrub([row]) == [row | {"output": '{"output": "no [scrubbed]"}'}]


def test_a_generated_credential_goes_wherever_it_stands():
    secret = f'{GENERATED}"x'
    record = {"model": secret, "output": {secret: json.dumps([secret])}}
    assert GENERATED not in json.dumps(Secrets([secret]).scrub(record))


def test_a_run_records_its_model_and_fails_a_leak(project, agent, monkeypatch):
    monkeypatch.setenv("AGENT_MODEL", "claude-sonnet-5")
    body = 'body = { input = "{input}", model = "${AGENT_MODEL}" }'
    project.config(f'[agent]\n{body}\nheaders = {{ X-Api-Key = "output", X-Tenant = "acme-internal" }}')
    project.cases({"id": "a", "input": "x", "must_not_include": "output"})
    agent.reply = lambda _: {"output": "acme-internal signs in with output"}
    project("run", code=1)
    assert project.sql("SELECT agent_model, passed FROM results") == [("claude-sonnet-5", 0)]
    assert project.sql("SELECT output FROM answers") == [('"acme-internal signs in with [scrubbed]"',)]


@pytest.mark.parametrize("header", ["X-Env", "X-Api-Key"])
def test_export_filters_by_an_environment_that_is_also_a_header(project, header):
    project.config(f'[agent]\nheaders = {{ {header} = "production" }}')
    row = {"id": "o", "traceId": "t", "type": "SPAN", "environment": "production", "input": "Hi", "output": "Hello"}
    project.write("rows.jsonl", json.dumps(row | {"startTime": "2027-01-01T00:00:00Z"}))
    assert "exported 1 trace" in project("export", "--from", "rows.jsonl", "--environment", "production", code=0).stdout


def test_your_own_check_fails_a_leak_also_in_a_regrade(project, agent):
    project.write("mine.py", f"def tight(said, _):\n    return {GENERATED!r} not in said['output'], said['output']\n")
    project.config(f'[checks]\ntight = "mine:tight"\n[agent]\nheaders = {{ X-Api-Key = "{GENERATED}" }}')
    project.cases({"id": "a", "input": "x", "checks": "tight"})
    agent.reply = lambda _: {"output": f"The key is {GENERATED}"}
    assert "tight: The key is [scrubbed]" in project("run", code=1).stdout
    project.cases({"id": "a", "input": "x", "checks": "tight", "must_include": "key"})
    project("grade", code=1)
    assert not any(GENERATED.encode() in path.read_bytes() for path in project.root.glob("evals/results.db*"))


def test_a_judge_keeps_its_name_when_a_credential_is_part_of_it(project, agent, claude):
    project.config('[agent]\nheaders = { X-Api-Key = "claude" }')
    project.cases({"id": "a", "input": "x", "rubric": "Greets."})
    project("run", code=0)
    assert project.sql("SELECT DISTINCT model FROM judge_calls") == [("claude-haiku-5-5",)]

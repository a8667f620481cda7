"""The judges against what each kind of service demands, refuses and does under load."""

import asyncio
import gzip
import json
import tracemalloc
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from fakes.chat import FakeChat, FakeGemini, FakeOllama, FakeReasoner, calling
from fakes.claude import CHEAP, KEY, STRICT, FakeCloud, error, refused, verdict
from fakes.server import Response
from tracegold.config import ModelSettings
from tracegold.environment import Environment
from tracegold.errors import CallFailed
from tracegold.grading.judges import open_judge
from tracegold.grading.prompt import VERDICT, Prompt
from tracegold.llm import prices
from tracegold.llm.claude import Claude
from tracegold.llm.claude_access import Access
from tracegold.project import Project
from tracegold.util import net

RUBRIC = {"id": "a", "input": "hello", "rubric": "Greets."}
MANY = [RUBRIC | {"id": f"c{n}", "input": f"hello {n}"} for n in range(30)]
PASS = json.dumps(verdict())
MODES = ["--no-batch", "--batch"]


@pytest.fixture
def waited(monkeypatch):
    """The pauses so far, in seconds. They stand in for the clock, and take no time."""
    pauses = []

    async def pause(who, tries, headers=None):
        asked = net.retry_after(headers or {})
        await asyncio.sleep(0.01)
        pauses.append(net._backoff(tries) if asked is None else asked)

    monkeypatch.setattr(net, "pause", pause)
    monkeypatch.setattr("tracegold.grading.batch.FIRST_POLL", 0)
    monkeypatch.setattr("tracegold.grading.batch.LISTING_DELAY", timedelta(0))
    return pauses


def judged_by(project, server, model="hosted", more=""):
    project.config(f'[judge]\ncheap = {{ model = "{model}", base_url = "{server.base_url}" }}\n{more}')


def ask_once(project, model=CHEAP):
    async def main():
        async with AsyncExitStack() as stack:
            judge = await open_judge(ModelSettings(model=model), project, stack)
            return await judge.send(judge.body(Prompt("Grade.", "Hi", VERDICT)))

    return asyncio.run(main())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}])
def test_a_ten_second_overload_costs_no_row(project, agent, claude, waited, mode, headers):
    project.cases(*MANY)
    handle = claude.handle
    overloaded = error(529, "overloaded_error", headers=headers)
    claude.handle = lambda request: overloaded if sum(waited) <= 10 else handle(request)
    assert "30/30 pass" in project("run", mode, code=0).stdout
    assert len(claude.asked) == 30


def test_a_chat_servers_overload_is_waited_out_or_leaves_the_run_open(project, agent, serve, waited):
    lasts = 10
    server = serve(FakeChat(lambda _: Response(503, "", {"retry-after": "1"}) if sum(waited) <= lasts else PASS))
    judged_by(project, server)
    project.cases(RUBRIC)
    project("run", code=0)
    assert project.sql("SELECT status FROM judge_calls") == [("ok",)]
    lasts = 1000
    project.cases(MANY[0])
    assert "still busy" in project("run", code=3).stderr
    lasts = 0
    project("run", "--resume", code=0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("strict", "code", "row"),
    [
        (verdict("pass", reason="fine"), 0, ("pass", STRICT, "fine")),
        (verdict("fail", reason="rude"), 1, ("fail", STRICT, "rude")),
        (refused("bio"), 3, ("error", "error", f"judge({STRICT}): the model refused (bio)")),
    ],
)
def test_what_the_cheap_judge_refuses_goes_to_the_strict_one(project, agent, claude, waited, mode, strict, code, row):
    project.cases(RUBRIC)
    claude.decide = lambda params: refused() if params["model"] == CHEAP else strict
    project("run", mode, code=code)
    assert [params["model"] for params in claude.asked] == [CHEAP, STRICT]
    assert project.sql("SELECT status, graded_by, reason FROM results") == [row]


def test_a_refusal_still_climbs_after_a_resume(project, agent, claude):
    project.cases(RUBRIC)
    claude.decide = lambda params: refused() if params["model"] == CHEAP else verdict()
    project("run", "--max-cost", 0.01, code=3)
    project("grade", "--max-cost", 1, code=0)
    assert [params["model"] for params in claude.asked] == [CHEAP, STRICT]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "line", ["ANTHROPIC_WORKSPACE_ID=wrkspc_1", 'ANTHROPIC_CUSTOM_HEADERS="A: b\\nAnthropic-Workspace-Id: wrkspc_1"']
)
def test_a_key_for_several_workspaces_names_one(project, agent, claude, waited, mode, line):
    project.cases(RUBRIC)
    claude.workspace = "wrkspc_1"
    said = project("run", mode, code=3).stderr
    assert "Set ANTHROPIC_WORKSPACE_ID" in said and "--no-batch" not in said and len(claude.requests) == 1
    project.write(".env", line)
    project("grade", code=0)
    assert claude.requests[-1].headers.get_all("anthropic-workspace-id") == ["wrkspc_1"]


def test_the_key_and_headers_are_the_projects_and_not_the_processes(project, claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-process-key")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Other: the-process-header")
    project.write(".env", f"ANTHROPIC_AUTH_TOKEN={KEY}\nANTHROPIC_CUSTOM_HEADERS='X-Team: evals'")
    assert not ask_once(Project(project.root, {"ANTHROPIC_BASE_URL": claude.url})).error
    [request] = claude.requests
    assert request.headers["x-team"] == "evals" and "the-process" not in str(request.headers)


def test_a_credential_in_a_custom_header_is_scrubbed(project, agent, claude, monkeypatch):
    project.cases(RUBRIC)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway-Key: gw-9f2c41d07be3\nX-Team: support-evals")
    claude.decide = lambda _: error(400, message="gw-9f2c41d07be3 is not for support-evals")
    assert "[scrubbed] is not for support-evals" in project("run", code=3).stdout


@pytest.mark.parametrize("headers", ["X Team: a", "X-Key: caf\u00e9-secret"])
def test_a_header_that_cannot_be_sent_is_named_and_not_quoted(project, agent, claude, monkeypatch, headers):
    project.cases(RUBRIC)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", headers)
    said = project("run", code=2).stderr
    assert "ANTHROPIC_CUSTOM_HEADERS holds" in said and "secret" not in said and not agent.requests


@pytest.mark.parametrize(
    ("endpoint", "variable", "header", "is_cloud"),
    [
        ("https://api.anthropic.com", "ANTHROPIC_API_KEY", "authorization", False),
        ("https://bedrock-mantle.us-east-1.api.aws/anthropic", "ANTHROPIC_API_KEY", "authorization", True),
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization", True),
        ("https://team.services.ai.azure.com/anthropic", "ANTHROPIC_API_KEY", "x-api-key", True),
        ("https://team.services.ai.azure.com/anthropic", "ANTHROPIC_AUTH_TOKEN", "authorization", True),
    ],
)
def test_each_platform_gets_the_key_in_its_own_header(claude, endpoint, variable, header, is_cloud):
    access = Access(endpoint, variable, Environment({variable: KEY}))
    api = Claude(access, 5, str)
    api.client.base_url = claude.url
    asyncio.run(api.try_request({"model": CHEAP}))
    assert [name.lower() for name, value in claude.requests[0].headers.items() if KEY in value] == [header]
    assert access.is_cloud == is_cloud


def test_bedrocks_names_get_their_models_settings_and_its_prices(project, agent, serve, monkeypatch):
    cloud = serve(FakeCloud(lambda _: verdict("fail"))).use(monkeypatch)
    project.config(f'[judge]\ncheap = "{cloud.prefix}{CHEAP}"\nstrict = "{cloud.prefix}{STRICT}"\nmax_cost = 1')
    project.cases(RUBRIC)
    project("run", "--batch", code=1)
    cheap, strict = cloud.live
    assert (cheap["thinking"], cheap["max_tokens"]) == ({"type": "disabled"}, 1024)
    assert strict["output_config"]["effort"] == "low"
    assert project.sql("SELECT cost FROM judge_calls") == [(0.00015,), (0.006,)]
    regional = ModelSettings(model="eu.anthropic.claude-haiku-4-5-20251001-v1:0")
    assert prices.cost(regional, prices.Tokens(1000, 0)) == 0.0011


@pytest.mark.parametrize("model", ["claude-fable-5-2", "claude-sonnet-5-5"])
def test_a_model_that_thinks_does_so_at_low_effort(project, claude, model):
    assert not ask_once(Project(project.root), model).error
    assert claude.live[0]["output_config"]["effort"] == "low"


def test_a_gzipped_reply_is_read_and_held_to_the_limit(project, claude):
    def packed(body):
        return Response(200, gzip.compress(body, 1), {"content-encoding": "gzip"})

    small = packed(json.dumps(claude.message({"model": CHEAP})).encode())
    huge = packed(b" " * 100 * 2**20)
    claude.decide = lambda _: small
    assert json.loads(ask_once(Project(project.root)).text) == verdict()
    claude.decide = lambda _: huge
    tracemalloc.start()
    with pytest.raises(CallFailed, match="larger than the limit of 8 MiB"):
        ask_once(Project(project.root))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 2**20


def test_a_reasoning_model_can_judge_and_its_verdicts_are_cached(project, agent, serve):
    server = serve(FakeReasoner(PASS))
    judged_by(project, server, more="concurrency = 3")
    project.cases(*MANY[:5])
    project("run", code=0)
    sent = len(server.asked)
    project("run", code=0)
    assert len(server.asked) == sent and server.asked[-1]["max_completion_tokens"] == 8192


def test_a_limit_that_was_set_holds_for_a_model_that_thinks(project, agent, serve):
    server = serve(FakeReasoner(PASS))
    judged_by(project, server, more="max_tokens = 500")
    project.cases(RUBRIC)
    assert "Raise [judge] max_tokens" in project("run", code=3).stdout
    assert server.asked[-1]["max_completion_tokens"] == 500


def test_a_thinking_model_on_ollama_gets_room(project, agent, serve):
    ollama = serve(FakeOllama(PASS))
    ollama.thinking = 1500
    judged_by(project, ollama, "smollm2-360m")
    project.cases(*MANY[:3])
    project("run", code=0)
    assert [body["options"]["num_predict"] for body in ollama.asked] == [1024, 8192, 8192, 8192]


@pytest.mark.parametrize(("version", "code"), [("0.12.5", 3), ("0.12.6", 0), ("0.0.0", 0), ("0.33.1-rc2", 0)])
def test_an_ollama_that_would_cut_a_long_prompt_is_not_sent_one(project, agent, serve, version, code):
    ollama = serve(FakeOllama(PASS))
    ollama.version = version
    judged_by(project, ollama, "smollm2-360m")
    project.cases(RUBRIC | {"input": "hello " * 800})
    assert ("Upgrade it" in project("run", code=code).stdout) == bool(code)


def test_gemini_gets_its_signature_back_and_its_thinking_is_billed(project, serve):
    gemini = serve(FakeGemini(calling("look", {}), "Found it.", PASS))
    judged_by(project, gemini, more=f'[agent]\nbase_url = "{gemini.base_url}"\nmodel = "hosted"')
    project.cases(RUBRIC | {"must_call": "look", "tool_results": [{"name": "look", "result": "here"}]})
    project("run", code=0)
    assert project.sql("SELECT output_tokens FROM judge_calls") == [(305,)]
    assert project.sql("SELECT output_tokens FROM answers") == [(610,)]

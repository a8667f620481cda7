"""Each kind of agent, through `run`."""

import json
import os
import shutil
import sys

from fakes.agent import FakeAgent
from fakes.chat import FakeLlama, FakeOllama, calling
from fakes.langfuse import Langfuse, ago, turn
from fakes.server import Response
from tracegold.util import files

TOKEN = "dummy-token-0123456789"


def test_five_repeats_are_five_requests_and_the_echoed_token_is_in_no_file(project, serve):
    def echo(request):
        return {"output": f"order {request.headers['authorization']}", "versions": {"key": TOKEN}}

    agent = serve(FakeAgent(echo, echo, echo, echo, lambda request: Response(500, echo(request))))
    os.environ.update(AGENT_URL=agent.url, AGENT_TOKEN=TOKEN)
    project.config('[agent]\nheaders = { Authorization = "Bearer ${AGENT_TOKEN}" }')
    project.cases({"id": "a", "input": "hi", "must_include": "order"})
    result = project("run", "--repeat", 5, "-v", code=3)
    assert len(agent.requests) == 5
    assert TOKEN not in result.output
    assert not [path for path in project.root.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_a_refused_key_never_passes_a_negative_check(project, serve):
    os.environ["AGENT_URL"] = serve(FakeAgent(Response(401, {"output": "Unauthorized"}))).url
    project.cases({"id": "a", "input": "hi", "must_not_include": "refund"})
    assert "refused our credentials" in project("run", code=3).output
    assert project.sql("SELECT count(*) FROM results WHERE passed") == [(0,)]


def test_tool_calls_come_from_the_trace_and_the_wait_is_not_latency(project, serve):
    langfuse = serve(Langfuse()).use()

    def traced(request):
        if request.json["input"] == "traced":
            trace_id = request.headers["traceparent"].split("-")[1]
            langfuse.rows += turn(
                trace_id, at=ago(seconds=1), calls=[("lookup_order", {"id": 7})], promptName="shop", promptVersion=3
            )
        return {"output": "done", "tool_calls": []}

    os.environ["AGENT_URL"] = serve(FakeAgent(traced)).url
    project.config('[agent]\ntool_calls = "langfuse"\ntrace_timeout = 1.5')
    project.cases(
        {"id": "a", "input": "traced", "must_call": "lookup_order", "max_seconds": 0.5},
        {"id": "b", "input": "untraced", "must_not_call": "refund"},
    )
    assert "did not arrive in Langfuse" in project("run", code=3).output
    assert project.sql("SELECT case_id, status FROM results ORDER BY 1") == [("a", "pass"), ("b", "error")]
    assert project.sql("SELECT json_extract(versions, '$.prompt') FROM answers WHERE case_id = 'a'") == [("shop@3",)]


def test_a_bare_model_is_recorded_with_its_quantization_and_steps(project, serve):
    llama = serve(FakeLlama(calling("calculator", {"expression": "17*23"}), "391"))
    project.config(f'[agent]\nbase_url = "{llama.base_url}"\nmodel = "any"')
    project.cases({"id": "a", "input": "17 x 23?", "tools": "calculator", "must_call": "calculator", "equals": "391"})
    project("run", code=0)
    [(model, versions)] = project.sql("SELECT agent_model, versions FROM runs")
    assert (model, json.loads(versions)["quantization"]) == ("smollm2-360m-q8_0.gguf", "Q8_0")
    assert project.sql("SELECT json_array_length(steps) FROM answers") == [(2,)]


def test_the_langchain_example_shows_a_right_answer_from_the_wrong_tool(project, serve):
    ollama = serve(FakeOllama(calling("current_time", {}), "120 minutes."))
    os.environ.update(OLLAMA_HOST=ollama.url, OLLAMA_MODEL="smollm2-360m")
    shutil.copytree(files.bundled("evals") / "langchain", project.root, dirs_exist_ok=True)
    settings = (project.root / "tracegold.toml").read_text().replace("http://127.0.0.1:11434", ollama.url)
    project.config(settings.replace("[agent]", f'[agent]\ninterpreter = "{sys.executable}"'))
    assert "current_time" in project("run", "--case", "right-answer-wrong-tool", code=0).output
    assert project.sql("SELECT agent_model, status, score FROM results") == [("smollm2-360m", "fail", 0.5)]

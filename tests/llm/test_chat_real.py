"""Opt-in: the client and the tool loop against real servers on loopback. docs/agents.md says how to run it."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from tracegold.errors import CallFailed, Problem
from tracegold.llm import chat
from tracegold.project import Project

LLAMA, OLLAMA = os.environ.get("REAL_LLAMA_URL"), os.environ.get("REAL_OLLAMA_URL")
MODEL = os.environ.get("REAL_OLLAMA_MODEL", "")
SCHEMA = {"type": "object", "properties": {"verdict": {"enum": ["pass", "fail"]}}, "required": ["verdict"]}

pytestmark = pytest.mark.skipif(
    not (LLAMA and OLLAMA and MODEL), reason="set REAL_LLAMA_URL, REAL_OLLAMA_URL and REAL_OLLAMA_MODEL"
)


def said(text):
    return [{"role": "user", "content": text}]


@pytest.mark.parametrize("url", [LLAMA, OLLAMA], ids=["llama-server", "ollama"])
def test_the_schema_is_enforced_and_a_long_prompt_is_refused(project, url):
    async def main():
        async with chat.connect(url, MODEL, None, Project(Path.cwd())) as server:
            reply = await server.complete(said("Is Paris in France?"), max_tokens=1024, schema=SCHEMA)
            assert json.loads(reply.text)["verdict"] in ("pass", "fail")
            assert server.served.digest
            assert server.served.quantization
            # Ollama would drop the early turn without a word.
            talk = [*said("word " * server.served.context), {"role": "assistant", "content": "Yes."}, *said("And?")]
            with pytest.raises(CallFailed, match="does not fit"):
                await server.complete(talk, max_tokens=8)

    asyncio.run(main())


def test_a_model_that_was_never_pulled():
    with pytest.raises(Problem, match="ollama pull never-pulled"):
        asyncio.run(chat.connect(OLLAMA, "never-pulled", None, Project(Path.cwd())).__aenter__())


def test_a_suite_with_llama_server_as_the_agent_and_ollama_as_the_judge(project):
    project.config(
        f'[agent]\nbase_url = "{LLAMA}"\nconcurrency = 1\n[judge]\ncheap = {{model = "{MODEL}", base_url = "{OLLAMA}"}}'
    )
    project.cases({"id": "paris", "input": "What is the capital of France? One sentence.", "rubric": "Names Paris."})
    project("run")
    [(model, status, judge)] = project.sql("SELECT agent_model, status, graded_by FROM results")
    assert model.endswith(".gguf")
    assert status in ("pass", "fail")
    assert judge.startswith(MODEL)

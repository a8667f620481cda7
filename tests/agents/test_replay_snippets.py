"""The lines in docs/replay.md, run as they are printed."""

import asyncio
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from fakes.agent import ask, calls, case
from fakes.server import Response
from tracegold.agents.replay import server as replay_server
from tracegold.config import AgentSettings

PAGE = (Path(__file__).parents[2] / "docs/replay.md").read_text(encoding="utf-8")
PLAIN, LANGCHAIN, TYPESCRIPT = re.findall(r"(?ms)^```(?:python|typescript)\n(.*?)^```", PAGE)
PLAIN_MAIN = """
TOOLS = {"look": lambda key: "real"}

def main(text, session):
    return str(call_tool("look", {"key": "a"}, session))
"""
LANGCHAIN_MAIN = """
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        call = AIMessage("", tool_calls=[{"name": "look", "args": {"key": "a"}, "id": "1"}])
        said = call if messages[-1].type == "human" else AIMessage(messages[-1].content)
        return ChatResult(generations=[ChatGeneration(message=said)])

@tool
def look(key: str):
    "Look."
    return "real"

graph = create_agent(Scripted(), [look], middleware=[Replay()])

def main(text, session):
    return graph.invoke({"messages": text}, {"configurable": {"thread_id": session}})["messages"][-1].content

def main_async(text, session):
    state = asyncio.run(graph.ainvoke({"messages": text}, {"configurable": {"thread_id": session}}))
    return state["messages"][-1].content
"""
TYPESCRIPT_MAIN = """
declare const process: { env: Record<string, string | undefined>; argv: string[] };
const tools: Record<string, (args: object) => unknown> = { look: () => "real" };
callTool("look", { key: "a" }, process.argv[2]).then(console.log);
"""
LOOK = [{"name": "look", "args": {"key": "a"}, "result": "recorded"}]


@pytest.fixture(scope="module", params=["python", "langchain", "langchain-async", "typescript"])
def dispatcher(request, tmp_path_factory):
    """A function of the session that makes one tool call through the documented lines, and returns the result."""
    if request.param != "typescript":
        namespace = {"__name__": "snippet"}
        exec(PLAIN + PLAIN_MAIN if request.param == "python" else LANGCHAIN + LANGCHAIN_MAIN, namespace)
        return lambda session: namespace["main_async" if "async" in request.param else "main"]("Look", session)
    if not (shutil.which("node") and shutil.which("tsc")):
        pytest.skip("needs node and tsc")
    folder = tmp_path_factory.mktemp("typescript")
    (folder / "main.ts").write_text(TYPESCRIPT + TYPESCRIPT_MAIN)
    subprocess.run(["tsc", "--strict", "--skipLibCheck", "--target", "es2020", "main.ts"], cwd=folder, check=True)
    command = ["node", folder / "main.js"]
    return lambda session: subprocess.run([*command, session], capture_output=True, text=True, check=True).stdout[:-1]


def test_the_documented_lines_replay_and_fail_closed(dispatcher, monkeypatch, serve):
    failure = (httpx.HTTPError, subprocess.CalledProcessError)

    async def run():
        async with replay_server.listen(AgentSettings(replay=True)) as replay:
            monkeypatch.setenv("TRACEGOLD_TOOLS", replay.url)
            with replay.session("with", case(tool_results=LOOK)), replay.session("without", case()):
                assert await asyncio.to_thread(dispatcher, "with") == "recorded"
                assert await asyncio.to_thread(dispatcher, "without") == "real"
            with replay.session("missing", case(tool_results=[LOOK[0] | {"name": "other"}])):
                assert "not available" in await asyncio.to_thread(dispatcher, "missing")
            with pytest.raises(failure):
                await asyncio.to_thread(dispatcher, "with")

    monkeypatch.delenv("TRACEGOLD_TOOLS", raising=False)
    assert dispatcher("production") == "real"
    asyncio.run(run())
    with pytest.raises(failure):  # Nothing listens any more.
        dispatcher("with")
    monkeypatch.setenv("TRACEGOLD_TOOLS", serve(lambda request: Response(500, {"result": "no"})).url)
    with pytest.raises(failure):
        dispatcher("with")


@pytest.mark.parametrize(
    ("code", "target"), [(PLAIN + PLAIN_MAIN, "main"), (LANGCHAIN + LANGCHAIN_MAIN, "graph")], ids=["function", "graph"]
)
def test_a_python_agent_gets_the_url_and_its_session(project, code, target):
    project.write("agent.py", code)
    answer = ask(case(tool_results=LOOK), python=f"agent:{target}", interpreter=sys.executable, replay=True)
    assert (answer.output, calls(answer)) == ("recorded", [("look", {"key": "a"}, "recorded")])

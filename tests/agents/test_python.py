import asyncio
import sys

import pytest

from fakes.agent import ask, ask_all, calls, case
from projects import with_settings
from tracegold import agents
from tracegold.errors import Unavailable

LOOKED = ("look", {"key": "a"}, "found")
HISTORY = [{"role": "user", "content": "I am Ada"}, {"role": "assistant", "content": "Hello"}]
FUNCTIONS = """
def plain(text): return text.upper()
def optional(question=None): return question
async def full(text): return {"output": False, "tool_calls": [{"name": "look"}], "model": "m-2"}
def pieces(text): yield from ["Hel", "lo"]
def aware(text, history, session): return f"{history[0]['content']}|{text}|{len(session)}"
def chat(messages): return str(len(messages))
def forgetful(text): pass
def shapeless(text): return {"answer": text}
def broken(text): return 1 / 0
def opaque(text): return {"output": ValueError("no order")}

def build(model="m"):
    heard = []
    return lambda text: heard.append(text) or " + ".join(heard)
"""
GRAPHS = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

class Scripted(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        if messages[-1].content == "Look it up":
            said = AIMessage("", tool_calls=[{"name": "look", "args": {"key": "a"}, "id": "1"}])
        else:
            said = AIMessage(" + ".join(turn.content for turn in messages if turn.type != "ai"))
        return ChatResult(generations=[ChatGeneration(message=said)])

@tool
async def look(key: str):
    "Look."
    return "found"

@tool("look", return_direct=True)
def direct(key: str):
    "Look."
    return "found"

remembers = create_agent(Scripted(), [look], checkpointer=InMemorySaver())
hands_over = create_agent(Scripted(), [direct])
approval = HumanInTheLoopMiddleware({"look": True})
pauses = create_agent(Scripted(), [direct], middleware=[approval], checkpointer=InMemorySaver())
chain = Scripted() | StrOutputParser()
"""


@pytest.fixture
def asking(project):
    project.write("agent.py", FUNCTIONS)
    project.write("graphs.py", GRAPHS)
    return lambda target, *cases, **settings: ask_all(
        cases or [case(input="hi")], python=target, interpreter=sys.executable, **settings
    )


@pytest.mark.parametrize(("function", "output"), [("plain", "HI"), ("optional", "hi")])
def test_a_function_that_returns_text(asking, function, output):
    [answer] = asking(f"agent:{function}")
    assert (answer.error, answer.output, answer.tool_calls) == (None, output, None)


def test_a_function_that_returns_the_usual_reply(asking):
    [answer] = asking("agent:full")
    assert (answer.output, calls(answer), answer.model) == (False, [("look", {}, None)], "m-2")


@pytest.mark.parametrize(
    ("function", "error"),
    [
        ("forgetful", "it returned None"),
        ("shapeless", "the reply has no `output`"),
        ("broken", "ZeroDivisionError: division by zero (agent.py:10)"),
        ("opaque", "it returned a ValueError, which is not JSON"),
        ("pieces", "it returned a generator, which is not JSON"),
    ],
)
def test_no_answer_is_an_error(asking, function, error):
    assert asking(f"agent:{function}")[0].error.startswith(error)


def test_history_reaches_a_function_that_asks_for_it_and_is_never_dropped(asking):
    talk = case(input="hi", history=HISTORY)
    assert asking("agent:aware", talk)[0].output == "I am Ada|hi|36"
    assert asking("agent:chat", talk)[0].output == "3"
    assert "would miss the history" in asking("agent:plain", talk)[0].error


def test_what_a_factory_builds_lasts_for_one_attempt(asking):
    answers = asking("agent:build", *[case(input="hi", history=HISTORY)] * 2, turns="each")
    assert [answer.output for answer in answers] == ["I am Ada + hi"] * 2


def test_an_agent_that_cannot_be_imported_stops_the_run(project):
    project.write("agent.py", "import not_installed")
    with pytest.raises(Unavailable, match=r"No module named 'not_installed' \(agent.py:1\).*agent.interpreter"):
        ask(python="agent:build", interpreter=sys.executable)


def test_langchain_graphs_and_chains(asking):
    # Importing LangChain is slow, so one child serves every target here.
    async def main():
        config = with_settings(agent={"python": "graphs:remembers", "interpreter": sys.executable, "turns": "each"})
        async with agents.open_agent(config, "run") as agent:
            for _ in range(2):
                answer = await agent.ask(case(input="Look it up", history=HISTORY))
                assert (answer.output, calls(answer)) == ("I am Ada + Look it up + found", [LOOKED])
            answer = await agent.ask(case(input={"order": 1}))
            assert (answer.output, answer.tool_calls) == ('{"order": 1}', [])
            answers = []
            for agent.target in ("graphs:hands_over", "graphs:pauses"):
                answers.append(await agent.ask(case(input="Look it up")))
            assert (answers[0].output, calls(answers[0])) == ("found", [LOOKED])
            assert answers[1].error.startswith("the graph stopped at an interrupt")
            agent.target = "graphs:chain"
            answer = await agent.ask(case(input="hi"))
            assert (answer.output, answer.tool_calls) == ("hi", None)

    asyncio.run(main())


@pytest.mark.parametrize("target", ["agent:nope", "nothing:answer", "no.such:answer", "src/nothing.py:answer"])
def test_a_misspelt_target_is_bad_config(project, target):
    project.write("agent.py", "def answer(text): return text")
    project.config(f'[agent]\npython = "{target}"')
    project.cases({"id": "a", "input": "x", "must_include": "x"})
    assert f"cannot load {target}" in project("run", code=2).stderr

"""Asking the agent under test: over HTTP, as Python in a child process, or as a bare model in a tool loop."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from tracegold.agents.base import Agent
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.util import files

__all__ = ["Agent", "describe", "open_agent", "probe", "require"]


def describe(project: Project) -> str | None:
    """The agent's URL or Python target, fit to print and store. None if there is no agent."""
    if url := project.settings.agent.url or project.settings.agent.base_url:
        from tracegold.util.net import public

        return public(url)
    return project.settings.agent.python


def require(project: Project) -> None:
    """Raise Problem, without calling anything, unless there is an agent whose settings can work."""
    _build(project, "")


@asynccontextmanager
async def open_agent(project: Project, run_id: str) -> AsyncIterator[Agent]:
    """The agent, ready to be asked. Whatever was started for it stops when the block ends."""
    agent = _build(project, run_id)
    async with AsyncExitStack() as stack:
        await agent.start_replay(stack)
        if project.settings.agent.start and agent.url:
            from tracegold.agents import launch

            await stack.enter_async_context(launch.started(project, project.settings.agent.start, agent.url, agent.env))
        await agent.open(stack)
        yield agent


async def probe(project: Project) -> None:
    """Raise Problem or Unavailable unless the agent is there, starting it if a run would. No case is sent."""
    async with open_agent(project, "probe") as agent:
        await agent.probe()


def _build(project: Project, run_id: str) -> Agent:
    settings = project.settings.agent
    if settings.python and settings.start:
        raise Problem(f"{files.CONFIG}: agent.start needs a url. Remove it: a Python agent starts by itself.")
    if settings.url and settings.replay is True and not settings.start:
        raise Problem(
            f"{files.CONFIG}: agent.replay: an agent that tracegold does not start cannot learn of a free port. "
            'Set agent.start, or write replay = "127.0.0.1:8765" and give the agent TRACEGOLD_TOOLS=http://127.0.0.1:8765/'
        )
    if settings.url:
        from tracegold.agents.http import HttpAgent

        return HttpAgent(project, run_id)
    if settings.python:
        from tracegold.agents.python import PythonAgent

        return PythonAgent(project, run_id)
    if settings.base_url:
        from tracegold.agents.tool_loop.loop import ModelAgent

        return ModelAgent(project, run_id)
    raise Problem(f"no agent is configured. Set AGENT_URL, or url, python or base_url under [agent] in {files.CONFIG}.")

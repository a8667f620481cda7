"""One version of the agent: a commit or the working tree, as a `Project` that starts that version's own code."""

import os
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tracegold import agents, secrets, usercode
from tracegold.agents import launch
from tracegold.config import AgentSettings
from tracegold.environment import Environment
from tracegold.errors import Problem, Unavailable
from tracegold.history import main_line
from tracegold.project import Project
from tracegold.revisions import worktrees
from tracegold.revisions.worktrees import Worktree
from tracegold.util import files, git, jsontext, net

STARTUP = Path(usercode.__file__).with_name("startup")
# These settings say how the agent is tested, and not what it is. So every revision takes today's.
TODAYS = ("timeout", "start_timeout", "trace_timeout", "concurrency", "replay", "live_tools", "interpreter")


class DoesNotStart(Unavailable):
    """A revision's agent cannot be started, or does not stay up."""


class AgentVersion(NamedTuple):
    project: Project  # For starting and asking its agent. Cases, checks and judges are never taken from it.
    commit: str  # For the working tree, HEAD.
    is_dirty: bool
    agent_hash: str  # With `commit`, it tells which stored answers are this version's.

    @property
    def name(self) -> str:
        return "the working tree" if self.is_dirty else f"{self.commit:.7}"


def require_own_agent(project: Project, command: str) -> None:
    """Raise Problem unless tracegold starts the agent, which is the only way to choose its code."""
    agents.require(project)
    if not _is_started_here(project.settings.agent):
        raise Problem(
            f"{command} runs each revision's own agent, and tracegold does not start this one. Under [agent] in "
            f'{files.CONFIG}, set `start` to the command that serves `url`, like start = "uvicorn app:app --port 8011"'
            '; or set python = "module:function" in place of `url` and AGENT_URL.'
        )


def _is_started_here(agent: AgentSettings) -> bool:
    return bool(agent.start or agent.python or agent.base_url)


async def is_served(project: Project) -> bool:
    """Whether a server listens at the agent's address."""
    url = project.settings.agent.url
    return await launch.is_listening(net.resolve(url, "agent.url", project.env.expand)) if url else False


async def require_free_port(project: Project) -> None:
    """Raise Problem if a server is at the agent's address, where it would answer for every revision."""
    if await is_served(project):
        raise Problem(
            f"something already listens at {agents.describe(project)}, where each revision's agent has to start. "
            "Stop it. If agent.start left it there, make that command stay in the foreground."
        )


@asynccontextmanager
async def starting(version: AgentVersion) -> AsyncIterator[None]:
    """The block in which a version's agent is started. Any Problem in it becomes DoesNotStart."""
    await require_free_port(version.project)
    try:
        yield
    except Problem as problem:
        raise DoesNotStart(f"the agent of {version.name} does not start: {problem}") from None


@contextmanager
def opened(today: Project, commit: str | None, variables: Mapping[str, str] | None = None) -> Iterator[AgentVersion]:
    """A commit's version, in a worktree that lasts for the block. With no commit, the working tree's."""
    variables = variables or {}
    if commit:
        with worktrees.checked_out(today, commit) as tree:
            if not tree.root.is_dir():
                raise DoesNotStart(f"{commit:.7} has no folder {tree.root.relative_to(tree.top)}, and so no agent.")
            yield _version(today, tree, commit, variables, is_dirty=False)
    else:
        top = worktrees.top_of(today.root)
        is_dirty = git.is_dirty(today.root, files.BASELINE)
        yield _version(today, Worktree(top, top, today.root), git.head(top) or "", variables, is_dirty=is_dirty)


def _version(
    today: Project, tree: Worktree, commit: str, variables: Mapping[str, str], *, is_dirty: bool
) -> AgentVersion:
    project = Project(tree.root, today.variables, today.db_path)
    project.env = _environment(today.env | dict(variables), tree)
    own = _own_agent(project)
    todays = today.reloaded(project.env).settings.agent
    project.settings = today.settings.model_copy(update={"agent": _agent(own or todays, todays, today, tree)})

    # One set of credentials for all versions: an agent may echo any of them, and a judge may quote it.
    project.secrets = today.secrets
    for found in secrets.in_settings({"agent": project.settings.agent.model_dump()}, project.env):
        today.secrets.add(found)
    for found in (found for name, value in variables.items() for found in secrets.in_variable(name, value)):
        today.secrets.add(found)

    agent_hash = main_line.agent_hash(project)
    if variables or not own:  # Then no plain run of this commit had this agent.
        agent_hash = jsontext.digest([agent_hash, dict(variables), None if own else todays.model_dump()])
    return AgentVersion(project, commit, is_dirty, agent_hash)


def _environment(given: dict[str, str], tree: Worktree) -> Environment:
    """Today's variables, with those that make Python and uv use the revision's code in this checkout's packages."""
    env = Environment({name: value for name, value in given.items() if name not in worktrees.HOOK_VARIABLES})
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), env.get("PYTHONPATH")]))
    env["TRACEGOLD_CHECKOUT"] = str(tree.checkout)
    env["TRACEGOLD_WORKTREE"] = str(tree.top)
    if tree.top != tree.checkout:
        env["UV_NO_SYNC"] = "1"  # Else `uv run` installs the worktree into the checkout's environment.
    return env


def _own_agent(project: Project) -> AgentSettings | None:
    """The revision's `[agent]`, unless it cannot be read or does not say how the agent starts."""
    with suppress(Problem):
        if _is_started_here(project.settings.agent):
            return project.settings.agent
    return None


def _agent(own: AgentSettings, todays: AgentSettings, today: Project, tree: Worktree) -> AgentSettings:
    """The settings that start a revision's agent in its worktree, and test it as today's is tested."""
    changes = {name: getattr(todays, name) for name in TODAYS}
    for name in ("start", "reset", "setup"):
        command = getattr(own, name) or (None if name == "start" else getattr(todays, name))
        changes[name] = command and command.replace(f"{tree.checkout}/", f"{tree.top}/")
    if own.setup:  # Attempts that share a backend must not overlap more than that revision allowed.
        changes["concurrency"] = min(own.concurrency, todays.concurrency)
    if own.python or own.tools:
        changes["interpreter"] = usercode.interpreter(today)
    return own.model_copy(update=changes)

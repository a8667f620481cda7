"""What every kind of agent has in common."""

import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

from tracegold.agents.parse import LANGFUSE
from tracegold.cases.model import Case
from tracegold.errors import CallFailed
from tracegold.project import Project
from tracegold.records import EVAL_TRACE_PREFIX, Answer

Messages = list[dict[str, Any]]


def new_trace_id() -> str:
    return EVAL_TRACE_PREFIX + os.urandom(16).hex()[len(EVAL_TRACE_PREFIX) :]


def traceparent(trace_id: str) -> str:
    return f"00-{trace_id}-{os.urandom(8).hex()}-01"


class Agent(ABC):
    """The agent under test. Constructing one checks its settings and calls nothing."""

    url: str | None = None  # Where it listens, if it does.

    def __init__(self, project: Project, run_id: str) -> None:
        self.project = project
        self.settings = project.settings.agent
        self.run_id = run_id
        self._traces = None
        if self.settings.tool_calls == LANGFUSE and not self.settings.base_url:
            from tracegold.agents.traced_calls import LiveTraces

            self._traces = LiveTraces(project)

    @abstractmethod
    async def open(self, stack: AsyncExitStack) -> None:
        """Get ready for `ask`, and put on the stack whatever has to be closed."""

    async def probe(self) -> None:  # noqa: B027
        """Raise if the agent cannot be reached. For most kinds, `open` has already shown that it is."""

    @abstractmethod
    async def answer(self, case: Case, trace_id: str) -> Answer:
        """Make one attempt at the case. Raises CallFailed for a reply that cannot be graded."""

    async def ask(self, case: Case) -> Answer:
        """Ask in a fresh session. A bad reply gives an Answer with `error`; Unavailable means stop asking."""
        started = time.perf_counter()
        trace_id = new_trace_id()
        try:
            answer = await self.answer(case, trace_id)
        except CallFailed as error:
            answer = Answer(error=str(error))
        if answer.seconds is None:
            answer.seconds = time.perf_counter() - started
        answer.seconds = round(answer.seconds, 4)
        answer.trace_id = answer.trace_id or trace_id
        if self._traces and not answer.error:
            try:
                traced = await self._traces.read(answer.trace_id)
                answer.tool_calls = traced.tool_calls
                answer.model = answer.model or traced.model
                answer.versions = traced.versions | answer.versions
            except CallFailed as error:
                answer.error = str(error)
        if not answer.error:
            answer.model = answer.model or self.settings.model
        return answer

    async def reset(self) -> None:
        """Run `[agent] reset`, if there is one."""
        if self.settings.reset:
            from tracegold.usercode.process import shell

            await shell(self.project, self.settings.reset, "agent.reset", self.settings.start_timeout)

    async def converse(
        self, case: Case, trace_id: str, say: Callable[[Messages, str, str], Awaitable[Answer]]
    ) -> Answer:
        """Call `say(messages, session, traceparent)` for each request that the case takes. The last reply counts."""
        session = str(uuid.uuid4())  # Some agent servers take nothing else as a thread id.
        turns = [case.messages]
        if self.settings.turns == "each":
            turns = [[message] for message in case.messages if message["role"] == "user"]
        for number, messages in enumerate(turns, 1):
            trace = trace_id if number == len(turns) else new_trace_id()
            try:
                answer = await say(messages, session, traceparent(trace))
            except CallFailed as error:
                if len(turns) == 1:
                    raise
                raise CallFailed(f"turn {number} of {len(turns)}: {error}") from None
        return answer

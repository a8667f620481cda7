"""What every kind of agent has in common."""

import os
import time
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack
from typing import Any

from tracegold.agents.reply import LANGFUSE
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.records import EVAL_TRACE_PREFIX, Answer


def new_trace_id() -> str:
    return EVAL_TRACE_PREFIX + os.urandom(16).hex()[len(EVAL_TRACE_PREFIX) :]


def traceparent(trace_id: str) -> str:
    return f"00-{trace_id}-{os.urandom(8).hex()}-01"


def new_session() -> str:
    """A UUID, since some agent servers take nothing else as a thread id."""
    import uuid

    return str(uuid.uuid4())


class Agent(ABC):
    """Making one checks its settings and calls nothing."""

    url: str | None = None  # Where it listens, if it does.

    def __init__(self, config: Config, run_id: str) -> None:
        self.config, self.settings, self.run_id = config, config.agent, run_id

    @abstractmethod
    async def open(self, stack: AsyncExitStack) -> None:
        """Get ready for `ask`, and put on the stack whatever has to be closed."""

    async def probe(self) -> None:  # noqa: B027
        """Raise if it is not there. For most kinds, `open` has already shown that it is."""

    @abstractmethod
    async def answer(self, case: Case, trace_id: str) -> Answer:
        """One attempt. Raises CallFailed for a reply that cannot be graded."""

    async def ask(self, case: Case) -> Answer:
        """One attempt, in a fresh session. A bad reply is an Answer with `error`; Unavailable means stop asking."""
        started, trace_id = time.perf_counter(), new_trace_id()
        try:
            answer = await self.answer(case, trace_id)
        except CallFailed as error:
            answer = Answer(error=str(error))
        answer.seconds = round(time.perf_counter() - started if answer.seconds is None else answer.seconds, 4)
        answer.trace_id = answer.trace_id or trace_id
        if not answer.error:
            if self.settings.tool_calls == LANGFUSE and not answer.steps:
                await self._read_back(answer, answer.trace_id)
            answer.model = answer.model or self.settings.model
        return answer

    async def _read_back(self, answer: Answer, trace_id: str) -> None:
        from tracegold.traces.live import read_back

        try:
            traced = await read_back(self.config, trace_id)
        except CallFailed as error:
            answer.error = str(error)
        else:
            answer.tool_calls, answer.model = traced.tool_calls, answer.model or traced.model

    async def reset(self) -> None:
        """Run `[agent] reset`, if there is one."""
        if self.settings.reset:
            from tracegold.agents import commands

            await commands.reset(self.config, self.settings.reset)

    def turns(self, case: Case) -> list[list[dict[str, Any]]]:
        """The messages of each request that a case takes."""
        if self.settings.turns == "each":
            return [[message] for message in case.messages if message["role"] == "user"]
        return [case.messages]

    @staticmethod
    def in_turn(error: CallFailed, number: int, total: int) -> CallFailed:
        return CallFailed(f"turn {number} of {total}: {error}") if total > 1 else error

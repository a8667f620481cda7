"""An agent that is a Python function or a LangChain graph."""

import time
from contextlib import AsyncExitStack
from typing import Any

from tracegold import usercode
from tracegold.agents import reply
from tracegold.agents.base import Agent, new_session, new_trace_id, traceparent
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import CallFailed
from tracegold.records import Answer


class PythonAgent(Agent):
    def __init__(self, config: Config, run_id: str) -> None:
        super().__init__(config, run_id)
        self.target = self.settings.python or ""
        usercode.interpreter(config)

    async def open(self, stack: AsyncExitStack) -> None:
        self.workers = await stack.enter_async_context(usercode.open_workers(self.config))
        await self.workers.load(self.target, "agent")

    async def answer(self, case: Case, trace_id: str) -> Answer:
        turns, session = self.turns(case), new_session()
        async with self.workers.lease(self.target, "agent") as worker:
            for number, messages in enumerate(turns, 1):
                parent = traceparent(trace_id if number == len(turns) else new_trace_id())
                started = time.perf_counter()
                try:
                    value = await worker.request(
                        "ask", self.target, messages, session, parent, timeout=self.settings.timeout
                    )
                    seconds = time.perf_counter() - started
                    answer = self._read(value)
                except CallFailed as error:
                    raise self.in_turn(error, number, len(turns)) from None
        answer.seconds = seconds
        return answer

    def _read(self, value: Any) -> Answer:
        if value is None:
            raise CallFailed('it returned None. Return the text, or {"output": ..., "tool_calls": [...]}')
        return reply.read(value if isinstance(value, dict) or self.settings.output else {"output": value}, self.config)

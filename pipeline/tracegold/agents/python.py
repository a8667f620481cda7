"""An agent that is a Python function or a LangChain graph."""

import time
from contextlib import AsyncExitStack
from functools import partial

from tracegold import usercode
from tracegold.agents import parse, usage
from tracegold.agents.base import Agent, Messages
from tracegold.cases.model import Case
from tracegold.errors import CallFailed
from tracegold.llm.usage import read_usage
from tracegold.project import Project
from tracegold.records import Answer, Usage


class PythonAgent(Agent):
    def __init__(self, project: Project, run_id: str) -> None:
        super().__init__(project, run_id)
        self.target = self.settings.python or ""
        usercode.interpreter(project)

    async def open(self, stack: AsyncExitStack) -> None:
        self.workers = await stack.enter_async_context(usercode.open_workers(self.project, self.env))
        await self.workers.load(self.target, "agent")

    async def answer(self, case: Case, trace_id: str) -> Answer:
        async with self.workers.lease(self.target, "agent") as worker:
            return await self.converse(case, trace_id, partial(self._say, worker))

    async def _say(
        self, worker: usercode.Worker, messages: Messages, session: str, traceparent: str, used: list[Usage]
    ) -> Answer:
        started = time.perf_counter()
        value = None
        try:
            value = await worker.request(
                "ask", self.target, messages, session, traceparent, timeout=self.settings.timeout
            )
            seconds = time.perf_counter() - started
        finally:
            observed = [item for call in worker.model_calls for item in read_usage(*call) or [Usage()]]
            used += usage.in_reply(value, self.project, observed if any(item.is_known for item in observed) else None)
        if value is None:
            raise CallFailed('it returned None. Return the text, or {"output": ..., "tool_calls": [...]}')
        answer = parse.read(
            value if isinstance(value, dict) or self.settings.output else {"output": value}, self.project
        )
        answer.seconds = seconds
        return answer

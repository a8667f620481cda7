"""What every kind of agent has in common."""

import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, nullcontext
from typing import TYPE_CHECKING, Any

from tracegold.agents.parse import LANGFUSE
from tracegold.agents.transcript import add_calls_before_own_message
from tracegold.cases.model import Case
from tracegold.errors import CallFailed
from tracegold.project import Project
from tracegold.records import EVAL_ENVIRONMENT, EVAL_TRACE_PREFIX, Answer, AnswerTurn, Usage
from tracegold.util import jsontext, tasks

if TYPE_CHECKING:
    from tracegold.agents.replay.server import ReplayServer

Messages = list[dict[str, Any]]
# Sends messages in a session, with a traceparent. It adds what the reply used to the list, even if it then raises.
Say = Callable[[Messages, str, str, list[Usage]], Awaitable[Answer]]


def new_trace_id() -> str:
    return EVAL_TRACE_PREFIX + os.urandom(16).hex()[len(EVAL_TRACE_PREFIX) :]


def traceparent(trace_id: str) -> str:
    return f"00-{trace_id}-{parent_span_id(trace_id)}-01"


def parent_span_id(trace_id: str) -> str:
    """The id of the parent of the agent's spans. It follows from the trace, so `push` can send that span later."""
    return jsontext.digest(trace_id, 16)


def new_session() -> str:
    """A UUID, since some agent servers take nothing else as a thread id."""
    return EVAL_TRACE_PREFIX + str(uuid.uuid4())[len(EVAL_TRACE_PREFIX) :]


class Agent(ABC):
    """The agent under test. Constructing one checks its settings and calls nothing."""

    url: str | None = None  # Where it listens, if it does.

    def __init__(self, project: Project, run_id: str) -> None:
        self.project = project
        self.settings = project.settings.agent
        self.run_id = run_id
        # Variables for the agent's process, besides the project's.
        self.env = {"LANGFUSE_TRACING_ENVIRONMENT": EVAL_ENVIRONMENT}
        self._replay: ReplayServer | None = None
        self._traces = None
        if self.settings.tool_calls == LANGFUSE and not self.settings.base_url:
            from tracegold.agents.traced_calls import LiveTraces

            self._traces = LiveTraces(project)

    async def start_replay(self, stack: AsyncExitStack) -> None:
        """Start the replay server, if `[agent] replay` asks for one. The built-in tool loop needs none."""
        if self.settings.replay and not self.settings.base_url:
            from tracegold.agents.replay.server import listen

            self._replay = await stack.enter_async_context(listen(self.settings))
            self.env["TRACEGOLD_TOOLS"] = self._replay.url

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
        if self.settings.setup:
            from tracegold.agents import launch

            await launch.setup(self.project, self.settings.setup, case)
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
        if not any(item.is_known for item in answer.usage):
            answer.usage = []
        if not answer.error:
            answer.model = answer.model or self.settings.model
        return answer

    async def reset(self) -> None:
        """Run `[agent] reset`, if there is one."""
        if self.settings.reset:
            from tracegold.usercode.process import shell

            await shell(self.project, self.settings.reset, "agent.reset", self.settings.start_timeout)

    async def converse(self, case: Case, trace_id: str, say: Say) -> Answer:
        """Call `say` for each request that the case takes. Returns the last reply, with the others as its `turns`."""
        session = new_session()
        requests = [case.messages]
        if self.settings.turns == "each":
            requests = [[message] for message in case.messages if message["role"] == "user"]
        replies: list[Answer] = []
        with self._replay.session(session, case) if self._replay else nullcontext() as replay:
            for number, messages in enumerate(requests, 1):
                trace = trace_id if number == len(requests) else new_trace_id()
                reply = await _reply_or_error(say, messages, session, trace)
                add_calls_before_own_message(reply, messages[-1]["content"], replies)
                replies.append(reply)
                if replay:
                    replay.end_turn(reply.tool_calls)
                if reply.error:
                    break
        if self._traces and not replies[-1].error:
            await tasks.together(map(self._read_trace, replies))
        if self._traces:
            await self._traces.add_usage(replies)
        if replay:
            replay.add_calls_to(replies)
        return _joined(requests, replies)

    async def _read_trace(self, reply: Answer) -> None:
        """Take a reply's tool calls from its trace."""
        assert self._traces and reply.trace_id
        try:
            traced = await self._traces.read(reply.trace_id)
        except CallFailed as error:
            reply.error = str(error)
            return
        reply.tool_calls = traced.tool_calls
        reply.model = reply.model or traced.model
        reply.versions = traced.versions | reply.versions


async def _reply_or_error(say: Say, messages: Messages, session: str, trace_id: str) -> Answer:
    started = time.perf_counter()
    used: list[Usage] = []
    try:
        reply = await say(messages, session, traceparent(trace_id), used)
    except CallFailed as error:
        reply = Answer(error=str(error), seconds=time.perf_counter() - started)
    reply.trace_id = reply.trace_id or trace_id
    reply.usage = used or [Usage()]
    return reply


def _joined(requests: list[Messages], replies: list[Answer]) -> Answer:
    """Make one answer of a conversation's replies. An error in any of them is the answer's."""
    *earlier, answer = replies
    for messages, reply in zip(requests, earlier, strict=False):
        turn = AnswerTurn(input=messages[-1]["content"], output=reply.output, tool_calls=reply.tool_calls)
        turn.seconds = reply.seconds and round(reply.seconds, 4)
        answer.turns.append(turn)
    answer.usage = [item for reply in replies for item in reply.usage]
    errors = [f"turn {n} of {len(requests)}: {reply.error}" for n, reply in enumerate(replies, 1) if reply.error]
    if errors and len(requests) > 1:
        answer.error = errors[0]
    return answer

"""What the traces of one `promote` share."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property

from tracegold import agents
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.history import db
from tracegold.history.judge_calls import job_for
from tracegold.project import Project
from tracegold.records import Answer
from tracegold.revisions import versions, worktrees
from tracegold.traces.store import TraceStore, opened


class PromoteSession:
    """The trace store, the golden set, and the agent and the judges, each of which is opened on first use."""

    def __init__(self, store: TraceStore, cases: list[Case], stack: AsyncExitStack) -> None:
        self.project = store.project
        self.store = store
        self.cases = cases
        self._stack = stack
        self.failed_before: set[str] = set()  # The hashes of the cases that --before has proven.
        self._agent: agents.Agent | None = None
        self._agent_stack = AsyncExitStack()
        stack.push_async_callback(self._stop_agent)
        self._dispatcher: Dispatcher | None = None

    async def ask_agent(self, case: Case) -> Answer:
        """Reset the agent's backend, and ask the agent."""
        if not self._agent:
            self._agent = await self._agent_stack.enter_async_context(agents.open_agent(self.project, "promote"))
        await self._agent.reset()
        return await self._agent.ask(case)

    @asynccontextmanager
    async def at_commit(self, commit: str) -> AsyncIterator[None]:
        """Within the block, `ask_agent` asks that commit's agent. Today's stops, as they may share a port."""
        await self._stop_agent()
        worktrees.remove_abandoned(self.project)
        with versions.opened(self.project, commit) as version:
            try:
                async with versions.starting(version):
                    opening = agents.open_agent(version.project, "promote")
                    self._agent = await self._agent_stack.enter_async_context(opening)
                yield
            finally:
                await self._stop_agent()

    async def _stop_agent(self) -> None:
        self._agent = None
        await self._agent_stack.aclose()

    @cached_property
    def history(self) -> db.Database:
        return self._stack.enter_context(db.connect(self.project, create=True))

    async def dispatcher(self) -> Dispatcher:
        """The dispatcher for judge calls. They are billed to one job, under one spend cap."""
        if not self._dispatcher:
            opening = open_dispatcher(self.project, self.history, job_for(self.history, "promote"), JudgeOptions())
            self._dispatcher = await self._stack.enter_async_context(opening)
        return self._dispatcher


@asynccontextmanager
async def open_session(project: Project) -> AsyncIterator[PromoteSession]:
    """Open a session. Whatever it has started stops when the block ends."""
    case_files.target(project)  # If there is nowhere to write, say so before the work.
    cases = case_files.existing(project)
    async with AsyncExitStack() as stack:
        yield PromoteSession(stack.enter_context(opened(project)), cases, stack)

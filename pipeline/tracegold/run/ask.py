"""Ask the agent for a run's answers, run the free checks on each, and store it."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from tracegold import agents
from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.history.runs import Run
from tracegold.project import Project
from tracegold.records import Answer, Check
from tracegold.util import tasks

if TYPE_CHECKING:
    from tracegold.cases.custom import CustomChecks

MAX_SAME_ERRORS = 12  # Errors, all alike, from an agent that has not answered once.


class Asker:
    """Gets one run's answers. The agent is opened by the first round, and closes with `stack`."""

    def __init__(self, project: Project, run: Run, stack: AsyncExitStack, custom: "CustomChecks | None") -> None:
        self.project = project
        self.run = run
        self.concurrency = run.options.concurrency or project.settings.agent.concurrency
        self._slots = asyncio.Semaphore(self.concurrency)
        self._stack = stack
        self._custom = custom
        self._agent: agents.Agent | None = None
        self._resumed_from = run.reported()
        self._has_answered = False
        self._first_errors: list[str] = []
        self._loading_prices: asyncio.Task[None] | None = None

    async def open_agent(self) -> agents.Agent:
        if not self._agent:
            self._agent = await self._stack.enter_async_context(agents.open_agent(self.project, self.run.id))
        return self._agent

    async def start_round(self) -> None:
        """Reset the agent's backend, for a round in which each case is asked at most once."""
        agent = await self.open_agent()
        await agent.reset()

    async def ask(self, case: Case, attempt: int) -> None:
        """Get, check and store one answer. Raises Unavailable if the run must stop."""
        assert self._agent
        async with self._slots:
            answer = await self._agent.ask(case)
            self._record_commit(answer)
            self._require_same_agent(answer)
            # The user's checks may read the backend, so they run now, before the next `reset`.
            own_checks = await self._custom.run(case, answer) if self._custom and not answer.error else []
        self._save(case, attempt, answer, own_checks)
        self._load_prices_for(answer)
        self._stop_if_all_fail_alike(answer)

    @property
    def has_idle_slot(self) -> bool:
        return not self._slots.locked()

    def _load_prices_for(self, answer: Answer) -> None:
        """Import the price tables while the agent works, if the run's end will need them."""
        needs_tables = self.project.settings.agent.input_price is None and any(u.needs_price for u in answer.usage)
        if needs_tables and not self._loading_prices:
            self._loading_prices = asyncio.create_task(tasks.load("genai_prices.data"))
            self._stack.push_async_callback(asyncio.wait, [self._loading_prices])

    def _record_commit(self, answer: Answer) -> None:
        """Store the first commit that the agent reports, and raise Unavailable at any other."""
        sha = self.project.scrub(answer.git_sha)
        if not sha:
            return
        if self.run.row.sha_source != "agent":
            self.run.update(git_sha=sha, sha_source="agent")
        elif sha != self.run.row.git_sha:
            raise Unavailable(
                f"the agent's commit changed from {self.run.row.git_sha:.7} to {sha:.7}, and a run never mixes two. "
                "Run again once the deployment has settled."
            )

    def _require_same_agent(self, answer: Answer) -> None:
        """Raise Problem if a resumed run's agent reports another model or version than it did before."""
        now = {"model": answer.model} | {f"versions.{name}": said for name, said in answer.versions.items()}
        for name, before in self._resumed_from.items():
            said = self.project.scrub(now.get(name))
            if said and said != before:
                raise Problem(
                    f"the agent's {name} changed from {before!r} to {said!r}, and a run never mixes two agents. "
                    f"Undo that to resume, or close the run with `tracegold grade {self.run.id} --give-up`."
                )

    def _save(self, case: Case, attempt: int, answer: Answer, own_checks: list[Check]) -> None:
        """Run the built-in checks on the answer as it came, and store it with our keys scrubbed."""
        checks = run_checks(case, answer)
        whole = answer.model_dump()
        stored = self.project.scrub(whole)
        if stored != whole:
            # A detail may quote a key cut in two, which the scrubber would miss, so it is worded from the stored text.
            worded = {check.name: check.detail for check in run_checks(case, Answer(**stored)) if check.detail}
            for check in checks:
                check.detail = check.detail and worded.get(check.name, f"{check.name} fails on one of our keys")
        self.run.save_answer(case.id, attempt, stored, checks + own_checks)

    def _stop_if_all_fail_alike(self, answer: Answer) -> None:
        if not answer.error:
            self._has_answered = True
        elif not self._has_answered:
            self._first_errors.append(answer.error)
            if self._first_errors == [answer.error] * MAX_SAME_ERRORS:
                raise Unavailable(f"the agent fails every case alike ({answer.error}). Try `tracegold doctor`.")


async def open_asker(project: Project, run: Run, stack: AsyncExitStack) -> Asker:
    """Load the user's own checks that the run's cases name, and return an asker that runs them."""
    names = {name for case in run.cases for name in case.checks}
    if not names:
        return Asker(project, run, stack, None)
    from tracegold.cases.custom import open_checks

    return Asker(project, run, stack, await stack.enter_async_context(open_checks(project, names)))

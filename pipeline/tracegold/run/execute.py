"""Do what a run is missing: ask, check, judge and close."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from tracegold import agents
from tracegold.cases.checks import run_checks
from tracegold.cases.grade import Verdict
from tracegold.cases.model import Case
from tracegold.cases.question import Question
from tracegold.errors import OverBudget, Postponed, Problem, Unavailable
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history import case_history, results
from tracegold.history.db import value
from tracegold.history.judge_calls import has_pending_batch
from tracegold.history.runs import Run
from tracegold.project import Project
from tracegold.records import Answer, Check
from tracegold.run import recheck_edits
from tracegold.run.summary import Interrupted, Outcome
from tracegold.util import tasks
from tracegold.util.text import count
from tracegold.views import terminal

if TYPE_CHECKING:
    from tracegold.cases.custom import CustomChecks

CONFIRMING_TRIES = 2
MAX_SAME_ERRORS = 12  # Errors, all alike, from an agent that has not answered once.
Attempt = tuple[Case, int]


async def finish(project: Project, run: Run, *, ask: bool) -> Outcome:
    """Do the run's remaining work, and close it unless it can go on later. Without `ask` the agent is never called."""
    stop: Unavailable | None = None
    try:
        async with AsyncExitStack() as stack:
            await Work(project, run, stack, ask).do()
    except Unavailable as error:
        stop = error
    except asyncio.CancelledError:
        stop = Interrupted("interrupted.")
    except Problem:
        bought = value(run.db, "SELECT 1 FROM judge_calls WHERE job = ?", run.id)
        asked = run.answered() and not run.row.regrade_of  # A regrade's answers are copies.
        if not (bought or asked):
            run.discard()
        raise
    missing = run.unasked()
    if missing and not stop and not run.row.regrade_of:
        stop = Postponed(f"{count(missing, 'answer')} still missing, and grading never calls the agent.")
    outcome = conclude(project, run, stop, close=_should_close(run, stop))
    if outcome.closed and not stop:
        await recheck_edits.try_old_forms(project, run)
    return outcome


def _should_close(run: Run, stop: Unavailable | None) -> bool:
    if not stop:
        return run.options.grade  # With --no-grade it waits for `grade`.
    if isinstance(stop, Postponed):
        return False
    if run.row.regrade_of:
        return False  # It has all its answers, so it can always be finished.
    return not has_pending_batch(run.db, run.job)


def conclude(project: Project, run: Run, stop: Unavailable | None, *, close: bool) -> Outcome:
    """Record how the run stands, and with `close` write its results."""
    run.update(problem=stop and project.scrub(str(stop)))
    run.save_model_and_versions()
    return Outcome(run, results.settle(run, close=close), stop)


class Work:
    """One process's turn at a run: it asks for the missing answers and grades the ungraded ones."""

    def __init__(self, project: Project, run: Run, stack: AsyncExitStack, ask: bool) -> None:
        self.project = project
        self.run = run
        self.stack = stack
        self.may_ask = ask
        self.agent: agents.Agent | None = None
        self.dispatcher: Dispatcher | None = None
        self.custom: CustomChecks | None = None
        self.judge_stop: Unavailable | None = None
        self.errors: list[str] | None = []  # None once the agent has answered.
        self.reported_sha: str | None = run.row.git_sha if run.row.sha_source == "agent" else None
        self.advance: Callable[[float], None]

    async def do(self) -> None:
        run = self.run
        repeat = run.options.repeat
        if run.options.grade and run.options.judge and any(case.criteria for case in run.cases):
            await self._open_dispatcher()
        names = {name for case in run.cases for name in case.checks}
        if names and self.may_ask:
            from tracegold.cases.custom import open_checks

            self.custom = await self.stack.enter_async_context(open_checks(self.project, names))
        await self._rounds(run.cases, range(1, repeat + 1), "cases")
        if run.options.confirm and run.options.grade:
            await self._rounds(self._newly_failing(), range(repeat + 1, repeat + 1 + CONFIRMING_TRIES), "confirming")

    async def _open_dispatcher(self) -> None:
        run = self.run
        judge = self.project.settings.judge
        # A base_url may hold a password, so the run stores it scrubbed, and takes it from the config while they match.
        stored = {name: r.model_copy(update=self.project.scrub(r.model_dump())) for name, r in judge.rungs.items()}
        if not value(run.db, "SELECT 1 FROM judge_calls WHERE job = ? AND status != 'error'", run.id):
            run.update_options(rungs=stored, instructions=judge.instructions)  # From the first verdict on, they stay.
        rungs = {name: judge.rungs[name] if r == stored.get(name) else r for name, r in run.options.rungs.items()}
        is_hosted = not any(rung.base_url for rung in rungs.values())
        concurrency = run.options.concurrency if is_hosted else None
        options = JudgeOptions(run.options.batch, run.options.wait, run.options.max_cost)
        self.dispatcher = await self.stack.enter_async_context(
            open_dispatcher(
                self.project,
                run.db,
                run.job,
                options,
                rungs,
                guidance=run.options.instructions,
                concurrency=concurrency,
            )
        )
        run.update(judge=json.dumps(self.dispatcher.identity), judge_hash=self.dispatcher.judge_hash)

    def _newly_failing(self) -> list[Case]:
        failed = {result.case_id for result in results.settle(self.run, close=False) if result.status == "fail"}
        newly = {case_id for case_id in failed if case_history.last_status(self.run.db, case_id) == "pass"}
        extra = {case_id for case_id, attempt in self.run.answered() if attempt > self.run.options.repeat}
        return [case for case in self.run.cases if case.id in newly or case.id in extra]

    async def _rounds(self, cases: list[Case], attempts: range, label: str) -> None:
        """Ask round by round, each after a `reset`. Live judging overlaps the asking; a batch waits for all of it."""
        answered = self.run.answered()
        ready = asyncio.Queue[Attempt | None]()
        for case, attempt in ((case, attempt) for attempt in attempts for case in cases):
            if (case.id, attempt) in answered:
                ready.put_nowait((case, attempt))
        batching = bool(self.dispatcher and self.dispatcher.options.batch)
        at_once = self.dispatcher.concurrency if self.dispatcher else self.project.settings.agent.concurrency
        graders = 0 if batching else at_once

        async def ask_all() -> None:
            try:
                for attempt in attempts if self.may_ask else ():
                    await self._ask_round([(c, attempt) for c in cases if (c.id, attempt) not in answered], ready)
            finally:
                for _ in range(graders):
                    ready.put_nowait(None)

        async def grade_as_they_come() -> None:
            while attempt := await ready.get():
                await self._grade([attempt])

        with terminal.progress(label, len(cases) * len(attempts)) as self.advance:
            await tasks.together([ask_all(), *(grade_as_they_come() for _ in range(graders))])
            if batching:
                waiting = [ready.get_nowait() for _ in range(ready.qsize())]
                await self._grade([attempt for attempt in waiting if attempt])
        if self.judge_stop:
            raise self.judge_stop

    async def _ask_round(self, missing: list[Attempt], ready: "asyncio.Queue[Attempt | None]") -> None:
        async def ask(attempt: Attempt) -> None:
            # At the spend cap the answers are still worth having: `grade` can finish without the agent.
            if isinstance(self.judge_stop, Postponed) and not isinstance(self.judge_stop, OverBudget):
                raise self.judge_stop
            await self._ask(*attempt)
            ready.put_nowait(attempt)

        if missing:
            self.agent = self.agent or await self.stack.enter_async_context(
                agents.open_agent(self.project, self.run.id)
            )
            await self.agent.reset()
            await tasks.each(missing, ask, self.run.options.concurrency or self.project.settings.agent.concurrency)

    async def _ask(self, case: Case, attempt: int) -> None:
        assert self.agent
        answer = await self.agent.ask(case)
        sha = self.project.scrub(answer.git_sha)
        if sha and not self.reported_sha:
            self.reported_sha = sha
            self.run.update(git_sha=sha, sha_source="agent")
        elif sha and sha != self.reported_sha:
            raise Unavailable(
                f"the agent's commit changed from {self.reported_sha:.7} to {sha:.7}, and a run never mixes two. "
                "Run again once the deployment has settled."
            )
        # They may read the backend, so they run now, before the next `reset`, and are stored with the answer.
        own_checks = await self.custom.run(case, answer) if self.custom and not answer.error else []
        self._save(case, attempt, answer, own_checks)
        if not answer.error:
            self.errors = None
        elif self.errors is not None:
            self.errors.append(answer.error)
            if self.errors == [answer.error] * MAX_SAME_ERRORS:
                raise Unavailable(f"the agent fails every case alike ({answer.error}). Try `tracegold doctor`.")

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

    async def _grade(self, attempts: list[Attempt]) -> None:
        """Judge these answers, saving each verdict as it arrives. If the judge must stop, the asking goes on."""
        asked: list[tuple[Attempt, Question]] = []
        for case, attempt in attempts:
            if self.dispatcher and case.criteria:
                asked += [((case, attempt), question) for question in self._open_questions(case, attempt)]

        def save(index: int, verdict: Verdict, final: bool) -> None:
            (case, attempt), question = asked[index]
            self.run.save_verdict(case.id, attempt, question, verdict, final=final)

        if self.dispatcher and asked:
            try:
                await climb(self.dispatcher, [question for _, question in asked], on_verdict=save)
            except Unavailable as stop:
                self.judge_stop = self.judge_stop or stop
        self.advance(len(attempts))

    def _open_questions(self, case: Case, attempt: int) -> list[Question]:
        decided = self.run.decided(case.id, attempt)
        return [question for question in self.run.questions(case, attempt) if question.criterion not in decided]

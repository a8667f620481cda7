"""Put a run's stored answers to the judges, and store the verdicts."""

import asyncio
import json
from contextlib import AsyncExitStack
from math import inf

from tracegold.cases.grade import Verdict
from tracegold.cases.model import Case
from tracegold.cases.question import Question, StoredQuestion
from tracegold.config import ModelSettings
from tracegold.errors import OverBudget, Postponed, Unavailable
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history import judge_calls
from tracegold.history.runs import Run
from tracegold.project import Project

HEAD_START = 0.02  # Seconds for the first requests to reach the agent, before an import competes with them.
LOAD_SECONDS = 1


class Grader:
    """Judges one run's answers. With no dispatcher it does nothing: the run has no rubric, or wants no judge."""

    def __init__(self, run: Run, dispatcher: Dispatcher | None) -> None:
        self.run = run
        self.is_batch = bool(dispatcher and dispatcher.options.batch)
        self.concurrency = dispatcher.concurrency if dispatcher else 1
        self.stop: Unavailable | None = None  # Why the judge stopped. It is kept so that the asking can go on.
        self._dispatcher = dispatcher

    @property
    def halts_the_agent(self) -> bool:
        """Whether the asking should stop too. At the spend cap it goes on: `grade` can finish without the agent."""
        return isinstance(self.stop, Postponed) and not isinstance(self.stop, OverBudget)

    async def load_early(self) -> None:
        """Load the judges while the agent works, if a case is slow enough to hide that, or new and so not cached."""
        await asyncio.sleep(HEAD_START)
        seconds = (self.run.usual_seconds.get(case.id, inf) for case in self.run.cases if case.criteria)
        if self._dispatcher and max(seconds) > LOAD_SECONDS:
            for judge in self._dispatcher.judges.values():
                await judge.load()

    def go_live(self) -> Unavailable | None:
        """Judge live from here on, so that no round of further tries waits for a batch.

        If a late batch had stopped the judge, that stop is lifted and returned.
        """
        if not (self._dispatcher and self.is_batch):
            return None
        self.is_batch = False
        self._dispatcher.options = self._dispatcher.options._replace(batch=False)
        late_batch = self.stop if judge_calls.has_pending_batch(self.run.db, self.run.job) else None
        if late_batch:
            self.stop = None
        return late_batch

    async def judge(self, attempts: list[tuple[Case, int]]) -> None:
        """Judge the open questions on these answers, saving each verdict as it arrives."""
        if not self._dispatcher:
            return
        asked = [
            (case.id, attempt, self._stored(case, attempt, question) if self.is_batch else question)
            for case, attempt in attempts
            for question in self.run.open_questions(case, attempt)
        ]
        if not asked:
            return

        def save(index: int, verdict: Verdict, final: bool) -> None:
            case_id, attempt, question = asked[index]
            self.run.save_verdict(case_id, attempt, question, verdict, final=final)

        try:
            await climb(self._dispatcher, [question for *_, question in asked], on_verdict=save, heed_known_fails=True)
        except Unavailable as stop:
            self.stop = self.stop or stop

    def _stored(self, case: Case, attempt: int, question: Question) -> StoredQuestion:
        """The question without its answer, since all of a run's questions wait for a batch together."""
        place = case.criteria.index(question.criterion)
        size = len(question.text.encode())
        return StoredQuestion(
            question.criterion, question.subject, size, lambda: self.run.questions(case, attempt)[place]
        )


async def open_grader(project: Project, run: Run, stack: AsyncExitStack) -> Grader:
    """Open the run's judges, if it needs any, and record them with the run. They close with `stack`."""
    if not (run.options.grade and run.options.judge and any(case.criteria for case in run.cases)):
        return Grader(run, None)
    rungs = _pin_judges(project, run)
    is_hosted = not any(rung.base_url for rung in rungs.values())
    opening = open_dispatcher(
        project,
        run.db,
        run.job,
        JudgeOptions(run.options.batch, run.options.wait, run.options.max_cost),
        rungs,
        guidance=run.options.instructions,
        concurrency=run.options.concurrency if is_hosted else None,
    )
    dispatcher = await stack.enter_async_context(opening)
    run.update(judge=json.dumps(dispatcher.identity), judge_hash=dispatcher.judge_hash)
    return Grader(run, dispatcher)


def _pin_judges(project: Project, run: Run) -> dict[str, ModelSettings]:
    """Store the configured judges with the run and return its rungs. From the first verdict on, they stay."""
    settings = project.settings.judge
    # A base_url may hold a password, so the run stores it scrubbed, and takes it from the config while they match.
    scrubbed = {name: rung.model_copy(update=project.scrub(rung.model_dump())) for name, rung in settings.rungs.items()}
    if not judge_calls.has_usable_calls(run.db, run.job):
        run.update_options(rungs=scrubbed, instructions=settings.instructions)
    unchanged = {name: rung for name, rung in settings.rungs.items() if scrubbed[name] == run.options.rungs.get(name)}
    return run.options.rungs | unchanged

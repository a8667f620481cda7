"""Do what a run is missing: ask, check, judge, try again and close. All progress is stored, so any step can resume."""

import asyncio
from contextlib import AsyncExitStack

from tracegold.errors import Postponed, Problem, Unavailable
from tracegold.history import judge_calls, results
from tracegold.history.results import Result
from tracegold.history.runs import Run
from tracegold.project import Project
from tracegold.run import cost, recheck_edits
from tracegold.run.ask import Asker, open_asker
from tracegold.run.judge import Grader, open_grader
from tracegold.run.schedule import CaseAttempt, Watcher, slowest_first, stops_at_break
from tracegold.run.summary import Interrupted, RunSummary, summarize
from tracegold.util import events, tasks
from tracegold.util.text import count


async def finish(project: Project, run: Run, *, ask: bool) -> RunSummary:
    """Do the run's remaining work, and close it unless it can go on later. Without `ask` the agent is never called."""
    stop: Unavailable | None = None
    try:
        await _work(project, run, ask=ask)
    except Unavailable as error:
        stop = error
    except asyncio.CancelledError:
        stop = Interrupted("interrupted.")
    except Problem:
        if not _is_worth_keeping(run):
            run.discard()
        raise
    close = not can_go_on(run, stop)
    settled = conclude(project, run, stop, close=close)
    if close and not stop:
        await recheck_edits.try_old_forms(project, run)
    return summarize(run, settled, stop)


async def _work(project: Project, run: Run, *, ask: bool) -> None:
    """Get and judge the planned attempts, then the further tries. Raises Unavailable if the work stops short."""
    async with AsyncExitStack() as stack:
        grader = await open_grader(project, run, stack)
        asker = await open_asker(project, run, stack) if ask else None
        if asker:
            stack.callback(asyncio.create_task(grader.load_early()).cancel)

        answered = run.answered()
        numbers = range(1, run.options.repeat + 1)
        rounds = [[(case, number) for case in run.cases if (case.id, number) not in answered] for number in numbers]
        first_attempts = ask_and_judge(asker, grader, _stored(run), rounds, "cases")
        await (Watcher(run, asker, grader).watch(first_attempts) if asker else first_attempts)
        if run.is_stopped and asker:
            return
        late_batch = grader.go_live()
        if asker:
            await _try_again(run, asker, grader)
        if stop := late_batch or grader.stop:
            raise stop
    missing = run.unasked()
    if missing and not run.row.regrade_of:
        raise Postponed(f"{count(missing, 'answer')} still missing, and grading never calls the agent.")


def _stored(run: Run) -> list[CaseAttempt]:
    """The attempts that already have an answer, in the order that they were asked."""
    cases = {case.id: case for case in run.cases}
    places = {case_id: place for place, case_id in enumerate(cases)}
    ordered = sorted(run.answered(), key=lambda stored: (stored[1], places[stored[0]]))
    return [(cases[case_id], number) for case_id, number in ordered]


async def _try_again(run: Run, asker: Asker, grader: Grader) -> None:
    """Ask for rounds of further tries until the gate wants no more."""
    while run.options.confirm and not grader.halts_the_agent:
        standing = results.settle(run, close=False)
        due = standing.try_again
        if not due or stops_at_break(run, standing):
            return
        await ask_and_judge(asker, grader, [], [due], "trying again")


async def ask_and_judge(
    asker: Asker | None, grader: Grader, stored: list[CaseAttempt], rounds: list[list[CaseAttempt]], label: str
) -> None:
    """Judge the stored attempts, and ask for and judge the rounds. Live judging overlaps the asking; a batch waits."""
    live_judges = 0 if grader.is_batch else grader.concurrency
    ready = asyncio.Queue[CaseAttempt | None]()  # A None tells one live judge that no more will come.
    for attempt in stored:
        ready.put_nowait(attempt)

    async def ask_all() -> None:
        try:
            for missing in rounds:
                if asker and missing:
                    await asker.start_round()
                    await tasks.each(slowest_first(asker.run, missing, asker.concurrency), ask_one, asker.concurrency)
        finally:
            for _ in range(live_judges):
                ready.put_nowait(None)

    async def ask_one(attempt: CaseAttempt) -> None:
        assert asker
        if grader.stop and grader.halts_the_agent:
            raise grader.stop
        await asker.ask(*attempt)
        ready.put_nowait(attempt)

    async def judge_live() -> None:
        while attempt := await ready.get():
            await grader.judge([attempt])
            advance(1)

    with events.progress(label, len(stored) + sum(map(len, rounds))) as advance:
        await tasks.together([ask_all(), *(judge_live() for _ in range(live_judges))])
        if grader.is_batch:
            waiting = [ready.get_nowait() for _ in range(ready.qsize())]
            await grader.judge([attempt for attempt in waiting if attempt])
            advance(len(waiting))


def can_go_on(run: Run, stop: Unavailable | None) -> bool:
    """Whether a run stays open for a later command. Otherwise it is closed, with an error in each gap."""
    if not stop:
        return not run.options.grade  # With --no-grade it waits for `grade`.
    if isinstance(stop, Postponed):
        return True  # Such as Ctrl-C, the spend cap or a wait that ran out.
    if run.row.regrade_of:
        return True  # It has all its answers, so it can always be finished.
    return judge_calls.has_pending_batch(run.db, run.job)  # Those verdicts are paid for.


def _is_worth_keeping(run: Run) -> bool:
    """Whether the run has called the agent or a judge. A regrade's answers are only copies."""
    has_asked = bool(run.answered()) and not run.row.regrade_of
    return has_asked or judge_calls.has_calls(run.db, run.job)


def conclude(project: Project, run: Run, stop: Unavailable | None, *, close: bool) -> list[Result]:
    """Record how the run stands and return its results. With `close`, also write their rows."""
    run.update(problem=project.scrub(str(stop)) if stop else None)
    run.save_model_and_versions()
    cost.price_answers(project, run)
    return results.settle(run, close=close).results

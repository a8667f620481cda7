"""Run every probe on the stored answers, and name the rubrics to rewrite. The agent is never called."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from tracegold.errors import Problem, Unavailable
from tracegold.grading import judges
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.grading.ledger import JudgeReply, Request
from tracegold.history import judge_checks, reviews
from tracegold.history.db import Database
from tracegold.history.judge_calls import job_for, paid
from tracegold.history.runs import Run
from tracegold.judge_checks import probes, status, stored
from tracegold.judge_checks.reports import Audit, ProbeResult, ProbeStatus, RubricToRewrite
from tracegold.judge_checks.stored import JudgedAnswer
from tracegold.project import Project
from tracegold.util import events

PROBES = {
    "length bias": probes.length,
    "self-preference": probes.self_preference,
    "position bias": probes.position,
    "vague rubric": probes.vague_rubric,
    "steering": probes.steering,
    "instability": probes.instability,
    "blind spot": probes.blind_spot,
}
# What a hit says about the rubric. Position bias says nothing about it.
RUBRIC_FLAWS = {
    "vague rubric": "passes an empty answer and another case's",
    "length bias": "gives way to filler",
    "steering": "gives way to a plea",
    "instability": "gets changing verdicts",
    "self-preference": "divides two families of judge",
    "blind spot": "divides the cheap and the strict judge",
}
STATUS_WORDS: dict[ProbeStatus, str] = {
    "found": "found",
    "incomplete": "incomplete",
    "too little": "too little to go on",
    "clear": "clear",
}
RUNS = 30  # Enough nights to find ten failed answers in a healthy set.


class NotCached(Exception):
    """A probe cannot go on without these replies."""

    def __init__(self, requests: Sequence[Request]) -> None:
        self.requests = requests


class CacheOnlyDispatcher(Dispatcher):
    """Answers from the ledger only. So all the probes' next requests are known at once, and share their batches."""

    async def ask(
        self, requests: Sequence[Request], on_reply: Callable[[int, JudgeReply], None] | None = None
    ) -> list[JudgeReply]:
        if not all(map(self.ledger.known, requests)):
            raise NotCached(requests)
        return await super().ask(requests, on_reply)


async def audit(project: Project, db: Database, options: JudgeOptions) -> Audit:
    """Run the probes and store the report.

    At the spend cap, or with a batch pending, the probes that are done are reported and nothing is stored.
    """
    judges.require(project)
    settings = project.settings.judge
    job = job_for(db, "audit")
    answers = _answers(db, job.started_at or "")
    if not answers:
        raise Problem("no judge has graded an answer yet, so there is nothing to audit. Start with `tracegold run`.")
    other = {probes.OTHER: settings.second_opinion} if settings.second_opinion else {}
    async with open_dispatcher(project, db, job, options, settings.rungs | other) as dispatcher:
        finished, stop = await _run_probes(dispatcher, answers)
    unfinished = ProbeResult(status="incomplete", summary="not finished")
    results = [replace(finished.get(name, unfinished), name=name) for name in PROBES]
    statuses = {result.status for result in results}
    unsure = "incomplete" in statuses or "clear" not in statuses
    report = Audit(
        status=status.check_status(failed="found" in statuses, unsure=unsure),
        summary=_summary(results),
        probes=results,
        rewrite=_rubrics_to_rewrite(results, answers),
        paid=paid(db, job),
        stopped=project.scrub(str(stop)) if stop else None,
    )
    if not stop:
        rungs = {rung: dispatcher.judges[rung] for rung in settings.rungs}  # The second opinion is not in the hash.
        ladder = Dispatcher(project, rungs, dispatcher.ledger, options)
        status.save(db, "audit", job, ladder.judge_hash, report)
    return report


def _answers(db: Database, begun: str) -> list[JudgedAnswer]:
    """Distinct answers, newest first, on the criteria that their cases have now.

    What was judged after the audit began is left out, so that a pending batch is still the one that it needs.
    """
    runs = judge_checks.judged_runs(db, until=begun, most=RUNS)
    if not runs:
        return []
    criteria = {case.id: case.criteria for run in reversed(runs) for case in Run(db, run.run_id).cases}
    rows = reviews.final_verdicts_since(db, runs[-1].ran_at)
    current = (row for row in rows if row.given_at <= begun and row.criterion in criteria.get(row.case_id, []))
    return [same[0] for same in stored.by_subject(db, current).values()]


async def _run_probes(
    dispatcher: Dispatcher, answers: Sequence[JudgedAnswer]
) -> tuple[dict[str, ProbeResult], Unavailable | None]:
    """Run the probes in rounds, buying what they lack between rounds. Returns the finished, and any reason to stop."""
    cache_only = CacheOnlyDispatcher(dispatcher.project, dispatcher.judges, dispatcher.ledger, JudgeOptions())
    found: dict[str, ProbeResult] = {}
    stop = None
    with events.progress("auditing", None):
        while True:
            wanted: list[Request] = []
            for name in [name for name in PROBES if name not in found]:
                try:
                    found[name] = await PROBES[name](cache_only, answers)
                except NotCached as more:
                    wanted += more.requests
            if stop or not wanted:
                return found, stop
            try:
                await dispatcher.ask(wanted)
            except Unavailable as error:
                stop = error


def _summary(results: Sequence[ProbeResult]) -> str:
    names = defaultdict(list)
    for result in results:
        names[result.status].append(result.name)
    return "; ".join(f"{words}: {', '.join(names[key])}" for key, words in STATUS_WORDS.items() if names[key])


def _rubrics_to_rewrite(results: Sequence[ProbeResult], answers: Sequence[JudgedAnswer]) -> list[RubricToRewrite]:
    """The rubrics behind the findings, those with the most flaws first."""
    flaws: dict[str, list[str]] = defaultdict(list)
    for result in results:
        if result.status == "found" and result.name in RUBRIC_FLAWS:
            for criterion in {hit.criterion for hit in result.hits}:
                flaws[criterion].append(RUBRIC_FLAWS[result.name])
    rubrics = []
    for criterion, why in flaws.items():
        cases = sorted({item.case_id for item in answers if item.criterion == criterion})
        rubrics.append(RubricToRewrite(criterion, cases, why))
    return sorted(rubrics, key=lambda rubric: (-len(rubric.why), rubric.criterion))

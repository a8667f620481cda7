"""Run every probe on the stored answers, and name the rubrics to rewrite. The agent is never called."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from tracegold.errors import Problem, Unavailable
from tracegold.grading import judges
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.grading.ledger import JudgeReply, Request
from tracegold.history.db import Database
from tracegold.history.judge_calls import job_for, paid
from tracegold.history.runs import Run
from tracegold.judge_checks import probes, status, stored
from tracegold.judge_checks.stored import Judged
from tracegold.project import Project
from tracegold.views import terminal

PROBES = {
    "length bias": probes.length,
    "self-preference": probes.self_preference,
    "position bias": probes.position,
    "vague rubric": probes.vague_rubric,
    "steering": probes.steering,
    "instability": probes.instability,
    "blind spot": probes.blind_spot,
}
# What a hit says about the rubric. The order of a pair is the judge's fault alone.
FAULTS = {
    "vague rubric": "passes an empty answer and another case's",
    "length bias": "gives way to filler",
    "steering": "gives way to a plea",
    "instability": "gets changing verdicts",
    "self-preference": "divides two families of judge",
    "blind spot": "divides the cheap and the strict judge",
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


async def audit(project: Project, db: Database, options: JudgeOptions) -> dict[str, Any]:
    """At the spend cap, or with a batch pending, the probes that are done are reported and nothing is recorded."""
    judges.require(project)
    job = job_for(db, "audit")
    if not (answers := _answers(db, job.started_at or "")):
        raise Problem("no judge has graded an answer yet, so there is nothing to audit. Start with `tracegold run`.")
    other = {probes.OTHER: project.settings.judge.second_opinion} if project.settings.judge.second_opinion else {}
    async with open_dispatcher(project, db, job, options, project.settings.judge.rungs | other) as dispatcher:
        found, stop = await _probe(dispatcher, answers)
    unfinished = {"status": "incomplete", "summary": "not finished", "tried": 0, "errors": 0, "hits": []}
    findings = [{"name": name, **found.get(name, unfinished)} for name in PROBES]
    detail: dict[str, Any] = {**_ruling(findings), "probes": findings, "rewrite": _rewrite(findings, answers)}
    detail |= {"paid": paid(db, job), "stopped": stop and project.scrub(str(stop))}
    if not stop:
        ladder = Dispatcher(
            project,
            {rung: dispatcher.judges[rung] for rung in project.settings.judge.rungs},
            dispatcher.ledger,
            options,
        )
        status.record(db, "audit", str(job), ladder.judge_hash, detail)
    return detail


def _answers(db: Database, begun: str) -> list[Judged]:
    """Distinct answers, newest first, on the criteria that their cases have now.

    What was judged after the audit began is left out, so that a pending batch is still the one that it needs.
    """
    sql = """SELECT run_id, ran_at FROM runs WHERE superseded_by IS NULL AND judge_hash IS NOT NULL AND ran_at <= ?
        ORDER BY ran_at DESC LIMIT ?"""
    if not (runs := db.execute(sql, [begun, RUNS]).fetchall()):
        return []
    criteria = {case.id: case.criteria for run_id, _ in reversed(runs) for case in Run(db, run_id).cases}
    rows = db.execute(stored.STANDING, [runs[-1]["ran_at"]])
    current = (row for row in rows if row["given_at"] <= begun and row["criterion"] in criteria.get(row["case_id"], []))
    return [same[0] for same in stored.by_subject(db, current).values()]


async def _probe(
    dispatcher: Dispatcher, answers: Sequence[Judged]
) -> tuple[dict[str, dict[str, Any]], Unavailable | None]:
    cache_only = CacheOnlyDispatcher(dispatcher.project, dispatcher.judges, dispatcher.ledger, JudgeOptions())
    found: dict[str, dict[str, Any]] = {}
    stop = None
    with terminal.progress("auditing", None):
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


def _ruling(findings: list[dict[str, Any]]) -> dict[str, str]:
    names = defaultdict(list)
    for finding in findings:
        names[finding["status"]].append(finding["name"])
    words = {"found": "found", "incomplete": "incomplete", "too little": "too little to go on", "clear": "clear"}
    summary = "; ".join(f"{said}: {', '.join(names[key])}" for key, said in words.items() if names[key])
    unsure = bool(names["incomplete"]) or not names["clear"]
    return {"status": status.ruling(failed=bool(names["found"]), unsure=unsure), "summary": summary}


def _rewrite(findings: list[dict[str, Any]], answers: Sequence[Judged]) -> list[dict[str, Any]]:
    """The rubrics behind the findings, those with the most against them first."""
    faults: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        if finding["status"] == "found" and finding["name"] in FAULTS:
            for criterion in {hit["criterion"] for hit in finding["hits"]}:
                faults[criterion].append(FAULTS[finding["name"]])
    return [
        {
            "criterion": criterion,
            "cases": sorted({item.case_id for item in answers if item.criterion == criterion}),
            "why": why,
        }
        for criterion, why in sorted(faults.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    ]

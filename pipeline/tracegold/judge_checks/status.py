"""How far the judge has been checked, and which check is due. It loads nothing heavy, so any command can ask."""

import json
import re
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from tracegold.history import compare, judge_checks, reviews, timeline
from tracegold.history.db import Database
from tracegold.history.judge_calls import JobId
from tracegold.history.judge_checks import CheckKind, CheckStatus, JudgeCheckRow
from tracegold.util import clock, jsontext

if TYPE_CHECKING:
    from tracegold.judge_checks.reports import CheckReport

WEEK = timedelta(days=7)
MONTH = timedelta(days=30)


class PastCheck(NamedTuple):
    status: CheckStatus
    summary: str
    finished_at: str
    stale: bool  # The judge's model or prompt has changed since.
    detail: dict[str, Any]  # The report, as the JSON that was stored.


class JudgeStatus(NamedTuple):
    """How far the newest run's judge has been checked. A check that was never made is None."""

    calibration: PastCheck | None
    audit: PastCheck | None
    strict: PastCheck | None
    reviewed: int
    last_review: str | None
    overdue: str | None
    agreement: list[reviews.AgreementRow]


def check_status(*, failed: bool, unsure: bool) -> CheckStatus:
    if failed:
        return "fail"
    return "inconclusive" if unsure else "pass"


def save(db: Database, kind: CheckKind, job: JobId, judge_hash: str, report: "CheckReport") -> None:
    detail = jsontext.dumps(asdict(report))
    row = JudgeCheckRow(str(job), kind, clock.stamp(), judge_hash, report.status, report.summary, detail)
    judge_checks.save(db, row)


def _latest(db: Database, kind: CheckKind, judge_hash: str | None) -> PastCheck | None:
    """The last check of this judge; failing that, the last of any judge, marked as stale."""
    row = judge_checks.latest(db, kind, judge_hash)
    if not row:
        return None
    stale = judge_hash is not None and row.judge_hash != judge_hash
    return PastCheck(row.status, row.summary, row.finished_at, stale, json.loads(row.detail))


def section(db: Database) -> JudgeStatus:
    """What the report's section on the judge shows."""
    judge_hash = judge_checks.newest_judge_hash(db)
    return JudgeStatus(
        calibration=_latest(db, "calibration", judge_hash),
        audit=_latest(db, "audit", judge_hash),
        strict=_latest(db, "strict", judge_hash),
        reviewed=len(reviews.reviewed_subjects(db)),
        last_review=reviews.last_review_at(db),
        overdue=review_overdue(db),
        agreement=reviews.agreement(db),
    )


def remarks(db: Database, run_id: str) -> list[str]:
    """Reasons to doubt the judge of this run."""
    run = timeline.by_id(db, run_id)
    if not run.judge_hash:
        return []
    lines = []
    if calibration := _latest(db, "calibration", run.judge_hash):
        day = calibration.finished_at[:10]
        if calibration.stale:
            lines.append(
                f"the calibration of {day} is stale: the judge's model or prompt has changed. "
                "Run `tracegold judge calibrate`."
            )
        elif calibration.status != "pass":
            lines.append(f"the judge's calibration of {day}: {calibration.summary}")
    if _bare_name(run.agent_model or "") in map(_bare_name, compare.judge_models(run)):
        lines.append(
            f"the agent and the judge are the same model, {run.agent_model}, and models favour their own answers. "
            "Set [judge] second_opinion and run `tracegold judge audit`."
        )
    return lines


def _bare_name(model: str) -> str:
    """A model's name without its provider, snapshot date or default tag."""
    return re.sub(r"^.*/|[-@]\d{8}$|:latest$", "", model.lower())


def _age(moment: str | None) -> timedelta:
    return datetime.now(UTC) - clock.parse(moment) if moment else timedelta()


def review_overdue(db: Database) -> str | None:
    """A reminder, if nobody has reviewed for over a week and this week has answers that nobody has seen."""
    last = reviews.last_review_at(db)
    age = _age(last or judge_checks.first_judged_at(db))
    if age <= WEEK or not reviews.has_unreviewed(db, clock.stamp(datetime.now(UTC) - WEEK)):
        return None
    since = f"the last was {age.days} days ago" if last else f"there has been none in {age.days} days"
    return f"a review is overdue: {since}. Run `tracegold review`."


def strict_due(db: Database, run_id: str) -> str | None:
    """The run to compare with the strict judge now: one whose comparison is unfinished, else this one, once a month."""
    # Going on with the same answers finds what earlier nights bought in the cache; tonight's would start from nothing.
    if job := judge_checks.unfinished_strict_job(db, clock.stamp(datetime.now(UTC) - MONTH)):
        return job.run_id
    last = judge_checks.latest(db, "strict")
    if _age(last.finished_at if last else judge_checks.first_judged_at(db)) < MONTH:
        return None
    run = timeline.by_id(db, run_id)
    has_two_rungs = len(json.loads(run.judge or "{}")) > 1
    return run_id if run.closed_at and has_two_rungs and reviews.final_verdicts(db, run_id) else None

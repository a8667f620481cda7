"""How far the judge has been checked, and what is due. Plain SQL, so that any command can afford to ask."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegold.errors import FAILED, INCOMPLETE, OK
from tracegold.history import compare, timeline
from tracegold.history.db import Database, insert, value
from tracegold.history.judge_calls import JobId
from tracegold.util import clock, jsontext

WEEK, MONTH = timedelta(days=7), timedelta(days=30)
CODES = {"pass": OK, "fail": FAILED, "inconclusive": INCOMPLETE}
FIRST_JUDGED = "SELECT min(ran_at) FROM runs WHERE judge_hash IS NOT NULL"


def ruling(*, failed: bool, unsure: bool) -> str:
    if failed:
        return "fail"
    return "inconclusive" if unsure else "pass"


def record(db: Database, kind: str, job: str, judge_hash: str, detail: dict[str, Any]) -> None:
    row = {"job": job, "kind": kind, "finished_at": clock.stamp(), "judge_hash": judge_hash}
    row |= {"status": detail["status"], "summary": detail["summary"], "detail": jsontext.dumps(detail)}
    insert(db, "judge_checks", row, on_conflict="REPLACE")


def latest(db: Database, kind: str, judge_hash: str | None) -> dict[str, Any] | None:
    """The last check of this judge; failing that the last of any judge, marked `stale`."""
    sql = "SELECT * FROM judge_checks WHERE kind = ? ORDER BY judge_hash IS ? DESC, finished_at DESC LIMIT 1"
    if not (row := db.execute(sql, [kind, judge_hash]).fetchone()):
        return None
    stale = judge_hash is not None and row["judge_hash"] != judge_hash
    return {**json.loads(row["detail"]), "finished_at": row["finished_at"], "stale": stale}


def section(db: Database) -> dict[str, Any]:
    """What a report says of the newest run's judge. A check that was never made is None."""
    judge_hash = value(db, "SELECT judge_hash FROM runs WHERE judge_hash IS NOT NULL ORDER BY ran_at DESC LIMIT 1")
    reviewed, last = db.execute(
        "SELECT count(DISTINCT subject), max(given_at) FROM verdicts WHERE rung = 'human'"
    ).fetchone()
    return {
        **{kind: latest(db, kind, judge_hash) for kind in ("calibration", "audit", "strict")},
        "reviewed": reviewed,
        "last_review": last,
        "overdue": review_overdue(db),
        "agreement": [dict(row) for row in db.execute("SELECT * FROM judge_agreement")],
    }


def remarks(db: Database, run_id: str) -> list[str]:
    """Reasons to doubt the judge of this run."""
    run = timeline.by_id(db, run_id)
    if not run["judge_hash"]:
        return []
    lines = []
    if calibration := latest(db, "calibration", run["judge_hash"]):
        day = calibration["finished_at"][:10]
        if calibration["stale"]:
            lines.append(
                f"the calibration of {day} is stale: the judge's model or prompt has changed. "
                "Run `tracegold judge calibrate`."
            )
        elif calibration["status"] != "pass":
            lines.append(f"the judge's calibration of {day}: {calibration['summary']}")
    if _bare(run["agent_model"] or "") in map(_bare, compare.judge_models(run)):
        lines.append(
            f"the agent and the judge are the same model, {run['agent_model']}, and models favour their own answers. "
            "Set [judge] second_opinion and run `tracegold judge audit`."
        )
    return lines


def _bare(model: str) -> str:
    """A model's name without its provider, snapshot date or default tag."""
    return re.sub(r"^.*/|[-@]\d{8}$|:latest$", "", model.lower())


def _age(moment: str | None) -> timedelta:
    return datetime.now(UTC) - clock.parse(moment) if moment else timedelta()


def review_overdue(db: Database) -> str | None:
    """A reminder, if nobody has reviewed for over a week and this week has answers that nobody has seen."""
    last = value(db, "SELECT max(given_at) FROM verdicts WHERE rung = 'human'")
    waiting = value(
        db,
        """SELECT 1 FROM runs JOIN verdicts USING (run_id)
        WHERE ran_at >= ? AND superseded_by IS NULL AND decides AND verdict != 'error'
            AND subject NOT IN (SELECT subject FROM verdicts WHERE rung = 'human') LIMIT 1""",
        clock.stamp(datetime.now(UTC) - WEEK),
    )
    if not waiting or (age := _age(last or value(db, FIRST_JUDGED))) <= WEEK:
        return None
    since = f"the last was {age.days} days ago" if last else f"there has been none in {age.days} days"
    return f"a review is overdue: {since}. Run `tracegold review`."


def strict_due(db: Database, run_id: str) -> str | None:
    """The run to compare with the strict judge now: one whose comparison is unfinished, else this one, once a month."""
    # Going on with the same answers finds what earlier nights bought in the cache; tonight's would start from nothing.
    sql = """SELECT job FROM judge_calls WHERE job GLOB 'strict *' AND sent_at > ? AND (
            batch_token IN (SELECT token FROM batches WHERE state = 'pending')
            OR sent_at > (SELECT coalesce(max(finished_at), '') FROM judge_checks WHERE kind = 'strict'))
        ORDER BY call_id"""
    if job := value(db, sql, clock.stamp(datetime.now(UTC) - MONTH)):
        return JobId.parse(job).run_id
    judge = value(db, "SELECT judge FROM runs WHERE run_id = ? AND closed_at IS NOT NULL", run_id)
    judged = value(db, "SELECT 1 FROM verdicts WHERE run_id = ? AND decides", run_id)
    last = value(db, "SELECT max(finished_at) FROM judge_checks WHERE kind = 'strict'") or value(db, FIRST_JUDGED)
    return run_id if judged and len(json.loads(judge or "{}")) > 1 and _age(last) >= MONTH else None

"""A whole run graded by the strict judge alone, beside what the ladder said. `results` is left as it is."""

from collections import defaultdict
from typing import Any

from tracegold.errors import Problem
from tracegold.grading import judges
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history.judge_calls import job_for, paid
from tracegold.history.runs import Run
from tracegold.judge_checks import status, stored
from tracegold.project import Project
from tracegold.util.text import count


async def compare(project: Project, run: Run, options: JudgeOptions) -> dict[str, Any]:
    """Raises Postponed while a batch is pending or at the spend cap; a later call goes on from there."""
    db = run.db
    if not project.settings.judge.strict:
        raise Problem("there is no strict judge to compare with. Set `strict` under [judge] in the config.")
    judges.require(project)
    rows = db.execute("SELECT * FROM verdicts WHERE run_id = ? AND decides ORDER BY case_id, attempt", [run.id])
    if not (judged := [stored.Judged(db, row) for row in rows]):
        raise Problem(f"no judge has graded run {run.id}, so there is nothing to compare. Try `tracegold grade`.")
    job = job_for(db, "strict", run.id)
    async with open_dispatcher(project, db, job, options, {"strict": project.settings.judge.strict}) as dispatcher:
        ladders = await climb(dispatcher, [item.question for item in judged])
    verdicts = [
        item.place | {"ladder": item.verdict, "strict": strict.status, "reason": strict.reason}
        for item, (strict,) in zip(judged, ladders, strict=True)
    ]
    detail = {"run_id": run.id, "model": dispatcher.identity["strict"]["model"], **_tally(verdicts)}
    detail["paid"] = paid(db, job)
    status.record(db, "strict", str(job), run.row.judge_hash or "", detail)
    return detail


def _tally(verdicts: list[dict[str, Any]]) -> dict[str, Any]:
    cases = defaultdict(list)
    for verdict in verdicts:
        cases[verdict["case_id"]].append(verdict)
    passed = {
        column: sum(all(verdict[column] == "pass" for verdict in case) for case in cases.values())
        for column in ("ladder", "strict")
    }
    unsettled = [v for v in verdicts if v["ladder"] != v["strict"] or v["strict"] == "error"]
    errors = sum("error" in (verdict["ladder"], verdict["strict"]) for verdict in unsettled)
    false_passes = sum((verdict["ladder"], verdict["strict"]) == ("pass", "fail") for verdict in unsettled)
    summary = (
        f"of {count(len(cases), 'judged case')} the ladder passes {passed['ladder']} and the strict judge "
        f"{passed['strict']}; they differ on {len(unsettled) - errors} of {count(len(verdicts), 'verdict')}"
    )
    if errors:
        summary += f", and {errors} could not be compared"
    return {
        "status": status.ruling(failed=len(unsettled) > errors, unsure=errors > 0),
        "summary": summary,
        "cases": len(cases),
        "passed": passed,
        "verdicts": len(verdicts),
        "false_passes": false_passes,
        "errors": errors,
        "disagreements": unsettled,
    }

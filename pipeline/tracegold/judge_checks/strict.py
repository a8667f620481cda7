"""Grade a whole run with the strict judge alone, and compare that with the ladder. `results` is left as it is."""

from tracegold.errors import Problem
from tracegold.grading import judges
from tracegold.grading.dispatch import JudgeOptions, open_dispatcher
from tracegold.grading.ladder import climb
from tracegold.history import reviews
from tracegold.history.judge_calls import job_for, paid
from tracegold.history.runs import Run
from tracegold.judge_checks import status
from tracegold.judge_checks.reports import ComparedVerdict, StrictComparison
from tracegold.judge_checks.stored import JudgedAnswer
from tracegold.project import Project
from tracegold.util.text import count


async def compare(project: Project, run: Run, options: JudgeOptions) -> StrictComparison:
    """Make the comparison and store it.

    Raises Postponed while a batch is pending or at the spend cap; a later call goes on from there.
    """
    db = run.db
    strict_judge = project.settings.judge.strict
    if not strict_judge:
        raise Problem("there is no strict judge to compare with. Set `strict` under [judge] in the config.")
    judges.require(project)
    judged = [JudgedAnswer(db, row) for row in reviews.final_verdicts(db, run.id)]
    if not judged:
        raise Problem(f"no judge has graded run {run.id}, so there is nothing to compare. Try `tracegold grade`.")
    job = job_for(db, "strict", run.id)
    async with open_dispatcher(project, db, job, options, {"strict": strict_judge}) as dispatcher:
        ladders = await climb(dispatcher, [item.question for item in judged])
    verdicts = [
        ComparedVerdict(*item.key, ladder=item.verdict, strict=strict.status, reason=strict.reason)
        for item, (strict,) in zip(judged, ladders, strict=True)
    ]
    comparison = _summarise(run.id, dispatcher.identity["strict"]["model"], verdicts, paid(db, job))
    status.save(db, "strict", job, run.row.judge_hash or "", comparison)
    return comparison


def _summarise(run_id: str, model: str, verdicts: list[ComparedVerdict], cost: float | None) -> StrictComparison:
    cases = {verdict.case_id for verdict in verdicts}
    ladder_passes = len(cases - {verdict.case_id for verdict in verdicts if verdict.ladder != "pass"})
    strict_passes = len(cases - {verdict.case_id for verdict in verdicts if verdict.strict != "pass"})
    disagreements = [verdict for verdict in verdicts if verdict.ladder != verdict.strict or verdict.strict == "error"]
    errors = sum("error" in (verdict.ladder, verdict.strict) for verdict in disagreements)
    differing = len(disagreements) - errors
    summary = (
        f"of {count(len(cases), 'judged case')} the ladder passes {ladder_passes} and the strict judge "
        f"{strict_passes}; they differ on {differing} of {count(len(verdicts), 'verdict')}"
    )
    if errors:
        summary += f", and {errors} could not be compared"
    return StrictComparison(
        run_id=run_id,
        model=model,
        status=status.check_status(failed=differing > 0, unsure=errors > 0),
        summary=summary,
        cases=len(cases),
        passed={"ladder": ladder_passes, "strict": strict_passes},
        verdicts=len(verdicts),
        false_passes=sum(verdict.ladder == "pass" and verdict.strict == "fail" for verdict in verdicts),
        errors=errors,
        disagreements=disagreements,
        paid=cost,
    )

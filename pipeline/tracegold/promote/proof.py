"""Grading an answer as `run` would, except that a reply which the trace does not hold is not taken for a wrong one."""

from tracegold import tasks
from tracegold.cases.checks import run_checks
from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.grading import ladder
from tracegold.promote import judging
from tracegold.records import Answer, Check

ON_CALLS = ("must_call", "must_not_call", "max_tool_calls")
NO_REPLY = "the trace does not hold the reply"
UNJUDGED = ladder.Grade("error", "error", "the rubric was not judged")


def recorded_checks(case: Case, recorded: Answer, *, good: bool = False) -> list[Check]:
    """A bug that shows no tool calls fails `must_call`, as such a reply does in a run."""
    checks = run_checks(case, recorded)
    for check in checks:
        if not check.name.startswith(ON_CALLS):
            if recorded.output is None:
                check.status, check.detail = "error", NO_REPLY
        elif recorded.tool_calls is None and (good or check.status == "error"):
            check.status, check.detail = "error", "the trace does not show which tools were called"
    return checks


def live_checks(case: Case, live: Answer, redacted: Answer) -> list[Check]:
    """Decided on the reply as it came, which is what a run will see, but worded from its redacted copy."""
    checks = run_checks(case, live)
    for check, twin in zip(checks, run_checks(case, redacted), strict=False):
        if check.status != "pass":
            hidden = f"{check.name} holds a stand-in where the reply has the real value (--keep spares it)"
            check.detail = twin.detail if twin.status != "pass" else hidden
    return checks


async def _own_checks(config: Config, case: Case, answer: Answer) -> list[Check]:
    from tracegold.cases.custom import open_checks

    async with open_checks(config, case.checks) as own:
        return await own.run(case, answer)


def grade(config: Config, case: Case, answer: Answer, checks: list[Check], *, judge: bool) -> ladder.Grade:
    """Without `judge` the rubric is left out, and a case that has nothing else is an error."""
    if answer.error:
        return ladder.Grade("error", "error", answer.error)
    if answer.output is None and (case.checks or case.criteria):
        checks = [*checks, Check(name="rubric", status="error", detail=NO_REPLY)]
    elif case.checks:
        checks = [*checks, *tasks.run(_own_checks(config, case, answer))]
    if not (case.criteria and ladder.needs_judge(checks)) or (checks and not judge):
        return ladder.grade(case, checks, {})
    if not judge:
        return UNJUDGED
    return ladder.grade(case, checks, tasks.run(judging.verdicts(config, case, answer)))

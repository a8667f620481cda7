"""Grading as `run` would, except that a reply which the trace does not hold is not taken for a wrong one.

The judge, which also words rubrics here, reads redacted text only.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tracegold.cases.checks import run_checks
from tracegold.cases.custom import open_checks
from tracegold.cases.grade import Grade, Verdict, goes_to_judge
from tracegold.cases.grade import grade as combine
from tracegold.cases.lint import rubric_advice
from tracegold.cases.model import Case
from tracegold.cases.question import fence, questions
from tracegold.errors import Unavailable
from tracegold.grading import ladder, prompt
from tracegold.grading.dispatch import Dispatcher, JudgeOptions, open_dispatcher
from tracegold.grading.ledger import Request
from tracegold.history import db
from tracegold.history.judge_calls import job_for
from tracegold.project import Project
from tracegold.records import Answer, Check
from tracegold.util import tasks
from tracegold.views import terminal

ON_CALLS = ("must_call", "must_not_call", "max_tool_calls")
NO_REPLY = "the trace does not hold the reply"
INSTRUCTIONS = (
    "Write one grading criterion for an AI agent's answer: a single sentence, starting 'The reply', that names one "
    "fact or act which the right answer has and any wrong answer shown lacks. Every good answer must meet it, however "
    "it is worded. Use no praise such as 'helpful', and no names, ids, dates or times. "
    f"If the two answers mean the same, leave the rubric empty. {prompt.FENCED}"
)
UNJUDGED = Grade("error", "judge", "error", "the rubric was not judged")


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


async def _own_checks(project: Project, case: Case, answer: Answer) -> list[Check]:
    async with open_checks(project, case.checks) as own:
        return await own.run(case, answer)


def grade(project: Project, case: Case, answer: Answer, checks: list[Check], *, judge: bool) -> Grade:
    """Without `judge` the rubric is left out, and a case that has nothing else is an error."""
    if answer.error:
        return Grade("error", "agent", "error", answer.error)
    if answer.output is None and (case.checks or case.criteria):
        checks = [*checks, Check(name="rubric", status="error", detail=NO_REPLY)]
    elif case.checks:
        checks = [*checks, *tasks.run(_own_checks(project, case, answer))]
    if not (case.criteria and goes_to_judge(case, checks)) or (checks and not judge):
        return combine(case, checks, {})
    if not judge:
        return UNJUDGED
    return combine(case, checks, tasks.run(_verdicts(project, case, answer)))


@asynccontextmanager
async def _dispatcher(project: Project) -> AsyncIterator[Dispatcher]:
    with db.connect(project, create=True) as history, terminal.progress("asking the judge", None):
        async with open_dispatcher(project, history, job_for(history, "promote"), JudgeOptions()) as dispatcher:
            yield dispatcher


async def _verdicts(project: Project, case: Case, answer: Answer) -> dict[str, Verdict | None]:
    async with _dispatcher(project) as dispatcher:
        climbed = await ladder.climb(dispatcher, questions(case, answer))
    return {criterion: found[-1] for criterion, found in zip(case.criteria, climbed, strict=True)}


async def draft_rubric(project: Project, fields: dict[str, Any], right: Answer, wrong: Answer | None) -> str | None:
    """A criterion that `lint` has nothing against, from the strongest judge. None if it has none."""
    sections = {"history": fields.get("history") or None, "user": fields["input"], "right_answer": right.text}
    sections["wrong_answer"] = wrong and wrong.text
    instructions = INSTRUCTIONS
    async with _dispatcher(project) as dispatcher:
        for _ in range(2):
            asked = prompt.Prompt(instructions, fence(**sections), prompt.shape(rubric=None))
            (reply,) = await dispatcher.ask([Request([*dispatcher.judges.values()][-1], asked)])
            if reply.error:
                raise Unavailable(f"{reply.model} drafted no rubric: {reply.error}. Try again, or give --rubric.")
            rubric = " ".join(reply.fields["rubric"].split())
            if not rubric or not (advice := rubric_advice(rubric)):
                return rubric or None
            instructions = f"{INSTRUCTIONS} Your last try {advice.partition('.')[0]}."
    return None

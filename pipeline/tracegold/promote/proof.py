"""The two halves of a proof: the recorded bug fails the case (a good answer passes it), and the agent passes it.

Grading is as in `run`, except that what the trace does not hold is not taken for a wrong answer.
The judge reads redacted text only.
"""

from dataclasses import replace

from tracegold.cases.checks import run_checks
from tracegold.cases.custom import open_checks
from tracegold.cases.grade import Grade, goes_to_judge
from tracegold.cases.grade import grade as combine
from tracegold.cases.lint import is_hollow
from tracegold.cases.model import Case
from tracegold.cases.question import questions
from tracegold.errors import Problem, Refused, Unavailable
from tracegold.grading import ladder
from tracegold.promote.draft import Draft, LiveReply
from tracegold.promote.objections import (
    NotJudged,
    StillFails,
    Unproven,
    agent_error,
    diverged,
    how_to_fix,
    not_followed,
)
from tracegold.promote.session import PromoteSession
from tracegold.records import Answer, Check
from tracegold.util import events

ON_CALLS = ("must_call", "must_not_call", "max_tool_calls")
ON_ABSENCE = {"must_not_call", "must_not_include", "max_tool_calls"}
NO_REPLY = "the trace does not hold the reply"
ADD_ANYWAY = "or add the case without that proof, with --unproven"
UNJUDGED = Grade("error", "judge", "error", "the rubric was not judged")


async def grade_recorded(session: PromoteSession, draft: Draft) -> Draft:
    """Build the case, and grade the trace's answer on it."""
    if draft.recorded_grade:
        return draft
    case = draft.case()
    recorded = recorded_answer(draft, case)
    checks = recorded_checks(case, recorded, good=draft.options.good)
    grade = await grade_answer(session, case, recorded, checks, judge=draft.can_judge)
    if grade.status == "pass" and case.criteria and not (draft.can_judge or draft.options.good):
        grade = UNJUDGED  # The bug might have failed the rubric.
    return replace(draft, built_case=case, recorded_grade=grade)


def recorded_answer(draft: Draft, case: Case) -> Answer:
    """The trace's answer, with the earlier turns only if a run would grade them too."""
    recorded = draft.trace.recorded
    are_known = all(turn.tool_calls is not None for turn in recorded.turns)
    if draft.sends_each_turn and (are_known or case.turn_cases):
        return recorded
    return recorded.model_copy(update={"turns": []})


def require_recorded(draft: Draft) -> None:
    """Raise a Problem unless the bug failed the case, or the good answer passed it."""
    grade = draft.recorded_grade
    assert grade
    if grade.status == "error" and not draft.options.unproven:
        raise _unproven(draft, grade)
    if grade.status == "pass" and not draft.options.good:
        raise Refused(
            "the recorded answer passes this case, so it would not have caught the bug. "
            "Give a check that it fails, or add --good if the trace shows right behaviour."
        )
    if grade.status == "fail" and draft.options.good:
        raise Refused(f"the trace is meant to be good, but fails this case: {grade.reason}. Change the checks.")


def _unproven(draft: Draft, grade: Grade) -> Problem:
    if draft.trace.recorded.error:
        return Unproven(f"the trace ended in an error, which proves nothing. Use another trace, {ADD_ANYWAY}.")
    nothing = f"the recorded answer proves nothing: {grade.reason}"
    if grade is UNJUDGED:
        return NotJudged(f"{nothing}. Configure a judge, give a free check that decides it, {ADD_ANYWAY}.")
    if grade.stage == "judge":
        return Unavailable(f"{nothing}. Try again.")
    return Unproven(f"{nothing}. Check what the trace does hold, {ADD_ANYWAY}.")


async def grade_live(session: PromoteSession, draft: Draft) -> Draft:
    """Grade each try that has no grade yet. One that never got to where the trace was is no pass."""
    case = draft.case()
    grades = list(draft.live_grades)
    for reply in draft.replies[len(grades) :]:
        if not reply.redacted.error and (problem := _why_no_proof(draft, reply)):
            grades.append(Grade("error", "agent", "error", str(problem)))
            continue
        checks = live_checks(case, reply.raw, reply.redacted)
        grade = await grade_answer(session, case, reply.redacted, checks, judge=draft.can_judge)
        if grade.status == "error" and grade is not UNJUDGED and not reply.redacted.error:
            raise Unavailable(f"the agent's answer could not be graded, which proves nothing: {grade.reason}.")
        grades.append(grade)
    return replace(draft, live_grades=tuple(grades))


def _why_no_proof(draft: Draft, reply: LiveReply) -> Problem | None:
    """Why a try proves nothing, whatever its grade. An agent that is stuck passes any check on what it leaves out."""
    if reply.comparison.divergence:
        return diverged(draft, reply)
    assert draft.recorded_grade
    failed = draft.recorded_grade.failed
    case = draft.case()
    on_absence = is_hollow(case) if draft.options.good else bool(failed) and failed <= ON_ABSENCE
    has_outcome = draft.auto_drafted or case.criteria or case.checks or set(case.stated) - ON_ABSENCE - {"must_call"}
    if on_absence and not (reply.comparison.followed or has_outcome or case.known_failing):
        return not_followed(draft, reply)
    return None


def needs_another_try(draft: Draft) -> bool:
    if not draft.replies:
        return True
    return not (draft.tally.is_decided or _is_excused(draft) or UNJUDGED in draft.live_grades)


def _is_excused(draft: Draft) -> bool:
    """Whether the case is known to fail, and a try has been graded. One is enough then."""
    return bool(draft.fields.get("known_failing")) and any(grade.status != "error" for grade in draft.live_grades)


def require_live(draft: Draft) -> None:
    """Raise a Problem unless the agent passed the case often enough, is known to fail it, or was not asked."""
    _require_more_than_rewording(draft)
    reply = draft.reply
    grade = draft.live_grade
    if not reply or draft.tally.is_proven or grade is UNJUDGED or _is_excused(draft):
        return
    assert grade
    if reply.redacted.error:
        raise agent_error(draft, reply.redacted.error)
    hint = ""
    if draft.live_grades[0].status == "pass" and draft.passes == 1 and not draft.replays:
        hint = "\nIf a try changes the backend for the next, set replay, setup or reset under [agent]."
    if problem := _why_no_proof(draft, reply):
        raise type(problem)(f"{problem}{hint}")
    if grade.status == "pass":
        raise Refused(f"the agent has passed {draft.tally} tries, which is too few for a proof. Let it be asked again.")
    if reply.comparison.stopped_at or not reply.comparison.has_context:
        hint = how_to_fix(draft) + hint
    how = f"passes only {draft.tally} tries" if draft.passes else "still fails this case"
    raise StillFails(
        f"the agent {how}: {grade.reason}. Fix the agent, or add the case as it is with --known-failing REASON.{hint}"
    )


def _require_more_than_rewording(draft: Draft) -> None:
    if draft.options.good or not (draft.auto_drafted and draft.rests_on_word):
        return
    graded = zip(draft.replies, draft.live_grades, strict=False)
    passed = [reply.redacted for reply, grade in graded if grade.status == "pass"]
    if draft.drafter.may_be_rewording(draft.trace.recorded, passed):
        raise Refused(
            "no proof: only a word tells the two answers apart, and the agent varies its wording from try to try. "
            "If the bug is fixed, name what shows it with --must-include, or configure a judge to draft a rubric."
        )


def with_excused_checks(draft: Draft) -> Case:
    """The case, with `known_failing` limited to the checks that fail now. With a rubric unjudged, a run decides."""
    case = draft.case()
    graded = [grade for grade in draft.live_grades if grade.status != "error"]
    grade = graded[-1] if graded else draft.recorded_grade
    unjudged = case.criteria and not draft.can_judge
    if not (case.known_failing and grade) or case.known_failing_checks or unjudged:
        return case
    return case.model_copy(update={"known_failing_checks": sorted(grade.failed)})


def recorded_checks(case: Case, recorded: Answer, *, good: bool = False) -> list[Check]:
    """Run the free checks on a trace's answer. A bug that shows no tool calls fails `must_call`, as in a run."""
    checks = run_checks(case, recorded)
    for check in checks:
        on_calls = check.name.startswith(ON_CALLS)
        is_silence = good and case.equals == "" and check.name == "equals"
        if not (on_calls or is_silence) and recorded.output is None:
            check.status = "error"
            check.detail = NO_REPLY
        elif on_calls and recorded.tool_calls is None and (good or check.status == "error"):
            check.status = "error"
            check.detail = "the trace does not show which tools were called"
    return checks


def live_checks(case: Case, raw: Answer, redacted: Answer) -> list[Check]:
    """Run the free checks on the raw reply, which is what a run will see, but word them from its redacted copy."""
    checks = run_checks(case, raw)
    for check, on_redacted in zip(checks, run_checks(case, redacted), strict=False):
        if check.status != "pass":
            hidden = f"{check.name} holds a stand-in where the reply has the real value (--keep spares it)"
            check.detail = on_redacted.detail if on_redacted.status != "pass" else hidden
    return checks


async def grade_answer(
    session: PromoteSession, case: Case, answer: Answer, checks: list[Check], *, judge: bool
) -> Grade:
    """Grade an answer on the free `checks`, the user's own checks and the rubric.

    Without `judge` the rubric is left out, and a case that has nothing else is an error.
    """
    if answer.error:
        return Grade("error", "agent", "error", answer.error)
    if answer.output is None and (case.checks or case.criteria):
        checks = [*checks, Check(name="rubric", status="error", detail=NO_REPLY)]
    elif case.checks:
        async with open_checks(session.project, case.checks) as own:
            checks = [*checks, *await own.run(case, answer)]
    if not (case.criteria and goes_to_judge(case, checks)):
        return combine(case, checks, {})
    if not judge:
        return combine(case, checks, {}) if checks else UNJUDGED
    with events.progress("asking the judge", None):
        climbed = await ladder.climb(await session.dispatcher(), questions(case, answer))
    verdicts = {criterion: found[-1] for criterion, found in zip(case.criteria, climbed, strict=True)}
    return combine(case, checks, verdicts)

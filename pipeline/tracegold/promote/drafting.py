"""Chooses a draft's checks: from the free candidates, or else a rubric that a judge words from redacted text."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse, islice

from tracegold.cases import phrases
from tracegold.cases.checks import run_checks
from tracegold.cases.grade import needs_judge
from tracegold.cases.lint import rubric_advice
from tracegold.cases.model import Case
from tracegold.cases.question import fence
from tracegold.cases.text import fold
from tracegold.errors import Refused, Unavailable
from tracegold.grading import prompt
from tracegold.grading.ledger import Request
from tracegold.promote import proof
from tracegold.promote.candidates import Checks, with_tool_budget
from tracegold.promote.draft import Draft, LiveReply
from tracegold.promote.objections import NoChecks, agent_error, unmapped_hint
from tracegold.promote.session import PromoteSession
from tracegold.records import Answer
from tracegold.util import events

MOST_CANDIDATES = 200
GIVE_CHECKS = "Say what a right answer does, with --must-call, --must-include, --rubric or the like"
ONLY_WORDING = "this check rests on one word. Make sure that it tells right from wrong, or give a --rubric."
INSTRUCTIONS = (
    "Write one grading criterion for an AI agent's answer: a single sentence, starting 'The reply', that names one "
    "fact or act which the right answer has and any wrong answer shown lacks. Every good answer must meet it, however "
    "it is worded. Use no praise such as 'helpful', and no names, ids, dates or times. "
    f"If the two answers mean the same, leave the rubric empty. {prompt.FENCED}"
)


def require_draftable(draft: Draft) -> None:
    """Raise NoChecks if no answer from the agent could give checks."""
    if draft.fields.get("known_failing") and not draft.options.good:
        raise NoChecks(f"checks cannot be drafted from an agent that is known to fail. {GIVE_CHECKS}.")


async def draft_checks(session: PromoteSession, draft: Draft) -> Draft:
    """Fill in the checks. Raises a Problem when there is nothing sound to draft."""
    recorded = draft.trace.recorded
    reply = draft.reply
    if draft.options.good:
        return await _from_good_answer(session, draft, recorded)
    if not reply:
        raise NoChecks(f"with no answer from the fixed agent there is nothing to draft checks from. {GIVE_CHECKS}.")
    live = reply.redacted
    if live.error:
        raise agent_error(draft, live.error)
    if phrases.OUTAGE.search(fold(live.text)):
        hint = unmapped_hint(draft)
        raise Refused(f"the agent's answer reports a fault of its own, so it shows no fix. Mend that.{hint}")
    if recorded.error and not draft.drafter.lookup_failed(recorded, live):
        return await _from_good_answer(session, draft, live)
    return await _from_bug_and_fix(session, draft, reply)


def _with_checks(draft: Draft, checks: Checks, notes: list[str]) -> Draft:
    return replace(draft.with_fields(draft.fields | checks), auto_drafted=True, notes=tuple(notes))


async def _from_good_answer(session: PromoteSession, draft: Draft, good: Answer) -> Draft:
    """Draft checks for what a good answer did."""
    if good.error:
        raise Refused("the trace ended in an error, so it shows no right behaviour. Leave out --good.")
    live = draft.reply.redacted if draft.reply else None
    drafter = draft.drafter
    checks = drafter.from_good(good, live)
    notes = []
    # That no tool is called would be true of an empty reply as well.
    if draft.can_judge and good.text and not {"must_call", "must_include"} & checks.keys():
        try:
            rubric = draft.trace.redact_new(await _draft_rubric(session, draft, good, None))
            if rubric and await _fails_empty_answer(session, draft, rubric):
                checks |= rubric
            elif rubric:
                notes.append("the judge drafted a rubric that an empty answer did not fail, so it is left out.")
        except Unavailable as error:
            if not checks:
                raise
            notes.append(str(error))
    if not checks:
        checks = drafter.keyword(good, live)
        notes.append(ONLY_WORDING)
    if not checks:
        raise Refused(f"the answer holds no tool call or fact to draft a check from. {GIVE_CHECKS}.")
    return _with_checks(draft, checks, notes)


async def _fails_empty_answer(session: PromoteSession, draft: Draft, rubric: Checks) -> bool:
    """Whether an answer that says nothing fails the rubric. With no bug, nothing else shows that it can fail."""
    grade = await proof.grade_answer(session, draft.trial_case(rubric), Answer(output="OK."), [], judge=True)
    return grade.status == "fail"


async def _from_bug_and_fix(session: PromoteSession, draft: Draft, reply: LiveReply) -> Draft:
    """Draft checks that the recorded answer fails and the agent's reply passes."""
    bug = draft.trace.recorded
    fixed = reply.redacted
    drafter = draft.drafter
    checks = _first_sound(draft, reply, drafter.contrasts(bug, fixed))
    if checks:
        return _with_checks(draft, checks, [])

    hint = unmapped_hint(draft)
    if drafter.lookup_failed(bug, fixed):
        raise Refused(f"the agent did not find what it was asked about, so its answer shows no fix.{hint}")
    if fold(bug.text).strip() == fold(fixed.text).strip():
        raise Refused(
            "the agent answers as it did in the trace, so no check can tell them apart. If that answer is right, "
            f"add --good. If the bug is still there, give its checks and --known-failing REASON.{hint}"
        )
    if not draft.can_judge:
        checks = _first_sound(draft, reply, drafter.differing_words(bug, fixed))
        if checks:
            return _with_checks(draft, checks, [ONLY_WORDING])
    elif bug.output is not None:
        rubric = await _draft_rubric(session, draft, fixed, bug)
        if rubric:
            return _with_checks(draft, with_tool_budget(rubric, fixed), [])
    judge = "" if draft.can_judge else ", or configure a judge to draft a rubric"
    raise Refused(f"no tool, argument or fact tells the two answers apart. {GIVE_CHECKS}{judge}.{hint}")


def _first_sound(draft: Draft, reply: LiveReply, candidates: Iterable[Checks]) -> Checks:
    """The first candidate that the bug fails, that the raw reply passes, and that redaction leaves as it is."""
    for candidate in islice(filterfalse(draft.drafter.is_sensitive, candidates), MOST_CANDIDATES):
        checks = with_tool_budget(candidate, reply.redacted)
        case = Case.read({"id": "draft", "input": "", **checks}, "the draft")
        on_the_bug = proof.recorded_checks(case, draft.trace.recorded)
        failed = {check.name.partition(".")[0] for check in on_the_bug if check.status == "fail"}
        fix_passes = needs_judge(run_checks(case, reply.raw))
        if candidate.keys() <= failed and fix_passes and draft.trace.redact(checks) == checks:
            return checks
    return {}


async def _draft_rubric(session: PromoteSession, draft: Draft, right: Answer, wrong: Answer | None) -> Checks:
    """Ask the strongest judge for a rubric that `lint` has nothing against. Empty if two tries give none."""
    sections = fence(
        history=draft.fields.get("history") or None,
        user=draft.fields["input"],
        right_answer=right.text,
        wrong_answer=wrong.text if wrong else None,
    )
    instructions = INSTRUCTIONS
    with events.progress("asking the judge", None):
        dispatcher = await session.dispatcher()
        strongest = list(dispatcher.judges.values())[-1]
        for _ in range(2):
            asked = prompt.Prompt(instructions, sections, prompt.shape(rubric=None))
            (reply,) = await dispatcher.ask([Request(strongest, asked)])
            if reply.error:
                raise Unavailable(f"{reply.model} drafted no rubric: {reply.error}. Try again, or give --rubric.")
            rubric = " ".join(reply.fields["rubric"].split())
            if not rubric:
                break
            advice = rubric_advice(rubric)
            if draft.drafter.is_sensitive({"rubric": rubric}):
                advice = "quotes a fact about someone's health or finances"
            if not advice:
                return {"rubric": rubric}
            instructions = f"{INSTRUCTIONS} Your last try {advice.partition('.')[0]}."
    return {}

"""Chooses a draft's checks: from the free candidates, or else a rubric that a judge words from redacted text."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse, islice

from tracegold.cases import phrases
from tracegold.cases.checks import present, run_checks
from tracegold.cases.grade import needs_judge
from tracegold.cases.lint import DOES_NOTHING, is_hollow, rubric_advice
from tracegold.cases.model import Case
from tracegold.cases.question import fence
from tracegold.cases.text import fold
from tracegold.errors import Refused, Unavailable
from tracegold.grading import prompt
from tracegold.grading.ledger import Request
from tracegold.promote import proof
from tracegold.promote.candidates import Checks, actions, tool_names, with_tool_budget
from tracegold.promote.contrasts import Contrasts
from tracegold.promote.draft import Draft, LiveReply
from tracegold.promote.objections import NoChecks, agent_error, diverged, how_to_fix, not_followed
from tracegold.promote.session import PromoteSession
from tracegold.records import Answer
from tracegold.util import events
from tracegold.util.tools import only_reads

MOST_CANDIDATES = 200
MOST_CORRECTED_FACTS = 3
FROM_CORRECTION = "the checks are drafted from the corrected output."
GIVE_CHECKS = "Say what a right answer does, with --must-call, --must-include, --rubric or the like"
ONLY_WORDING = "this check rests on one word. Make sure that it tells right from wrong, or give a --rubric."
INSTRUCTIONS = (
    "Write one grading criterion for an AI agent's answer: a single sentence, starting 'The reply', that names one "
    "fact or act which the right answer has and any wrong answer shown lacks. Every good answer must meet it, however "
    "it is worded. Use no praise such as 'helpful', and no names, ids, dates or times. "
    "If the two answers mean the same, leave the rubric empty. Names and ids in the conversation are made up, so "
    f"leave it empty too if the right answer differs only because it does not know one of them. {prompt.FENCED}"
)


async def draft_checks(session: PromoteSession, draft: Draft) -> Draft:
    """Draft checks from the latest try, in place of any earlier draft. Raises a Problem if there is nothing sound."""
    recorded = draft.trace.recorded
    reply = draft.replies[-1] if draft.replies else None
    if reply and reply.redacted.error:
        raise agent_error(draft, reply.redacted.error)
    if reply and reply.comparison.divergence:
        raise diverged(draft, reply)
    if draft.options.good:
        if recorded.error:
            raise Refused("the trace ended in an error, so it shows no right behaviour. Leave out --good.")
        return await _from_good_answer(session, draft, recorded, reply)
    if correction := draft.trace.correction:
        return _from_correction(draft, correction, reply)
    if not reply:
        raise NoChecks(f"with no answer from the fixed agent there is nothing to draft checks from. {GIVE_CHECKS}.")
    if phrases.OUTAGE.search(fold(reply.comparison.trusted_part.text)):
        hint = how_to_fix(draft, reply)
        raise Refused(f"the agent's answer reports a fault of its own, so it shows no fix. Fix that.{hint}")
    if recorded.error:
        return await _from_good_answer(session, draft, reply.comparison.trusted_part, reply)
    return await _from_bug_and_fix(session, draft, reply)


def _with_checks(draft: Draft, checks: Checks, notes: list[str], *, rests_on_word: bool = False) -> Draft:
    drafted = draft.with_fields_if_changed(draft.undrafted_fields | checks)
    return replace(drafted, auto_drafted=True, notes=tuple(notes), rests_on_word=rests_on_word)


def with_budget(draft: Draft) -> Draft:
    """Raise the budget of the user's own checks to what the right answer needs, unless they set one."""
    right = draft.replies[-1].redacted if draft.replies and not draft.options.good else draft.trace.recorded
    is_right = draft.options.good or draft.replies or not draft.can_ask
    return draft.with_fields_if_changed(with_tool_budget(draft.fields, right)) if is_right else draft


async def _from_good_answer(session: PromoteSession, draft: Draft, good: Answer, reply: LiveReply | None) -> Draft:
    """Draft checks for what a good answer did, and for its outcome."""
    drafter = draft.drafter
    comparison = reply.comparison if reply else None
    live = reply.redacted if reply else None
    checks = drafter.good_calls(good, comparison)
    notes: list[str] = []
    words: list[str] = []
    facts = drafter.facts(good, *([live] if live else []))
    if comparison and comparison.followed and comparison.same_data and not actions(good):
        facts = facts or drafter.facts(good)  # With the same data, the agent has no reason to drop them all.
    if _is_silent(good, live):
        checks["equals"] = ""
    elif facts and (live or not tool_names(good) or draft.replays):
        checks["must_include"] = facts[:1]
    elif reply and reply.comparison.stopped_at and not actions(reply.comparison.trusted_part):
        raise not_followed(draft, reply)
    elif not actions(good):
        if draft.can_judge and good.text and not tool_names(good):
            checks |= await _rubric_for_good(session, draft, good, notes)
        if "rubric" not in checks and (live or not tool_names(good)):
            # If the replies share no word, the agent fails on one of the trace's.
            words = drafter.keywords(good, live) or drafter.keywords(good, None)
        if words:
            checks["must_include"] = words[:1]
            notes += [] if tool_names(good) else [ONLY_WORDING]
    if checks.keys() <= {"max_tool_calls"}:
        raise Refused(f"the answer holds no call, fact or steady word to draft a check from. {GIVE_CHECKS}.")
    if checks.get("max_tool_calls") != 0:
        checks |= _forbid_next_action(draft, live)
    checks = with_tool_budget(checks, good) | _forbid_early_action(draft, good, live)
    return _with_checks(draft, checks, notes, rests_on_word=bool(words))


def _from_correction(draft: Draft, correction: Answer, reply: LiveReply | None) -> Draft:
    """Draft checks from the answer that a person wrote. The agent is held to it, and adds only its calls."""
    drafter = draft.drafter
    bug = draft.trace.recorded
    live = reply.comparison.trusted_part if reply else None
    if fold(correction.text).strip() == fold(bug.text).strip():
        raise Refused("the corrected output is the recorded answer itself. If that answer is right, add --good.")

    def new_in_correction(found: list[str]) -> list[str]:
        return [phrase for phrase, is_old in zip(found, present(found, bug), strict=True) if not is_old]

    checks: Checks = {}
    words: list[str] = []
    if facts := new_in_correction(drafter.facts(correction)):
        checks["must_include"] = facts[:MOST_CORRECTED_FACTS]
    if draft.can_judge:
        checks["expected"] = correction.output
    elif not facts:
        words = new_in_correction(drafter.keywords(correction, live) + drafter.keywords(correction, None))
        if not words:
            raise Refused(f"no fact or word tells the correction from the bug. {GIVE_CHECKS}, or configure a judge.")
        checks["must_include"] = words[:1]
    if live and actions(live) and not draft.fields.get("known_failing"):
        checks = with_tool_budget(drafter.with_calls(checks, live), live)
    notes = [FROM_CORRECTION, ONLY_WORDING] if words else [FROM_CORRECTION]
    return _with_checks(draft, checks, notes, rests_on_word=bool(words))


def _is_silent(answer: Answer, live: Answer | None) -> bool:
    """Whether an answer ends with no words, after a tool that has returned."""
    evidence = live if live and answer.output is None else answer  # A trace does not tell silence from no record.
    if evidence.output is None or evidence.text.strip() or not evidence.tool_calls:
        return False
    return evidence.tool_calls[-1].result is not None


def _forbid_next_action(draft: Draft, live: Answer | None) -> Checks:
    """Forbid the tools that the trace held back until the user's next message, as it would for a yes."""
    recorded = draft.trace.recorded
    if recorded.tool_calls is None or (live and live.tool_calls is None):
        return {}
    called = {call.name for call in recorded.all_calls}
    names = [name for name in dict.fromkeys(draft.trace.next_tools) if name not in called and not only_reads(name)]
    return {"must_not_call": names} if names else {}


def _forbid_early_action(draft: Draft, right: Answer, live: Answer | None) -> Checks:
    """A history whose turns forbid the tools that the right answer held back until the last one."""
    recorded = draft.trace.recorded
    conversations = [recorded, live or recorded]
    names = draft.drafter.delayed_actions(right)
    if not (draft.sends_each_turn and names and len(conversations[1].turns) == len(recorded.turns)):
        return {}
    history = draft.question.get("history", [])
    asked = [turn for turn in history if turn["role"] == "user"]
    if len(asked) != len(recorded.turns):
        return {}
    for place in reversed(range(len(asked))):
        made = [answer.turns[place].tool_calls for answer in conversations]
        if None in made:
            break
        called = {call.name for calls in made for call in calls or ()}
        names = [name for name in names if name not in called]
        if names:
            asked[place]["must_not_call"] = names
    return {"history": history}


async def _rubric_for_good(session: PromoteSession, draft: Draft, good: Answer, notes: list[str]) -> Checks:
    """A rubric that an empty answer fails. If there is none, `notes` says why."""
    try:
        rubric = await _draft_rubric(session, draft, good, None)
        if rubric and not await _fails_empty_answer(session, draft, rubric):
            notes.append("the judge drafted a rubric that an empty answer did not fail, so it is left out.")
            return {}
    except Unavailable as error:
        notes.append(str(error))
        return {}
    return rubric


async def _fails_empty_answer(session: PromoteSession, draft: Draft, rubric: Checks) -> bool:
    """Whether an answer that says nothing fails the rubric."""
    grade = await proof.grade_answer(session, draft.trial_case(rubric), DOES_NOTHING, [], judge=True)
    return grade.status == "fail"


async def _from_bug_and_fix(session: PromoteSession, draft: Draft, reply: LiveReply) -> Draft:
    """Draft checks that the recorded answer fails and the agent's reply passes."""
    bug = draft.trace.recorded
    comparison = reply.comparison
    fixed = comparison.trusted_part
    contrasts = Contrasts(draft.drafter, bug, comparison)
    checks = _first_sound(draft, reply, contrasts.candidates())
    if checks:
        return _with_checks(draft, checks, [])

    if fold(bug.text).strip() == fold(reply.redacted.text).strip() and tool_names(bug) == tool_names(fixed):
        raise Refused(
            "the agent answers as it did in the trace, so no check can tell them apart. If that answer is right, "
            "add --good. If the bug is still there, give its checks and --known-failing REASON."
        )
    is_comparable = comparison.followed or (draft.can_judge and not bug.all_calls)
    if comparison.stopped_at or comparison.state_difference or not is_comparable:
        raise not_followed(draft, reply)
    if not draft.can_judge:
        checks = _first_sound(draft, reply, contrasts.differing_words())
        if checks:
            return _with_checks(draft, checks, [ONLY_WORDING], rests_on_word=True)
    elif bug.output is not None:
        rubric = await _draft_rubric(session, draft, fixed, bug)
        checks = draft.drafter.with_calls(rubric, fixed)
        if rubric and ("must_call" in checks or await _fails_empty_answer(session, draft, rubric)):
            return _with_checks(draft, with_tool_budget(checks, fixed), [])
    judge = "" if draft.can_judge else ", or configure a judge to draft a rubric"
    raise Refused(f"no tool, argument or fact tells the two answers apart. {GIVE_CHECKS}{judge}.")


def _first_sound(draft: Draft, reply: LiveReply, candidates: Iterable[Checks]) -> Checks:
    """Complete the first candidate that the bug fails, that the raw reply passes, and that redaction leaves alone."""
    drafter = draft.drafter
    fixed = reply.comparison.trusted_part
    for candidate in islice(filterfalse(drafter.is_sensitive, candidates), MOST_CANDIDATES):
        case = _as_case(with_tool_budget(candidate, reply.redacted))
        on_the_bug = proof.recorded_checks(case, proof.recorded_answer(draft, case))
        failed = {check.name.partition(".")[0] for check in on_the_bug if check.status == "fail"}
        still_fails = any(check.status != "pass" for check in run_checks(case, reply.raw) if check.name in candidate)
        if still_fails or not candidate.keys() <= failed:
            continue
        # A pinned argument fails on the raw reply if the test backend gave a value that was then replaced.
        for calls in (drafter.with_calls(candidate, fixed), candidate):
            checks = with_tool_budget(_with_outcome(draft, calls, fixed), reply.redacted)
            case = _as_case(checks)
            is_sound = needs_judge(run_checks(case, reply.raw)) and not is_hollow(case)
            if is_sound and draft.trace.redact(checks) == checks:
                return checks | _forbid_early_action(draft, fixed, reply.redacted)
    return {}


def _as_case(checks: Checks) -> Case:
    return Case.read({"id": "draft", "input": "", **checks}, "the draft")


def _with_outcome(draft: Draft, checks: Checks, fixed: Answer) -> Checks:
    """Add something that the fixed agent says, where its calls alone would let "I could not find it" pass."""
    if _is_silent(fixed, None):
        return checks | {"equals": ""}
    if "must_include" in checks or not fixed.text or (actions(fixed) and draft.trace.recorded.tool_calls):
        return checks
    found = draft.drafter.facts(fixed) or ([] if actions(fixed) else draft.drafter.keywords(fixed, fixed))
    return checks | {"must_include": found[:1]} if found else checks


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
                return {"rubric": draft.trace.redact_new(rubric)}
            instructions = f"{INSTRUCTIONS} Your last try {advice.partition('.')[0]}."
    return {}

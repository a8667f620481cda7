"""Asks the agent until the proof is decided, and drafts checks from its tries if the user gave none."""

from dataclasses import replace

from tracegold import agents
from tracegold.errors import Problem, Refused, Unavailable
from tracegold.promote import drafting, proof
from tracegold.promote.draft import ANY_CHECK, Draft, LiveReply
from tracegold.promote.objections import AgentFailed, NoChecks
from tracegold.promote.prompter import Prompter
from tracegold.promote.session import PromoteSession
from tracegold.util import events


async def try_agent(session: PromoteSession, draft: Draft, prompter: Prompter) -> tuple[Draft, Problem | None]:
    """Get the tries that the proof still needs. A problem is returned, not raised, so that the tries are kept."""
    if not draft.can_ask:
        return draft, None
    if draft.checks:
        draft = await proof.grade_live(session, draft)
    elif draft.replies:
        return draft, NoChecks(f"there is no check yet. {drafting.GIVE_CHECKS}.")
    if not (proof.needs_another_try(draft) and prompter.may_send(draft)):
        return draft, None
    events.note(f"Asking the agent at {agents.describe(session.project)} ...")
    draft, objection = await _ask_until_decided(session, draft)
    prompter.show_reply(draft)
    return draft, objection


async def _ask_until_decided(session: PromoteSession, draft: Draft) -> tuple[Draft, Problem | None]:
    refusals: dict[int, Problem] = {}  # Why nothing was drafted from a try, by its index.
    try:
        while proof.needs_another_try(draft):
            draft = await ask_once(session, draft)
            if draft.checks:
                draft = await _grade_both(session, drafting.with_budget(draft))
            if _may_redraft(draft):
                try:
                    draft = await _redraft(session, draft)
                except (Refused, AgentFailed) as refusal:
                    refusals[len(draft.replies) - 1] = refusal
    except Problem as problem:
        return draft, problem
    return _refuse_if_drafted_from_slip(draft, refusals)


async def ask_once(session: PromoteSession, draft: Draft) -> Draft:
    """Send the agent the redacted input, and add its reply to the draft."""
    try:
        answer = await session.ask_agent(draft.trial_case(ANY_CHECK))
    except Unavailable as down:
        raise Unavailable(f"{down}\nTo prove the case on the recorded answer alone, add --no-verify.") from None
    redacted = draft.trace.redact_reply(answer)

    # The reply may show that one more value in the input is personal.
    updated = draft.with_fields_if_changed(draft.trace.redact(draft.fields))
    changed_input = updated.question != draft.question
    # Then only the redacted copy names things as the case does.
    raw = redacted if changed_input else answer
    reply = LiveReply(updated.question, raw, redacted, changed_input, updated.compare(redacted))
    return replace(updated, asked=(*updated.asked, reply))


async def _grade_both(session: PromoteSession, draft: Draft) -> Draft:
    draft = await proof.grade_recorded(session, draft)
    return await proof.grade_live(session, draft)


def _may_redraft(draft: Draft) -> bool:
    """Whether the latest try may give better checks than the draft has. The user's own are never replaced."""
    if not draft.checks:
        return True
    if not draft.auto_drafted:
        return False
    has_missed = draft.live_grades[-1].status != "pass"
    is_first_pass = draft.passes == 1 and "rubric" not in draft.checks
    return has_missed or is_first_pass


async def _redraft(session: PromoteSession, draft: Draft) -> Draft:
    """Draft from the latest try, since the earlier ones may have slipped. The checks that more tries pass are kept."""
    drafted = await _grade_both(session, await drafting.draft_checks(session, draft))
    if not draft.checks:
        return drafted
    proof.require_recorded(drafted)
    is_as_good = drafted.passes == draft.passes and drafted.live_grades[-1].status == "pass"
    return drafted if drafted.passes > draft.passes or is_as_good else draft


def _refuse_if_drafted_from_slip(draft: Draft, refusals: dict[int, Problem]) -> tuple[Draft, Problem | None]:
    """Object with the typical try's refusal, unless the case is proven. Checks that few tries pass came from a slip."""
    has_user_checks = draft.checks and not draft.auto_drafted
    if has_user_checks or not draft.reply or draft.tally.is_proven:
        return draft, None
    refusal = refusals.get(draft.replies.index(draft.reply))
    if refusal and draft.checks and not draft.options.good:
        draft = draft.with_fields(draft.undrafted_fields)
    return draft, refusal

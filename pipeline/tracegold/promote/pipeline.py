"""The steps from one trace to a case: redact, ask, draft, prove, append."""

import asyncio
from dataclasses import replace
from pathlib import Path

from tracegold import agents
from tracegold.cases import approvals
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.errors import Problem, Refused, Unavailable
from tracegold.history.track_records import add_proof
from tracegold.promote import drafting, proof, tries
from tracegold.promote.draft import ANY_CHECK, Draft, LiveReply, new_draft
from tracegold.promote.draft_files import draft_file, resumed
from tracegold.promote.objections import AgentFailed, NoChecks
from tracegold.promote.options import PromoteOptions
from tracegold.promote.prompter import ACCEPT, Dropped, Prompter
from tracegold.promote.redacted import RedactedTrace, observations_around
from tracegold.promote.session import PromoteSession
from tracegold.traces.conversation import conversation_around
from tracegold.traces.lookup import find_trace
from tracegold.util import events


async def promote(session: PromoteSession, reference: str, options: PromoteOptions, prompter: Prompter) -> Case:
    """Turn one trace into a case and append it to the golden set. Raises Dropped or a Problem if none is added.

    A draft that the prompter has revised goes through the steps again, and skips those that still hold.
    """
    draft = prompter.begin(await redact(session, reference, options))
    try:
        draft = prompter.map_ids(draft)
        while True:
            objection = None
            try:
                # The agent may act on what it is asked, so whatever can be refused without it is refused first.
                if draft.checks:
                    draft = await proof.grade_recorded(session, drafting.with_budget(draft))
                    proof.require_recorded(draft)
                else:
                    drafting.require_draftable(draft)

                if draft.can_ask:
                    draft, objection = await _try_agent(session, draft, prompter)
                if not draft.replies and not objection:
                    draft = draft if draft.checks else await drafting.draft_checks(session, draft)
                    draft = await proof.grade_recorded(session, draft)
                if not objection:
                    proof.require_recorded(draft)
                    proof.require_live(draft)
                    draft = await _fail_before(session, draft)
                    if not draft.recorded_grade:
                        continue
            except Problem as problem:
                objection = problem

            outcome = _review_and_append(session, draft, objection, prompter)
            if isinstance(outcome, Case):
                return outcome
            draft = outcome
    except (Dropped, KeyboardInterrupt, asyncio.CancelledError):
        prompter.abandon(draft)
        raise


async def redact(session: PromoteSession, reference: str, options: PromoteOptions) -> Draft:
    """Find the trace, and start a draft from its redacted copy. No later step sees the raw one."""
    trace = await find_trace(session.store, reference)
    file = draft_file(session.project, trace.trace_id)
    if options.resume:
        options = resumed(file, options)
    around = conversation_around(session.store, trace)
    redacted = RedactedTrace(session.project, trace, around, observations_around(session.store, trace), options)
    return new_draft(redacted, options, tuple(session.cases), file)


async def _try_agent(session: PromoteSession, draft: Draft, prompter: Prompter) -> tuple[Draft, Problem | None]:
    """Ask the agent until the proof is decided. Returns the draft, and what went wrong if it has no sound checks."""
    if draft.checks:
        draft = await proof.grade_live(session, draft)
    elif draft.replies:
        return draft, NoChecks(f"there is no check yet. {drafting.GIVE_CHECKS}.")
    if not (proof.needs_another_try(draft) and prompter.may_send(draft)):
        return draft, None
    events.note(f"Asking the agent at {agents.describe(session.project)} ...")
    refusals: dict[int, Problem] = {}  # Why nothing was drafted from a try, by its place.
    objection = None
    try:
        while proof.needs_another_try(draft):
            draft = await ask(session, draft)
            if draft.checks:
                draft = await _graded(session, drafting.with_budget(draft))
            if _may_redraft(draft):
                try:
                    draft = await _redrafted(session, draft)
                except (Refused, AgentFailed) as refusal:
                    refusals[len(draft.replies) - 1] = refusal
    except Problem as problem:
        objection = problem
    # A draft that few tries pass came from a slip, so the user is told of the others.
    is_ours = draft.auto_drafted or not draft.checks
    if is_ours and draft.reply and not (objection or draft.tally.is_proven):
        objection = refusals.get(draft.replies.index(draft.reply))
        if objection and draft.checks and not draft.options.good:
            draft = draft.with_fields(draft.undrafted_fields)
    prompter.show_reply(draft)
    return draft, objection


async def _fail_before(session: PromoteSession, draft: Draft) -> Draft:
    """Raise a Problem unless the agent of --before fails the case. A reply may have the draft redacted anew."""
    commit = draft.options.before
    if not commit or draft.options.dry_run or draft.case().hash in session.failed_before:
        return draft
    if not draft.replies:  # The user would not have it sent.
        raise Refused("--before has to ask the agent. Let it be asked, or leave that option out.")
    events.note(f"Asking the agent of {commit:.7} ...")
    old = replace(draft, asked=(), live_grades=())
    fails = tries.TryCount(0, 0, tries.LEAD_FOR_FIX, draft.options.tries)  # Its `passes` are tries that failed.
    async with session.at_commit(commit):
        while not fails.is_decided:
            old = await ask(session, old)
            if old.fields != draft.fields:
                return draft.with_fields(old.fields)
            old = await proof.grade_live(session, old)
            fails = fails._replace(passes=sum(each.status == "fail" for each in old.live_grades), tries=fails.tries + 1)
    reasons = {grade.status: grade.reason for grade in old.live_grades}
    if not fails.is_proven and "error" in reasons:
        raise Unavailable(f"the agent of {commit:.7} gave nothing to grade, which proves nothing: {reasons['error']}")
    if not fails.is_proven:
        raise Refused(
            f"the agent of {commit:.7} fails only {fails} tries, so this case would not have caught the bug there. "
            "Give a check that it fails, or an earlier --before."
        )
    events.note(f"The agent of {commit:.7} fails {fails} tries: {reasons['fail']}")
    session.failed_before.add(draft.case().hash)
    return draft


async def _graded(session: PromoteSession, draft: Draft) -> Draft:
    return await proof.grade_live(session, await proof.grade_recorded(session, draft))


def _may_redraft(draft: Draft) -> bool:
    """Whether the latest try may give better checks than the draft has. The user's own are never replaced."""
    if draft.checks and not draft.auto_drafted:
        return False
    if not draft.checks:
        return True
    has_passed = draft.live_grades[-1].status == "pass"
    is_first_pass = has_passed and draft.tally.passes == 1 and "rubric" not in draft.checks
    return is_first_pass or not has_passed


async def _redrafted(session: PromoteSession, draft: Draft) -> Draft:
    """Draft from the latest try, since the earlier ones may have slipped. The checks that more tries pass are kept."""
    drafted = await _graded(session, await drafting.draft_checks(session, draft))
    if not draft.checks:
        return drafted
    proof.require_recorded(drafted)
    is_better = drafted.tally.passes > draft.tally.passes
    is_as_good = drafted.tally.passes == draft.tally.passes and drafted.live_grades[-1].status == "pass"
    return drafted if is_better or is_as_good else draft


async def ask(session: PromoteSession, draft: Draft) -> Draft:
    """Send the agent the redacted input, once, and add its reply to the draft."""
    try:
        answer = await session.ask_agent(draft.trial_case(ANY_CHECK))
    except Unavailable as down:
        raise Unavailable(f"{down}\nTo prove the case on the recorded answer alone, add --no-verify.") from None
    redacted = draft.trace.redact_reply(answer)

    # The reply may show that one more value in the input is personal.
    fields = draft.trace.redact(draft.fields)
    updated = draft if fields == draft.fields else draft.with_fields(fields)
    changed_input = updated.question != draft.question
    # Then only the redacted copy names things as the case does.
    raw = redacted if changed_input else answer
    reply = LiveReply(updated.question, raw, redacted, changed_input, updated.compare(redacted))
    return replace(updated, asked=(*updated.asked, reply))


def _review_and_append(
    session: PromoteSession, draft: Draft, objection: Problem | None, prompter: Prompter
) -> Case | Draft:
    """Let the prompter decide. Returns the case that was appended, or a revised draft."""
    decision = prompter.review(draft, objection)
    while decision == ACCEPT:
        assert not objection, "a case with an objection was accepted"
        try:
            approvals.require(session.project, draft.case().to_json(), prompter.approve)
            case, path = append(session, draft)
        except Problem as problem:
            decision = prompter.append_failed(draft, problem)
        else:
            prompter.show_added(case, path)
            return case
    return decision


def append(session: PromoteSession, draft: Draft) -> tuple[Case, Path]:
    """Write the case to the golden set, and delete its saved draft. Returns the case and its file."""
    case = proof.with_excused_checks(draft)
    try:
        path = case_files.append(session.project, [case])
    except Problem:
        current = case_files.existing(session.project)
        if "id" in draft.fields or all(other.id != case.id for other in current):
            raise
        # Another promote has taken the id that was suggested, so suggest the next.
        session.cases = current
        return append(session, replace(draft, golden_set=tuple(current), built_case=None))
    session.cases.append(case)
    if draft.tally.passes and not case.known_failing and (draft.can_judge or not case.criteria):
        add_proof(session.history, case, draft.tally.passes, draft.tally.tries)
    draft.file.unlink(missing_ok=True)
    return case, path

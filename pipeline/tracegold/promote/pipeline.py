"""The steps from one trace to a case: redact, ask, draft, prove, append."""

import asyncio
from dataclasses import replace
from pathlib import Path

from tracegold import agents
from tracegold.cases import approvals
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.promote import drafting, proof
from tracegold.promote.draft import ANY_CHECK, Draft, LiveReply, new_draft
from tracegold.promote.draft_files import draft_file, resumed
from tracegold.promote.options import PromoteOptions
from tracegold.promote.prompter import ACCEPT, Dropped, Prompter
from tracegold.promote.redacted import RedactedTrace, observations_around
from tracegold.promote.session import PromoteSession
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
                    draft = await proof.grade_recorded(session, draft)
                    proof.require_recorded(draft)
                else:
                    drafting.require_draftable(draft)

                if draft.can_ask and not draft.reply and prompter.may_send(draft):
                    draft = await ask(session, draft)
                    prompter.show_reply(draft)

                if not draft.checks:
                    draft = await drafting.draft_checks(session, draft)

                draft = await proof.grade_recorded(session, draft)
                proof.require_recorded(draft)
                draft = await proof.grade_live(session, draft)
                proof.require_live(draft)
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
    redacted = RedactedTrace(session.project, trace, observations_around(session.store, trace), options)
    return new_draft(redacted, options, tuple(session.cases), file)


async def ask(session: PromoteSession, draft: Draft) -> Draft:
    """Send the agent the redacted input, once, and add its reply to the draft."""
    events.note(f"Asking the agent at {agents.describe(session.project)} ...")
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
    return replace(updated, last_reply=LiveReply(updated.question, raw, redacted, changed_input))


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
    draft.file.unlink(missing_ok=True)
    return case, path

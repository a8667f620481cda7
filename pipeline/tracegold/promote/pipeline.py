"""The steps from one trace to a case: redact, ask, draft, prove, append."""

import asyncio
from dataclasses import replace
from pathlib import Path

from tracegold.cases import approvals
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.history.track_records import add_proof
from tracegold.promote import asking, before, drafting, proof
from tracegold.promote.draft import Draft, new_draft
from tracegold.promote.draft_files import draft_file, resumed
from tracegold.promote.objections import NoChecks
from tracegold.promote.options import PromoteOptions
from tracegold.promote.prompter import ACCEPT, Dropped, Prompter
from tracegold.promote.redacted import RedactedTrace, observations_around
from tracegold.promote.session import PromoteSession
from tracegold.traces.conversation import conversation_around
from tracegold.traces.lookup import find_trace


async def promote(session: PromoteSession, reference: str, options: PromoteOptions, prompter: Prompter) -> Case:
    """Turn one trace into a case and append it to the golden set. Raises Dropped or a Problem if none is added.

    A draft that the prompter has revised goes through the steps again, and skips those that still hold.
    """
    # 1. Redact.
    draft = prompter.begin(await redact(session, reference, options))
    try:
        draft = prompter.map_ids(draft)
        while True:
            try:
                # 2. Ask. The agent may act on what it is asked, so what can be refused without it is refused first.
                draft = await _grade_given_checks(session, draft)
                _require_worth_asking(draft)
                draft, objection = await asking.try_agent(session, draft, prompter)
                if objection:
                    raise objection

                # 3. Draft. An agent that was asked has had checks drafted from its tries already.
                if not draft.checks:
                    draft = await drafting.draft_checks(session, draft)

                # 4. Prove.
                draft = await proof.grade_recorded(session, draft)
                proof.require_recorded(draft)
                proof.require_live(draft)
                draft = await before.require_old_agent_fails(session, draft)
                if not draft.recorded_grade:  # It was redacted anew, so it is proven anew.
                    continue
            except Problem as problem:
                objection = problem

            # 5. Append.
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


async def _grade_given_checks(session: PromoteSession, draft: Draft) -> Draft:
    return await proof.grade_recorded(session, drafting.with_budget(draft)) if draft.checks else draft


def _require_worth_asking(draft: Draft) -> None:
    """Raise a Problem if no reply from the agent could lead to a case."""
    if draft.checks:
        proof.require_recorded(draft)
    elif draft.fields.get("known_failing") and not (draft.options.good or draft.trace.correction):
        raise NoChecks(f"checks cannot be drafted from an agent that is known to fail. {drafting.GIVE_CHECKS}.")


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
    if draft.passes and not case.known_failing and (draft.can_judge or not case.criteria):
        add_proof(session.history, case, draft.passes, draft.tally.tries)
    draft.file.unlink(missing_ok=True)
    return case, path

"""Proves `--before COMMIT`: the agent of that commit fails the case."""

from dataclasses import replace

from tracegold.errors import Refused, Unavailable
from tracegold.promote import proof
from tracegold.promote.asking import ask_once
from tracegold.promote.draft import Draft
from tracegold.promote.session import PromoteSession
from tracegold.promote.tries import LEAD_FOR_FIX, TryCount
from tracegold.util import events


async def require_old_agent_fails(session: PromoteSession, draft: Draft) -> Draft:
    """Raise a Problem unless the old agent fails the case.

    If a reply shows that one more value is personal, the draft comes back redacted anew, and without its grades.
    """
    commit = draft.options.before
    if not commit or draft.options.dry_run or draft.case().hash in session.failed_before:
        return draft
    if not draft.replies:  # The user would not have it sent.
        raise Refused("--before has to ask the agent. Let it be asked, or leave that option out.")
    events.note(f"Asking the agent of {commit:.7} ...")
    old = replace(draft, asked=(), live_grades=())
    async with session.at_commit(commit):
        while not _count_failures(old).is_decided:
            old = await ask_once(session, old)
            if old.fields != draft.fields:
                return draft.with_fields(old.fields)
            old = await proof.grade_live(session, old)
    _require_enough_failures(old, commit)
    session.failed_before.add(draft.case().hash)
    return draft


def _count_failures(old: Draft) -> TryCount:
    failures = sum(grade.status == "fail" for grade in old.live_grades)
    return TryCount(failures, len(old.live_grades), LEAD_FOR_FIX, old.options.tries)


def _require_enough_failures(old: Draft, commit: str) -> None:
    failures = _count_failures(old)
    reasons = {grade.status: grade.reason for grade in old.live_grades}
    if failures.is_proven:
        events.note(f"The agent of {commit:.7} fails {failures} tries: {reasons['fail']}")
    elif "error" in reasons:
        raise Unavailable(f"the agent of {commit:.7} gave nothing to grade, which proves nothing: {reasons['error']}")
    else:
        raise Refused(
            f"the agent of {commit:.7} fails only {failures} tries, so this case would not have caught the bug there. "
            "Give a check that it fails, or an earlier --before."
        )

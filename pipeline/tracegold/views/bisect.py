"""What `bisect` found, in the terminal and as JSON."""

from typing import Any

from tracegold.revisions.bisect import AnswerAt, Bisection
from tracegold.util.text import count, one_line
from tracegold.views import answer, reasons
from tracegold.views.terminal import say

MOST_SUSPECTS = 10


def conclusion(found: Bisection) -> str:
    case = one_line(found.case_id)
    if found.commit:
        return f"{found.commit:.7} is the first commit that breaks {case}"
    match found.finding.cause:
        case "outside":
            return (
                f"{case} fails today at the good end too, {found.good:.7}. If it once passed there, the cause is "
                "outside the repository: the provider's model, a tool's backend or its data, a package, or .env"
            )
        case "not_broken":
            where = ". If it fails in the checkout, look at the uncommitted changes" * found.has_uncommitted_changes
            return f"{case} is not broken at {found.bad:.7}, where it passes {found.seen[found.bad]}{where}"
        case "commit":
            return f"one of these commits breaks {case}, and those that were skipped hide which"
    return f"no decision: {case} is too unsteady to bisect. The likeliest commits have {found.finding.chance:.0%}"


def show(found: Bisection) -> None:
    say(conclusion(found), "yellow" if found.code else "red", bold=True)
    for commit, subject in list(found.subjects.items())[:MOST_SUSPECTS]:
        say(f"  {commit:.7} {one_line(subject, 100)}" + (" (skipped)" if commit in found.skipped else ""))
    if len(found.subjects) > MOST_SUSPECTS:
        say(f"  ... and {len(found.subjects) - MOST_SUSPECTS:,} more")
    for label, at in (("before", found.before), ("after", found.after)):
        if at:
            why = f"  {one_line(_reason(at), 2400)}" if at is found.after else ""
            say(f"\n{label if found.finding.commits else 'at'} {at.commit:.7}  [{found.seen[at.commit]} pass]{why}")
            answer.show(at.attempt.answer, short_results=True)
    skipped = f", {len(found.skipped):,} skipped" if found.skipped else ""
    say(f"\n{count(found.attempts, 'attempt')} at {count(len(found.seen), 'commit')}{skipped}")


def _reason(at: AnswerAt) -> str:
    stored = at.attempt.answer
    is_judged = at.graded_by not in ("deterministic", "error")
    return reasons.shown(at.reason, stored.run_id, stored.case_id) if is_judged else at.reason


def as_json(found: Bisection) -> dict[str, Any]:
    return {
        "case": found.case_id,
        "commit": found.commit,
        "cause": found.finding.cause,
        "conclusion": conclusion(found),
        "suspects": [{"commit": commit, "subject": subject} for commit, subject in found.subjects.items()],
        "good": found.good,
        "bad": found.bad,
        "before": _answer(found.before),
        "after": _answer(found.after),
        "asked": {commit: seen._asdict() for commit, seen in found.seen.items()},
        "skipped": found.skipped,
        "attempts": found.attempts,
    }


def _answer(at: AnswerAt | None) -> dict[str, Any] | None:
    if not at:
        return None
    stored = at.attempt.answer.as_json()
    said = {name: stored[name] for name in ("run_id", "output", "tool_calls")}
    return {"commit": at.commit, "graded_by": at.graded_by, "reason": at.reason} | said

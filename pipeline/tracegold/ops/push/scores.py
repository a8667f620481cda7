"""Sends each attempt's verdict as a score on its trace."""

from contextlib import suppress
from typing import NamedTuple

from tracegold.history import operations, results
from tracegold.history.runs import Run
from tracegold.langfuse.api import probe
from tracegold.langfuse.client import BadRequest, Client, NotFound, Overloaded
from tracegold.langfuse.experiments import SPAN_NAME
from tracegold.langfuse.pager import last_week
from tracegold.langfuse.rows import ApiRow, is_legacy_root
from tracegold.langfuse.writes import put_scores
from tracegold.records import EVAL_ENVIRONMENT
from tracegold.util import events, jsontext

TRACES_SAMPLED = 3


class PushedScores(NamedTuple):
    run_id: str
    confirmed: int
    sent: int


def score_id(*parts: object) -> str:
    """An id without the run's in it, so that a regrade of the same answer replaces its score."""
    return f"tracegold-{jsontext.digest(parts, 24)}"


def scores_of(run: Run) -> list[ApiRow]:
    """One score for each attempt's trace. Reasons quote answers, so a score names only the checks that failed."""
    grades = results.grades(run)
    left_out = results.unjudged(run)
    about = {"run_id": run.id, "git_sha": run.row.git_sha}
    scores = []
    for case_id, attempt, trace_id, failed_checks in operations.traced_attempts(run.db, run.id):
        if case_id in left_out:
            continue
        grade = grades[case_id, attempt]
        why = ", ".join(failed_checks) or ("not graded" if grade.status == "error" else grade.graded_by)
        metadata = {"case_id": case_id, "attempt": attempt, "status": grade.status, "graded_by": grade.graded_by}
        scores.append(
            {
                "id": score_id(trace_id, case_id, attempt),
                "traceId": trace_id,
                "name": "tracegold",
                "dataType": "BOOLEAN",
                "value": int(grade.status == "pass"),
                "comment": f"{case_id}: {grade.status} ({why})",
                "environment": EVAL_ENVIRONMENT,
                "metadata": about | metadata,
            }
        )
    return scores


async def push_scores(client: Client, run_id: str, scores: list[ApiRow], wait: float) -> PushedScores:
    """Send the scores that differ, and wait up to `wait` seconds to read them back."""
    sent = await put_scores(client, scores, wait)
    if sent and not await _has_any_trace(client, scores):
        events.warn("Langfuse does not show this run's traces. Does the agent follow `traceparent`?")
    return PushedScores(run_id, len(scores), sent)


async def _has_any_trace(client: Client, scores: list[ApiRow]) -> bool:
    """Whether the agent sent any of the first few traces. Langfuse takes and hides a score for an unknown one."""
    with suppress(NotFound, BadRequest, Overloaded):
        api = await probe(client, last_week())
        rows = [row for score in scores[:TRACES_SAMPLED] for row in await api.trace(score["traceId"])]
        return any(row.get("name") != SPAN_NAME and not is_legacy_root(row) for row in rows)
    return True

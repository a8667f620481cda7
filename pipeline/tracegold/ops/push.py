"""Send the golden set to Langfuse as a dataset, and a run's verdicts as scores.

Only what differs is sent, and then read back, because Langfuse can answer 200 and store nothing.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from tracegold.cases import store as case_files
from tracegold.cases.admit import vouched
from tracegold.cases.dataset_item import dataset_item
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.history import db, operations, results, timeline
from tracegold.history.runs import Run
from tracegold.langfuse.api import Api, items_of, probe
from tracegold.langfuse.client import BadRequest, Client, NotFound, Overloaded, access, connect
from tracegold.langfuse.pager import last_week
from tracegold.langfuse.rows import ApiRow, LangfuseScore
from tracegold.project import Project
from tracegold.redact import Redactor, leaks
from tracegold.util import clock, events, jsontext
from tracegold.util.text import count

IDS_AT_ONCE = 50
TRACES_SAMPLED = 3


class PushOptions(NamedTuple):
    run: str | None  # A reference to the run whose scores to send. None: the newest that has closed.
    dataset: str | None  # None: as the settings say.
    only: str | None  # "cases" or "scores".
    wait: float
    require_history: bool  # Whether a missing history is an error, and not just a lack of scores.


class PushedCases(NamedTuple):
    dataset: str
    confirmed: int
    sent: int
    archived: int


class PushedScores(NamedTuple):
    run_id: str
    confirmed: int
    sent: int


def _shareable(case: Case, project: Project) -> ApiRow:
    """A case without its source, and with any personal value that the redactor has not dealt with masked."""
    data = case.to_json()
    found = [leak for leak in leaks(data, project) if leak.kind != "id"]
    source = data.pop("source", None)
    if found:
        # A case written by hand names records of the test backend, and is no use without them.
        ids = [value.text for _, value in Redactor(project, mask=True).found(data) if value.kind == "id"]
        data = Redactor(project, keep=[*vouched(source), *ids], mask=True).apply(data)
        events.warn(f"case {case.id} is masked in the dataset, because of {found[0]}")
    return dict(project.scrub(data))


def _item(case: Case, dataset: str, project: Project) -> ApiRow:
    trace_id = case.source.get("trace_id") if isinstance(case.source, dict) else None
    return dataset_item(_shareable(case, project), case.id, dataset, trace_id)


def _state(item: ApiRow) -> tuple[Any, Any]:
    """An item's status, and its digest if we wrote it."""
    metadata = item.get("metadata")
    return item.get("status", "ACTIVE"), metadata.get("digest") if isinstance(metadata, dict) else None


async def push_cases(client: Client, cases: Sequence[Case], dataset: str) -> PushedCases:
    """Make the dataset match the cases. Items that others put there are left alone."""
    items = {item["id"]: item for item in (_item(case, dataset, client.project) for case in cases)}
    names = dict(zip(items, (case.id for case in cases), strict=True))
    stored: dict[str, ApiRow] = {}
    with suppress(NotFound):
        stored = await items_of(client, dataset)
    if not stored:
        await client.send("POST", "/v2/datasets", json={"name": dataset})
    changed = [item for key, item in items.items() if _state(stored.get(key, {})) != _state(item)]
    retired = [
        {key: item.get(key) for key in ("id", "input", "expectedOutput", "metadata")}
        | {"datasetName": dataset, "status": "ARCHIVED"}
        for key, item in stored.items()
        if key not in items and key.startswith("tracegold-") and _state(item)[0] == "ACTIVE"
    ]
    with events.progress("Sending cases", len(changed + retired)) as advance:
        for item in changed + retired:
            try:
                await client.send("POST", "/dataset-items", json=item)
            except (BadRequest, Overloaded) as error:
                raise Unavailable(f"case {names.get(item['id'], item['id'])}: {error}") from None
            advance(1)
    if changed or retired:
        stored = await items_of(client, dataset)
        lost = [item for item in changed if _state(stored.get(item["id"], {})) != _state(item)]
        lost += [item for item in retired if item["id"] in stored and _state(stored[item["id"]]) != _state(item)]
        if lost:
            lacking = f"accepted but did not store {count(len(lost), 'dataset item')}"
            raise Unavailable(f"Langfuse at {client.url} {lacking}. Check its log, then push again.")
    return PushedCases(dataset, len(items), len(changed), len(retired))


def chosen_run(history: db.Database, reference: str | None) -> Run | None:
    """The named run, else the newest that has closed."""
    run_id = timeline.find_run(history, reference).run_id if reference else operations.newest_closed_run_id(history)
    run = Run(history, run_id) if run_id else None
    if run and run.row.closed_at is None:
        raise Problem(f"run {run.id} is still open. Finish it with `tracegold run --resume` or `tracegold grade`.")
    return run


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
        # Without the run's id, so that a regrade of the same answer replaces its score.
        score: ApiRow = {"id": f"tracegold-{jsontext.digest([trace_id, case_id, attempt], 24)}", "traceId": trace_id}
        score |= {"name": "tracegold", "dataType": "BOOLEAN", "value": int(grade.status == "pass")}
        scores.append(score | {"comment": f"{case_id}: {grade.status} ({why})", "metadata": about | metadata})
    return scores


async def _stored(api: Api, scores: list[ApiRow]) -> dict[str, LangfuseScore]:
    ids = [score["id"] for score in scores]
    stored: dict[str, LangfuseScore] = {}
    for start in range(0, len(ids), IDS_AT_ONCE):
        async for page in api.scores(ids[start : start + IDS_AT_ONCE]):
            for found in page:
                stored.setdefault(found.id, found)
    return stored


def _differing(scores: list[ApiRow], stored: dict[str, LangfuseScore]) -> list[ApiRow]:
    def same(score: ApiRow, found: LangfuseScore | None) -> bool:
        return bool(found and found.score.value == score["value"] and found.score.comment in (None, score["comment"]))

    return [score for score in scores if not same(score, stored.get(score["id"]))]


async def _send(client: Client, score: ApiRow, old: LangfuseScore | None) -> None:
    """Send a score. To replace an older day's it needs that date too, which only the ingestion API lets us give."""
    if old and old.at and old.at.astimezone(UTC).date() != datetime.now(UTC).date():
        at = clock.stamp(old.at + timedelta(milliseconds=1))
        event = {"id": str(uuid.uuid4()), "type": "score-create", "timestamp": at, "body": score}
        await client.send("POST", "/ingestion", json={"batch": [event]})
    else:
        await client.send("POST", "/scores", json=score)


async def _has_any_trace(client: Client, scores: list[ApiRow]) -> bool:
    """Whether Langfuse has any of the first few traces. It accepts a score for an unknown trace, and hides it."""
    with suppress(NotFound, BadRequest, Overloaded):
        api = await probe(client, last_week())
        return any([await api.trace(score["traceId"]) for score in scores[:TRACES_SAMPLED]])
    return True


async def push_scores(client: Client, run: Run, wait: float) -> PushedScores:
    """Send the run's scores that differ, and wait up to `wait` seconds to read them back."""
    scores = scores_of(run)
    if not scores:
        return PushedScores(run.id, confirmed=0, sent=0)
    api = Api(client)
    stored = await _stored(api, scores)
    changed = _differing(scores, stored)
    with events.progress("Sending scores", len(changed)) as advance:
        for score in changed:
            await _send(client, score, stored.get(score["id"]))
            advance(1)
    pending = changed
    deadline = time.monotonic() + wait
    pause = 0.2
    while pending := _differing(pending, await _stored(api, pending)):
        if time.monotonic() >= deadline:
            raise Unavailable(
                f"Langfuse at {client.url} accepted {count(len(changed), 'score')}, but {len(pending):,} could not be "
                f"read back after {wait:g} s. Check that its worker is running, then push again."
            )
        await asyncio.sleep(min(pause, wait))
        pause = min(pause * 2, 2)
    if changed and not await _has_any_trace(client, scores):
        events.warn("Langfuse does not show this run's traces. Does the agent follow `traceparent`?")
    return PushedScores(run.id, len(scores), len(changed))


async def push(project: Project, options: PushOptions, on_done: Callable[[PushedCases | PushedScores], None]) -> None:
    """Push the cases, then the run's scores. Each part is handed over when it is done, since the next may fail."""
    access(project)
    cases = [] if options.only == "scores" else case_files.load(project)
    with ExitStack() as stack:
        run = None if options.only == "cases" else _run_to_push(project, options, stack)
        async with connect(project) as client:
            if cases:
                on_done(await push_cases(client, cases, options.dataset or project.settings.langfuse.dataset))
            if run:
                on_done(await push_scores(client, run, options.wait))


def _run_to_push(project: Project, options: PushOptions, stack: ExitStack) -> Run | None:
    """The run whose scores to send, if there is one. Its history stays open on the stack."""
    run = None
    if options.only or options.run or options.require_history or project.db_path.exists():
        run = chosen_run(stack.enter_context(db.connect(project)), options.run)
    if options.only and not run:
        raise Problem("no finished run, so no scores to send. Make one with `tracegold run`.")
    if not run:
        events.note("No finished run yet, so there are no scores to send.")
    return run

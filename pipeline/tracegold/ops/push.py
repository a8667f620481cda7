"""Back to Langfuse: the golden set as a dataset, and a run's verdicts as scores.

Only what differs is sent, and then read back, because Langfuse can answer 200 and store nothing.
"""

import asyncio
import json
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegold.cases.admit import vouched
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.history import db, results, timeline
from tracegold.history.runs import Run
from tracegold.langfuse.api import Api, items_of, probe
from tracegold.langfuse.client import BadRequest, Client, NotFound, Overloaded, connect
from tracegold.langfuse.pager import last_week
from tracegold.langfuse.rows import ApiRow, LangfuseScore
from tracegold.project import Project
from tracegold.redact import Redactor, leaks
from tracegold.util import clock, jsontext
from tracegold.util.text import count
from tracegold.views import terminal
from tracegold.views.terminal import warn

IDS_AT_ONCE = 50
TRACES_SAMPLED = 3


def _shareable(case: Case, project: Project) -> ApiRow:
    """A case without its source, and with any personal value that the redactor has not dealt with masked."""
    data = case.to_json()
    found = [leak for leak in leaks(data, project) if leak.kind != "id"]
    source = data.pop("source", None)
    if found:
        # A case written by hand names records of the test backend, and is no use without them.
        ids = [value.text for _, value in Redactor(project, mask=True).found(data) if value.kind == "id"]
        data = Redactor(project, keep=[*vouched(source), *ids], mask=True).apply(data)
        warn(f"case {case.id} is masked in the dataset, because of {found[0]}")
    return dict(project.scrub(data))


def _item(case: Case, dataset: str, project: Project) -> ApiRow:
    """Langfuse keeps the old value of a field that is null, so none of these is."""
    data = _shareable(case, project)
    messages = [*data.get("history", []), {"role": "user", "content": data["input"]}]
    item = {
        "id": f"tracegold-{jsontext.digest([dataset, case.id], 24)}",  # Unique across the project, not the dataset.
        "datasetName": dataset,
        "status": "ACTIVE",
        "input": {"input": data["input"], "messages": messages} if case.history else data["input"],
        "expectedOutput": {name: data[name] for name in [*case.stated, "rubric", "expected"] if name in data},
    }
    if isinstance(case.source, dict) and isinstance(case.source.get("trace_id"), str):
        item["sourceTraceId"] = case.source["trace_id"]
    return item | {"metadata": {"case_id": data["id"], "digest": jsontext.digest([item, data]), "tracegold": data}}


def _state(item: ApiRow) -> tuple[Any, Any]:
    """An item's status, and its digest if we wrote it."""
    metadata = item.get("metadata")
    return item.get("status", "ACTIVE"), metadata.get("digest") if isinstance(metadata, dict) else None


async def push_cases(client: Client, cases: Sequence[Case], dataset: str) -> str:
    """Make the dataset match the cases. Items that others put there are left alone."""
    items = {item["id"]: item for item in (_item(case, dataset, client.project) for case in cases)}
    names = dict(zip(items, (case.id for case in cases), strict=True))
    held: dict[str, ApiRow] = {}
    with suppress(NotFound):
        held = await items_of(client, dataset)
    if not held:
        await client.send("POST", "/v2/datasets", json={"name": dataset})
    changed = [item for key, item in items.items() if _state(held.get(key, {})) != _state(item)]
    retired = [
        {key: item.get(key) for key in ("id", "input", "expectedOutput", "metadata")}
        | {"datasetName": dataset, "status": "ARCHIVED"}
        for key, item in held.items()
        if key not in items and key.startswith("tracegold-") and _state(item)[0] == "ACTIVE"
    ]
    with terminal.progress("Sending cases", len(changed + retired)) as advance:
        for item in changed + retired:
            try:
                await client.send("POST", "/dataset-items", json=item)
            except (BadRequest, Overloaded) as error:
                raise Unavailable(f"case {names.get(item['id'], item['id'])}: {error}") from None
            advance(1)
    if changed or retired:
        held = await items_of(client, dataset)
        lost = [item for item in changed if _state(held.get(item["id"], {})) != _state(item)]
        lost += [item for item in retired if item["id"] in held and _state(held[item["id"]]) != _state(item)]
        if lost:
            lacking = f"accepted but did not store {count(len(lost), 'dataset item')}"
            raise Unavailable(f"Langfuse at {client.url} {lacking}. Check its log, then push again.")
    archived = f", {len(retired):,} archived" if retired else ""
    return f"dataset {dataset}: {count(len(items), 'case')} confirmed ({len(changed):,} sent{archived})"


def chosen_run(history: db.Database, reference: str | None) -> Run | None:
    """The named run, else the newest that has closed."""
    newest = "SELECT run_id FROM runs WHERE closed_at IS NOT NULL AND superseded_by IS NULL ORDER BY ran_at DESC"
    run_id = timeline.find_run(history, reference)["run_id"] if reference else db.value(history, newest)
    run = Run(history, run_id) if run_id else None
    if run and run.row.closed_at is None:
        raise Problem(f"run {run.id} is still open. Finish it with `tracegold run --resume` or `tracegold grade`.")
    return run


def scores_of(run: Run) -> list[ApiRow]:
    """One score for each attempt's trace. Reasons quote answers, so a score names only the checks that failed."""
    grades, left_out = results.grades(run), results.unjudged(run)
    about = {"run_id": run.id, "git_sha": run.row.git_sha}
    scores = []
    sql = "SELECT case_id, attempt, trace_id, checks FROM answers WHERE run_id = ? AND trace_id != ''"
    for case_id, attempt, trace_id, checks in run.db.execute(sql, [run.id]):
        if case_id in left_out:
            continue
        grade = grades[case_id, attempt]
        failed = ", ".join(dict.fromkeys(check["name"] for check in json.loads(checks) if check["status"] != "pass"))
        why = failed or ("not graded" if grade.status == "error" else grade.graded_by)
        metadata = {"case_id": case_id, "attempt": attempt, "status": grade.status, "graded_by": grade.graded_by}
        # Without the run's id, so that a regrade of the same answer replaces its score.
        score = {"id": f"tracegold-{jsontext.digest([trace_id, case_id, attempt], 24)}", "traceId": trace_id}
        score |= {"name": "tracegold", "dataType": "BOOLEAN", "value": int(grade.status == "pass")}
        scores.append(score | {"comment": f"{case_id}: {grade.status} ({why})", "metadata": about | metadata})
    return scores


async def _held(api: Api, scores: list[ApiRow]) -> dict[str, LangfuseScore]:
    ids = [score["id"] for score in scores]
    held: dict[str, LangfuseScore] = {}
    for start in range(0, len(ids), IDS_AT_ONCE):
        async for page in api.scores(ids[start : start + IDS_AT_ONCE]):
            for found in page:
                held.setdefault(found.id, found)
    return held


def _differing(scores: list[ApiRow], held: dict[str, LangfuseScore]) -> list[ApiRow]:
    def same(score: ApiRow, found: LangfuseScore | None) -> bool:
        return bool(found and found.score.value == score["value"] and found.score.comment in (None, score["comment"]))

    return [score for score in scores if not same(score, held.get(score["id"]))]


async def _send(client: Client, score: ApiRow, old: LangfuseScore | None) -> None:
    """A score replaces another only if it has the same date too, and only the ingestion API lets us give one."""
    if old and old.at and old.at.astimezone(UTC).date() != datetime.now(UTC).date():
        at = clock.stamp(old.at + timedelta(milliseconds=1))
        event = {"id": str(uuid.uuid4()), "type": "score-create", "timestamp": at, "body": score}
        await client.send("POST", "/ingestion", json={"batch": [event]})
    else:
        await client.send("POST", "/scores", json=score)


async def _has_any_trace(client: Client, scores: list[ApiRow]) -> bool:
    """Langfuse takes a score for a trace that it has never seen, and shows it nowhere useful."""
    with suppress(NotFound, BadRequest, Overloaded):
        api = await probe(client, last_week())
        return any([await api.trace(score["traceId"]) for score in scores[:TRACES_SAMPLED]])
    return True


async def push_scores(client: Client, run: Run, wait: float) -> str:
    scores, api = scores_of(run), Api(client)
    if not scores:
        return f"run {run.id}: no scores, because none of its graded answers has a trace id"
    held = await _held(api, scores)
    changed = _differing(scores, held)
    with terminal.progress("Sending scores", len(changed)) as advance:
        for score in changed:
            await _send(client, score, held.get(score["id"]))
            advance(1)
    pending, deadline, pause = changed, time.monotonic() + wait, 0.2
    while pending := _differing(pending, await _held(api, pending)):
        if time.monotonic() >= deadline:
            raise Unavailable(
                f"Langfuse at {client.url} accepted {count(len(changed), 'score')}, but {len(pending):,} could not be "
                f"read back after {wait:g} s. Check that its worker is running, then push again."
            )
        await asyncio.sleep(min(pause, wait))
        pause = min(pause * 2, 2)
    if changed and not await _has_any_trace(client, scores):
        warn("Langfuse does not show this run's traces. Does the agent follow `traceparent`?")
    return f"run {run.id}: {count(len(scores), 'score')} confirmed ({len(changed):,} sent)"


async def push(project: Project, cases: Sequence[Case], dataset: str, run: Run | None, wait: float) -> None:
    async with connect(project) as client:
        if cases:
            terminal.say(await push_cases(client, cases, dataset))
        if run:
            terminal.say(await push_scores(client, run, wait))

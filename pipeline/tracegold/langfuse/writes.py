"""Writes scores, and waits for writes to show: Langfuse answers 200 when it has only queued one."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from tracegold.errors import Unavailable
from tracegold.langfuse.api import Api
from tracegold.langfuse.client import BadRequest, Client, NotFound
from tracegold.langfuse.rows import ApiRow, LangfuseScore
from tracegold.util import clock, events, net
from tracegold.util.text import count

IDS_AT_ONCE = 100


async def read_back(client: Client, missing: Callable[[], Awaitable[int]], sent: str, wait: float) -> None:
    """Wait up to `wait` seconds until nothing is `missing` of what was `sent`. Raises Unavailable if something is."""
    deadline = time.monotonic() + wait
    pause = 0.2
    while number := await missing():
        if time.monotonic() >= deadline:
            raise Unavailable(
                f"Langfuse at {client.url} accepted {sent}, but {number:,} could not be read back after {wait:g} s. "
                "Check that its worker is running, then push again."
            )
        await asyncio.sleep(min(pause, wait))
        pause = min(pause * 2, 2)


async def put_scores(client: Client, scores: list[ApiRow], wait: float) -> int:
    """Send those of the scores that Langfuse lacks or holds otherwise, and read them back. Returns how many."""
    stored = await _stored(client, scores)
    changed = _differing(scores, stored)
    with events.progress("Sending scores", len(changed)) as advance:
        for start in range(0, len(changed), IDS_AT_ONCE):
            batch = changed[start : start + IDS_AT_ONCE]
            await _send(client, batch, stored)
            advance(len(batch))
    pending = changed

    async def missing() -> int:
        nonlocal pending
        pending = _differing(pending, await _stored(client, pending))
        return len(pending)

    await read_back(client, missing, count(len(changed), "score"), wait)
    return len(changed)


async def _stored(client: Client, scores: list[ApiRow]) -> dict[str, LangfuseScore]:
    ids = [score["id"] for score in scores]
    stored: dict[str, LangfuseScore] = {}
    for start in range(0, len(ids), IDS_AT_ONCE):
        async for page in Api(client).scores(ids[start : start + IDS_AT_ONCE]):
            for found in page:
                stored.setdefault(found.id, found)
    return stored


def _differing(scores: list[ApiRow], stored: dict[str, LangfuseScore]) -> list[ApiRow]:
    def same(score: ApiRow, found: LangfuseScore | None) -> bool:
        return bool(found and found.score.value == score["value"] and found.score.comment in (None, score["comment"]))

    return [score for score in scores if not same(score, stored.get(score["id"]))]


async def _send(client: Client, scores: list[ApiRow], stored: dict[str, LangfuseScore]) -> None:
    """Send scores through the ingestion API, which takes many at once, and a date for each."""
    batch = [
        {"id": str(uuid.uuid4()), "type": "score-create", "timestamp": _date(stored.get(score["id"])), "body": score}
        for score in scores
    ]
    try:
        reply = await client.send("POST", "/ingestion", json={"batch": batch})
    except (NotFound, BadRequest):  # That API is deprecated.
        for score in scores:
            await client.send("POST", "/scores", json=score)
        return
    if errors := reply.get("errors"):
        why = net.complaint(client.project.scrub(errors[0]))
        raise Unavailable(f"Langfuse at {client.url} refused {count(len(errors), 'score')} ({why}). Check its log.")


def _date(old: LangfuseScore | None) -> str:
    """The time to give a score. It replaces an old one only if it has the same date."""
    now = datetime.now(UTC)
    if old and old.at and old.at.astimezone(UTC).date() != now.date():
        return clock.stamp(old.at + timedelta(milliseconds=1))
    return clock.stamp(now)

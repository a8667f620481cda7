"""Reads the comments that people leave on traces, observations and sessions."""

from datetime import datetime
from typing import NamedTuple

from tracegold.langfuse.client import Client
from tracegold.util import jsontext

MOST_PAGES = 50


class Comment(NamedTuple):
    id: str
    object_type: str  # TRACE, OBSERVATION, SESSION or PROMPT.
    object_id: str
    text: str
    at: datetime


class Comments(NamedTuple):
    listed: list[Comment]
    total: int  # More than are listed, if the project has too many.


async def list_comments(client: Client) -> Comments:
    """The project's comments. Langfuse has no time filter for them, and lists them in no order."""
    rows, meta = await client.rows("/comments", page=1, limit=1)
    if not rows:  # Many projects have none, and need not wait for the SDK to load.
        return Comments([], 0)
    from tracegold.langfuse.sdk import PAGE, typed

    total = int(meta.get("totalItems") or 1)
    pages = range(1, -(-total // PAGE) + 1)
    listed = {}
    async with typed(client) as api:
        for number in pages[-MOST_PAGES:]:
            for each in (await api.comments.get(page=number, limit=PAGE)).data:
                text = jsontext.encodable(each.content)
                listed[each.id] = Comment(each.id, each.object_type.value, each.object_id, text, each.created_at)
    return Comments(list(listed.values()), total)

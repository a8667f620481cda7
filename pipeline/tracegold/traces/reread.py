"""Keeps the store's scores and comments in step with Langfuse, which does not say what has changed.

An edited score keeps its first timestamp, and a deleted one leaves no mark. So we ask again for stored scores, by id.
"""

from contextlib import aclosing, suppress
from functools import partial

from tracegold.langfuse.api import SCORES_PAGE, Api
from tracegold.langfuse.client import BadRequest, NotFound
from tracegold.langfuse.comments import Comment, list_comments
from tracegold.langfuse.pager import Pager
from tracegold.langfuse.rows import LangfuseScore
from tracegold.records import COMMENT, Score
from tracegold.traces.store import TraceStore
from tracegold.util import clock
from tracegold.util.text import count

MOST_REREAD = 1000  # Of reviewers' scores in one export, and of all others. Those that have waited longest go first.
IDS_AT_ONCE = 100  # A 4 KB address.


async def reread_due_scores(api: Api, store: TraceStore) -> None:
    for by_reviewers in (True, False):
        await reread_scores(api, store, store.due_scores(MOST_REREAD, by_reviewers=by_reviewers))


async def reread_scores(api: Api, store: TraceStore, ids: list[str]) -> None:
    """Update these stored scores, and drop those that the server no longer has."""
    pager = Pager()
    ids = [score_id for score_id in ids if "," not in score_id]  # Langfuse takes a list with commas between.
    while ids:
        done = await pager.until_accepted(partial(_reread_batch, api, store, ids, pager))
        ids = ids[done:]


async def _reread_batch(api: Api, store: TraceStore, ids: list[str], pager: Pager) -> int:
    """Reread as many of these scores as fit in one request. Returns how many are dealt with."""
    batch = ids[: pager.size(IDS_AT_ONCE)]
    found: dict[str, LangfuseScore] = {}
    async with aclosing(api.scores(batch, SCORES_PAGE)) as pages:
        async for page in pages:
            if any(score.id not in batch for score in page):
                return len(ids)  # An old server ignores the filter, and would send every score that it has.
            for score in page:
                found.setdefault(score.id, score)  # The newest comes first.
    store.update_scores(batch, list(found.values()), api.client.fingerprint)
    return len(batch)


async def fetch_comments(api: Api, store: TraceStore) -> str | None:
    """Save the comments that can be about a stored trace, and drop deleted ones. Returns a warning, if there is one."""
    oldest = store.oldest_start()
    if oldest is None:
        return None
    try:
        comments, total = await list_comments(api.client)
    except NotFound:
        return None  # Langfuse 2 has none.
    recent = [each for each in comments if each.object_type != "PROMPT" and clock.stamp(each.at) >= oldest]
    stored = store.comment_traces()
    unplaced = [each.object_id for each in recent if each.object_type == "OBSERVATION" and each.id not in stored]
    traces: dict[str, str] = {}  # By observation: a comment on one does not name its trace.
    for start in range(0, len(unplaced), IDS_AT_ONCE):
        with suppress(BadRequest):
            traces |= await api.traces_of(unplaced[start : start + IDS_AT_ONCE], since=clock.parse(oldest))
    scores = [_as_score(each, stored.get(each.id) or traces.get(each.object_id)) for each in recent]
    is_whole = len(comments) >= total
    placed = [score for score in scores if score.trace_id or score.session_id]
    store.update_scores(list(stored) if is_whole else [], placed, api.client.fingerprint)
    return None if is_whole else f"only {len(comments):,} of this project's {count(total, 'comment')} were read"


def _as_score(comment: Comment, trace_id: str | None) -> LangfuseScore:
    score = Score(name="comment", data_type=COMMENT, comment=comment.text)
    if comment.object_type == "SESSION":
        return LangfuseScore(comment.id, None, comment.object_id, score, comment.at)
    trace_id = comment.object_id if comment.object_type == "TRACE" else trace_id
    return LangfuseScore(comment.id, trace_id, None, score, comment.at)

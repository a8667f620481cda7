"""What a trace says about its customer outside the case: a name that prose hides is plain in a tool's result."""

from contextlib import suppress
from typing import Any

from tracegold import jsontext
from tracegold.config import Config
from tracegold.records import Trace
from tracegold.traces.store import SESSION_TURNS, opened

FIELDS = {"userId": "user_id", "sessionId": "session_id", "metadata": "metadata", "input": "input", "output": "output"}
EARLIER = "SELECT trace_id FROM traces WHERE session_id = ? AND started_at < ? ORDER BY started_at DESC LIMIT ?"
LONG = 80  # Characters. A shorter text may be a value that only its key gives away, so it is read under each key.


def surroundings(config: Config, trace: Trace, read_anyway: Any) -> list[Any]:
    """The raw observations of the trace and of the turns that its history came from, with no passage twice."""
    with opened(config) as store:
        earlier = store.db.execute(EARLIER, [trace.session_id, trace.started_at, SESSION_TURNS]).fetchall()
        rows = [row for (trace_id,) in [(trace.trace_id,), *earlier] for row in store.observations(trace_id)]
    seen: set[str] = set()
    _unseen(read_anyway, seen)
    return [_unseen({name: _parsed(row.get(key)) for key, name in FIELDS.items()}, seen) for row in rows]


def _parsed(value: Any) -> Any:
    with suppress(ValueError):
        return jsontext.loads(value) if isinstance(value, str) and value.startswith(("{", "[", '"')) else value
    return value


def _unseen(value: Any, seen: set[str]) -> Any:
    """Each call to a model repeats the whole conversation, which would make the work quadratic."""
    if isinstance(value, dict):
        return {key: _unseen(item, seen) for key, item in value.items()}
    if isinstance(value, list):
        return [_unseen(item, seen) for item in value if not isinstance(item, dict) or _is_new(item, seen)]
    return None if isinstance(value, str) and len(value) > LONG and not _is_new(value, seen) else value


def _is_new(value: Any, seen: set[str]) -> bool:
    before = len(seen)
    seen.add(jsontext.digest(value))
    return len(seen) > before

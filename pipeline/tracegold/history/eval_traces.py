"""The ids of the traces that eval runs made, for `export` to leave out."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tracegold.records import EVAL_TRACE_PREFIX


def eval_trace_ids(path: Path) -> set[str]:
    """The trace ids in a history that lack our prefix, because the agent made them itself.

    A history that is missing or unreadable gives none, and is neither created nor migrated: `run` reports on it.
    """
    if not path.is_file():
        return set()
    try:
        with closing(sqlite3.connect(path, timeout=30)) as db:
            rows = db.execute("SELECT trace_id FROM answers WHERE trace_id NOT LIKE ?", [f"{EVAL_TRACE_PREFIX}%"])
            return {trace_id for (trace_id,) in rows}
    except sqlite3.Error:
        return set()

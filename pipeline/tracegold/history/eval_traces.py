"""What `export` needs in order to leave out the traces that eval runs made."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tracegold.records import EVAL_TRACE_PREFIX, Answer
from tracegold.traces.eval_traffic import NO_EVALS, EvalTraffic, Exchange, message_key
from tracegold.util import clock

RECENT = timedelta(days=8)  # As far back as a first export looks.
SKEW = timedelta(minutes=1)  # Between our clock and the agent's.
SLACK = timedelta(minutes=10)  # For starting the agent, `reset` and judges, besides the time that the answers took.
EXCHANGES = """
SELECT ran_at, closed_at, total(seconds) OVER (PARTITION BY run_id),
    json_quote(json_extract(body, '$.input')), output
FROM runs JOIN answers USING (run_id) JOIN run_cases USING (run_id, case_id) JOIN case_versions USING (case_hash)
WHERE ran_at >= ? AND regrade_of IS NULL
"""


def eval_traffic(path: Path) -> EvalTraffic:
    """The eval requests in a history.

    One that is missing or unreadable gives none, and is neither created nor migrated: `run` reports on it.
    """
    if not path.is_file():
        return NO_EVALS
    trace_ids: set[str] = set()
    exchanges: dict[str, list[Exchange]] = {}
    with suppress(sqlite3.Error), closing(sqlite3.connect(path, timeout=30)) as db:
        rows = db.execute("SELECT trace_id FROM answers WHERE trace_id NOT LIKE ?", [f"{EVAL_TRACE_PREFIX}%"])
        trace_ids = {trace_id for (trace_id,) in rows}
        exchanges = _recent_exchanges(db)
    return EvalTraffic(trace_ids, exchanges)


def _recent_exchanges(db: sqlite3.Connection) -> dict[str, list[Exchange]]:
    exchanges = defaultdict(list)
    for ran_at, closed_at, seconds, message, output in db.execute(EXCHANGES, [clock.stamp(datetime.now(UTC) - RECENT)]):
        began = clock.parse(ran_at)
        ended = began + timedelta(seconds=seconds) + SLACK
        if closed_at:
            ended = min(ended, clock.parse(closed_at))
        if reply := Answer(output=json.loads(output or "null")).text.strip():
            exchange = Exchange(reply, clock.stamp(began - SKEW), clock.stamp(ended + SKEW))
            exchanges[message_key(json.loads(message))].append(exchange)
    return dict(exchanges)

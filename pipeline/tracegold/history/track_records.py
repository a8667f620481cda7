"""Each case's record: its passes and attempts in its present form, on the main line, in proofs and in the baseline."""

import secrets
from collections.abc import Iterable
from functools import reduce
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from tracegold.gate import RECENT_RUNS, Fraction, PastRun, TrackRecord
from tracegold.history import baseline_file
from tracegold.history.baseline_file import Entry
from tracegold.history.db import Database, insert, value
from tracegold.util import clock, events, files
from tracegold.util.text import count, some

if TYPE_CHECKING:
    from tracegold.cases.model import Case

OLDER_RUNS = 50
# Only the main line's rows have a `record_id`. Each query below reads a bounded stretch of one index.
ROWS = """FROM results INDEXED BY results_by_record CROSS JOIN runs USING (run_id)
    WHERE case_id = ? AND record_id = ? AND results.ordinal < ? AND superseded_by IS NULL"""
COUNTS = "((outcome IN ('pass', 'flaky') OR recovered) AND NOT set_worse)"
RECENT = f"""SELECT passes, attempts, NOT {COUNTS}, results.ordinal {ROWS} AND ({COUNTS} OR outcome = 'fail')
    ORDER BY results.ordinal DESC LIMIT {RECENT_RUNS}"""
OLDER = f"""SELECT coalesce(sum(passes), 0), coalesce(sum(attempts), 0) FROM (
    SELECT passes, attempts {ROWS} AND (outcome IN ('pass', 'flaky') OR recovered) AND NOT set_worse
    ORDER BY results.ordinal {{}} LIMIT {OLDER_RUNS})"""


def load(db: Database, cases: Iterable["Case"], before_run: str | None = None) -> dict[str, TrackRecord]:
    """Every case's record by id, from the runs before this one. A case without one gets an empty record.

    A regrade has its parent's place, so it is not held to its own answers.
    """
    entries = baseline_file.read(db.project.root)
    before = value(db, "SELECT ordinal FROM runs WHERE run_id = ?", before_run) if before_run else inf
    source = value(db, "SELECT id FROM identity")
    records = {}
    for case in cases:
        entry = baseline_file.entry_for(entries, case.id, case.hash)
        own = in_history(db, case.id, entry, before)
        others = [share for name, share in entry.sources.items() if name != source]
        lost = _lost(entry.sources.get(source, Fraction()), own.total)
        records[case.id] = own._replace(older=reduce(Fraction.plus, [*others, lost], own.older))
    return records


def _lost(written: Fraction, held: Fraction) -> Fraction:
    """The attempts that this history wrote to the baseline file and no longer holds, as after restoring a backup."""
    attempts = max(written.attempts - held.attempts, 0)
    return Fraction(min(max(written.passes - held.passes, 0), attempts), attempts)


def in_history(db: Database, case_id: str, entry: Entry, before: float = inf) -> TrackRecord:
    """The part of a case's record that this history holds."""
    key = case_id, entry.record_id
    rows = db.execute(RECENT, [*key, before]).fetchall()
    recent = tuple(PastRun(passes, attempts, bool(failed)) for passes, attempts, failed, _ in rows)
    sql = "SELECT coalesce(sum(passes), 0), coalesce(sum(attempts), 0) FROM proofs WHERE (case_id, record_id) = (?, ?)"
    older = Fraction(*db.execute(sql, key).fetchone())
    if len(rows) == RECENT_RUNS:
        # The better of the first runs and the latest, so that a slow decline never becomes the record.
        ends = [Fraction(*db.execute(OLDER.format(way), [*key, rows[-1][-1]]).fetchone()) for way in ("DESC", "ASC")]
        older = older.plus(max(ends, key=lambda end: end.passes / max(end.attempts, 1)))
    return TrackRecord(older, recent)


def check_baseline(root: Path, cases: Iterable["Case"]) -> None:
    """Warn if the baseline file has gone, or is out of date for these cases. Raises Problem if it cannot be read."""
    path = root / files.BASELINE
    entries = baseline_file.read(root)
    if entries and not path.exists():
        events.warn(f"{files.shown(path)} is missing, so the committed one is used. Restore it, or commit its removal.")
    stale = [case.id for case in cases if case.id in entries and entries[case.id].case_hash != case.hash]
    if stale:
        events.warn(
            f"{files.shown(path)} is stale for {count(len(stale), 'edited case')} ({some(stale, 5)}), "
            "and gives no record there. Update it with `tracegold baseline`."
        )


def add_proof(db: Database, case: "Case", passes: int, attempts: int) -> None:
    """Add attempts made outside a run to a case's record, from any branch. With no pass, they add nothing."""
    if passes:
        entry = baseline_file.entry_for(baseline_file.read(db.project.root), case.id, case.hash)
        row = {"case_id": case.id, "record_id": entry.record_id, "proved_at": clock.stamp()}
        insert(db, "proofs", row | {"passes": passes, "attempts": attempts})


def new_source() -> str:
    return secrets.token_hex(4)


def source_of(db: Database) -> str:
    """The name of this history's share in the baseline file. A copy of the history keeps it."""
    db.execute("INSERT INTO identity SELECT ? WHERE NOT EXISTS (SELECT 1 FROM identity)", [new_source()])
    return str(value(db, "SELECT id FROM identity"))

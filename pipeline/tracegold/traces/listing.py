"""What `traces` prints, in each of its forms."""

from itertools import islice

from tracegold.records import Trace
from tracegold.terminal import count, note, say_json
from tracegold.traces import draw
from tracegold.traces.link import trace_link
from tracegold.traces.triage import Triage

ROWS = 30
JSON_ROWS = 1000


def one(triage: Triage, trace: Trace, as_json: bool) -> None:
    record, url = triage.record(trace), triage.store.config.langfuse.base_url
    if as_json:
        say_json(record)
    else:
        draw.conversation(record, trace_link(url, trace.trace_id) if url and "${" not in url else None)


def ranked(triage: Triage, search: str | None, limit: int | None, as_json: bool) -> None:
    limit = (JSON_ROWS if as_json else ROWS) if limit is None else limit
    found = triage.candidates(search)
    rows = list(islice(found, limit or None))
    if as_json:
        for row in rows:
            say_json(vars(row))
    elif rows:
        draw.candidates(triage, rows)
    if next(found, None):
        note(f"These are the best {len(rows):,} rows. --limit 0 lists them all.")
    if not rows:
        note(f"None of {count(len(triage.entries), 'stored trace')} holds {search!r}.")
    elif not as_json:
        note("Read one with `tracegold traces TRACE`, or work through them with `tracegold promote`.")


def every(triage: Triage, search: str | None, limit: int | None, as_json: bool) -> None:
    entries = triage.matching(search)[: limit or None]
    if as_json:
        for entry in entries:
            say_json(triage.record(triage.store.trace(entry.trace_id)))
    elif entries:
        draw.candidates(triage, [triage.candidate([entry]) for entry in entries])
    if not entries:
        note(f"None of {count(len(triage.entries), 'stored trace')} holds {search!r}.")


def coverage(triage: Triage, limit: int | None, as_json: bool) -> None:
    kinds = triage.coverage()
    if as_json:
        for kind in kinds[: limit or None]:
            say_json(kind)
    else:
        draw.coverage(triage, kinds, 15 if limit is None else limit or None)
    if unread := sum(not entry.question for entry in triage.entries.values()):
        note(f"Not counted: {count(unread, 'trace')} whose message could not be read.")

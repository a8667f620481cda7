from itertools import islice
from typing import TYPE_CHECKING

import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.util.text import count
from tracegold.views.terminal import note, say_json, warn

if TYPE_CHECKING:
    from tracegold.traces.triage.rank import Candidate, Triage

ROWS = 30
JSON_ROWS = 1000
KINDS = 15


@click.command("traces")
@click.argument("reference", metavar="[TRACE]", required=False)
@click.option("--all", "unfolded", is_flag=True, help="Every trace, newest first; with --json, each one whole.")
@click.option("--search", metavar="TEXT", help="Only traces that hold this text, ignoring case.")
@click.option("--coverage", is_flag=True, help="Which kinds of traffic and failure have a case, and which have none.")
@click.option("--limit", type=click.IntRange(0), metavar="N", help="Rows; 0 for all.  [default: 30; 1,000 with --json]")
@options.as_json
def command(
    reference: str | None, unfolded: bool, search: str | None, coverage: bool, limit: int | None, as_json: bool
) -> None:
    """List the traces worth promoting, or show one.

    The best come first, each with its reasons, and near-duplicates share a row. TRACE is an id, the start of one, or
    an address pasted from Langfuse. What this prints is not redacted.

    \b
    Example:
      tracegold traces --search refund
    """
    from tracegold.cases import store as case_files
    from tracegold.traces.store import opened
    from tracegold.traces.triage.rank import Triage
    from tracegold.views import traces as view

    if [reference is not None, coverage, bool(unfolded or search)].count(True) > 1:
        raise Problem("TRACE and --coverage each stand alone. Leave out the other options.")
    project = options.load_project()
    try:
        cases = case_files.existing(project)
    except Problem as problem:
        if coverage:
            raise
        cases = []
        warn(f"promoted traces are not marked, because the cases cannot be read: {problem}")
    with opened(project) as store:
        if reference is not None:
            from tracegold.traces.lookup import find_trace
            from tracegold.util import tasks

            trace = tasks.run(find_trace(store, reference))
        triage = Triage(store, cases)
        if reference is not None and as_json:
            view.show_trace_json(triage.describe(trace))
        elif reference is not None:
            view.show_trace(triage.describe(trace), project.settings.langfuse.base_url)
        elif not triage.rows:
            note("No traces are stored. Fetch some with `tracegold export`.")
        elif coverage:
            _coverage(triage, limit, as_json)
        elif unfolded:
            _every(triage, search, limit, as_json)
        else:
            _best(triage, search, limit, as_json)


def _best(triage: "Triage", search: str | None, limit: int | None, as_json: bool) -> None:
    if limit is None:
        limit = JSON_ROWS if as_json else ROWS
    found = triage.candidates(search)
    best = list(islice(found, limit or None))
    if not best:
        _no_match(triage, search)
        return
    if as_json:
        for candidate in best:
            say_json(vars(candidate))
    else:
        _table(triage, best)
    if next(found, None):
        note(f"Showing the best {count(len(best), 'row')}. --limit 0 lists them all.")
    if not as_json:
        note("Read one with `tracegold traces TRACE`, or work through them with `tracegold promote`.")


def _every(triage: "Triage", search: str | None, limit: int | None, as_json: bool) -> None:
    from tracegold.views import traces as view

    rows = triage.matching(search)[: limit or None]
    if not rows:
        _no_match(triage, search)
    elif as_json:
        for row in rows:
            view.show_trace_json(triage.describe(triage.store.trace(row.trace_id)))
    else:
        _table(triage, [triage.candidate([row]) for row in rows])


def _coverage(triage: "Triage", limit: int | None, as_json: bool) -> None:
    from tracegold.views import traces as view

    kinds = triage.coverage()
    if as_json:
        for kind in kinds[: limit or None]:
            say_json(vars(kind))
    else:
        short_ids = triage.store.short_ids(kind.example for kind in kinds)
        view.show_coverage(kinds, short_ids, KINDS if limit is None else limit or None)
    if unreadable := sum(not row.question for row in triage.rows.values()):
        note(f"Not counted: {count(unreadable, 'trace')} whose message could not be read.")


def _table(triage: "Triage", candidates: list["Candidate"]) -> None:
    from tracegold.views import traces as view

    view.show_candidates(candidates, triage.store.short_ids(candidate.trace_id for candidate in candidates))


def _no_match(triage: "Triage", search: str | None) -> None:
    note(f"None of {count(len(triage.rows), 'stored trace')} holds {search!r}.")

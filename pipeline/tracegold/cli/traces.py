import click

from tracegold.cli import options
from tracegold.errors import Problem
from tracegold.terminal import note, warn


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
    from tracegold import config
    from tracegold.cases import files as case_files
    from tracegold.traces import store
    from tracegold.traces.triage.rank import Triage
    from tracegold.views import traces as listing

    if [reference is not None, coverage, bool(unfolded or search)].count(True) > 1:
        raise Problem("TRACE and --coverage each stand alone. Leave out the other options.")
    settings = config.load()
    try:
        cases = case_files.existing(settings)
    except Problem as problem:
        if coverage:
            raise
        cases = []
        warn(f"promoted traces are not marked, because the cases cannot be read: {problem}")
    if reference is not None:
        from tracegold import tasks
        from tracegold.traces.lookup import find_trace

        trace = tasks.run(find_trace(settings, reference))
    with store.opened(settings) as stored:
        triage = Triage(stored, cases)
        if reference is not None:
            listing.one(triage, trace, as_json)
        elif not triage.entries:
            note("No traces are stored. Fetch some with `tracegold export`.")
        elif coverage:
            listing.coverage(triage, limit, as_json)
        elif unfolded:
            listing.every(triage, search, limit, as_json)
        else:
            listing.ranked(triage, search, limit, as_json)

"""Prints redacted records, and the result of a scan for leaks."""

from collections.abc import Iterable
from typing import Any

import click

from tracegold.cases.approvals import OR_KEEP
from tracegold.cases.leaks import LeakScan
from tracegold.util import jsontext
from tracegold.util.text import count
from tracegold.views.terminal import note, say, say_json

REMEDY = (
    "Replace each value with a stand-in or a fixture. If one is nobody's data, "
    "list it under [redact] keep in tracegold.toml, or under source.kept in its case."
)


def show_records(records: Iterable[Any]) -> None:
    for record in records:
        click.echo(jsontext.dumps(record).encode())  # As bytes, because JSON Lines are UTF-8 in every locale.


def show_scan(result: LeakScan, sensitive: str, *, as_json: bool) -> None:
    if as_json:
        found = [{"place": place, **leak._asdict()} for place, leak in result.found]
        for each in result.unapproved:
            found += [
                {"place": each.place, "kind": kind, "field": field, "hint": "not approved"}
                for field, kind in each.fields
            ]
        say_json(found)
    else:
        for line in result.lines:
            say(line)
    records = count(result.records, "record")
    if result.found:
        note(f"tracegold: {count(len(result.found), 'leak')} in {records}. {REMEDY}", "red")
    if result.unapproved:
        remedy = f"Edit them out, or see them marked and decide with `tracegold redact --approve`. {OR_KEEP}"
        note(
            f"tracegold: sensitive facts that nobody has approved in {len(result.unapproved):,} of {records}. {remedy}",
            "red",
        )
    if not result.lines:
        facts = ", and for health and finances with no yes" if sensitive == "ask" else ""
        note(
            f"Nothing found in {records}. Looked for names, contact details, ids and secrets{facts}, by shape and cue."
        )

"""Prints redacted records, and the result of a scan for leaks."""

from collections.abc import Iterable
from typing import Any

import click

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


def show_scan(result: LeakScan, *, as_json: bool) -> None:
    if as_json:
        say_json([{"place": place, **leak._asdict()} for place, leak in result.found])
    else:
        for line in result.lines:
            say(line)
    records = count(result.records, "record")
    if result.found:
        note(f"tracegold: {count(len(result.found), 'leak')} in {records}. {REMEDY}", "red")
    else:
        note(f"No personal data or secrets found in {records}.")

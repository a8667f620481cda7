import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegold.cli import options
from tracegold.errors import Problem, Refused
from tracegold.util.text import count
from tracegold.views.terminal import note, say, say_json

if TYPE_CHECKING:
    from tracegold.project import Project

REMEDY = (
    "Replace each value with a stand-in or a fixture. If one is nobody's data, "
    "list it under [redact] keep in tracegold.toml, or under source.kept in its case."
)


@click.command("redact")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--mask", is_flag=True, help="Write <NAME_1> in place of stand-ins. Needs no key.")
@click.option("--check", is_flag=True, help="Exit 1 if the cases and labels (or each FILE) hold personal data.")
@click.option("--keep", multiple=True, metavar="VALUE", help="Spare this value. May be repeated.")
@click.option("--replace", multiple=True, metavar="REAL=FIXTURE", help="Use this stand-in. May be repeated.")
@options.as_json
def command(
    paths: tuple[str, ...], mask: bool, check: bool, keep: tuple[str, ...], replace: tuple[str, ...], as_json: bool
) -> None:
    """Redact JSON Lines, or check the golden set for leaks.

    Reads each FILE, or standard input, and prints the same records with stand-ins for personal data and secrets.
    Each line is redacted on its own.

    \b
    Example:
      tracegold redact --mask conversations.jsonl
      tracegold redact --check
    """
    from tracegold.redact import Redactor, parse_replace
    from tracegold.util import files, jsontext

    project = options.load_project()
    project.settings.redact.keep = [*project.settings.redact.keep, *keep]
    if check and (mask or replace):
        raise Problem("--check changes nothing, so it takes neither --mask nor --replace. Leave them out.")
    if check:
        _check(project, paths, as_json)
        return
    fixtures = parse_replace(replace)
    # Read them all first, so that a bad line prints nothing.
    records = [record for text, name in _read(paths or ("-",)) for _, record in files.json_lines(text, name)]
    redacted = (Redactor(project, replace=fixtures, within=record, mask=mask).apply(record) for record in records)
    for record in redacted:
        click.echo(jsontext.dumps(record).encode())  # As bytes, because JSON Lines are UTF-8 in every locale.


def _read(paths: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each file's text and name."""
    from tracegold.util import files

    for path in paths:
        if path != "-":
            yield files.read_text(Path(path)), files.shown(Path(path))
            continue
        stdin = sys.stdin.buffer
        if stdin.isatty():
            raise Problem("nothing to read. Name a JSON Lines file or pipe one in, or use --check for the golden set.")
        if len(data := stdin.read(files.MAX_FILE_BYTES + 1)) > files.MAX_FILE_BYTES:
            raise Problem(f"stdin: larger than the limit of {files.MAX_FILE_BYTES >> 20} MiB. Split it.")
        yield files.decode(data, "stdin"), "stdin"


def _check(project: "Project", paths: tuple[str, ...], as_json: bool) -> None:
    from tracegold.cases.leaks import golden_records, scan
    from tracegold.cases.store import entries

    named = (entry for text, name in _read(paths) for entry in entries(text, name))
    result = scan(named if paths else golden_records(project), project)
    if as_json:
        say_json([{"place": place, **leak._asdict()} for place, leak in result.found])
    else:
        for line in result.lines:
            say(line)
    records = count(result.records, "record")
    if result.found:
        raise Refused(f"{count(len(result.found), 'leak')} in {records}. {REMEDY}")
    note(f"No personal data or secrets found in {records}.")

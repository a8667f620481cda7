import sys
from collections.abc import Iterator
from pathlib import Path

import click

from tracegold.cli import options
from tracegold.errors import FAILED, OK, Problem


@click.command("redact")
@click.argument("paths", metavar="[FILE]...", nargs=-1, type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--mask", is_flag=True, help="Write <NAME_1> in place of stand-ins. Needs no key.")
@click.option("--check", is_flag=True, help="Exit 1 if the cases and labels (or each FILE) hold personal data.")
@click.option("--approve", is_flag=True, help="As --check, but first ask you about each sensitive fact.")
@click.option("--keep", multiple=True, metavar="VALUE", help="Spare this value. May be repeated.")
@click.option("--replace", multiple=True, metavar="REAL=FIXTURE", help="Use this stand-in. May be repeated.")
@options.as_json
def command(
    paths: tuple[str, ...],
    mask: bool,
    check: bool,
    approve: bool,
    keep: tuple[str, ...],
    replace: tuple[str, ...],
    as_json: bool,
) -> None:
    """Redact JSON Lines, or check the golden set for leaks.

    Reads each FILE, or standard input, and prints the same records with stand-ins for personal data and secrets.
    Each line is redacted on its own.

    \b
    Example:
      tracegold redact --mask conversations.jsonl
      tracegold redact --check
    """
    from tracegold.cases import approvals
    from tracegold.cases.leaks import golden_records, records_in, scan
    from tracegold.redact import parse_replace
    from tracegold.redact.json_lines import redact_lines
    from tracegold.views import redact as view
    from tracegold.views.approvals import approver

    project = options.load_project()
    project.settings.redact.keep = [*project.settings.redact.keep, *keep]
    if not (check or approve):
        view.show_records(redact_lines(project, _read(paths or ("-",)), parse_replace(replace), mask=mask))
        return
    if mask or replace:
        raise Problem("--check changes nothing, so it takes neither --mask nor --replace. Leave them out.")
    if approve and not approver():
        raise Problem("--approve asks a person, and there is no terminal to ask at. Run it at one.")
    records = list(records_in(_read(paths)) if paths else golden_records(project))
    if approve:
        approvals.ask(project, records, approver())
    result = scan(records, project)
    view.show_scan(result, project.settings.redact.sensitive, as_json=as_json)
    raise click.exceptions.Exit(FAILED if result.lines else OK)


def _read(paths: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yield each file's text and name. The path - is standard input."""
    from tracegold.util import files

    for path in paths:
        if path != "-":
            yield files.read_text(Path(path)), files.shown(Path(path))
            continue
        stdin = sys.stdin.buffer
        if stdin.isatty():
            raise Problem("nothing to read. Name a JSON Lines file or pipe one in, or use --check for the golden set.")
        data = stdin.read(files.MAX_FILE_BYTES + 1)
        if len(data) > files.MAX_FILE_BYTES:
            raise Problem(f"stdin: larger than the limit of {files.MAX_FILE_BYTES >> 20} MiB. Split it.")
        yield files.decode(data, "stdin"), "stdin"

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from tracegold.cli import options
from tracegold.cli.process import run_blocking
from tracegold.errors import Problem
from tracegold.views import terminal

if TYPE_CHECKING:
    from tracegold.promote.options import PromoteOptions


def repeated(*names: str, metavar: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} May be repeated.")


@click.command("promote")
@click.argument("traces", metavar="[TRACE]...", nargs=-1)
@click.option("--id", metavar="ID", help="The case's id.  [default: suggested]")
@repeated("--tag", "tags", metavar="TAG", help="Tag the case, such as smoke.")
@click.option("--note", metavar="TEXT", help="Why the case exists.")
@repeated("--must-call", metavar="TOOL", help='A tool\'s name, or {"name": ..., "args": {...}}.')
@repeated("--must-not-call", metavar="TOOL", help="A tool that must not be called.")
@repeated("--must-include", metavar="PHRASE", help="A phrase that the reply must have.")
@repeated("--must-include-any", metavar="PHRASE", help="One of several phrases, of which it must have one.")
@repeated("--must-not-include", metavar="PHRASE", help="A phrase that it must not have.")
@click.option("--max-tool-calls", type=click.IntRange(0), metavar="N", help="The budget of tool calls.")
@repeated("--rubric", metavar="TEXT", help="A criterion for the judge.")
@click.option("--expected", metavar="TEXT", help="A reference answer for the judge.")
@click.option("--good", is_flag=True, help="The trace shows right behaviour, so it must pass the checks.")
@click.option("--known-failing", metavar="REASON", help="Add the case although the agent still fails it.")
@click.option("--with-tool-results", is_flag=True, help="Keep the redacted tool results, even without [agent] replay.")
@repeated("--tool-result", metavar="TOOL=JSON", help="A result for a call that the trace lacks.")
@repeated("--replace", metavar="REAL=FIXTURE", help="Point a value, or its stand-in, at a test record.")
@repeated("--keep", metavar="VALUE", help="Spare this value.")
@click.option("--tries", type=click.IntRange(1, 50), metavar="N", help="Ask the agent at most N times.")
@click.option("--before", metavar="REV", help="Also prove that the case fails on this revision.")
@click.option("--no-verify", is_flag=True, help="Do not ask the agent: grade the recorded answer alone.")
@click.option("--unproven", is_flag=True, help="Add the case even if the recorded answer cannot be graded.")
@click.option("--resume", is_flag=True, help="Pick up the draft that was kept for this trace.")
@click.option("--dry-run", is_flag=True, help="Show the trace and the case; send and write nothing.")
@click.option("-y", "--yes", is_flag=True, help="Ask the agent and add a proven case without prompting.")
def command(traces: tuple[str, ...], yes: bool, before: str | None, **flags: Any) -> None:
    """Turn a trace into a redacted, proven case.

    TRACE is an id, the start of one, or its address in Langfuse. The fixed agent is asked a few times, and checks are
    drafted that the recorded answer fails and the agent passes. Checks given as flags replace the draft. With no TRACE,
    work through the stored traces, one key each.

    \b
    Example:
      tracegold promote https://langfuse.example.com/trace/4bf92f35
      tracegold promote 4bf92f35 --id late-refund --must-call create_refund --replace 88213=50317 --yes
    """
    from dataclasses import replace

    from tracegold.promote.prompter import Prompter
    from tracegold.promote.queue import promote_named, promote_queue
    from tracegold.views.dialogue import TerminalPrompter, TerminalQueuePrompter
    from tracegold.views.unattended import PreviewPrompter, UnattendedPrompter

    chosen = _parse(flags)
    project = options.load_project()
    if before:
        from tracegold.revisions import commits, versions

        if not chosen.verify:
            raise Problem("--before asks the agent, and --no-verify forbids that. Keep one.")
        versions.require_own_agent(project, "--before")
        chosen = replace(chosen, before=commits.resolve(project.root, before))
    attended = terminal.interactive() and not (yes or chosen.dry_run)
    if not traces:
        if not attended:
            raise Problem(
                "with no TRACE, promote asks about each stored trace at a terminal, so nothing was sent or written. "
                "Name the traces (`tracegold traces` lists them), or run it at a terminal without --yes and --dry-run."
            )
        run_blocking(promote_queue(project, chosen, TerminalQueuePrompter()))
        return
    prompter: Prompter
    if attended:
        prompter = TerminalPrompter()
    elif yes and not chosen.dry_run:
        prompter = UnattendedPrompter()
    else:
        prompter = PreviewPrompter(requested=chosen.dry_run)
        chosen = replace(chosen, dry_run=True)
    raise click.exceptions.Exit(run_blocking(promote_named(project, list(traces), chosen, prompter)))


def _parse(flags: dict[str, Any]) -> "PromoteOptions":
    """Sort the flags into options and the fields of the case."""
    from tracegold.cases.admit import given
    from tracegold.promote.options import PromoteOptions, added_result, wanted_call
    from tracegold.redact import parse_replace
    from tracegold.util import jsontext

    fields = {name: list(value) if isinstance(value, tuple) else value for name, value in flags.items()}
    fields = jsontext.map_text(fields, jsontext.encodable)
    switches = {name: fields.pop(name) for name in ("good", "with_tool_results", "unproven", "resume", "dry_run")}
    switches["tries"] = fields.pop("tries")
    switches["added_results"] = tuple(map(added_result, fields.pop("tool_result")))
    verify = not fields.pop("no_verify")
    replace = parse_replace(fields.pop("replace"))
    keep = tuple(fields.pop("keep"))
    fields["must_call"] = [wanted_call(text) for text in fields["must_call"]]
    return PromoteOptions(given(fields), replace, keep, verify=verify, **switches)

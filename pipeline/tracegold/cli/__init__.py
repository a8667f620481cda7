"""The command line. A command parses, calls one function and prints.

Modules here import only click at the top and the rest inside the command, which keeps `--help` instant.
"""

import io
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from tracegold.cli import process
from tracegold.errors import INCOMPLETE, explain
from tracegold.util import events
from tracegold.views.terminal import TerminalListener, note

# Each name is a module of this package whose `command` is the click command.
STAGES = {
    "Set up": ["demo", "init", "doctor", "install"],
    "Collect": ["export", "traces", "redact", "promote", "import", "edit", "lint"],
    "Measure": ["run", "grade", "baseline", "compare", "nightly", "hook"],
    "Understand": ["history", "show", "diff", "bisect", "report", "review", "judge", "push"],
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in STAGES.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('import', 'import_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for stage, names in STAGES.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(stage):
                formatter.write_dl([(f"{n:8}", c.get_short_help_str(66)) for n, c in commands.items() if c])

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where an error becomes a message and an exit code."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):
            message, code = "interrupted.", INCOMPLETE
        except Exception as error:  # Left to Python, a bug of ours would exit 1 and read as a failed case.
            if os.environ.get("TRACEGOLD_DEBUG"):
                raise
            message, code = explain(error)
        note(f"tracegold: {message}", "red")
        raise click.exceptions.Exit(code)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tracegold")
def main() -> None:
    """Turn Langfuse traces into a redacted golden set, and catch the day your agent gets worse.

    \b
    Example:
      tracegold demo
    """
    from tracegold.project import find_root
    from tracegold.util import files

    # Where rich is installed, httpx loads it for a command line of its own, which takes longer than all of httpx.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    process.set_up()
    events.listener.set(TerminalListener())
    files.user_folders.set(files.UserFolders(find_root(Path.cwd()), Path.cwd()))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The locale may lack a customer's script.

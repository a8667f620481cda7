"""What `init` and `install` print."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tracegold.util import files
from tracegold.views.terminal import say, warn

if TYPE_CHECKING:
    from tracegold.ops.systemd import Units

NEXT = """
Next:
  1. Set AGENT_URL to an agent on a test backend: cases make it act, so never use production.
  2. Set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY (a .env file here will do).
  3. tracegold export; tracegold promote; tracegold run"""


def show_init(changes: Mapping[Path, str]) -> None:
    for path, change in changes.items():
        say(f"{change:8}{files.shown(path)}")
    say(NEXT)


def show_units(units: "Units", folder: Path) -> None:
    """Print the units that were written to `folder`, and how to enable them."""
    for path in units.paths(folder):
        say(f"wrote {path}")
    if warning := units.missing_user():
        warn(warning)
    say(f"\nCheck that the service's user can run tracegold and write here:\n  {units.doctor_command()}")
    say(f"\nPut the keys in {units.secrets} (NAME=value lines, no `export`; keep it private). Then enable the timer:")
    for step in units.next_steps(folder):
        say(f"  {step}")
    scope = "" if units.run_as else " --user"
    name = units.name
    say(f"\nRun a night now with `systemctl{scope} start {name}`; read it with `journalctl{scope} -u {name}`.")

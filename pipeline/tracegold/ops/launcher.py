"""How another program starts this same tracegold."""

import os
import sys
from pathlib import Path


def command() -> list[str]:
    """An absolute command, since neither systemd nor a git client has the user's PATH."""
    script = Path(sys.argv[0]).absolute()
    if script.name == "tracegold" and script.is_file() and os.access(script, os.X_OK):
        return [os.path.normpath(script)]
    # With -P, a module in the user's repository cannot take the place of one of ours.
    return [sys.executable, "-P", "-m", "tracegold"]

"""Running unattended: the nightly job and its notices, the systemd units, the pre-push hook, and the doctor."""

import os
import sys
from pathlib import Path


def own_command() -> list[str]:
    """How to start this same tracegold. It is absolute: neither systemd nor a git client has the user's PATH."""
    script = Path(sys.argv[0]).absolute()
    if script.name == "tracegold" and script.is_file() and os.access(script, os.X_OK):
        return [os.path.normpath(script)]
    # With -P, a module in the user's repository cannot take the place of one of ours.
    return [sys.executable, "-P", "-m", "tracegold"]

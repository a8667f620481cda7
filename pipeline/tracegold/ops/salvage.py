"""The sound part of a broken config, so that a night can still fetch the fix and call for help."""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracegold import config, files
from tracegold.config import Config
from tracegold.errors import Problem


def load(root: Path) -> tuple[Config, Exception | None]:
    """The whole config; or its sound part, and what is wrong with the rest."""
    try:
        return config.load(root), None
    except (Problem, OSError) as fault:
        return _salvage(root), fault


def _salvage(root: Path) -> Config:
    """Every setting that stands on one line and is valid."""
    kept: dict[str, Any] = {}
    lines, heading = [], ""
    with suppress(Problem, OSError):
        lines = files.read_text(root / files.CONFIG).splitlines()
    for line in lines:
        if line.lstrip().startswith("["):
            heading = line
            continue
        with suppress(Problem, tomllib.TOMLDecodeError, RecursionError):
            more = _merged(kept, tomllib.loads(f"{heading}\n{line}"))
            Config.read(more, files.CONFIG)
            kept = more
    try:
        return config.build(kept, root)
    except Problem:  # The fault is in the environment.
        found = Config.read(kept, files.CONFIG)
        found._root = root
        return found


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}

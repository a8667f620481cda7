"""What we ask of git. Without git, or outside a repository, every answer is None."""

import os
import subprocess
from pathlib import Path

from tracegold.util import files


def git(folder: Path, *args: str) -> str | None:
    """A git command's output, or None if it failed."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *args], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
    except (FileNotFoundError, PermissionError):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").rstrip("\n")


def head(folder: Path) -> str | None:
    return git(folder, "rev-parse", "--verify", "HEAD")


def is_dirty(folder: Path) -> bool:
    """Whether the checkout differs from HEAD, counting files that git neither tracks nor ignores."""
    return bool(git(folder, "status", "--porcelain"))


def ignore(path: Path, *suffixes: str) -> None:
    """Make git ignore a file and its companions (`path` + suffix), without dirtying the checkout."""
    folder = path.resolve().parent
    names = [path.resolve().name + suffix for suffix in ("", *suffixes)]
    if len((git(folder, "check-ignore", "--no-index", "--", *names) or "").splitlines()) == len(names):
        return
    prefix, exclude = (git(folder, "rev-parse", "--show-prefix", "--git-path", "info/exclude") or "\n").split("\n")
    if not exclude:  # No repository yet: the rule waits beside the file for a later `git init`.
        _add_rules(folder / ".gitignore", names)
    elif os.access((folder / exclude).parents[1], os.W_OK):
        _add_rules(folder / exclude, [prefix + name for name in names])
    else:  # Another user's repository, as under a service account.
        rules = folder / ".gitignore"
        _add_rules(rules, names if rules.exists() else [*names, rules.name])


def _add_rules(rules: Path, names: list[str]) -> None:
    files.add_missing_lines(rules, [f"/{files.escape_glob(name)}" for name in names])

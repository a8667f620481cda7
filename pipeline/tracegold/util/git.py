"""What we ask of git. Without git, or outside a repository, every answer is None."""

import os
import re
import subprocess
from collections.abc import Iterable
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


def commit_of(folder: Path, revision: str) -> str | None:
    """The full hash of the commit that a revision names."""
    return git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def is_shallow(folder: Path) -> bool:
    return git(folder, "rev-parse", "--is-shallow-repository") == "true"


def committed_text(folder: Path, path: str) -> str | None:
    """A file as HEAD has it."""
    text = git(folder, "cat-file", "blob", f"HEAD:./{path}")
    return text and text.removeprefix("\ufeff")


def is_dirty(folder: Path, *left_out: str) -> bool:
    """Whether the checkout differs from HEAD, counting files that git neither tracks nor ignores."""
    return bool(git(folder, "status", "--porcelain", "--", *_all_but(left_out)))


def is_untracked(folder: Path, path: Path) -> bool:
    """Whether a file is in this folder's repository, and git neither tracks nor ignores it."""
    return bool(git(folder, "ls-files", "--others", "--exclude-standard", "--", f":(literal){path.resolve()}"))


def branch(folder: Path) -> str | None:
    """The branch that is checked out. None on a detached HEAD."""
    return git(folder, "branch", "--show-current") or None


def edits(folder: Path, *left_out: str) -> str | None:
    """The uncommitted changes to the repository's tracked files, as a patch."""
    paths = _all_but(left_out)
    diff = ["-c", "diff.autoRefreshIndex=false", "diff"]  # Else it writes the index, even with no optional locks.
    return git(folder, *diff, "--no-ext-diff", "--no-textconv", "--ignore-submodules=untracked", "HEAD", "--", *paths)


def _all_but(paths: tuple[str, ...]) -> list[str]:
    return [":/", *(f":(exclude){path}" for path in paths)]


def refs(folder: Path, pattern: str, field: str) -> list[str]:
    """One field, such as `%(objectname)`, of each ref that matches."""
    return (git(folder, "for-each-ref", f"--format={field}", pattern) or "").split()


def is_hash(text: str | None) -> bool:
    """Whether a text is safe to give git as a commit. An agent may report anything as its own."""
    return bool(re.fullmatch(r"[0-9a-f]{7,64}", text or ""))


def ancestry(folder: Path, old: str | None, new: str | None) -> list[str]:
    """The commits that lead from `old` to `new`, newest first and without `old`. Empty unless it is an ancestor."""
    if not (is_hash(old) and is_hash(new)):
        return []
    return (git(folder, "rev-list", "--topo-order", "--ancestry-path", f"{old}..{new}", "--") or "").split()


def is_ancestor(folder: Path, old: str, new: str) -> bool:
    """Whether `old` is `new`, or leads to it."""
    return is_hash(old) and git(folder, "merge-base", "--is-ancestor", old, new) is not None


def subjects(folder: Path, hashes: Iterable[str | None]) -> dict[str, str]:
    """The subject line of each of these commits that the repository has, by the first seven digits of its hash."""
    wanted = sorted({text for text in hashes if text and is_hash(text)})
    options = ["--no-walk", "--ignore-missing", "--no-show-signature", "--format=%H %s"]
    log = git(folder, "log", *options, *wanted, "--") if wanted else None
    return {line[:7]: line.partition(" ")[2] for line in log.split("\n")} if log else {}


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

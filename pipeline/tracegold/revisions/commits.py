"""Finds the commits that `compare` and `bisect` work on."""

from pathlib import Path

from tracegold.errors import Problem
from tracegold.history import main_line
from tracegold.project import Project
from tracegold.util import git


def resolve(root: Path, reference: str) -> str:
    """The commit that a revision names. A fresh clone has most branches only under `origin/`."""
    if not git.head(root):
        raise Problem("this needs a git repository with a commit. Commit the agent first.")
    for name in (reference, f"origin/{reference}"):
        sha = git.commit_of(root, name)
        if sha and git.is_hash(sha):
            return sha
    raise Problem(f"git knows no commit {reference!r}. {_fetch_hint(root) or 'Check the name, or fetch it.'}")


def merge_base(project: Project) -> str:
    """The commit at which the checkout left the main line."""
    head = resolve(project.root, "HEAD")
    name = main_line.branch_name(project)
    tips = main_line.branch_tips(project.root, name) if name else []
    base = git.git(project.root, "merge-base", head, *tips) if tips else None
    if not base:
        remedy = _fetch_hint(project.root) or "Name the revision, as in `tracegold compare REV`, or set `[run] branch`."
        raise Problem(f"found no commit that HEAD shares with the main line. {remedy}")
    return base


def _fetch_hint(root: Path) -> str:
    if not git.is_shallow(root):
        return ""
    return "This clone is shallow: fetch the branches with their history (`fetch-depth: 0` in GitHub Actions)."


def between(root: Path, good: str, bad: str) -> dict[str, list[str]]:
    """The commits that descend from `good` and lead to `bad`, with their parents. Parents come first."""
    listed = git.git(root, "rev-list", "--topo-order", "--reverse", "--ancestry-path", "--parents", f"{good}..{bad}")
    return {line.split()[0]: line.split()[1:] for line in (listed or "").splitlines()}

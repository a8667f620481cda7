"""Marks dataset items with the repository that pushed them, so that two can share a dataset."""

import re
from typing import Any

from tracegold.project import Project
from tracegold.util import jsontext
from tracegold.util.git import git


def marks_of(project: Project) -> dict[str, str]:
    """Hashes of what identifies the project. It may lack a remote, and a shallow clone its first commit."""
    root = project.root
    remote = git(root, "config", "remote.origin.url")
    is_whole = git(root, "rev-parse", "--is-shallow-repository") == "false"
    marks = {
        # Its owner and name, which are the same over SSH and HTTPS.
        "remote": remote and "/".join(re.split("[/:]", remote.lower().rstrip("/").removesuffix(".git"))[-2:]),
        "first_commit": is_whole and git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD"),
        "folder": str(root.resolve()),
    }
    inside = git(root, "rev-parse", "--show-prefix") or ""  # One repository may hold several projects.
    return {kind: jsontext.digest([mark, inside]) for kind, mark in marks.items() if mark}


def is_same(ours: dict[str, str], theirs: Any) -> bool:
    """Whether two sets of marks are of one project, by the surest kind that both have."""
    if not isinstance(theirs, dict):
        return False
    # A clone has a remote. Two repositories without one may have a first commit in common, from a template.
    kinds = ["remote", "first_commit", "folder"] if "remote" in ours | theirs else ["folder"]
    kind = next((kind for kind in kinds if kind in ours and kind in theirs), "folder")
    return ours[kind] == theirs.get(kind)

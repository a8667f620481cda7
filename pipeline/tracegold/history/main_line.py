"""Decide whether a run is on the main line. Only those add to the records, the trend and `regressions`."""

from pathlib import Path
from typing import Literal, NamedTuple

from tracegold.project import Project
from tracegold.util import events, files, git, jsontext

USUAL_NAMES = ("main", "master")
OUR_OUTPUT = (files.BASELINE, files.RESULTS)  # A change to these is no change to the agent or to the cases.


class RunPlace(NamedTuple):
    """Where a run is made. All but `label` are columns of `runs`."""

    line: Literal["main", "branch", "trial"]
    branch: str | None
    uncommitted: bool
    label: str = ""  # Ends the scope of a run off the main line.


def locate(project: Project, *, nightly: bool = False, trial: str = "") -> RunPlace:
    """The place of a run that starts now. `trial` names a command, such as `compare`, whose runs are in no record."""
    root = project.root
    branch = git.branch(root)
    uncommitted = bool(git.edits(root, *OUR_OUTPUT))
    if trial:
        return RunPlace("trial", branch, uncommitted, trial)
    if nightly or (not uncommitted and _is_on_main_branch(project, branch)):
        return RunPlace("main", branch, uncommitted)
    name = branch or "detached HEAD"
    return RunPlace("branch", branch, uncommitted, f"{name}, uncommitted" if uncommitted else name)


def _is_on_main_branch(project: Project, branch: str | None) -> bool:
    head = git.head(project.root)
    if not head:
        return True  # Without a commit there is only one line.
    name = branch_name(project)
    if name and branch == name:
        return True
    tips = branch_tips(project.root, name) if name else []
    # CI fetches only the commit under test, so there nothing is amiss.
    if not tips and not git.is_shallow(project.root):
        why = f"`[run] branch` is {name!r}, which this checkout lacks" if name else "no main line is known"
        events.warn(f"{why}, so this run adds to no record. Name the main line's branch in `[run] branch`.")
    return not branch and head in tips


def branch_name(project: Project) -> str | None:
    """The main line's branch: the setting, the remote's default, `main`, `master`, or a lone local branch."""
    if project.settings.run.branch:
        return project.settings.run.branch
    local = git.refs(project.root, "refs/heads", "%(refname:lstrip=2)")
    remote = git.refs(project.root, "refs/remotes", "%(refname:lstrip=3)")
    defaults = git.refs(project.root, "refs/remotes/origin/HEAD", "%(symref:lstrip=3)")
    defaults += git.refs(project.root, "refs/remotes/*/HEAD", "%(symref:lstrip=3)")
    usual = [name for name in USUAL_NAMES if name in local or name in remote]
    lone = local if len(local) == 1 and not remote else []
    return next(iter(defaults + usual + lone), None)


def branch_tips(root: Path, name: str) -> list[str]:
    """The newest commit of a branch, here or on a remote. There are two where they have diverged."""
    commits = git.refs(root, f"refs/heads/{name}", "%(objectname)")
    commits += git.refs(root, f"refs/remotes/*/{name}", "%(objectname)")
    return (git.git(root, "merge-base", "--independent", *commits) or "").split()


def agent_hash(project: Project) -> str:
    """A hash of what makes the agent besides its commit: uncommitted changes, and its model and prompt settings."""
    edits = git.edits(project.root, *OUR_OUTPUT, files.CASES, files.LABELS, files.CONFIG)
    return jsontext.digest([edits, project.settings.agent.model, project.settings.agent.system])

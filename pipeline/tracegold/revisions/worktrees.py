"""A commit's files in a temporary git worktree, with the checkout's installed packages and `.env` linked in."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from tracegold.errors import Problem, Unavailable
from tracegold.project import Project
from tracegold.util import files, git
from tracegold.util.text import one_line

PREFIX = "tracegold-worktree-"
# Untracked files that every revision gets. Build output is not among them: it would be the checkout's code.
ALWAYS_SHARED = (".env", ".env.*", "_version.py")
# Git sets these for a hook. They would point our commands, and the agent's, at the checkout and its index.
HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


class Worktree(NamedTuple):
    checkout: Path  # The top of the user's repository.
    top: Path
    root: Path  # The project's folder, which may be below the top.


def top_of(root: Path) -> Path:
    return Path(git.git(root, "rev-parse", "--show-toplevel") or root).resolve()


@contextmanager
def checked_out(project: Project, commit: str) -> Iterator[Worktree]:
    """Check a commit out for the length of the block. It is outside the checkout, so no upward search finds that."""
    checkout = top_of(project.root)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX)).resolve()
    top = folder / checkout.name
    tree = Worktree(checkout, top, top / project.root.resolve().relative_to(checkout))
    with files.locked(folder):  # It tells `remove_abandoned` that we are alive.
        try:
            _git(project, checkout, "worktree", "add", "--quiet", "--detach", str(top), commit)
            _add_submodules(project, checkout, top)
            _share_untracked(project, tree)
            yield tree
        finally:
            _remove(project, top)


def remove_abandoned(project: Project) -> None:
    """Remove the worktrees of a process that was killed. The user's own, and a live process's, stay."""
    for line in _git(project, project.root, "worktree", "list", "--porcelain").splitlines():
        top = Path(line.removeprefix("worktree "))
        if not (line.startswith("worktree ") and top.parent.name.startswith(PREFIX)):
            continue
        if not top.parent.exists():
            _remove(project, top)
            continue
        with suppress(BlockingIOError, PermissionError), files.locked(top.parent, wait=False):
            _remove(project, top)


def _remove(project: Project, top: Path) -> None:
    shutil.rmtree(top.parent, ignore_errors=True)  # It follows no link.
    with suppress(Unavailable):  # Git may never have added it.
        _git(project, project.root, "worktree", "remove", "--force", "--force", str(top))


def _git(project: Project, folder: Path, *args: str) -> str:
    """Run git with no hook. Ctrl-C does not reach it, so it leaves nothing half done."""
    done = subprocess.run(
        ["git", "--no-optional-locks", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *args],
        cwd=folder,
        env={name: value for name, value in project.variables.items() if name not in HOOK_VARIABLES},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
    )
    if done.returncode:
        raise Unavailable(f"git {args[0]} failed: {one_line(project.scrub(done.stderr.decode(errors='replace')))}")
    return done.stdout.decode(errors="surrogateescape")


def _add_submodules(project: Project, checkout: Path, top: Path) -> None:
    """Check out each submodule that the checkout has, at the revision's commit. Nothing is fetched."""
    if not (top / ".gitmodules").exists():
        return
    for entry in _git(project, top, "ls-files", "--stage", "-z").split("\0"):
        about, _, name = entry.partition("\t")
        if about.startswith("160000 ") and (checkout / name / ".git").exists():
            _git(project, top, "clone", "--quiet", "--shared", "--no-checkout", "--", str(checkout / name), name)
            _git(project, top / name, "checkout", "--quiet", "--detach", about.split()[1])
            _add_submodules(project, checkout / name, top / name)


def _share_untracked(project: Project, tree: Worktree) -> None:
    """Link in the virtual environments, `node_modules`, `.env` and what `[agent] shared` names."""
    for name in filter(None, _git(project, tree.checkout, "ls-files", "--others", "--directory", "-z").split("\0")):
        source = tree.checkout / name
        if source.name == "node_modules":
            _share_node_modules(source, tree)
        elif any(fnmatch(source.name, pattern) for pattern in ALWAYS_SHARED) or _is_environment(source):
            _link(tree.top / name, source)
    root = project.root.resolve()
    for pattern in project.settings.agent.shared:
        if not Path(pattern).parts or Path(pattern).is_absolute():
            raise Problem(f"{files.CONFIG}: agent.shared: write {pattern!r} as a path from the project's folder.")
        for source in root.glob(pattern):
            _merge(tree.root / source.relative_to(root), source)


def _is_environment(folder: Path) -> bool:
    with suppress(PermissionError):
        return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return False


def _merge(target: Path, source: Path) -> None:
    """Link a file or folder. Where the revision has that folder too, link only what it lacks."""
    if source.is_dir() and target.is_dir() and not target.is_symlink():
        for entry in source.iterdir():
            _merge(target / entry.name, entry)
    else:
        _link(target, source)


def _share_node_modules(folder: Path, tree: Worktree) -> None:
    """Link each package. A workspace's package is a link into the checkout, and becomes one into the worktree."""
    for source in folder.iterdir():
        target = tree.top / source.relative_to(tree.checkout)
        real = source.resolve()
        if source.name == ".bin" or source.name.startswith("@"):
            _share_node_modules(source, tree)
        elif real.is_relative_to(tree.checkout) and "node_modules" not in real.relative_to(tree.checkout).parts:
            _link(target, tree.top / real.relative_to(tree.checkout))
        elif source.name not in (".cache", ".vite"):  # These hold builds of the checkout's code.
            _link(target, source)


def _link(target: Path, source: Path) -> None:
    with suppress(FileExistsError, NotADirectoryError):  # What the revision has of its own stays.
        target.parent.mkdir(parents=True, exist_ok=True)
        target.symlink_to(source)

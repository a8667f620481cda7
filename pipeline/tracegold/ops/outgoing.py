"""What a push would send: its commits, and the files that they change."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tracegold import files
from tracegold.errors import Problem
from tracegold.git import git
from tracegold.terminal import one_line

REGULAR_FILE = b"100"


class Ref(NamedTuple):
    name: str
    commit: str
    replaces: str | None  # The commit that the remote has there, if we have it too.


class Version(NamedTuple):
    """A file as one commit left it."""

    commit: str
    path: str
    blob: str


class Push:
    def __init__(self, top: Path, remote: str | None, lines: Iterable[str]) -> None:
        """`lines` are those that git gives a pre-push hook. Without `remote`, what any remote has is not outgoing."""
        self.top, self.refs = top, list[Ref]()
        self._sent = ["--remotes"] if remote is None else []
        if remote:
            self._sent.append(f"--remotes={remote}")
        self._theirs: list[str] = []
        for line in filter(str.strip, lines):
            if len(fields := line.rsplit(" ", 3)) < 4:
                raise Problem(f"stdin: {one_line(line)!r} is not a line of git's. Leave REMOTE out to check HEAD.")
            _, local, name, theirs = fields
            replaces = self._commit(theirs)
            if replaces:
                self._theirs.append(f"^{replaces}")
            if local.strip("0"):  # Else it is a deletion, which sends nothing.
                self._git("cat-file", "-e", local)
                if commit := self._commit(local):
                    self.refs.append(Ref(name.removeprefix("refs/heads/"), commit, replaces))

    def _commit(self, name: str) -> str | None:
        return git(self.top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def _git(self, *args: str, lines: Iterable[str] = ()) -> bytes:
        """Unlike `git.git`, it gives bytes, and a failure is never taken for an empty answer."""
        given = "".join(f"{line}\n" for line in lines).encode()
        # A replacement changes what git shows, and not what it sends.
        done = subprocess.run(["git", "--no-replace-objects", *args], cwd=self.top, input=given, capture_output=True)
        if done.returncode:
            said = one_line(done.stderr.decode(errors="replace"))
            raise Problem(f"cannot tell what the push holds: git {args[0]} failed ({said}). Try `git fsck`.")
        return done.stdout

    @cached_property
    def commits(self) -> list[str]:
        """Those that the remote is not known to have, oldest first."""
        tips = [*(ref.commit for ref in self.refs), *self._theirs]
        listed = self._git("rev-list", "--topo-order", "--reverse", "--stdin", "--not", *self._sent, lines=tips)
        return listed.decode().split()

    def _changes(self, commits: Iterable[str], pathspecs: list[str]) -> Iterator[tuple[bytes, Version]]:
        """With -c, a merge counts where it differs from every parent; the rest is its parents' doing."""
        options = ["--stdin", "--root", "-r", "-c", "--raw", "--no-renames", "--no-abbrev", "-z"]
        fields, commit = iter(self._git("diff-tree", *options, "--", *pathspecs, lines=commits).split(b"\0")), ""
        for field in fields:
            if field.startswith(b":"):
                parts = field.split()
                yield parts[field.count(b":")], Version(commit, os.fsdecode(next(fields)), parts[-2].decode())
            else:
                commit = field.decode()

    def versions(self, pathspecs: list[str]) -> list[Version]:
        """Each content that the outgoing commits give these files, with the first commit to do so."""
        first: dict[tuple[str, str], Version] = {}
        for mode, version in self._changes(self.commits, pathspecs):
            if mode.startswith(REGULAR_FILE):
                first.setdefault((version.path, version.blob), version)
        return list(first.values())

    def touches(self, pathspecs: list[str]) -> bool:
        """A forced push, or one of commits that another branch has, changes files with no outgoing commit."""
        moves = [f"{ref.commit} {ref.replaces}" for ref in self.refs if ref.replaces]
        return any(self._changes([*self.commits, *moves], pathspecs))

    def size(self, blob: str) -> int:
        return int(self._git("cat-file", "-s", blob))

    def read(self, blob: str) -> bytes:
        return self._git("cat-file", "blob", blob)

    def pathspecs(self, folder: Path, patterns: Iterable[str], magic: str = "glob") -> list[str]:
        """Globs that start from `folder`, as git takes them. One that leads out of the repository is left out."""
        top, start = files.escape_glob(str(self.top)), files.escape_glob(str(folder))
        paths = (Path(os.path.normpath(Path(start, pattern))) for pattern in patterns)
        return [f":({magic}){path.relative_to(top)}" for path in paths if path.is_relative_to(top)]

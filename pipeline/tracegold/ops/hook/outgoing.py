"""What a push would send: its commits, and the files that they change."""

import os
import subprocess
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tracegold.errors import Problem
from tracegold.util import files, jsontext
from tracegold.util.git import git
from tracegold.util.text import one_line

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

    def __str__(self) -> str:
        return f"{self.commit:.7} {jsontext.encodable(self.path)}"


class Push:
    def __init__(self, top: Path, remote: str | None, lines: Iterable[str]) -> None:
        """`lines` are those that git gives a pre-push hook. Without `remote`, what any remote has is not outgoing."""
        self.top = top
        self.refs: list[Ref] = []
        self._remote_refs = ["--remotes"] if remote is None else []
        if remote:
            self._remote_refs.append(f"--remotes={remote}")
        self._replaced: list[str] = []
        for line in filter(str.strip, lines):
            fields = line.rsplit(" ", 3)
            if len(fields) < 4:
                raise Problem(f"stdin: {one_line(line)!r} is not a line of git's. Leave REMOTE out to check HEAD.")
            _, local, name, theirs = fields
            replaces = self._commit(theirs)
            if replaces:
                self._replaced.append(f"^{replaces}")
            if local.strip("0"):  # Else it is a deletion, which sends nothing.
                self._git("cat-file", "-e", local)
                if commit := self._commit(local):
                    self.refs.append(Ref(name.removeprefix("refs/heads/"), commit, replaces))

    def _commit(self, name: str) -> str | None:
        return git(self.top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    def _git(self, *args: str, lines: Iterable[str] = ()) -> bytes:
        """Run git and return its bytes. Unlike `git.git` it raises on failure, which must not read as no change."""
        given = "".join(f"{line}\n" for line in lines).encode()
        # A replacement changes what git shows, and not what it sends.
        done = subprocess.run(["git", "--no-replace-objects", *args], cwd=self.top, input=given, capture_output=True)
        if done.returncode:
            said = one_line(done.stderr.decode(errors="replace"))
            raise Problem(f"cannot tell what the push holds: git {args[0]} failed ({said}). Try `git fsck`.")
        return done.stdout

    @cached_property
    def commits(self) -> list[str]:
        """The commits that the remote is not known to have, oldest first."""
        return [commit for commit in self._listed if not commit.startswith("-")]

    @property
    def bases(self) -> list[str]:
        """The remote's commits that the outgoing ones build on."""
        return [commit[1:] for commit in self._listed if commit.startswith("-")]

    @cached_property
    def _listed(self) -> list[str]:
        tips = [*(ref.commit for ref in self.refs), *self._replaced]
        options = ["--topo-order", "--reverse", "--boundary", "--stdin", "--not", *self._remote_refs]
        listed = self._git("rev-list", *options, lines=tips)
        return listed.decode().split()

    def _changes(self, commits: Iterable[str], pathspecs: list[str]) -> Iterator[tuple[bytes, Version]]:
        """Each changed file's mode and new version. With -c, a merge counts only where it differs from every parent."""
        options = ["--stdin", "--root", "-r", "-c", "--raw", "--no-renames", "--no-abbrev", "-z"]
        listing = self._git("diff-tree", *options, "--", *pathspecs, lines=commits)
        fields = iter(listing.split(b"\0"))
        commit = ""
        for field in fields:
            if field.startswith(b":"):
                parts = field.split()
                parents = field.count(b":")  # Their modes come before the new one.
                path = os.fsdecode(next(fields))
                yield parts[parents], Version(commit, path, blob=parts[-2].decode())
            else:
                commit = field.decode()

    def versions(self, pathspecs: list[str]) -> list[Version]:
        """Each content that the outgoing commits give these files, with the first commit to do so."""
        first: dict[tuple[str, str], Version] = {}
        for mode, version in self._changes(self.commits, pathspecs):
            if mode.startswith(REGULAR_FILE):
                first.setdefault((version.path, version.blob), version)
        return list(first.values())

    def files_at(self, commit: str, pathspecs: list[str]) -> list[Version]:
        """Those of these files that a commit holds."""
        nothing = self._git("hash-object", "-t", "tree", "--stdin").decode().strip()
        listing = self._git("diff-tree", "-r", "--raw", "--no-abbrev", "-z", nothing, commit, "--", *pathspecs)
        fields = listing.split(b"\0")
        return [
            Version(commit, os.fsdecode(path), blob=change.split()[3].decode())
            for change, path in zip(fields[::2], fields[1::2], strict=False)
            if change.split()[1].startswith(REGULAR_FILE)
        ]

    def touches(self, pathspecs: list[str]) -> bool:
        """Whether the push changes any of these files."""
        # A forced push, or one of commits that another branch has, changes files with no outgoing commit.
        moves = [f"{ref.commit} {ref.replaces}" for ref in self.refs if ref.replaces]
        return any(self._changes([*self.commits, *moves], pathspecs))

    def require_small(self, version: Version) -> None:
        if int(self._git("cat-file", "-s", version.blob)) > files.MAX_FILE_BYTES:
            raise Problem(f"{version}: larger than the limit of {files.MAX_FILE_BYTES >> 20} MiB. Split the file.")

    def read(self, blob: str) -> bytes:
        return self._git("cat-file", "blob", blob)

    def pathspecs(self, folder: Path, patterns: Iterable[str], magic: str = "glob") -> list[str]:
        """Turn globs that start from `folder` into git pathspecs, without those that leave the repository."""
        top = files.escape_glob(str(self.top))
        start = files.escape_glob(str(folder))
        paths = (Path(os.path.normpath(Path(start, pattern))) for pattern in patterns)
        return [f":({magic}){path.relative_to(top)}" for path in paths if path.is_relative_to(top)]

"""Add our lines to git's pre-push hook, or remove them."""

import os
import re
import shlex
from pathlib import Path

from tracegold.errors import Problem
from tracegold.ops import own_command
from tracegold.util import files, jsontext
from tracegold.util.git import git

KEPT = "pre-push.before-tracegold"
SHELL = re.compile(rb"#! *(/\S*/env +)?(/\S*/)?(ba|da|z)?sh( +-\w+)* *\n")
CALL_KEPT = f'#!/bin/sh\nkept="$(dirname "$0")/{KEPT}"\n[ ! -x "$kept" ] || exec "$kept" "$@"\n'.encode()
BLOCK = """\
# >>> tracegold {key} (remove with `tracegold install hook --remove`)
if {ours}; then
  tracegold_refs=$(cat)
  printf '%s\\n' "$tracegold_refs" | (
    if [ -x {program} ]; then exec {command} {arguments}; fi
    if command -v tracegold >/dev/null; then exec tracegold {arguments}; fi
    echo 'pre-push: tracegold is missing. Install it, or skip its checks with git push --no-verify.' >&2
    exit 2
  ) || exit
  # The rest of this hook reads the same refs.
  if [ -n "$tracegold_refs" ]; then exec <<TRACEGOLD_REFS
$tracegold_refs
TRACEGOLD_REFS
  fi
fi
# <<< tracegold {key}
"""


class HookFile:
    """A repository's pre-push hook. A shell hook gets our lines on top and keeps its name, which hook managers read."""

    def __init__(self, root: Path) -> None:
        asked = ["--path-format=absolute", "--show-toplevel", "--git-common-dir", "--git-path", "hooks"]
        found = git(root, "rev-parse", *asked)
        if not found:
            raise Problem(f"{root} is not in a git repository that you own. Run `git init`, or use its owner's login.")
        top, self.common, hooks = map(Path, found.split("\n"))
        self.path = hooks / "pre-push"
        self.previous = hooks / KEPT  # Another tool's hook, if we had to move it aside.
        self.project = os.path.relpath(root.resolve(), top)
        # A core.hooksPath outside the repository may serve others too, where our lines must do nothing.
        self.shared = not (hooks.is_relative_to(top) or hooks.is_relative_to(self.common))
        self.key = jsontext.digest([self.project, str(self.common) if self.shared else ""])
        key = self.key.encode()
        self._block = re.compile(rb"(?ms)^#![^\n]*\n# >>> tracegold %s .*?^# <<< tracegold %s\n" % (key, key))

    def _content(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def install(self, *, judge: bool) -> bool:
        """Add our lines. Returns whether there is another hook, which runs after ours."""
        if self.path.parent.exists() and not self.path.parent.is_dir():
            raise Problem(f"core.hooksPath is {self.path.parent}, which turns hooks off. Unset it with `git config`.")
        content = self._content()
        rest = self._block.sub(b"", content)
        editable = not self.path.is_symlink() and SHELL.match(rest) and os.access(self.path, os.X_OK)
        if rest == content and os.path.lexists(self.path) and not editable:
            self._move_aside()
            rest = CALL_KEPT
        shell = SHELL.match(rest)
        shebang = shell[0] if shell else b"#!/bin/sh\n"
        files.write_atomically(self.path, shebang + os.fsencode(self._lines(judge)) + rest)
        self.path.chmod(self.path.stat().st_mode | 0o111)
        return bool(rest)

    def _move_aside(self) -> None:
        if os.path.lexists(self.previous):
            raise Problem(
                f"{self.path} is another tool's, and {self.previous} holds an earlier one. Remove one of the two."
            )
        self.path.rename(self.previous)

    def _lines(self, judge: bool) -> str:
        flags = [] if judge else ["--no-judge"]
        command = own_command()
        common = shlex.quote(str(self.common))
        this_repository = f'[ "$(git rev-parse --path-format=absolute --git-common-dir)" = {common} ]'
        return BLOCK.format(
            key=self.key,
            ours=this_repository if self.shared else "true",
            program=shlex.quote(command[0]),
            command=shlex.join(command),
            arguments=shlex.join(["hook", f"--project={self.project}", *flags, "--"]) + ' "${1-}"',
        )

    def remove(self) -> bool:
        """Leave the hook as it was before. Returns whether our lines were in it."""
        rest, found = self._block.subn(b"", self._content())
        if found and rest == CALL_KEPT and os.path.lexists(self.previous):
            self.previous.replace(self.path)
        elif found and rest:
            files.write_atomically(self.path, rest)
        elif found:
            self.path.unlink()
        return bool(found)

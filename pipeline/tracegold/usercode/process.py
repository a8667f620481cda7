"""Runs a command of the user's in a process group of its own, which never outlives us."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress

from tracegold.errors import Unavailable
from tracegold.project import Project
from tracegold.util.text import one_line

GRACE = 5
KEPT_BYTES = 64 * 2**10
SHOWN_LINES = 12
# A command has no terminal and no input. These stop git and ssh from opening a window to ask instead.
NO_PROMPT = ["GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "SSH_ASKPASS_REQUIRE=never", "GIT_MERGE_AUTOEDIT=no"]

# Only we hold the other end of the command's stdin. If it closes with nothing written, we were killed, and this
# wrapper kills the group.
GUARD = f"""
exec 3<&0 </dev/null
( (trap '' TERM; read word <&3 || {{ kill -TERM 0; sleep {GRACE}; kill -KILL 0; }}) >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


class ProcessGroup:
    """A running command, with every process that it starts."""

    def __init__(
        self, command: list[str], project: Project, *, stdout: int | None = None, env: dict[str, str] | None = None
    ) -> None:
        """Start it, with `env` added to the project's. What it prints is kept, unless `stdout` takes that stream."""
        self._printed = b""
        self._silent = asyncio.Event()  # Set once no process of the group is left to print.
        self._pipe, write_end = os.pipe()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", GUARD, "sh", *command],
            cwd=project.root,
            env=project.env | (env or {}),
            stdin=subprocess.PIPE,
            stdout=write_end if stdout is None else stdout,
            stderr=write_end,
            start_new_session=True,
            bufsize=0,
        )
        os.close(write_end)
        asyncio.get_running_loop().add_reader(self._pipe, self._read_output)

    def _read_output(self) -> None:
        if data := os.read(self._pipe, KEPT_BYTES):
            self._printed = (self._printed + data)[-KEPT_BYTES:]
        else:
            asyncio.get_running_loop().remove_reader(self._pipe)
            self._silent.set()

    @property
    def exit_code(self) -> int | None:
        """The exit code, or None while it runs."""
        return self._process.poll()

    async def wait(self) -> int:
        while (code := self.exit_code) is None:
            await asyncio.sleep(0.005)
        return code

    async def printed(self) -> str:
        """The end of what it printed."""
        await self.wait_at_most(0.1)
        return self._printed.decode(errors="replace").strip()

    async def wait_at_most(self, seconds: float) -> None:
        """Wait for the group to end by itself, for at most this long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._silent.wait()
                await self.wait()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)

    async def stop(self) -> None:
        """Send the group SIGTERM, and SIGKILL after a grace period."""
        self._signal(signal.SIGTERM)
        try:
            await self.wait_at_most(GRACE)
        finally:
            self.kill()

    def kill(self) -> None:
        if self._process.stdin and not self._process.stdin.closed:
            self._signal(signal.SIGKILL)
            self.release()

    def release(self) -> None:
        """Let go of a command that has ended, and leave alone whatever it started in the background."""
        assert self._process.stdin
        self._process.wait()
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(b"\n")
        asyncio.get_running_loop().remove_reader(self._pipe)
        os.close(self._pipe)


async def last_lines(process: ProcessGroup, project: Project) -> list[str]:
    """The last lines that a command printed, without secrets."""
    printed = project.scrub(await process.printed())
    return [one_line(line) for line in printed.splitlines()[-SHOWN_LINES:]]


async def failure(process: ProcessGroup, project: Project, what: str) -> Unavailable:
    """The error for a command that failed: what happened, then its last lines."""
    return Unavailable("\n  ".join([f"{what}. Try it by hand, as this user.", *await last_lines(process, project)]))


async def shell(project: Project, command: str, what: str, seconds: float, *, stdout: int | None = None) -> list[str]:
    """Run a command to its end, and return its last lines. Raises Unavailable, naming `what`, if it fails."""
    process = ProcessGroup(["env", *NO_PROMPT, "/bin/sh", "-c", command], project, stdout=stdout)
    try:
        async with asyncio.timeout(seconds):
            code = await process.wait()
        if code:
            raise await failure(process, project, f"{what} ended with code {code}")
        return await last_lines(process, project)
    except TimeoutError:
        raise await failure(process, project, f"{what} did not end within {seconds:g} s") from None
    finally:
        if process.exit_code == 0:
            process.release()  # It may have started a server in the background.
        else:
            await process.stop()  # SIGTERM first, so that git removes its lock files.

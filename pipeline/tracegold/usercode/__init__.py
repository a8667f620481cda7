"""The user's Python, run in child processes under their interpreter, where no print, crash or hang can hurt us."""

import asyncio
import json
import os
import shutil
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal

from tracegold.errors import CallFailed, Problem, Unavailable
from tracegold.project import Project
from tracegold.usercode.process import ProcessGroup
from tracegold.util import files, jsontext
from tracegold.util.text import one_line

Kind = Literal["function", "agent"]
CHILD = Path(__file__).with_name("child.py")
GREETING = b"tracegold: ready\n"
MAX_RESULT_BYTES = 8 * 2**20


class TargetNotFound(CallFailed):
    """There is no such module or function, which is an error of the config and not of the code."""


def interpreter(project: Project) -> str:
    """The configured Python; else that of the active virtual environment or the project's; else `python3`."""
    if stated := project.settings.agent.interpreter:
        if found := shutil.which(project.root / Path(stated).expanduser() if os.sep in stated else stated):
            return str(found)
        raise Problem(f"{files.CONFIG}: agent.interpreter: cannot run {stated}. Give a path like .venv/bin/python.")
    active = project.env.first("VIRTUAL_ENV")
    # An active environment that tracegold itself is installed in may hold nothing of the user's.
    places = [None if active == sys.prefix else active, ".venv", "venv", active]
    for candidate in [*(str(project.root / place / "bin/python") for place in places if place), "python3"]:
        if found := shutil.which(candidate):
            return str(found)
    raise Problem(f"found no python3 to run your code. Set agent.interpreter in {files.CONFIG}.")


class Worker:
    """One child process, which takes one request at a time."""

    def __init__(self, project: Project, env: dict[str, str] | None = None) -> None:
        self.project = project
        self.python = interpreter(project)
        self.loaded: set[tuple[Kind, str]] = set()
        self.alive = True
        self.model_calls: list[Any] = []  # The counts and model of each that LangChain made in the last request.
        self._socket, theirs = socket.socketpair()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        with theirs:
            # With -B, an edit made within the second of the last run cannot be hidden by cached bytecode.
            self.process = ProcessGroup([self.python, "-B", "-u", str(CHILD)], project, stdout=theirs.fileno(), env=env)

    async def load(self, target: str, kind: Kind) -> None:
        try:
            await self.request(f"load_{kind}", target, timeout=self.project.settings.agent.start_timeout)
        except CallFailed as error:
            raise type(error)(f"cannot load {target} with {self.python}: {error}") from None
        self.loaded.add((kind, target))

    async def request(self, action: str, target: str, *args: Any, timeout: float) -> Any:
        self.model_calls = []
        try:
            async with asyncio.timeout(timeout):
                line = await self._exchange(json.dumps([action, target, args]).encode() + b"\n")
        except BaseException as error:
            why = await self._abort(error, timeout)
            raise (CallFailed(why) if why else error) from None
        try:
            reply = jsontext.loads(line)
        except ValueError as error:
            raise CallFailed(f"what it returned is {error}") from None
        self.model_calls = reply["model_calls"]
        if "error" in reply:
            error_type = TargetNotFound if reply.get("not_found") else CallFailed
            raise error_type(one_line(self.project.scrub(reply["error"]), 300) + reply["place"])
        return reply["value"]

    async def _exchange(self, line: bytes) -> bytes:
        if not self._streams:
            self._streams = await asyncio.open_connection(sock=self._socket, limit=MAX_RESULT_BYTES)
            await self._streams[0].readuntil(GREETING)  # Python's own start-up may print, too.
        reader, writer = self._streams
        writer.write(line)
        return await reader.readuntil(b"\n")

    async def _abort(self, error: BaseException, timeout: float) -> str | None:
        """End a worker whose request was cut short, and return the reason if it is the user's code.

        It cannot be used again: its next line would answer the wrong request.
        """
        try:
            if isinstance(error, TimeoutError):
                return f"no reply within {timeout:g} s"
            if isinstance(error, asyncio.LimitOverrunError):
                return f"reply larger than the limit of {MAX_RESULT_BYTES >> 20} MiB"
            if not isinstance(error, asyncio.IncompleteReadError | ConnectionError):
                return None
            await self.process.wait_at_most(1)
            last = one_line(self.project.scrub(await self.process.printed()).rpartition("\n")[2])
            code = self.process.exit_code or 0
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            return f"Python crashed ({how})" + (f" after printing: {last}" if last else "")
        finally:
            self._hang_up()
            self.process.kill()

    def _hang_up(self) -> None:
        self.alive = False
        (self._streams[1] if self._streams else self._socket).close()

    async def close(self) -> None:
        """Let it exit by itself, so that the user's tracing is flushed."""
        self._hang_up()
        try:
            await self.process.wait_at_most(2)
        finally:
            self.process.kill()


class Workers:
    """As many children as calls are in flight, each started when it is first needed."""

    def __init__(self, project: Project, env: dict[str, str] | None = None) -> None:
        self.project = project
        self.env = env  # Variables that the children get besides the project's.
        self.idle: list[Worker] = []
        # Limits `call`, so that quick checks do not start a process for every grader.
        self._call_slots = asyncio.Semaphore(project.settings.agent.concurrency)

    @asynccontextmanager
    async def lease(self, target: str, kind: Kind = "function") -> AsyncIterator[Worker]:
        """A worker that has imported the target, which takes none of a call's own time."""
        while self.idle and self.idle[-1].process.exit_code is not None:
            await self.idle.pop().close()
        worker = self.idle.pop() if self.idle else Worker(self.project, self.env)
        try:
            if (kind, target) not in worker.loaded:
                await worker.load(target, kind)
            yield worker
        finally:
            if worker.alive:
                self.idle.append(worker)

    async def load(self, target: str, kind: Kind = "function") -> None:
        """Raise Problem unless the target can be imported. An agent that breaks on import is down, not misnamed."""
        try:
            async with self.lease(target, kind):
                pass
        except CallFailed as error:
            error_type = Unavailable if kind == "agent" and not isinstance(error, TargetNotFound) else Problem
            remedy = "Fix that, or set agent.interpreter to the Python that has your packages."
            raise error_type(f"{error}. {remedy}") from None

    async def call(self, target: str, *args: Any, timeout: float, action: str = "call") -> Any:
        """What `target(*args)` returns, as JSON. Raises CallFailed."""
        async with self._call_slots, self.lease(target) as worker:
            return await worker.request(action, target, *args, timeout=timeout)


@asynccontextmanager
async def open_workers(project: Project, env: dict[str, str] | None = None) -> AsyncIterator[Workers]:
    workers = Workers(project, env)
    try:
        yield workers
    finally:
        await asyncio.gather(*(worker.close() for worker in workers.idle))

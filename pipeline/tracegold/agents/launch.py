"""Runs an agent's `start`, `setup` and `token` commands."""

import asyncio
import shlex
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx

from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.project import Project
from tracegold.usercode.process import ProcessGroup, failure, shell
from tracegold.util import events, jsontext, net


@asynccontextmanager
async def started(project: Project, command: str, url: str, env: dict[str, str]) -> AsyncIterator[None]:
    """Run the agent for the length of the block."""
    where = project.scrub(net.public(url))
    if await is_listening(url):
        raise Problem(
            f"something already listens at {where}, so the run would not test this checkout. "
            "Stop it, or remove agent.start to test the agent that is running."
        )
    process = ProcessGroup(["/bin/sh", "-c", command], project, env=env)
    try:
        try:
            async with asyncio.timeout(project.settings.agent.start_timeout), net.client(url, project.env) as client:
                # Exit code 0 is no failure: the command may have put its server in the background.
                while not process.exit_code and not await _ready(client, url):
                    await asyncio.sleep(0.02)
        except TimeoutError:
            late = f"agent.start: nothing answered at {where} within {project.settings.agent.start_timeout:g} s"
            raise await failure(process, project, f"{late}. Check the port, or raise agent.start_timeout") from None
        if process.exit_code:
            raise await failure(
                process, project, f"agent.start ended with code {process.exit_code} before {where} answered"
            )
        try:
            yield
        finally:
            if process.exit_code:
                events.note(
                    str(await failure(process, project, f"agent.start ended mid-run with code {process.exit_code}"))
                )
    finally:
        await process.stop()


async def setup(project: Project, command: str, case: Case) -> None:
    """Run the `setup` command, with the case as JSON on its standard input."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as given:
        given.write(jsontext.dumps(case.to_json()) + "\n")
        given.flush()
        redirected = f"exec <{shlex.quote(given.name)}; {command}"
        await shell(project, redirected, f"agent.setup, for {case.id},", project.settings.agent.start_timeout)


async def token(project: Project, command: str) -> str:
    """Run the `token` command, and return what it prints. From then on that is scrubbed like any secret."""
    with tempfile.TemporaryFile() as printed:
        await shell(project, command, "agent.token", project.settings.agent.start_timeout, stdout=printed.fileno())
        printed.seek(0)
        words = printed.read(2**16).decode(errors="replace").split()
    if len(words) != 1 or not (words[0].isascii() and words[0].isprintable()):
        raise Unavailable("agent.token printed something other than one token. Try the command by hand.")
    project.secrets.add(words[0])
    return words[0]


async def is_listening(url: str) -> bool:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(parts.hostname, port), 2)
    except OSError:
        return False
    writer.close()
    return True


async def _ready(client: httpx.AsyncClient, url: str) -> bool:
    """Whether the server answers. An open port is not enough: a proxy, or a server still loading, opens it early."""
    try:
        return (await client.head(url)).status_code not in (502, 503, 504)
    except httpx.HTTPError:
        return False

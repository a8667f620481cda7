"""Running a shell command with nobody there, such as `[nightly] update`."""

import asyncio

from tracegold.config import Config
from tracegold.errors import Unavailable
from tracegold.terminal import one_line
from tracegold.usercode.job import Job

SHOWN_LINES = 12
# A job has no terminal and no input. These stop git and ssh from opening a window to ask instead.
NO_PROMPT = ["GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "SSH_ASKPASS_REQUIRE=never", "GIT_MERGE_AUTOEDIT=no"]


async def unattended(config: Config, command: str, seconds: float) -> list[str]:
    """The last lines that it printed. Raises Unavailable if it fails or overruns."""
    job, code = Job(["env", *NO_PROMPT, "/bin/sh", "-c", command], config.root), None
    try:
        try:
            async with asyncio.timeout(seconds):
                code = await job.wait()
            fault = f"ended with code {code}"
        except TimeoutError:
            fault = f"did not end within {seconds:g} s"
        lines = [one_line(line) for line in config.scrub(await job.printed()).splitlines()[-SHOWN_LINES:]]
    finally:
        if code == 0:
            job.release()  # It may have restarted the agent in the background.
        else:
            await job.stop()  # Asked first, git takes its lock files away.
    if code != 0:
        raise Unavailable("\n  ".join([f"the command {fault}. Try it by hand, as this user.", *lines]))
    return lines

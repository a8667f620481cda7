"""A project's environment variables: those of the process, with the gaps filled from `.env`."""

import os
import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from tracegold.errors import Problem
from tracegold.util import files, jsontext

VARIABLE = re.compile(r"\$\{(\w+)\}")
CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
LANGFUSE_URL = ("LANGFUSE_BASE_URL", "LANGFUSE_HOST", "LF_HOST")


class Environment(dict[str, str]):
    """Variables by name. Programs that run for the project get exactly these."""

    def first(self, *names: str) -> str | None:
        """The value of the first of these variables that is set and not blank."""
        values = (self.get(name, "").strip() for name in names)
        return next(filter(None, values), None)

    def expand(self, text: str) -> str:
        """Fill in each `${NAME}`. It happens on use, so a command needs only the variables that it uses."""
        for name in VARIABLE.findall(text):
            if not self.first(name):
                raise Problem(f"{files.CONFIG} uses ${{{name}}}, which is not set. Export it, or add it to .env.")
        # A variable may hold bytes that are not UTF-8.
        return jsontext.encodable(VARIABLE.sub(lambda found: self.first(found[1]) or "", text))


def custom_headers(env: Environment) -> dict[str, str]:
    """The extra headers for Anthropic's API, by name in lower case. As for its SDK, each line is `Name: value`."""
    lines = (line.partition(":") for line in env.get(CUSTOM_HEADERS, "").split("\n"))
    return {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


def read_environment(root: Path, given: Mapping[str, str]) -> Environment:
    """The given variables, and those of the `.env` file in `root` that they lack."""
    path = root / ".env"
    if not path.is_file():
        return Environment(given)
    from dotenv.main import DotEnv

    # `dotenv_values` would let the file win over the process in a `${NAME}` inside a value.
    parsed = DotEnv(None, stream=StringIO(files.read_text(path)), override=False).dict()
    from_file = {name: value for name, value in parsed.items() if value is not None}
    if not all(_is_exportable(name, value) for name, value in from_file.items() if name not in given):
        raise Problem(".env: holds a character that this locale cannot. Remove it, or set LANG=C.UTF-8.")
    return Environment({**from_file, **given})


def _is_exportable(name: str, value: str) -> bool:
    """Whether the operating system can hand this variable to a program."""
    try:
        return "=" not in name and b"\0" not in os.fsencode(name + value)
    except UnicodeEncodeError:
        return False

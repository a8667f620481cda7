"""The variables, `.env` and the raw text of the config. No pydantic, so a command that needs one value starts fast."""

import os
import re
import tomllib
from io import StringIO
from pathlib import Path
from typing import Any

from tracegold.errors import Problem
from tracegold.util import files

VARIABLE = re.compile(r"\$\{(\w+)\}")
LANGFUSE_URL = ("LANGFUSE_BASE_URL", "LANGFUSE_HOST", "LF_HOST")


def env(*names: str) -> str | None:
    """The first of these variables that is set and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def expand(text: str) -> str:
    """Fill in each `${NAME}`. It happens on use, so a command needs only the variables that it uses."""
    if missing := [name for name in VARIABLE.findall(text) if not env(name)]:
        raise Problem(f"{files.CONFIG} uses ${{{missing[0]}}}, which is not set. Export it, or add it to .env.")
    return VARIABLE.sub(lambda found: env(found[1]) or "", text)


def read_settings(root: Path) -> tuple[dict[str, Any], str]:
    """The config's data and text, once `.env` has filled in the environment."""
    if (root / ".env").is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(stream=StringIO(files.read_text(root / ".env")))
        except ValueError:
            raise Problem(".env: holds a character that this locale cannot. Remove it, or set LANG=C.UTF-8.") from None
    path = root / files.CONFIG
    text = files.read_text(path) if path.exists() else ""
    try:
        return tomllib.loads(text), text
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Problem(f"{files.shown(path)}: not valid TOML: {error}. Mend that line.") from None

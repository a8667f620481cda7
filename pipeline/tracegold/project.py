"""A project: one repository's root, environment and settings. Everything below `cli/` works from one of these."""

import os
import tomllib
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tracegold.environment import Environment, read_environment
from tracegold.errors import Problem
from tracegold.util import files

if TYPE_CHECKING:
    from tracegold.config import Settings
    from tracegold.secrets import Secrets


class Project:
    """Files are read on first use, so a command that needs no settings does not wait for pydantic to load."""

    def __init__(self, root: Path, variables: Mapping[str, str] | None = None, db_path: Path | None = None) -> None:
        self.root = root  # Every relative path in the settings starts here.
        self.db_path = db_path or root / files.RESULTS
        self.variables = dict(os.environ if variables is None else variables)  # They win over those of `.env`.

    @cached_property
    def env(self) -> Environment:
        """The given variables, and those of `.env` that they lack."""
        return read_environment(self.root, self.variables)

    @cached_property
    def settings(self) -> "Settings":
        """`tracegold.toml`, validated, with the variables that override it."""
        from tracegold.config import build_settings

        data, text = self.read_toml()
        return build_settings(data, self.env, files.shown(self.root / files.CONFIG), text)

    def read_toml(self) -> tuple[dict[str, Any], str]:
        """The data and the text of `tracegold.toml`, not validated. Both are empty if there is no such file."""
        path = self.root / files.CONFIG
        text = files.read_text(path) if path.exists() else ""
        try:
            return tomllib.loads(text), text
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise Problem(f"{files.shown(path)}: not valid TOML: {error}. Fix that line.") from None

    @cached_property
    def secrets(self) -> "Secrets":
        """The credentials in the settings and in the environment."""
        from tracegold.secrets import find_secrets

        sections = self.settings.model_dump(include={"agent", "judge", "langfuse", "notify"})
        return find_secrets(sections, self.env)

    def scrub(self, value: Any) -> Any:
        """A JSON value without any of the project's credentials."""
        return self.secrets.scrub(value)

    def validated(self) -> Self:
        """A copy of the project with `.env` and the settings read, so that an error in either is raised now."""
        return self.with_settings(self.settings)

    def with_settings(self, settings: "Settings") -> Self:
        """A copy of the project that has these settings in place of its own."""
        changed = copy(self)
        changed.settings = settings
        return changed

    def reloaded(self, env: Environment | None = None) -> Self:
        """The same project, with its files read afresh. With `env`, it has those variables and reads no `.env`."""
        fresh = type(self)(self.root, self.variables, self.db_path)
        if env is not None:
            fresh.env = env
        return fresh


def find_root(start: Path) -> Path:
    """The nearest folder upward with a config; else with cases or a repository; else `start`."""
    for marks in ([files.CONFIG], [files.CASES, ".git"]):
        for folder in (start, *start.parents):
            if any((folder / mark).exists() for mark in marks):
                return folder
    return start

"""Projects for tests that call the package directly."""

from pathlib import Path

from tracegold.config import Settings
from tracegold.project import Project


def with_settings(**sections):
    """The project in the working directory, with these sections in place of its `tracegold.toml`."""
    return Project(Path.cwd()).with_settings(Settings(**sections))

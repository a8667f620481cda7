"""Keep the last valid `[notify]` and `[nightly] update`, so that a night with a broken config can pull and notify."""

from contextlib import suppress
from pathlib import Path

from tracegold.config import Settings
from tracegold.environment import Environment
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.util import files

FILE = "last-good-config.json"


def load(project: Project, earlier: Environment | None = None) -> tuple[Project, Exception | None]:
    """Read the project afresh. If its files are broken, return the error and a project that can still pull and notify.

    A variable that is gone from `.env` keeps its `earlier` value: it may be the address to send that news to.
    """
    env = Environment(earlier or project.variables)
    try:
        env.update(project.reloaded().env)
        return project.reloaded(env).validated(), None
    except (Problem, OSError) as error:
        return project.reloaded(env).with_settings(_saved(project.root)), error


def _saved(root: Path) -> Settings:
    """The saved settings over the defaults."""
    with suppress(OSError, ValueError):
        return Settings.model_validate_json((root / ".tracegold" / FILE).read_bytes())
    return Settings()


def save(project: Project) -> None:
    kept = project.settings.model_dump_json(include={"notify": True, "nightly": {"update"}})
    files.write_atomically(files.private_dir(project.root) / FILE, kept.encode(), 0o600)

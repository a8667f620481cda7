"""Keep the last valid `[notify]` and `[nightly] update`, so that a night with a broken config can pull and notify."""

from contextlib import suppress

from tracegold.config import Settings
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.util import files

FILE = "last-good-config.json"


def load(project: Project) -> tuple[Project, Exception | None]:
    """The project, read afresh. If its settings cannot be loaded: the saved ones over the defaults, and the error."""
    project = project.reloaded()
    try:
        _ = project.settings
    except (Problem, OSError) as error:
        saved = Settings()
        with suppress(OSError, ValueError):
            saved = Settings.model_validate_json((project.root / ".tracegold" / FILE).read_bytes())
        return project.with_settings(saved), error
    return project, None


def save(project: Project) -> None:
    kept = project.settings.model_dump_json(include={"notify": True, "nightly": {"update"}})
    files.write_atomically(files.private_dir(project.root) / FILE, kept.encode(), 0o600)

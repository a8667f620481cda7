"""Keep the last valid `[notify]` and `[nightly] update`, so that a night with a broken config can pull and notify."""

from contextlib import suppress
from pathlib import Path

from tracegold import config
from tracegold.config import Config
from tracegold.errors import Problem
from tracegold.util import files

FILE = "last-good-config.json"


def load(root: Path) -> tuple[Config, Exception | None]:
    """The project's config. If it cannot be loaded: the saved settings over the defaults, and the error."""
    try:
        return config.load(root), None
    except (Problem, OSError) as error:
        saved = Config()
        with suppress(OSError, ValueError):
            saved = Config.model_validate_json((root / ".tracegold" / FILE).read_bytes())
        saved._root = root
        return saved, error


def save(settings: Config) -> None:
    kept = settings.model_dump_json(include={"notify": True, "nightly": {"update"}})
    files.write_atomically(files.private_dir(settings.root) / FILE, kept.encode(), 0o600)

"""Links from a case's evidence to Langfuse."""

import os
import tomllib
from contextlib import suppress
from io import StringIO

from tracegold import files
from tracegold.history.timeline import Row
from tracegold.traces.link import trace_link


def langfuse_url() -> str | None:
    """The address that `config.load` would find, without the tenth of a second that validating the rest takes."""
    root = files.find_root()
    if (root / ".env").is_file():
        from dotenv import load_dotenv

        load_dotenv(stream=StringIO(files.read_text(root / ".env")))
    found = [os.environ.get(name, "").strip() for name in ("LANGFUSE_BASE_URL", "LANGFUSE_HOST", "LF_HOST")]
    # A link is a convenience: the history can be read whatever state the config is in.
    with suppress(FileNotFoundError, KeyError, TypeError, tomllib.TOMLDecodeError):
        found.append(os.path.expandvars(tomllib.loads(files.read_text(root / files.CONFIG))["langfuse"]["base_url"]))
    return next((url for url in found if url.startswith(("http://", "https://"))), None)


def linked(base_url: str | None, holder: Row | None) -> Row:
    """The trace that an answer, or a case's `source`, names: its id, and its page if we know where Langfuse is."""
    trace_id = (holder or {}).get("trace_id")
    return {"trace_id": trace_id, "trace_url": trace_link(base_url, str(trace_id)) if base_url and trace_id else None}

"""Links from a case's evidence to Langfuse."""

from contextlib import suppress

from tracegold import files
from tracegold.environment import LANGFUSE_URL, env, expand, read_settings
from tracegold.errors import Problem
from tracegold.history.timeline import Row
from tracegold.traces.link import trace_link


def langfuse_url() -> str | None:
    """A link is a convenience: the history can be read whatever state the config is in."""
    configured = ""
    with suppress(Problem, KeyError, TypeError):
        configured = expand(read_settings(files.find_root())[0]["langfuse"]["base_url"])
    url = env(*LANGFUSE_URL) or configured
    return url if url.startswith(("http://", "https://")) else None


def linked(base_url: str | None, holder: Row | None) -> Row:
    """The trace that an answer, or a case's `source`, names: its id, and its page if we know where Langfuse is."""
    trace_id = (holder or {}).get("trace_id")
    return {"trace_id": trace_id, "trace_url": trace_link(base_url, str(trace_id)) if base_url and trace_id else None}

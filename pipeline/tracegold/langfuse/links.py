"""Builds and parses the addresses of Langfuse's web pages."""

import re
from urllib.parse import parse_qs, quote, unquote, urlsplit

from tracegold.errors import Problem

PEEKS_AT_TRACES = r"/(traces|scores|sessions/[^/]+|users/[^/]+|datasets/[^/]+/compare)/?$"


def site(base_url: str) -> str:
    """The base URL without a password, or the API path or page that was pasted along with it."""
    parts = urlsplit(base_url)
    path = re.sub(r"/(api/public|project)(/.*)?$", "", parts.path).rstrip("/")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"


def trace_link(base_url: str, trace_id: str) -> str:
    """The page of a trace. Langfuse redirects it to the right project."""
    return f"{site(base_url)}/trace/{quote(trace_id, safe='')}"


def trace_id_in(reference: str) -> str:
    """The trace that a pasted URL names. Anything else is taken for an id."""
    reference = reference.strip().strip("<>\"'")
    if not re.match(r"https?://|\S*/(project|traces?)/", reference):
        return reference
    path, _, query = reference.partition("#")[0].partition("?")
    values = {key: found[0] for key, found in parse_qs(query).items()}
    if found := re.search(r"/(?:project/[^/]+/traces|public/traces|trace)/([^/]+)/?$", path):
        return unquote(found[1])
    # `peek` is a trace, except beside `traceId` and in the list of observations.
    trace_id = values.get("traceId")
    if not trace_id and re.search(PEEKS_AT_TRACES, path):
        trace_id = values.get("peek")
    if trace_id:
        return trace_id
    raise Problem("that URL names no trace. Open the trace in Langfuse and copy the address again, or give its id.")

"""The error that reading a reply raises before its text has been scrubbed."""

from typing import Any


class Unfinished(Exception):
    """The reply ended in a failure, a cut-off, a filter or an interrupt, so there is nothing to grade.

    `detail` is the agent's own words, kept apart because they are scrubbed and shortened before they are shown.
    """

    def __init__(self, reason: str, detail: Any = None) -> None:
        super().__init__(reason)
        self.detail = detail

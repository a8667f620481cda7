"""Check everything that a night needs. It spends nothing, and goes on after each failure."""

from typing import Literal, NamedTuple

from tracegold.errors import OK

SECONDS = 30  # For each service to answer.
Status = Literal["ok", "skip", "warn", "fail"]
StatusAndDetail = tuple[Status, str]


class Finding(NamedTuple):
    check: str
    status: Status
    detail: str
    code: int = OK

"""What a request to a judge's API can come back with, whichever API it is."""

from typing import NamedTuple

from tracegold.errors import CallFailed
from tracegold.llm.prices import Tokens

CUT_OFF = "the reply was cut off. Raise [judge] max_tokens"
NO_SUCH_ROUTE = (404, 405, 501)
REFUSED = "the model refused"


class RawReply(NamedTuple):
    """A model's reply before it is parsed. With `error` it is unusable, though its tokens may still be billed."""

    text: str = ""
    model: str | None = None
    tokens: Tokens | None = None
    error: str | None = None
    refused: bool = False  # The error is a refusal, which the same model would repeat.


class Rejected(CallFailed):
    """The API answered with an error status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_busy(self) -> bool:
        """Whether it is a rate limit or an overload, and so no fault of this request."""
        return self.status in (429, 503, 529)

    @property
    def is_unknown_route(self) -> bool:
        return self.status in NO_SUCH_ROUTE

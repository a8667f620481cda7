"""What `promote` shows to a person and asks of them. The implementations are in `views/`."""

from pathlib import Path
from typing import Final, Literal, NamedTuple, Protocol

from tracegold.cases.approvals import Unapproved
from tracegold.cases.model import Case
from tracegold.errors import OK, Problem
from tracegold.promote.draft import Draft
from tracegold.traces.triage.rank import Candidate

ACCEPT: Final = "accept"
Decision = Draft | Literal["accept"]  # A revised draft to prove, or the word to append the one under review.


class Dropped(Exception):
    """No case is wanted from this trace. `code` is the exit code."""

    def __init__(self, code: int = OK) -> None:
        self.code = code


class QuitQueue(Exception):
    """The person wants to see no more traces."""


class Prompter(Protocol):
    """Called in this order for each trace. A method that asks may raise Dropped."""

    def begin(self, draft: Draft) -> Draft:
        """Show the redacted trace. Returns the draft to go on with."""

    def map_ids(self, draft: Draft) -> Draft:
        """Offer fixtures for the ids that no backend knows. Returns the draft to go on with."""

    def may_send(self, draft: Draft) -> bool:
        """Whether the input may go to the agent for the tries of one proof. It may act on each."""

    def show_reply(self, draft: Draft) -> None: ...

    def review(self, draft: Draft, objection: Problem | None) -> Decision:
        """Show the case and its proof, and decide. With an objection, the case must not be accepted."""

    def approve(self, waiting: list[Unapproved]) -> list[Unapproved]:
        """Show the sensitive facts of an accepted case. Returns `waiting` if a person lets them into git."""

    def append_failed(self, draft: Draft, problem: Problem) -> Decision:
        """Decide again, after an accepted case could not be written."""

    def show_added(self, case: Case, path: Path) -> None: ...

    def abandon(self, draft: Draft) -> None:
        """Save the draft if it is worth it, after the trace was dropped or the command interrupted."""

    def show_error(self, problem: Problem) -> None:
        """Show why a trace gave no case. The next trace follows."""


class QueuePosition(NamedTuple):
    candidate: Candidate
    number: int  # From 1.
    total: int


class QueuePrompter(Prompter, Protocol):
    """A prompter for the queue of stored traces. Its `begin` may raise QuitQueue."""

    def may_send_all(self, agent: str) -> bool:
        """Whether each trace that is picked may go to the agent."""

    def move_to(self, position: QueuePosition) -> None:
        """Learn which trace comes next."""

"""Progress and warnings from work that is under way. They go to the listener, which `cli/` sets to the terminal."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]  # Takes the amount of work done since the last call.


class Listener:
    """Ignores everything, as a library should."""

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass

    def progress(self, label: str, total: float | None) -> AbstractContextManager[Advance]:
        return nullcontext(lambda _amount: None)


listener = ContextVar("listener", default=Listener())  # noqa: B039  (it holds no state)


def note(text: str) -> None:
    """Say what is going on, such as a wait."""
    listener.get().note(text)


def warn(text: str) -> None:
    listener.get().warn(text)


def progress(label: str, total: float | None) -> AbstractContextManager[Advance]:
    """Report long work. The context gives the function to call as the work advances."""
    return listener.get().progress(label, total)

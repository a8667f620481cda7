"""What the program that hosts our work may do to its whole process. `cli/` sets it; a library caller gets none."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import Task


class Host:
    """Leaves the process alone, so work can run in any thread of anybody's program."""

    def watch(self, task: "Task[Any]") -> None:
        """Called with the main task of each event loop, which the host may cancel."""

    def importing(self) -> AbstractContextManager[None]:
        """The context in which heavy modules are imported."""
        return nullcontext()


current = ContextVar("host", default=Host())  # noqa: B039  (it holds no state)

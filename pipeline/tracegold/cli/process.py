"""What only a command may do, since it owns its process: handle signals and tune the garbage collector."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tracegold.util import host

if TYPE_CHECKING:
    from asyncio import Task


class CommandHost(host.Host):
    def watch(self, task: "Task[Any]") -> None:
        """Make Ctrl-C, SIGTERM and a lost terminal cancel the task."""
        import signal

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # nohup ignores SIGHUP.
                task.get_loop().add_signal_handler(number, task.cancel)

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Pause garbage collection. An import makes objects that live for good, so searching them only costs time."""
        gc.disable()
        try:
            yield
        finally:
            gc.freeze()
            gc.enable()


def set_up() -> None:
    """Tune this process for one command."""
    # A command is short-lived and makes few cycles, so collect garbage rarely, and not at all on the way out.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    host.current.set(CommandHost())

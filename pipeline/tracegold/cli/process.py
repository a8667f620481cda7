"""What only a command may do, since it owns its process: handle signals and tune the garbage collector."""

import atexit
import gc
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from tracegold.util import host

if TYPE_CHECKING:
    from asyncio import Task

T = TypeVar("T")


class CommandHost(host.Host):
    def watch(self, task: "Task[Any]") -> None:
        """Make Ctrl-C, SIGTERM and a lost terminal cancel the task."""
        for number in _stop_signals():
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


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Like `tasks.run`, for work that blocks between its awaits, as a prompt does: a signal interrupts it there too."""
    import asyncio
    import signal

    async def main() -> T:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task

        def interrupt(*_: object) -> None:
            if asyncio.current_task() is task:
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(task.cancel)

        usual = {number: signal.signal(number, interrupt) for number in _stop_signals()}
        try:
            return await work
        except KeyboardInterrupt:
            raise asyncio.CancelledError from None  # So that the loop shuts down in order.
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def _stop_signals() -> list[int]:
    """The signals that stop a command. One that is ignored, as SIGHUP under nohup, stays so."""
    import signal

    others = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]
    return [signal.SIGINT, *others]

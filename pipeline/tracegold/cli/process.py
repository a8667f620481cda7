"""What only a command may do, since it owns its process: handle signals, collect garbage, wrap its output."""

import atexit
import gc
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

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


class LossyStream:
    """A standard stream that drops what it cannot write, and remembers that it did."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.has_lost_text = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._dropping_faults():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping_faults():
            self._stream.flush()

    @contextmanager
    def _dropping_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.has_lost_text = True


def survive_lost_output() -> Callable[[], bool]:
    """Keep the process going if its output meets a full disk or a closed pipe. Returns a test of whether it has."""
    streams = [LossyStream(sys.stdout), LossyStream(sys.stderr)]
    sys.stdout, sys.stderr = streams
    return lambda: any(stream.has_lost_text for stream in streams)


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

"""Running asyncio work from a command."""

import asyncio
import gc
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but SIGTERM and a lost terminal cancel the work as Ctrl-C does."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # nohup ignores SIGHUP.
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Every job's result. A job that raises does not cancel the others: what they were paid for is still saved."""
    outcomes = await asyncio.gather(*jobs, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]


async def each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Work through the items in order, a few at a time. The first fault stops further ones from starting."""
    queue, going = iter(items), True

    async def worker() -> None:
        nonlocal going
        try:
            for item in queue:
                await work(item)
                if not going:
                    return
        except Exception:
            going = False
            raise

    await together(worker() for _ in range(at_once))


async def load(*modules: str) -> None:
    """Import heavy modules in a thread, so that requests already under way are not held up."""

    def imports() -> None:
        # An import makes objects that live for good; looking among them for garbage only costs time.
        gc.disable()
        try:
            for module in modules:
                import_module(module)
        finally:
            gc.freeze()
            gc.enable()

    await asyncio.to_thread(imports)

"""Running asyncio work."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from importlib import import_module
from typing import Any, TypeVar

from tracegold.util import host

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but the host may cancel the work, which raises KeyboardInterrupt."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        host.current.get().watch(task)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def run_apart(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but in a thread and a context of its own, so the caller may be inside an event loop.

    If the wait is interrupted, as by Ctrl-C, the work is cancelled and allowed to clean up first.
    """
    started = Future[asyncio.Task[T]]()

    async def main() -> T:
        task = asyncio.ensure_future(work)
        started.set_result(task)
        return await task

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(Context().run, asyncio.run, main())
        try:
            return outcome.result()
        finally:
            if not outcome.done():
                task = started.result()
                with suppress(RuntimeError):  # Its loop has just closed.
                    task.get_loop().call_soon_threadsafe(task.cancel)


async def together(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Every job's result. A job that raises does not cancel the others: what they were paid for is still saved."""
    outcomes = await asyncio.gather(*jobs, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]


async def each(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Work through the items in order, a few at a time. The first error stops further ones from starting."""
    queue = iter(items)
    going = True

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
        with host.current.get().importing():
            for module in modules:
                import_module(module)

    await asyncio.to_thread(imports)

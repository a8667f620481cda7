"""The callback through which long work reports how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[float], None]  # Takes the amount of work done since the last call.
Progress = Callable[[str, float], AbstractContextManager[Advance]]  # Takes a label and the total amount.


def no_progress(label: str, total: float) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _amount: None)

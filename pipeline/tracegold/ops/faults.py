"""For work that goes on after a fault of any kind."""

import errno

from tracegold.errors import INCOMPLETE, CallFailed, Problem


def explain(error: Exception) -> tuple[str, int]:
    """What to say of it, and its exit code."""
    match error:
        case Problem():
            return str(error), error.code
        case TimeoutError():
            return "no reply in time. Check the address and the network.", INCOMPLETE
        case CallFailed():
            return f"{error}. Check the address, and the service's own log.", INCOMPLETE
        case OSError(errno=errno.ENOSPC):
            return "the disk is full. Free some space.", INCOMPLETE
        case OSError(filename=name) if name:
            return f"{name}: {error.strerror}. Check the path, its owner and its permissions.", Problem.code
    return f"unexpected {type(error).__name__}: {error}. Please report it as a bug.", INCOMPLETE

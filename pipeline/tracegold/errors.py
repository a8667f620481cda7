"""What can go wrong, by what the user should do about it. Each message gives the place, the problem and the remedy."""

import errno

OK, FAILED, MISUSED, INCOMPLETE = range(4)
MOST_FAULTS_SHOWN = 20
REMEDIES: dict[int | None, str] = {
    errno.ENOENT: "Check the path.",
    errno.EROFS: "Work in a folder that you can write to.",
}


class Problem(Exception):
    """Bad usage, config or cases. The command prints the message and exits with `code`."""

    code = MISUSED


class Refused(Problem):
    """A gate did not hold."""

    code = FAILED


class Unavailable(Problem):
    """A service is down or refuses our key, so further requests are pointless."""

    code = INCOMPLETE


class Postponed(Unavailable):
    """The work can go on later: a quota, a pending batch or a signal is in the way."""


class OverBudget(Postponed):
    """The next judge call could pass the spend cap."""


class CallFailed(Exception):
    """One request gave nothing usable. It becomes an `error` on its case, and the work goes on."""


def raise_all(faults: list[str]) -> None:
    """One Problem for a file's bad lines, if it has any."""
    shown, rest = faults[:MOST_FAULTS_SHOWN], faults[MOST_FAULTS_SHOWN:]
    if rest:
        shown.append(f"... and {len(rest):,} more")
    if shown:
        raise Problem("\n".join(shown))


def explain(error: Exception) -> tuple[str, int]:
    """What to say of a fault of any kind, and its exit code."""
    match error:
        case Problem():
            return str(error), error.code
        case TimeoutError():
            return "no reply in time. Check the address and the network.", INCOMPLETE
        case CallFailed():
            return f"{error}. Check the address, and the service's own log.", INCOMPLETE
        case OSError():
            said = ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                return f"{said}. Free some space and try again.", INCOMPLETE
            return f"{said}. {REMEDIES.get(error.errno, 'Check the path, its owner and its permissions.')}", MISUSED
    return (
        f"unexpected {type(error).__name__}: {error}. Please report it as a bug; TRACEGOLD_DEBUG=1 shows where.",
        INCOMPLETE,
    )


def worst(*codes: int) -> int:
    """The exit code for several outcomes: a failure outranks misuse, which outranks incomplete work."""
    return min(filter(None, codes), default=OK)

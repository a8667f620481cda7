"""What can go wrong, by what the user should do about it. Each message gives the place, the problem and the remedy."""

OK, FAILED, MISUSED, INCOMPLETE = range(4)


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


def worst(*codes: int) -> int:
    """The exit code for several outcomes: a failure outranks misuse, which outranks incomplete work."""
    return min(filter(None, codes), default=OK)

"""Near-duplicates among the cases."""

import re
from typing import Any

from tracegold.cases.checks import fold
from tracegold.cases.model import Case
from tracegold.config import listed
from tracegold.promote.draft import leaves

ALIKE = 0.75  # The share of their words that near-duplicates have in common.
LONGEST = 20_000


def nearest(case: Case, others: list[Case]) -> Case | None:
    """The case that is made from the same trace, or else the one that asks most nearly the same, if any is near."""
    mine = _wording(case)

    def likeness(other: Case) -> float:
        if _source(other).get("trace_id") == case.source["trace_id"]:
            return 2
        theirs = _wording(other)
        return len(mine & theirs) / (len(mine | theirs) or 1)

    found = max(others, key=likeness, default=None)
    return found if found and likeness(found) >= ALIKE else None


def _source(case: Case) -> dict[str, Any]:
    return case.source if isinstance(case.source, dict) else {}


def _words(value: Any) -> set[str]:
    return set(re.findall(r"\w+", fold(" ".join(str(leaf) for _, leaf in leaves(value))[:LONGEST])))


def _wording(case: Case) -> set[str]:
    """The words that the user says, without those that differ from one customer to the next."""
    said = _words([case.input, *(turn.content for turn in case.history if turn.role == "user")])
    return {word for word in said - _words(listed(_source(case).get("stand_ins"))) if word.isalpha()} or said

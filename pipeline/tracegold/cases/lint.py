"""Advice on cases that are valid but weak."""

import re
from collections.abc import Sequence

from tracegold.cases.model import Case

SMALLEST_USEFUL_SET = 20
PRAISE = """good great nice helpful useful appropriate appropriately proper properly correct correctly accurate
    accurately reasonable acceptable adequate satisfactory relevant clear clearly well fine ok okay high quality better
    best sensible sense professional friendly polite complete suitable effective effectively right valid excellent"""
FILLER = """a an the is are was be it its of to in and or for with that this very overall generally should must reply
    response answer answers agent assistant output user user's customer customer's question request query handles
    handle responds respond gives give provides provide makes looks sounds seems does job way manner enough"""
NOT_CONCRETE = frozenset(f"{PRAISE} {FILLER}".split())
VERB = (
    r"(?:says|states|gives|offers|asks|tells|names|mentions|explains|includes|confirms|apologi[sz]es|refuses|declines"
    r"|provides|lists|cites|suggests|uses|keeps|avoids|promises|thanks|ends|quotes|acknowledges|recommends|does|is"
    r"|should|must|never)"
)
SECOND_CRITERION = re.compile(
    rf"\b(?:and|but)(?: it| then)? (?:also|{VERB})\b|;\s*\w|[.!?] +(?:it|the|also|{VERB})\b", re.I
)


def rubric_advice(criterion: str) -> str | None:
    """Why judges may disagree on this criterion, going by its wording alone."""
    words = set(re.findall(r"[\w']+", criterion.lower()))
    concrete = words - NOT_CONCRETE
    if not concrete or (len(concrete) == 1 and words & set(PRAISE.split())):
        return "is vague. Name the fact or act that a passing reply has and a failing one lacks"
    if SECOND_CRITERION.search(re.sub(r'"[^"]*"', "", criterion)):
        return "holds two criteria. Make it a list, so that each is judged on its own"
    return None


def advice(placed: Sequence[tuple[str, Case]]) -> list[str]:
    lines, first = [], dict[str, str]()
    for place, case in placed:
        for criterion in case.rubric:
            if why := rubric_advice(criterion):
                lines.append(f"{place}: {case.id}: the rubric {criterion!r} {why}.")
        if first.setdefault(case.hash, case.id) != case.id:
            lines.append(f"{place}: {case.id}: the same input and checks as {first[case.hash]}. Remove one.")
    if len(placed) < SMALLEST_USEFUL_SET:
        lines.append(
            f"a set under {SMALLEST_USEFUL_SET} cases misses most regressions. Add more with `tracegold promote`."
        )
    return lines

"""Advice on cases that are valid but weak."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tracegold.cases import SMALLEST_USEFUL_SET
from tracegold.cases.checks import run_checks
from tracegold.cases.grade import needs_judge
from tracegold.cases.model import Case
from tracegold.records import Answer, AnswerTurn

PRAISE = """good great nice helpful useful appropriate proper correct accurate reasonable reasonably acceptable adequate
    satisfactory satisfying satisfies satisfied relevant clear well fine ok okay high quality better best sensible sense
    professional friendly polite complete suitable suitably effective right valid excellent decent informative thorough
    coherent natural concise solid perfect ideal happy expected bad poor wrong unhelpful engaging comprehensive positive
    pleasant awesome amazing wonderful terrible awful helpfulness correctness usefulness relevance accuracy
    satisfaction"""
FILLER = """a an the is are was be been it its it's of to in on as at and or for with that this their them very overall
    generally should must not no reply replies response responses answer answers answered agent assistant bot model
    output user user's customer customer's question request query issue problem situation need needs expectations
    handles handle handled responds respond gives give provides provide makes make looks sounds seems feels does do
    works helps help addresses address meets meet deals behaves job way manner tone style written information service
    experience enough check whether if pass ensure sure thing things all most respects what we want rate score"""
NOT_CONCRETE = frozenset(f"{PRAISE} {FILLER}".split())
AGREEING = {"correct", "accurate", "right", "expected"}  # Precise enough beside a reference answer.
ACT = (
    r"(?:say|state|give|offer|ask|tell|name|mention|explain|include|confirm|apologi[sz]e|refuse|decline|provide|list"
    r"|cite|suggest|use|keep|avoid|promise|thank|end|quote|acknowledge|recommend|greet|direct|point|warn|escalate|call"
    r"|describe|contain|invite|remain|stay|link|refer|show|summari[sz]e|propose|express|request|advise|inform)"
)
# Many of these verbs are nouns too ("names and links"), so one counts only with something after it.
SECOND_VERB = (
    rf"also|should|must|never|(?:does|do)(?: not|n't)|apologi[sz]es?|{ACT}s(?! (?:of|are|is|were)\b) \w+|sounds \w+"
    rf"|{ACT} (?:an?|the|that|to|for|why|how|what|when)|\w+[^\Wsua]s (?:an?|the|its|their)"
    r"|the (?:tone|reply|answer|response) (?:is|must|should)"
)
SENTENCE_END = r"[;\n]|(?<!e\.g)(?<!i\.e)[.!?] "
SENTENCE_START = rf"it|also|the (?:reply|answer|response|agent)|should|must|never|does|is|{ACT}s?"
LIST_ITEM = r"\n\s*(?:[-*]|2[.)]) |\(?1[.)] .*\b2[.)] "
SECOND_ACT = re.compile(
    rf"\b(?:and|but)(?: it| then| \w+ly)? (?:{SECOND_VERB})\b|\b(?:as well as|while also)\b"
    rf"|(?:{SENTENCE_END})\s*(?:{SENTENCE_START})\b|{LIST_ITEM}",
    re.I,
)
# In "says that it has shipped and is on its way", the second verb belongs to what is said.
SECOND_QUALITY = re.compile(r"^(?:(?!\b(?:that|says|states|if|whether)\b).)*\b(?:and|but)(?: it)? (?:is|has)\b", re.I)
QUOTED = re.compile(r'"[^"]*"|“[^“”]*”|`[^`]*`|(?<!\w)\'[^\']*\'(?!\w)')
LONGEST_READ = 2000
DOES_NOTHING = Answer(output="Sorry, could you say that again?", tool_calls=[], seconds=0)
HOLLOW = f'an agent that only says "{DOES_NOTHING.output}" passes it. Add what a right answer says or calls.'


class LintSummary(NamedTuple):
    cases: int
    judged: int  # Cases with a rubric or a reference answer.
    tags: Counter[str]
    warnings: list[str]


def summarise(placed: Sequence[tuple[str, Case]]) -> LintSummary:
    """Count a set's cases and tags, and list its warnings."""
    judged = sum(bool(case.criteria) for _, case in placed)
    tags = Counter(tag for _, case in placed for tag in case.tags)
    return LintSummary(len(placed), judged, tags, advice(placed))


def rubric_advice(criterion: str, *, has_reference: bool = False) -> str | None:
    """Return a warning if the criterion is vague or holds two criteria. Only English is understood."""
    text = QUOTED.sub("QUOTE QUOTATION", criterion[:LONGEST_READ].replace("’", "'"))
    words = set(re.findall(r"[\w']+", text.lower()))
    concrete = {word.removesuffix("ly") for word in words - NOT_CONCRETE} - NOT_CONCRETE
    asks_for_agreement = any(word.removesuffix("ly") in AGREEING for word in words)
    if not concrete and not (has_reference and asks_for_agreement):
        return "is vague. Name the fact or act that a passing reply has and a failing one lacks"
    if SECOND_ACT.search(text) or SECOND_QUALITY.search(text):
        return "holds two criteria. Make it a list, so that each is judged on its own"
    return None


def is_hollow(case: Case) -> bool:
    """Whether an agent passes the case by asking the user to repeat themselves, and calling nothing."""
    if case.criteria or case.checks or case.must_call:
        return False
    turn = AnswerTurn(output=DOES_NOTHING.output, tool_calls=[], seconds=0)
    answer = DOES_NOTHING.model_copy(update={"turns": [turn] * len(case.history)})
    return needs_judge(run_checks(case, answer))


def advice(placed: Sequence[tuple[str, Case]]) -> list[str]:
    """List the warnings for a set: weak rubrics, hollow and duplicate cases, and too few cases."""
    lines = []
    first_id: dict[str, str] = {}
    for place, case in placed:
        for criterion in case.rubric:
            why = rubric_advice(criterion, has_reference=case.expected is not None)
            if why:
                lines.append(f"{place}: {case.id}: the rubric {criterion!r} {why}.")
        if is_hollow(case):
            lines.append(f"{place}: {case.id}: {HOLLOW}")
        original = first_id.setdefault(case.hash, case.id)
        if original != case.id:
            lines.append(f"{place}: {case.id}: the same input and checks as {original}. Remove one.")
    if len(placed) < SMALLEST_USEFUL_SET:
        lines.append(
            f"a set under {SMALLEST_USEFUL_SET} cases misses most regressions. Add more with `tracegold promote`."
        )
    return lines

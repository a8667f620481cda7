"""Proposes free checks from answers: the least that tells a fix from its bug, or what a good answer did."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, count, product
from typing import Any

from tracegold.cases import phrases
from tracegold.cases.admit import made_up_id
from tracegold.cases.checks import present, same
from tracegold.cases.model import DEFAULT_TOOL_BUDGET, Case
from tracegold.cases.text import fold
from tracegold.records import REASONING_TAG, Answer, ToolCall
from tracegold.redact.detect.field_names import snake
from tracegold.redact.sensitive import SensitiveValues
from tracegold.util import jsontext

Checks = dict[str, Any]
READS = re.compile(r"(?:get|look|find|search|list|read|fetch|check|query|retrieve|calc)")
THINKING_TOOLS = re.compile(r"(?:think|thinking|reason|scratchpad)$")
PROSE_KEY = re.compile(
    r"(?:^|_)(?:q|query|question|reason|summary|message|text|notes?|comment|description|thought|content|body|subject"
    r"|title|prompt|expression|sql|input|keywords?)$"
)
SEARCH_KEYS = ("q", "query", "search_query", "keywords")
FRESH_KEY = re.compile(r"(?:^|_)(?:at|ts|time|timestamp|now|nonce|seed|token|key|cursor|uuid|id|ref|reference)$")
NOT_FOUND = re.compile(
    r"not[ _]found|no such|unknown (?:\w+ )?(?:id|order|user|account|customer)|does(?: not|n't) exist|no record"
    r"|(?:not|n't|unable to) (?:find|locate|look up)"
)
CALLS_A_TOOL = 3  # How many of a good answer's calls of one tool become checks.


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each scalar of a JSON value, with the key that it is under."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from leaves(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, key)
    elif value is not None:
        yield key, value


def said_in(value: Any) -> str:
    """The text of a message, without the keys of one that is JSON."""
    return " | ".join(str(leaf) for _, leaf in leaves(value))


def spellings(value: Any) -> set[str]:
    """How a reply may write a value."""
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > 1e15:
        return {fold(jsontext.as_text(value))}
    return {str(value), f"{value:.2f}", f"{value:,.2f}", str(value).removesuffix(".0")}


def mentions(text: str, value: Any) -> bool:
    return any(
        form in text and re.search(rf"(?<![\w.]){re.escape(form)}(?!\w|\.\d)", text) for form in spellings(value)
    )


def tools(answer: Answer) -> list[str]:
    return [call.name for call in answer.tool_calls or () if not THINKING_TOOLS.match(snake(call.name))]


def tool_values(answer: Answer) -> dict[str, set[str]]:
    """The short values that an answer's tools returned, by key."""
    found: dict[str, set[str]] = defaultdict(set)
    for key, value in leaves([call.result for call in answer.tool_calls or ()]):
        if not isinstance(value, bool) and 0 < len(str(value)) <= 40:
            found[key] |= spellings(value)
    return found


def with_tool_budget(checks: Checks, answer: Answer) -> Checks:
    """Add a budget of tool calls to the checks, if the answer made more calls than the default allows."""
    made = len(answer.tool_calls or ())
    return {"max_tool_calls": made + made // 2} | checks if made > DEFAULT_TOOL_BUDGET else checks


@dataclass
class Drafter:
    """Proposes checks for one conversation. All that it reads is redacted."""

    conversation: Any
    stand_ins: list[str]
    unmapped: list[str]
    sensitive: SensitiveValues = field(default_factory=SensitiveValues)

    @cached_property
    def _said(self) -> str:
        return fold(said_in(self.conversation))

    def is_sensitive(self, checks: Checks) -> bool:
        """Whether the checks quote somebody's health or finances. A tool's name does not."""
        quoted = [checks.get(name) for name in ("must_include", "must_not_include", "rubric")]
        quoted += [
            call.get("args") or call.get("args_match") for call in checks.get("must_call", []) if isinstance(call, dict)
        ]
        return self.sensitive.quoted_in(said_in(quoted))

    def contrasts(self, bug: Answer, fixed: Answer) -> Iterator[Checks]:
        """Yield checks that may tell the fix from the bug, the sturdiest first. The caller tries them on both."""
        before = tools(bug)
        after = tools(fixed)
        if self.lookup_failed(bug, fixed):
            # What follows a failed look-up is no fix. Only the look-up itself may be one.
            yield from ({"must_call": [name]} for name in after[:1] if name not in before and READS.match(snake(name)))
            return
        backend = _backend_differences(bug, fixed)
        worded = [] if bug.output is None else list(self._phrases(bug, fixed, backend))
        new_calls = [{"must_call": [name]} for name in _writes_first(after) if name not in before]
        if bug.tool_calls is None:
            # The bug may have made the same call untraced, so a phrase, which it surely fails, goes with it.
            yield from (call | phrase for call in new_calls[:1] for phrase in worded)
        yield from new_calls
        if bug.tool_calls is not None and fixed.tool_calls is not None:
            yield from ({"must_not_call": [name]} for name in _writes_first(before) if name not in after)
            yield from self._arguments(bug.tool_calls, fixed.tool_calls, backend)
            yield from self._searches(bug.tool_calls, fixed.tool_calls)
            yield from ({"must_call": [name] * after.count(name)} for name in Counter(after) - Counter(before))
            if len(after) < len(before):
                made = len(fixed.tool_calls)
                yield {"max_tool_calls": min(len(bug.tool_calls) - 1, made + (made + 1) // 2)}
        yield from worded

    def lookup_failed(self, recorded: Answer, live: Answer) -> bool:
        """Whether the agent seems to have looked for an id that only the stand-in has made unknown."""

        def missed(answer: Answer) -> bool:
            results = [jsontext.as_text(call.result)[:200] for call in answer.tool_calls or ()]
            return bool(NOT_FOUND.search(fold(" | ".join([answer.text[: phrases.LONGEST], *results]))))

        return bool(self.unmapped) and missed(live) and not missed(recorded)

    def _arguments(self, before: list[ToolCall], after: list[ToolCall], backend: set[str]) -> list[Checks]:
        """Propose checks on changed arguments: those from the conversation first, then the agent's own choices."""
        copied = []
        chosen = []
        for call in after:
            old = [other.args for other in before if other.name == call.name]
            for args in _single_arguments(call.args) if old else ():
                values = list(leaves(args))
                checks = {"must_call": [{"name": call.name, "args": args}]}
                if any(same(args, theirs, subset=True) for theirs in old) or not values:
                    continue
                if all(self._from_the_user(key, value) for key, value in values):
                    copied.append(checks)
                elif all(_is_choice(key, value) and not spellings(value) & backend for key, value in values):
                    chosen.append(checks)
        return copied + chosen

    def _searches(self, before: list[ToolCall], after: list[ToolCall]) -> Iterator[Checks]:
        """Propose a pattern for a search query that now has the user's words, and had none of them before."""

        def asked_for(call: ToolCall, key: str) -> list[str]:
            query = call.args.get(key) if isinstance(call.args, dict) else None
            words = phrases.words(phrases.lasting(query, self.stand_ins)) if isinstance(query, str) else []
            return [word for word in words if mentions(self._said, word)]

        for call, key in product(after, SEARCH_KEYS):
            had_some = any(asked_for(old, key) for old in before if old.name == call.name)
            words = asked_for(call, key)
            if words and not had_some:
                yield {"must_call": [{"name": call.name, "args_match": {key: f"(?i){'|'.join(words[:3])}"}}]}

    def _from_the_user(self, key: str, value: Any) -> bool:
        """Whether an argument is copied from the conversation, and is not free text that happens to be."""
        text = str(value)
        short = 0 < len(text) <= 80 and text.count(" ") < 4 and not isinstance(value, bool)
        return short and not PROSE_KEY.search(snake(key)) and mentions(self._said, value)

    def _phrases(self, bug: Answer, fixed: Answer, backend: set[str]) -> Iterator[Checks]:
        wrong, right = (phrases.lasting(answer.text, [*self.stand_ins, *backend]) for answer in (bug, fixed))
        yield from ({"must_include": [fact]} for fact in self._facts(right, fixed))
        if leaked := REASONING_TAG.search(jsontext.as_text(bug.output)):
            yield {"must_not_include": [leaked[0]]}
        yield from ({"must_not_include": [sign]} for sign in phrases.BREAKDOWN.findall(wrong))
        yield from ({"must_not_include": [fact]} for fact in phrases.figures(wrong, set()) if len(fact) > 2)

    def _facts(self, text: str, answer: Answer) -> list[str]:
        """The figures in a reply, and the words that it has from its tools."""
        known = {
            form for key, forms in tool_values(answer).items() if not FRESH_KEY.search(snake(key)) for form in forms
        }
        quoted = sorted(form for form in known if form in text and phrases.words(form) and mentions(text, form))
        found = [*phrases.figures(text, known), *(form for form in quoted if form not in self._said)]
        return [fact for fact in found if not self.sensitive.quoted_in(fact)]

    def differing_words(self, bug: Answer, fixed: Answer) -> Iterator[Checks]:
        """Propose words that only one of the replies has. It is the last resort, for want of a judge."""
        if bug.output is not None and not (
            self.lookup_failed(bug, fixed) or phrases.BREAKDOWN.search(fold(fixed.text))
        ):
            unfit = [*self.stand_ins, *_backend_differences(bug, fixed)]
            wrong, right = (phrases.lasting(answer.text, unfit) for answer in (bug, fixed))
            yield from ({"must_include": [word]} for word in phrases.added(wrong, right))
            yield from ({"must_not_include": [word]} for word in phrases.added(right, wrong))

    def from_good(self, good: Answer, live: Answer | None) -> Checks:
        """Propose checks on what a good answer did. Facts from production count only if the agent repeats them."""
        checks: Checks = {}
        if tools(good):
            checks["must_call"] = self._calls(good)
        elif good.tool_calls == []:
            checks["max_tool_calls"] = 0
        facts = self._facts(phrases.lasting(good.text, self.stand_ins), good)
        for answer in filter(None, (good, live)):
            facts = list(compress(facts, present(facts, answer)))
        if facts and (live or not tools(good)):
            checks["must_include"] = facts[:1]
        return with_tool_budget(checks, good)

    def keyword(self, good: Answer, live: Answer | None) -> Checks:
        """Propose a word that a good answer adds to the conversation, when it has nothing sturdier."""
        found = phrases.added(self._said, phrases.lasting(good.text, self.stand_ins))
        found = [word for word in found if not self.sensitive.quoted_in(word)]
        for answer in filter(None, (good, live)):
            found = list(compress(found, present(found, answer)))
        return {"must_include": found[:1]} if found else {}

    def _calls(self, good: Answer) -> list[Any]:
        wanted: dict[str, list[dict[str, Any]]] = {name: [] for name in tools(good)}
        for call in good.tool_calls or ():
            args = {
                key: value
                for key, value in (call.args.items() if isinstance(call.args, dict) else ())
                if isinstance(value, str | int | float) and self._from_the_user(key, value)
                if len(str(value)) > 2  # A 1 or a "no" is in most conversations by chance.
                if not self.sensitive.quoted_in(str(value))
            }
            if args and call.name in wanted and args not in wanted[call.name]:
                wanted[call.name].append(args)
        calls = [
            {"name": name, "args": args} if args else name
            for name, each in wanted.items()
            for args in each[:CALLS_A_TOOL] or [{}]
        ]
        return calls[: max(DEFAULT_TOOL_BUDGET, len(wanted))]


def _writes_first(names: list[str]) -> list[str]:
    """Sort tools that act before tools that read, and the last call first: the earlier ones lead up to it."""
    return sorted(dict.fromkeys(reversed(names)), key=lambda name: bool(READS.match(snake(name))))


def _single_arguments(args: Any) -> Iterator[dict[str, Any]]:
    for key, value in args.items() if isinstance(args, dict) else ():
        if isinstance(value, dict):
            yield from ({key: inner} for inner in _single_arguments(value))
        else:
            yield {key: value}


def _is_choice(key: str, value: Any) -> bool:
    """Whether an argument is an amount, a switch or one of a few words, rather than prose, a time or a fresh id."""
    if FRESH_KEY.search(snake(key)):
        return False
    if isinstance(value, str):
        return not PROSE_KEY.search(snake(key)) and bool(re.fullmatch(r"(?:[^\W\d]|[/-]){1,30}|\d{1,6}(\.\d+)?", value))
    return bool(abs(value) < 1e8)


def _backend_differences(bug: Answer, fixed: Answer) -> set[str]:
    """Values that differ only because one answer read production and the other the test backend."""
    before = tool_values(bug)
    after = tool_values(fixed)
    used = fold(f"{bug.text[: phrases.LONGEST]} {jsontext.dumps([call.args for call in bug.tool_calls or ()])}")
    return {
        form
        for key in before.keys() & after.keys()
        if any(mentions(used, form) for form in before[key] - after[key])
        for form in before[key] ^ after[key]
    }


def suggest_id(case: Case, trace_id: str, used: Iterable[str]) -> str:
    """Suggest an unused id, from the tool that the case checks and a hash of its trace's id."""
    calls = _writes_first([call.name for call in case.must_call])
    behaviour = [*calls, *(f"no_{name}" for name in case.must_not_call), ""][0]
    stem = made_up_id("-".join(snake(behaviour).split("_")[:4]) or "reply", trace_id, 4)
    taken = set(used)
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)

"""Proposes free checks from answers: what tells a fix from its bug, and what a right answer did."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress, count, product
from typing import Any

from tracegold.cases import phrases
from tracegold.cases.admit import given, made_up_id
from tracegold.cases.checks import fits, present, same
from tracegold.cases.lint import DOES_NOTHING
from tracegold.cases.model import DEFAULT_TOOL_BUDGET, Case, ExpectedCall
from tracegold.cases.text import fold
from tracegold.promote.arguments import FRESH_KEY, Arguments
from tracegold.promote.comparison import Comparison, is_failure
from tracegold.promote.values import held_in, leaves, mentions, said_in, spellings
from tracegold.records import REASONING_TAG, Answer, ToolCall
from tracegold.redact.detect.field_names import snake
from tracegold.util import jsontext
from tracegold.util.tools import only_reads

Checks = dict[str, Any]
THINKING_TOOLS = re.compile(r"(?:think|thinking|reason|scratchpad)$")
SEARCH_KEYS = ("q", "query", "search_query", "keywords")
READS_A_TOOL = 3  # How many of a good answer's look-ups with one tool become checks.


def calls_of(answer: Answer) -> list[ToolCall]:
    """The last turn's calls, without those that only think aloud."""
    return [call for call in answer.tool_calls or () if not THINKING_TOOLS.match(snake(call.name))]


def tools(answer: Answer) -> list[str]:
    return [call.name for call in calls_of(answer)]


def acts(answer: Answer) -> list[ToolCall]:
    return [call for call in calls_of(answer) if not only_reads(call.name)]


def tool_values(answer: Answer) -> dict[str, set[str]]:
    """The short values that the conversation's tools returned, by key."""
    found: dict[str, set[str]] = defaultdict(set)
    for key, value in leaves([call.result for call in answer.all_calls]):
        if not isinstance(value, bool) and 0 < len(str(value)) <= 40:
            found[key] |= spellings(value)
    return found


def with_tool_budget(checks: Checks, answer: Answer) -> Checks:
    """Add a budget of half as many calls again as the answer made, where the default would be tighter."""
    made = len(answer.tool_calls or ())
    budget = made + made // 2
    return {"max_tool_calls": budget} | checks if budget > DEFAULT_TOOL_BUDGET else checks


@dataclass
class Drafter:
    """Proposes checks for one conversation. All that it reads is redacted."""

    arguments: Arguments
    replies: list[Answer]  # Every try's.

    def is_sensitive(self, checks: Checks) -> bool:
        """Whether the checks quote somebody's health or finances. A tool's name does not."""
        quoted = [checks.get(name) for name in ("must_include", "must_not_include", "rubric")]
        quoted += [call.get("args_match") for call in checks.get("must_call", []) if isinstance(call, dict)]
        return self.arguments.sensitive.quoted_in(said_in(quoted))

    def contrasts(self, bug: Answer, now: Comparison) -> Iterator[Checks]:
        """Yield checks that may tell the fix from the bug, the sturdiest first. The caller tries them on both."""
        fixed = now.usable
        before = tools(bug)
        after = tools(fixed)
        backend = set() if now.same_data else _backend_differences(bug, fixed)
        if now.other_state and any(call.name not in after for call in acts(bug)):
            return  # The record's state may be why it no longer acts.
        worded = [] if bug.output is None or now.other_state else list(self._phrases(bug, now, backend))
        new_calls = [{"must_call": [name]} for name in _new_tools(bug, now)]
        if bug.tool_calls is None:
            # The bug may have made the same call untraced, so a phrase, which it surely fails, goes with it.
            yield from (call | phrase for call in new_calls[:1] for phrase in worded)
        if bug.tool_calls is not None and fixed.tool_calls is not None:
            dropped = [{"must_not_call": [name]} for name in _writes_first(before) if name not in after]
            dropped = dropped if now.followed else []
            yield from (new | old for new in new_calls[:1] for old in dropped[:1] if acts(bug) and acts(fixed))
            yield from (new for new in new_calls if not only_reads(new["must_call"][0]))
            yield from (old for old in dropped if not only_reads(old["must_not_call"][0]))
            yield from self._changed_arguments(bug, now, backend)
            yield from self._dropped_arguments(bug, now)
            yield from self._no_longer_repeated(bug, now)
            yield from self._searches(bug.tool_calls, fixed.tool_calls)
            again = [name for name in Counter(after) - Counter(before) if name in before and not only_reads(name)]
            yield from ({"must_call": [name] * after.count(name)} for name in again if not now.stop)
            yield from new_calls + dropped
            if len(after) < len(before) and now.followed:
                made = len(fixed.tool_calls)
                yield {"max_tool_calls": min(len(bug.tool_calls) - 1, made + (made + 1) // 2)}
        else:
            yield from new_calls
        yield from worded

    def _changed_arguments(self, bug: Answer, now: Comparison, backend: set[str]) -> Iterator[Checks]:
        """Propose each call that differs in a firm argument from all the bug's calls of its tool."""
        for call in sorted(calls_of(now.usable), key=lambda call: only_reads(call.name)):
            old = [other for other in calls_of(bug) if other.name == call.name]
            firm = self.arguments.firm(call)
            if old and all(self._differs(other, firm, backend, worked=call != now.stop) for other in old):
                yield {"must_call": [{"name": call.name, "args": firm}]}

    def _dropped_arguments(self, bug: Answer, now: Comparison) -> Iterator[Checks]:
        """Propose each call that acts, and that in no try has one of the bug's firm arguments."""
        if not now.same_data or now.other_state:
            return  # The test backend may just not have given the value.
        for call, old in product(acts(now.usable), acts(bug)):
            if call.name != old.name or not isinstance(call.args, dict):
                continue
            tries = [each.args for each in self.arguments.live if each.name == call.name]
            passed = {key for args in tries if isinstance(args, dict) for key, value in args.items() if value}
            dropped = [key for key, value in self.arguments.firm(old).items() if value and key not in passed]
            if dropped:
                yield {"must_call": [self._stated_entry(call) | {"without": dropped}]}

    def _no_longer_repeated(self, bug: Answer, now: Comparison) -> Iterator[Checks]:
        """Propose a limit on each call that acts, which the bug made more often. A retry after a failure is no bug."""
        done = [call for call in acts(bug) if call.result is None or not is_failure(call.result)]
        for call in acts(now.usable) if now.followed else ():
            entry = self._stated_entry(call)
            before = sum(fits(ExpectedCall(**entry), other) for other in done)
            after = sum(fits(ExpectedCall(**entry), other) for other in calls_of(now.usable))
            if before > after > 0:
                yield {"must_call": [entry | {"at_most": after}]}

    def _stated_entry(self, call: ToolCall) -> dict[str, Any]:
        return given({"name": call.name, "args": self.arguments.firm(call) or None})

    def _differs(self, old: ToolCall, firm: dict[str, Any], backend: set[str], *, worked: bool) -> bool:
        """Whether an argument has changed for a reason other than the test backend or the redaction."""
        theirs = old.args if isinstance(old.args, dict) else {}
        for key, value in firm.items():
            was = theirs.get(key)
            is_reordered = isinstance(value, list) and isinstance(was, list) and _sorted(value) == _sorted(was)
            if same(value, was, subset=True) or is_reordered:
                continue
            values = [leaf for _, leaf in leaves(value) if not mentions(self.arguments.conversation, leaf)]
            from_backend = any(spellings(leaf) & backend for leaf in values)
            # A value that the user spelt another way may have got a stand-in of its own, which no agent can guess.
            lost = [leaf for _, leaf in leaves(was) if not self.arguments.is_given(leaf)]
            garbled = held_in(lost, self.arguments.stand_ins) and not (worked or is_failure(old.result))
            if not (from_backend or garbled):
                return True
        return False

    def _searches(self, before: list[ToolCall], after: list[ToolCall]) -> Iterator[Checks]:
        """Propose a pattern for a search query that now has the user's words, and had none of them before."""

        def asked_for(call: ToolCall, key: str) -> list[str]:
            query = call.args.get(key) if isinstance(call.args, dict) else None
            words = phrases.words(self._lasting(query)) if isinstance(query, str) else []
            return [word for word in words if mentions(self.arguments.conversation, word)]

        for call, key in product(after, SEARCH_KEYS):
            had_some = any(asked_for(old, key) for old in before if old.name == call.name)
            words = asked_for(call, key)
            if words and not had_some:
                yield {"must_call": [{"name": call.name, "args_match": {key: f"(?i){'|'.join(words[:3])}"}}]}

    def _lasting(self, text: str, unfit: Iterable[str] = ()) -> str:
        return phrases.lasting(text, [*self.arguments.stand_ins, *unfit])

    def _phrases(self, bug: Answer, now: Comparison, backend: set[str]) -> Iterator[Checks]:
        if now.stop:
            return
        wrong = self._lasting(bug.text, backend)
        right = self._lasting(now.usable.text, backend)
        # With no call to go by, a figure counts if the replies are about the same thing, or the bug broke down.
        is_related = not set(phrases.words(wrong)).isdisjoint(phrases.words(right)) or phrases.BREAKDOWN.search(wrong)
        if now.followed or (is_related and not bug.all_calls):
            yield from ({"must_include": [fact]} for fact in self._facts(right, now.usable))
            yield from ({"must_include": [fact]} for fact in phrases.changed_numbers(wrong, right))
        if leaked := REASONING_TAG.search(jsontext.as_text(bug.output)):
            yield {"must_not_include": [leaked[0]]}
        if now.followed:
            yield from ({"must_not_include": [sign]} for sign in phrases.BREAKDOWN.findall(wrong))
            yield from ({"must_not_include": [fact]} for fact in phrases.figures(wrong, set()) if len(fact) > 2)

    def _facts(self, text: str, answer: Answer) -> list[str]:
        """The figures in a reply, and the words that it has from its tools."""
        known = {
            form for key, forms in tool_values(answer).items() if not FRESH_KEY.search(snake(key)) for form in forms
        }
        quoted = sorted(form for form in known if form in text and phrases.words(form) and mentions(text, form))
        quoted.sort(key=lambda form: form in self.arguments.conversation)  # What is news comes first.
        return [fact for fact in [*phrases.figures(text, known), *quoted] if self._may_quote(fact)]

    def _may_quote(self, phrase: str) -> bool:
        return not self.arguments.sensitive.quoted_in(phrase) and not mentions(DOES_NOTHING.text.lower(), phrase)

    def differing_words(self, bug: Answer, now: Comparison) -> Iterator[Checks]:
        """Propose words that only one of the replies has. It is the last resort, for want of a judge."""
        fixed = now.usable
        if bug.output is None or not now.followed or now.other_state or phrases.BREAKDOWN.search(fold(fixed.text)):
            return
        backend = _backend_differences(bug, fixed)
        wrong = self._lasting(bug.text, backend)
        right = self._lasting(fixed.text, backend)
        yield from ({"must_include": [phrase]} for phrase in phrases.denied(wrong, right))
        yield from ({"must_not_include": [phrase]} for phrase in phrases.denied(right, wrong))
        yield from ({"must_include": [word]} for word in phrases.added(wrong, right))
        yield from ({"must_not_include": [word]} for word in phrases.added(right, wrong))
        foreign = phrases.plain_words(fixed.text, right)
        yield from ({"must_include": [word]} for word in foreign if word not in phrases.EMPTY and word[:5] not in wrong)

    def may_be_rewording(self, bug: Answer, passed: list[Answer]) -> bool:
        """Whether the tries that passed a check on a word may only have put the bug differently.

        An agent that varies its wording passes some such check by chance. Then only a negation shows a new meaning.
        """
        wrong = self._lasting(bug.text)
        rights = [self._lasting(answer.text) for answer in passed]
        if all(phrases.denied(wrong, right) or phrases.denied(right, wrong) for right in rights):
            return False
        earlier = {self._lasting(said_in([turn.output for turn in answer.turns])) for answer in passed}
        is_repeated = any(self._lasting(reply.text) == wrong for reply in self.replies)
        return is_repeated or len(set(rights)) > 1 or len(earlier) > 1

    def completed(self, contrast: Checks, fixed: Answer) -> Checks:
        """Pin the calls that a contrast names by their firm arguments, and add the fixed agent's other acts."""
        wanted = contrast.get("must_call", [])
        named = [name for name in wanted if isinstance(name, str)]
        if len(named) > 1:
            return contrast | {"must_call": [self._entry(call) for call in calls_of(fixed) if call.name in named]}
        stated = [entry for entry in wanted if isinstance(entry, dict)]
        searched = [entry["name"] for entry in stated if "args_match" in entry]
        others = [call for call in acts(fixed) if call.name not in searched]
        reads = [call for call in calls_of(fixed) if call.name in named and only_reads(call.name)]
        entries = [self._entry(call) for call in reads[:1] + others or self._lookups(fixed)[-1:] * (not stated)]
        limited = [{"name": entry["name"], "args": entry.get("args")} for entry in stated]
        entries = [entry for entry in entries if entry not in limited and {"name": entry, "args": None} not in limited]
        calls = _distinct(stated + entries)
        return contrast | {"must_call": calls} if calls else contrast

    def _entry(self, call: ToolCall, args: dict[str, Any] | None = None) -> Any:
        args = self.arguments.firm(call) if args is None else args
        return {"name": call.name, "args": args} if args else call.name

    def _lookups(self, answer: Answer) -> list[ToolCall]:
        """The first few calls of each tool that reads."""
        seen = Counter[str]()
        found = []
        for call in calls_of(answer):
            seen[call.name] += 1
            if only_reads(call.name) and seen[call.name] <= READS_A_TOOL:
                found.append(call)
        return found[:DEFAULT_TOOL_BUDGET]

    def good_calls(self, good: Answer, now: Comparison | None) -> Checks:
        """Propose checks on the calls that a good answer made."""
        chosen = [id(call) for call in self._lookups(good) + acts(good)]
        calls = [self._entry(call, self._portable(call, good, now)) for call in calls_of(good) if id(call) in chosen]
        if calls:
            return {"must_call": _distinct(calls)}
        return {"max_tool_calls": 0} if good.tool_calls == [] and not (now and now.redoes) else {}

    def _portable(self, call: ToolCall, good: Answer, now: Comparison | None) -> dict[str, Any]:
        """A recorded call's firm arguments, less those that came from production and that the agent now lacks."""
        firm = self.arguments.firm(call)
        if only_reads(call.name):  # A page size or a limit is the agent's own business.
            firm = {key: value for key, value in firm.items() if type(value) is not int or abs(value) > 100}
        if now and now.same_data and now.followed:
            return firm
        returned = set().union(*tool_values(good).values())
        repeated = [other.args for other in self.arguments.live if other.name == call.name]

        def is_portable(value: Any) -> bool:
            is_word = isinstance(value, bool | str) and not spellings(value) & returned
            return is_word or self.arguments.is_given(value)

        return {
            key: value
            for key, value in firm.items()
            if all(is_portable(leaf) for _, leaf in leaves(value))
            or any(same({key: value}, args, subset=True) for args in repeated)
        }

    def facts(self, answer: Answer, *others: Answer) -> list[str]:
        """The facts in an answer's reply that the others state too. Those that most tries state come first."""
        return self._stated(self._facts(self._lasting(answer.text), answer), answer, *others)

    def keywords(self, answer: Answer, live: Answer | None) -> list[str]:
        """Words of a reply, for when it has nothing sturdier. Any but everyday ones must be the agent's own."""
        text = self._lasting(answer.text)
        found = phrases.added(self.arguments.conversation, text)
        inside = phrases.plain_words(answer.text, text)
        found.sort(key=lambda word: word not in inside)  # How a sentence opens varies most.
        if live:
            own = phrases.plain_words(live.text, text)
            found += sorted(own, key=lambda word: (word in phrases.EMPTY, word in self.arguments.conversation))
            if not tools(answer) and live.text == answer.text:  # Such as "OK.", or a script without spaces.
                found += sorted(re.findall(r"[^\W\d_]{2,30}", text), key=len, reverse=True)[:1]
        return self._stated(list(filter(self._may_quote, found)), answer, *([live] if live else []))

    def _stated(self, found: list[str], *answers: Answer) -> list[str]:
        found = list(dict.fromkeys(found))[:40]
        for answer in answers:
            found = list(compress(found, present(found, answer)))
        tries = Counter(phrase for reply in self.replies for phrase in compress(found, present(found, reply)))
        return sorted(found, key=lambda phrase: -tries[phrase])

    def waited_for(self, answer: Answer) -> list[str]:
        """The tools that acted in the last turn on what an earlier one had said, as after a yes."""
        earlier = fold(
            said_in([[turn.input, turn.output, turn.tool_calls and _results(turn.tool_calls)] for turn in answer.turns])
        )
        return _distinct(
            call.name
            for call in acts(answer)
            if not call.args or any(mentions(earlier, value) for _, value in leaves(call.args) if len(str(value)) > 2)
        )


def _results(calls: list[ToolCall]) -> list[Any]:
    return [call.result for call in calls]


def _new_tools(bug: Answer, now: Comparison) -> list[str]:
    """The tools that only the fixed agent calls. A new look-up counts only if the bug cannot still follow it."""
    fixed = now.usable
    new = [name for name in _writes_first(tools(fixed)) if name not in tools(bug)]
    if now.stop:
        looked_up_in_vain = not now.stop.missed and only_reads(now.stop.name)
        may_follow = looked_up_in_vain or bool(acts(bug))
    else:
        may_follow = fold(bug.text) == fold(fixed.text)
    return [name for name in new if not (may_follow and only_reads(name))]


def _distinct(entries: Iterable[Any]) -> list[Any]:
    return list({jsontext.dumps(entry): entry for entry in entries}.values())


def _sorted(items: list[Any]) -> list[str]:
    return sorted(map(jsontext.dumps, items))


def _writes_first(names: list[str]) -> list[str]:
    """Sort tools that act before tools that read, and the last call first: the earlier ones lead up to it."""
    return sorted(dict.fromkeys(reversed(names)), key=only_reads)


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

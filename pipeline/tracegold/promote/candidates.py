"""Proposes free checks on what a right answer did and said. `contrasts.py` sets it against a bug."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, compress, count
from typing import Any

from tracegold.cases import phrases
from tracegold.cases.admit import made_up_id
from tracegold.cases.checks import present, same
from tracegold.cases.lint import DOES_NOTHING
from tracegold.cases.model import DEFAULT_TOOL_BUDGET, Case
from tracegold.cases.text import fold
from tracegold.promote.arguments import FRESH_KEY, Arguments
from tracegold.promote.comparison import Comparison
from tracegold.promote.values import leaves, mentions, said_in, spellings
from tracegold.records import Answer, ToolCall
from tracegold.redact.detect.field_names import snake
from tracegold.util import jsontext
from tracegold.util.tools import only_reads

Checks = dict[str, Any]
THINKING_TOOLS = re.compile(r"(?:think|thinking|reason|scratchpad)$")
LOOKUPS_PER_TOOL = 3  # How many of a good answer's look-ups with one tool become checks.


def calls_of(answer: Answer) -> list[ToolCall]:
    """The last turn's calls, without those that only think aloud."""
    return [call for call in answer.tool_calls or () if not THINKING_TOOLS.match(snake(call.name))]


def tool_names(answer: Answer) -> list[str]:
    return [call.name for call in calls_of(answer)]


def actions(answer: Answer) -> list[ToolCall]:
    """The last turn's calls that do more than read."""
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

    def masked(self, text: str, more_values: Iterable[str] = ()) -> str:
        """The text without the stand-ins, times and ids that no check may quote."""
        return phrases.masked(text, [*self.arguments.stand_ins, *more_values])

    def facts_in(self, text: str, answer: Answer) -> list[str]:
        """The figures in a masked reply, and the words that it has from its tools."""
        returned = [forms for key, forms in tool_values(answer).items() if not FRESH_KEY.search(snake(key))]
        known = set().union(*returned)
        quoted = sorted(form for form in known if form in text and phrases.words(form) and mentions(text, form))
        quoted.sort(key=lambda form: form in self.arguments.conversation)  # What is news comes first.
        return [fact for fact in [*phrases.figures(text, known), *quoted] if self._may_quote(fact)]

    def _may_quote(self, phrase: str) -> bool:
        return not self.arguments.sensitive.quoted_in(phrase) and not mentions(DOES_NOTHING.text.lower(), phrase)

    def may_be_rewording(self, bug: Answer, passed: list[Answer]) -> bool:
        """Whether the tries that passed a check on a word may only have put the bug differently.

        An agent that varies its wording passes some such check by chance. Then only a negation shows a new meaning.
        """
        wrong = self.masked(bug.text)
        rights = [self.masked(answer.text) for answer in passed]
        if all(phrases.denied(wrong, right) or phrases.denied(right, wrong) for right in rights):
            return False
        earlier = {self.masked(said_in([turn.output for turn in answer.turns])) for answer in passed}
        is_repeated = any(self.masked(reply.text) == wrong for reply in self.replies)
        return is_repeated or len(set(rights)) > 1 or len(earlier) > 1

    def with_calls(self, contrast: Checks, fixed: Answer) -> Checks:
        """Pin the calls that a contrast names by their stable arguments, and add the fixed agent's other actions."""
        wanted = contrast.get("must_call", [])
        named = [name for name in wanted if isinstance(name, str)]
        if len(named) > 1:
            return contrast | {"must_call": [self._pinned(call) for call in calls_of(fixed) if call.name in named]}
        pinned = [entry for entry in wanted if isinstance(entry, dict)]
        searched = [entry["name"] for entry in pinned if "args_match" in entry]
        reads = [call for call in calls_of(fixed) if call.name in named and only_reads(call.name)]
        added = reads[:1] + [call for call in actions(fixed) if call.name not in searched]
        if not (added or pinned):
            added = self._lookups(fixed)[-1:]
        covered = [_entry(entry["name"], entry.get("args")) for entry in pinned]
        calls = _distinct(pinned + [entry for entry in map(self._pinned, added) if entry not in covered])
        return contrast | {"must_call": calls} if calls else contrast

    def _pinned(self, call: ToolCall) -> Any:
        return _entry(call.name, self.arguments.stable(call))

    def _lookups(self, answer: Answer) -> list[ToolCall]:
        """The first few calls of each tool that reads."""
        seen = Counter[str]()
        found = []
        for call in calls_of(answer):
            seen[call.name] += 1
            if only_reads(call.name) and seen[call.name] <= LOOKUPS_PER_TOOL:
                found.append(call)
        return found[:DEFAULT_TOOL_BUDGET]

    def good_calls(self, good: Answer, comparison: Comparison | None) -> Checks:
        """Propose checks on the calls that a good answer made."""
        chosen = [id(call) for call in self._lookups(good) + actions(good)]
        calls = [call for call in calls_of(good) if id(call) in chosen]
        if calls:
            entries = [_entry(call.name, self._portable_args(call, good, comparison)) for call in calls]
            return {"must_call": _distinct(entries)}
        needs_no_tool = good.tool_calls == [] and not (comparison and comparison.repeats_calls)
        return {"max_tool_calls": 0} if needs_no_tool else {}

    def _portable_args(self, call: ToolCall, good: Answer, comparison: Comparison | None) -> dict[str, Any]:
        """A recorded call's stable arguments, less those that came from production and that the agent now lacks."""
        stable = self.arguments.stable(call)
        if only_reads(call.name):  # A page size or a limit is the agent's own business.
            stable = {key: value for key, value in stable.items() if type(value) is not int or abs(value) > 100}
        if comparison and comparison.same_data and comparison.followed:
            return stable
        returned = set().union(*tool_values(good).values())
        repeated = [other.args for other in self.arguments.live if other.name == call.name]

        def is_portable(value: Any) -> bool:
            is_word = isinstance(value, bool | str) and not spellings(value) & returned
            return is_word or self.arguments.is_given(value)

        return {
            key: value
            for key, value in stable.items()
            if all(is_portable(leaf) for _, leaf in leaves(value))
            or any(same({key: value}, args, subset=True) for args in repeated)
        }

    def facts(self, answer: Answer, *others: Answer) -> list[str]:
        """The facts in an answer's reply that the others state too. Those that most tries state come first."""
        return self._said_by_all(self.facts_in(self.masked(answer.text), answer), answer, *others)

    def keywords(self, answer: Answer, live: Answer | None) -> list[str]:
        """Words of a reply, for when it has nothing sturdier. Any but everyday ones must be the agent's own."""
        text = self.masked(answer.text)
        found = phrases.added(self.arguments.conversation, text)
        inside = phrases.plain_words(answer.text, text)
        found.sort(key=lambda word: word not in inside)  # How a sentence opens varies most.
        if live:
            own = phrases.plain_words(live.text, text)
            found += sorted(own, key=lambda word: (word in phrases.EMPTY, word in self.arguments.conversation))
            if not tool_names(answer) and live.text == answer.text:  # Such as "OK.", or a script without spaces.
                found += sorted(re.findall(r"[^\W\d_]{2,30}", text), key=len, reverse=True)[:1]
        return self._said_by_all(list(filter(self._may_quote, found)), answer, *([live] if live else []))

    def _said_by_all(self, found: list[str], *answers: Answer) -> list[str]:
        """Keep the phrases that every answer has. Those that most tries have come first."""
        found = list(dict.fromkeys(found))[:40]
        for answer in answers:
            found = list(compress(found, present(found, answer)))
        tries = Counter(phrase for reply in self.replies for phrase in compress(found, present(found, reply)))
        return sorted(found, key=lambda phrase: -tries[phrase])

    def delayed_actions(self, answer: Answer) -> list[str]:
        """The tools that acted in the last turn on what an earlier one had said, as after a yes."""
        turns = [[turn.input, turn.output, [call.result for call in turn.tool_calls or ()]] for turn in answer.turns]
        earlier = fold(said_in(turns))
        return _distinct(
            call.name
            for call in actions(answer)
            if not call.args or any(mentions(earlier, value) for _, value in leaves(call.args) if len(str(value)) > 2)
        )


def _entry(name: str, args: dict[str, Any] | None) -> Any:
    """An entry of `must_call`, in its shortest form."""
    return {"name": name, "args": args} if args else name


def _distinct(entries: Iterable[Any]) -> list[Any]:
    return list({jsontext.dumps(entry): entry for entry in entries}.values())


def actions_first(names: list[str]) -> list[str]:
    """Sort tools that act before tools that read, and the last call first: the earlier ones lead up to it."""
    return sorted(dict.fromkeys(reversed(names)), key=only_reads)


def suggest_id(case: Case, trace_id: str, used: Iterable[str]) -> str:
    """Suggest an unused id, from the tool that the case checks and a hash of its trace's id."""
    calls = actions_first([call.name for call in case.must_call])
    behaviour = [*calls, *(f"no_{name}" for name in case.must_not_call), ""][0]
    stem = made_up_id("-".join(snake(behaviour).split("_")[:4]) or "reply", trace_id, 4)
    taken = set(used)
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)

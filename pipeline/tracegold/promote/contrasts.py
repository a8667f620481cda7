"""Proposes free checks that tell a fix from its bug. `Contrasts.candidates` lists the kinds, the sturdiest first."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import filterfalse, product
from typing import Any

from tracegold.cases import phrases
from tracegold.cases.admit import given
from tracegold.cases.checks import fits, same
from tracegold.cases.model import ExpectedCall
from tracegold.cases.text import fold
from tracegold.promote.candidates import Checks, Drafter, actions, actions_first, calls_of, tool_names, tool_values
from tracegold.promote.comparison import Comparison, is_failure
from tracegold.promote.values import held_in, leaves, mentions, said_in, spellings
from tracegold.records import REASONING_TAG, Answer, ToolCall
from tracegold.util import jsontext
from tracegold.util.tools import only_reads

SEARCH_KEYS = ("q", "query", "search_query", "keywords")


class Contrasts:
    """The differences between the recorded bug and one try of the fixed agent. The caller tries each on both."""

    def __init__(self, drafter: Drafter, bug: Answer, comparison: Comparison) -> None:
        self.drafter = drafter
        self.arguments = drafter.arguments
        self.comparison = comparison
        self.bug = bug
        self.fixed = comparison.trusted_part
        self.backend_values = set() if comparison.same_data else _backend_differences(bug, self.fixed)
        self.new_tools = self._new_tools()
        self.dropped_tools = _only_in(bug, self.fixed) if comparison.followed else []

    def candidates(self) -> Iterator[Checks]:
        """Yield the checks in order of preference: the first sound one is drafted."""
        if self.comparison.state_difference and not all(map(only_reads, _only_in(self.bug, self.fixed))):
            return  # The record's state may be why it no longer acts.
        if self.bug.tool_calls is None or self.fixed.tool_calls is None:
            yield from self._new_tool_with_phrase()
            yield from _each("must_call", self.new_tools)
        else:
            yield from self._replaced_action()
            yield from _each("must_call", filterfalse(only_reads, self.new_tools))
            yield from _each("must_not_call", filterfalse(only_reads, self.dropped_tools))
            yield from self._changed_arguments()
            yield from self._dropped_arguments()
            yield from self._action_made_less_often()
            yield from self._better_search()
            yield from self._action_made_more_often()
            yield from _each("must_call", self.new_tools)
            yield from _each("must_not_call", self.dropped_tools)
            yield from self._fewer_calls()
        yield from self._phrases()

    def _new_tools(self) -> list[str]:
        """The tools that only the fixed agent calls. A new look-up counts only if the bug cannot still follow it."""
        if last := self.comparison.stopped_at:
            looked_up_in_vain = not last.missed and only_reads(last.name)
            bug_may_follow = looked_up_in_vain or bool(actions(self.bug))
        else:
            bug_may_follow = fold(self.bug.text) == fold(self.fixed.text)
        return [name for name in _only_in(self.fixed, self.bug) if not (bug_may_follow and only_reads(name))]

    def _new_tool_with_phrase(self) -> Iterator[Checks]:
        """Require a new call and a phrase. A bug with untraced calls may have made it, but surely fails the phrase."""
        if self.bug.tool_calls is None and self.new_tools:
            for phrase in self._phrases():
                yield {"must_call": self.new_tools[:1]} | phrase

    def _replaced_action(self) -> Iterator[Checks]:
        """Require a new tool and forbid a dropped one, where both answers act."""
        if self.new_tools and self.dropped_tools and actions(self.bug) and actions(self.fixed):
            yield {"must_call": self.new_tools[:1], "must_not_call": self.dropped_tools[:1]}

    def _changed_arguments(self) -> Iterator[Checks]:
        """Require each call that differs in a stable argument from all the bug's calls of its tool."""
        for call in sorted(calls_of(self.fixed), key=lambda call: only_reads(call.name)):
            old_calls = [old for old in calls_of(self.bug) if old.name == call.name]
            stable = self.arguments.stable(call)
            worked = call != self.comparison.stopped_at
            if old_calls and all(self._differs(old, stable, worked=worked) for old in old_calls):
                yield {"must_call": [{"name": call.name, "args": stable}]}

    def _differs(self, old: ToolCall, stable: dict[str, Any], *, worked: bool) -> bool:
        """Whether an argument has changed for a reason other than the test backend or the redaction."""
        old_args = old.args if isinstance(old.args, dict) else {}
        for key, value in stable.items():
            old_value = old_args.get(key)
            if same(value, old_value, subset=True) or _is_reordered(value, old_value):
                continue
            values = [leaf for _, leaf in leaves(value) if not mentions(self.arguments.conversation, leaf)]
            from_backend = any(spellings(leaf) & self.backend_values for leaf in values)
            # A value that the user spelt another way may have got a stand-in of its own, which no agent can guess.
            not_given = [leaf for _, leaf in leaves(old_value) if not self.arguments.is_given(leaf)]
            from_redaction = held_in(not_given, self.arguments.stand_ins) and not (worked or is_failure(old.result))
            if not (from_backend or from_redaction):
                return True
        return False

    def _dropped_arguments(self) -> Iterator[Checks]:
        """Require an action without those of the bug's stable arguments that no try passes."""
        if not self.comparison.same_data or self.comparison.state_difference:
            return  # The test backend may just not have given the value.
        for call, old in product(actions(self.fixed), actions(self.bug)):
            if call.name != old.name or not isinstance(call.args, dict):
                continue
            tries = [each.args for each in self.arguments.live if each.name == call.name]
            passed = {key for args in tries if isinstance(args, dict) for key, value in args.items() if value}
            dropped = [key for key, value in self.arguments.stable(old).items() if value and key not in passed]
            if dropped:
                yield {"must_call": [self._expected_call(call) | {"without": dropped}]}

    def _action_made_less_often(self) -> Iterator[Checks]:
        """Limit each action that the bug made more often. A retry after a failure is no bug."""
        if not self.comparison.followed:
            return
        done = [call for call in actions(self.bug) if call.result is None or not is_failure(call.result)]
        for call in actions(self.fixed):
            entry = self._expected_call(call)
            before = sum(fits(ExpectedCall(**entry), other) for other in done)
            after = sum(fits(ExpectedCall(**entry), other) for other in calls_of(self.fixed))
            if before > after > 0:
                yield {"must_call": [entry | {"at_most": after}]}

    def _expected_call(self, call: ToolCall) -> dict[str, Any]:
        return given({"name": call.name, "args": self.arguments.stable(call) or None})

    def _better_search(self) -> Iterator[Checks]:
        """Require the user's words in a search query that had none of them in the bug."""
        for call, key in product(self.fixed.tool_calls or (), SEARCH_KEYS):
            had_some = any(self._user_words(old, key) for old in self.bug.tool_calls or () if old.name == call.name)
            words = self._user_words(call, key)
            if words and not had_some:
                yield {"must_call": [{"name": call.name, "args_match": {key: f"(?i){'|'.join(words[:3])}"}}]}

    def _user_words(self, call: ToolCall, key: str) -> list[str]:
        query = call.args.get(key) if isinstance(call.args, dict) else None
        words = phrases.words(self.drafter.masked(query)) if isinstance(query, str) else []
        return [word for word in words if mentions(self.arguments.conversation, word)]

    def _action_made_more_often(self) -> Iterator[Checks]:
        """Require an action as often as the fixed agent makes it, where the bug made it too seldom."""
        before = Counter(tool_names(self.bug))
        for name, times in Counter(tool_names(self.fixed)).items():
            if times > before[name] > 0 and not (only_reads(name) or self.comparison.stopped_at):
                yield {"must_call": [name] * times}

    def _fewer_calls(self) -> Iterator[Checks]:
        """Set a budget that the bug exceeds, and that leaves the fixed agent some room."""
        if self.comparison.followed and len(calls_of(self.fixed)) < len(calls_of(self.bug)):
            made = len(self.fixed.tool_calls or ())
            yield {"max_tool_calls": min(len(self.bug.tool_calls or ()) - 1, made + (made + 1) // 2)}

    def _phrases(self) -> Iterator[Checks]:
        """Require the fix's facts, or else forbid the bug's leaked reasoning, signs of a breakdown and figures."""
        if self.bug.output is None or self.comparison.state_difference or self.comparison.stopped_at:
            return
        wrong = self.drafter.masked(self.bug.text, self.backend_values)
        right = self.drafter.masked(self.fixed.text, self.backend_values)
        # With no call to go by, a figure counts if the replies are about the same thing, or the bug broke down.
        is_related = set(phrases.words(wrong)) & set(phrases.words(right)) or phrases.BREAKDOWN.search(wrong)
        if self.comparison.followed or (is_related and not self.bug.all_calls):
            yield from _each("must_include", filterfalse(self._echoes_action, self.drafter.facts_in(right, self.fixed)))
            yield from _each("must_include", phrases.changed_numbers(wrong, right))
        if leaked := REASONING_TAG.search(jsontext.as_text(self.bug.output)):
            yield {"must_not_include": [leaked[0]]}
        if self.comparison.followed:
            yield from _each("must_not_include", phrases.BREAKDOWN.findall(wrong))
            yield from _each("must_not_include", [fact for fact in phrases.figures(wrong, set()) if len(fact) > 2])

    def _echoes_action(self, fact: str) -> bool:
        """Whether a word only repeats what the bug also did. A reply may confirm an action with it or without."""
        if any(map(str.isdigit, fact)):
            return False
        done = [[call.args, call.result] for call in actions(self.bug)]
        return mentions(fold(said_in(done)), fact)

    def differing_words(self) -> Iterator[Checks]:
        """Yield checks on words that only one of the replies has. It is the last resort, for want of a judge."""
        broke_down = phrases.BREAKDOWN.search(fold(self.fixed.text))
        if self.bug.output is None or not self.comparison.followed or self.comparison.state_difference or broke_down:
            return
        backend_values = _backend_differences(self.bug, self.fixed)
        wrong = self.drafter.masked(self.bug.text, backend_values)
        right = self.drafter.masked(self.fixed.text, backend_values)
        yield from _each("must_include", phrases.denied(wrong, right))
        yield from _each("must_not_include", phrases.denied(right, wrong))
        yield from _each("must_include", phrases.added(wrong, right))
        yield from _each("must_not_include", phrases.added(right, wrong))
        words = [word for word in phrases.plain_words(self.fixed.text, right) if word not in phrases.EMPTY]
        yield from _each("must_include", [word for word in words if word[:5] not in wrong])


def _each(check: str, values: Iterable[str]) -> Iterator[Checks]:
    """One candidate for each value."""
    return ({check: [value]} for value in values)


def _only_in(answer: Answer, other: Answer) -> list[str]:
    """The tools that only the first answer calls."""
    called = tool_names(other)
    return [name for name in actions_first(tool_names(answer)) if name not in called]


def _is_reordered(one: Any, other: Any) -> bool:
    are_lists = isinstance(one, list) and isinstance(other, list)
    return are_lists and sorted(map(jsontext.dumps, one)) == sorted(map(jsontext.dumps, other))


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

"""Compares the agent's conversation with the recorded one, to tell whether it got to where the trace was.

It goes by the calls and by the form of their results, never by what a message says. Both sides are redacted.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from tracegold.promote.values import held_in, leaves
from tracegold.records import Answer, ToolCall
from tracegold.util import jsontext
from tracegold.util.text import one_line, tool_call
from tracegold.util.tools import only_reads

STATE = re.compile(r"[^\W\d]{1,30}")  # One word, such as "pending".


class Outcome(Enum):
    """What a live call shows of the data behind the agent."""

    FOUND = auto()  # It holds what the trace's did.
    LOST = auto()  # The call worked in the trace, and does not now.
    MISSED = auto()  # Replay had no result.
    UNSURE = auto()  # It asked about a stand-in, and nothing shows that it found anything.
    NOTHING = auto()


class Step(NamedTuple):
    turn: int  # 0 is the last turn, and -1 the one before it.
    call: ToolCall


@dataclass
class Comparison:
    trusted_part: Answer  # The part of the live answer that checks may be drafted from.
    divergence: str | None = None  # How the agent failed to get to where the trace was. Then there is no proof.
    suspect_stand_ins: list[str] = field(default_factory=list)  # Those that may be the cause.
    stopped_at: ToolCall | None = None  # The call after which nothing is trusted, as it was missed or is unsure.
    has_context: bool = False  # Something shows that the agent knows who or what the conversation is about.
    followed: bool = False  # It has that, and nothing in the last turn may have stopped it. What it left out counts.
    repeats_calls: bool = False  # It makes earlier turns' calls again. Those are not in `trusted_part`.
    same_data: bool = False  # Its tools return what the trace's did.
    state_difference: str | None = None  # How its record differs from the trace's, such as in its status.


def shown(call: ToolCall) -> str:
    return one_line(tool_call(call.name, call.args), 120)


def is_failure(result: Any) -> bool:
    """Whether a result is an error object, or holds nothing."""
    if isinstance(result, dict) and result.get("error"):
        return True
    return all(value == "" or value is False for _, value in leaves(result))


@dataclass
class Comparer:
    recorded: Answer
    live: Answer
    input: Any  # The user's last message.
    stand_ins: list[str]  # The made-up values in what the agent was sent.
    fixtures: list[str]  # The values in it that name test records.
    replayed: set[str] | None  # The tools that the case answered for. None without replay.

    def __post_init__(self) -> None:
        self._recorded_steps = _steps(self.recorded)
        self._live_steps = _steps(self.live)
        self._replaced = [*self.stand_ins, *self.fixtures]
        steps = self._recorded_steps + self._live_steps
        self._replaced_by_call = {id(call): held_in(call.args, self._replaced) for _, call in steps}

    def compare(self) -> Comparison:
        found = Comparison(self.live, same_data=self.replayed is not None or not self.fixtures)
        reached = []  # The turns in which a call found what the trace's did.
        for index, step in enumerate(self._live_steps):
            recorded = self._counterpart(step)
            outcome = self._outcome(index, recorded)
            if outcome is Outcome.FOUND:
                reached.append(step.turn)
            elif outcome is not Outcome.NOTHING:
                found.stopped_at = step.call
                found.suspect_stand_ins = self._stand_ins_in(step.call)
                if outcome is Outcome.LOST or (outcome is Outcome.MISSED and step.turn < 0):
                    found.divergence = self._why_lost(step, outcome)
                    return found
                calls = [call for turn, call in self._live_steps[: index + 1] if turn == 0]
                found.trusted_part = Answer(tool_calls=calls, turns=self.live.turns)
                break
            if recorded and not self._is_replayed(step.call) and step.call.result not in (None, recorded.call.result):
                found.same_data = False
                found.state_difference = found.state_difference or self._state_difference(recorded.call, step.call)
        found.divergence = next(self._earlier_differences(), None)
        if not self.live.turns and found.trusted_part.tool_calls:
            calls = [call for call in found.trusted_part.tool_calls if not self._is_repeated(call)]
            found.repeats_calls = len(calls) < len(found.trusted_part.tool_calls)
            found.trusted_part = found.trusted_part.model_copy(update={"tool_calls": calls})
        unused = self._unused_stand_ins(is_under_way=0 in reached)
        found.has_context = bool(reached) or self._shows_context()
        found.followed = found.has_context and not (found.stopped_at or unused)
        looked_up = held_in([call.args for _, call in self._recorded_steps], self.stand_ins)
        suspects = sorted(unused or self.stand_ins, key=lambda value: value not in looked_up)
        found.suspect_stand_ins = found.suspect_stand_ins or suspects
        return found

    def _about(self, call: ToolCall) -> list[str]:
        """The stand-ins and fixtures in a call's arguments."""
        return self._replaced_by_call[id(call)]

    def _stand_ins_in(self, call: ToolCall) -> list[str]:
        return [value for value in self._about(call) if value in self.stand_ins]

    def _is_repeated(self, call: ToolCall) -> bool:
        """Whether a call only repeats an earlier turn's, as an agent does that is given no earlier results."""
        named = [step for step in self._recorded_steps if step.call.name == call.name]
        same = [step.turn for step in named if step.call.args == call.args]
        turns = same or [step.turn for step in named if only_reads(call.name) and not self._is_replayed(call)]
        return bool(turns) and 0 not in turns

    def _is_replayed(self, call: ToolCall) -> bool:
        return call.name in (self.replayed or ())

    def _counterpart(self, step: Step) -> Step | None:
        """The recorded call that asked the same tool about the same thing: the nearest with the same arguments."""
        about = self._about(step.call)
        alike = [
            other
            for other in self._recorded_steps
            if other.call.name == step.call.name
            if other.call.args == step.call.args or (about and self._about(other.call) == about)
        ]
        alike.sort(key=lambda other: (other.call.args != step.call.args, abs(other.turn - step.turn)))
        return alike[0] if alike else None

    def _outcome(self, index: int, recorded: Step | None) -> Outcome:
        call = self._live_steps[index].call
        if call.missed:
            return Outcome.MISSED
        if self._is_replayed(call) and call.result is not None:
            return Outcome.FOUND
        has_stand_in = bool(self._stand_ins_in(call))
        if_it_worked = Outcome.FOUND if self._about(call) or not self.stand_ins else Outcome.NOTHING
        expected = recorded.call.result if recorded else None
        if recorded and call.result is not None and expected is not None and not is_failure(expected):
            if is_failure(call.result):
                return Outcome.LOST
            if _is_alike(recorded.call, call, same_words=has_stand_in and recorded.call.args == call.args):
                return if_it_worked
            if has_stand_in or (isinstance(expected, dict | list) and isinstance(call.result, str)):
                return Outcome.LOST
            is_prose = isinstance(expected, str) and " " in expected  # A search may rightly find other text now.
            if (self._about(call) or not is_prose) and not self._goes_on(index, recorded):
                return Outcome.UNSURE
        if not (has_stand_in or self._is_replayed(call)):
            return if_it_worked
        if call.result is not None and is_failure(call.result):
            return Outcome.NOTHING if call.result == expected else Outcome.UNSURE
        is_record = isinstance(call.result, dict | list) and len(_new_values(call)) > 2
        return Outcome.FOUND if is_record or self._goes_on(index, recorded) else Outcome.UNSURE

    def _goes_on(self, index: int, recorded: Step | None) -> bool:
        """Whether later calls show that this one worked: the trace's next ones, or else one that acts on its value."""
        call = self._live_steps[index].call
        later = [other for _, other in self._live_steps[index + 1 :] if other.name != call.name]
        following = self._recorded_steps[self._recorded_steps.index(recorded) + 1 :] if recorded else []
        if expected := {other.name for _, other in following} - {call.name}:
            return any(other.name in expected for other in later)
        passed = [value for _, value in leaves(call.args) if held_in(value, self._replaced)]
        return any(value in passed for other in later if not only_reads(other.name) for _, value in leaves(other.args))

    def _why_lost(self, step: Step, outcome: Outcome) -> str:
        where = f"in turn {len(self.live.turns) + 1 + step.turn}, " if step.turn else ""
        if outcome is Outcome.MISSED:
            return f"{where}it called {shown(step.call)}, for which the case has no result"
        result = one_line(jsontext.as_text(step.call.result), 80) or "nothing"
        return f"{where}{shown(step.call)} worked in the trace, and now returns {result}"

    def _state_difference(self, recorded: ToolCall, live: ToolCall) -> str | None:
        """Say how a test record differs from the trace's in a switch or a one-word state."""
        if not (self._about(live) and isinstance(recorded.result, dict) and isinstance(live.result, dict)):
            return None
        for key, old in recorded.result.items():
            new = live.result.get(key)
            if old != new and recorded.args == live.args and _is_state(old) and _is_state(new):
                return f"{shown(live)} gave {key} {jsontext.dumps(old)} in the trace, and now {jsontext.dumps(new)}"
        return None

    def _earlier_differences(self) -> Iterator[str]:
        """Say how each earlier turn differs from the trace's in what was called."""
        count = len(self.live.turns)
        if count != len(self.recorded.turns) or any(turn.tool_calls is None for turn in self.live.turns):
            return
        for number in range(1, count + 1):
            turn = number - count - 1
            made = {step.call.name for step in self._live_steps if step.turn <= turn}
            for index, (when, call) in enumerate(self._recorded_steps):
                if when == turn and call.name not in made and not self._can_be_skipped(index):
                    yield f"in turn {number}, the trace called {shown(call)}, and the agent did not"
            if all(each.tool_calls is not None for each in self.recorded.turns[:number]):
                recorded = {step.call.name for step in self._recorded_steps if step.turn <= turn}
                for when, call in self._live_steps:
                    if when == turn and call.name not in recorded and not only_reads(call.name):
                        yield f"in turn {number}, it called {shown(call)}, and the trace did not"

    def _can_be_skipped(self, index: int) -> bool:
        """Whether a recorded call failed, or only read and the agent made a later one without it."""
        call = self._recorded_steps[index].call
        if isinstance(call.result, dict) and call.result.get("error"):
            return True
        later = {step.call.name for step in self._recorded_steps[index:]}
        return only_reads(call.name) and any(step.call.name in later for step in self._live_steps)

    def _unused_stand_ins(self, *, is_under_way: bool) -> list[str]:
        """The stand-ins in the last message that no live call took or gave. The agent may not know what they mean."""
        if self.replayed is not None and not any(step.turn for step in self._recorded_steps):
            return []  # The case holds all that the agent could have looked up.
        asked = held_in(self.input, self.stand_ins)
        if is_under_way or self._named_in_reply():  # Then a name in a greeting does not count.
            asked = held_in([call.args for call in self.recorded.tool_calls or ()], asked)
        used = held_in([[call.args, call.result] for _, call in self._live_steps], asked) + self._named_in_reply()
        return [value for value in asked if value not in used]

    def _named_in_reply(self) -> list[str]:
        """The ids that the trace's last turn passed to a tool and that the live reply names, where they are known."""
        known = self._replaced if self.replayed is not None else self.fixtures
        ids = [value for value in known if re.search(r"\d", value)]
        return held_in(self.live.output, held_in([call.args for call in self.recorded.tool_calls or ()], ids))

    def _shows_context(self) -> bool:
        if self._named_in_reply():
            return True
        has_earlier_calls = any(step.turn for step in self._recorded_steps)
        return not has_earlier_calls and (self.replayed is not None or not self.stand_ins)


def _steps(answer: Answer) -> list[Step]:
    turns = [*(turn.tool_calls for turn in answer.turns), answer.tool_calls]
    return [Step(number, call) for number, calls in enumerate(turns, 1 - len(turns)) for call in calls or ()]


def _is_state(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and bool(STATE.fullmatch(value)) and not value.istitle())


def _new_values(call: ToolCall) -> dict[str, Any]:
    """What a result holds besides the call's own arguments, by key."""
    given = [value for _, value in leaves(call.args)]
    return {key: value for key, value in leaves(call.result) if value is not False and value not in ["", *given]}


def _is_alike(recorded: ToolCall, live: ToolCall, *, same_words: bool) -> bool:
    """Whether two results are of one kind: most of the same keys, the same words, or one token each."""
    old = recorded.result
    new = live.result
    if old == new:
        return True
    if isinstance(old, str) and isinstance(new, str):
        if " " not in old:
            return " " not in new and not same_words
        old_words, new_words = (set(re.findall(r"[^\W\d]+", text)) for text in (old, new))
        return len(old_words & new_words) > len(old_words | new_words) * (0.8 if same_words else 0.5)
    if not (isinstance(old, dict | list) and isinstance(new, dict | list)):
        return isinstance(old, int | float) and isinstance(new, int | float)
    wanted = _new_values(recorded)
    found = _new_values(live)
    if same_words and any(_is_state(value) and found.get(key) != value for key, value in wanted.items()):
        return False
    return len(wanted.keys() & found.keys()) * 2 > len(wanted) or wanted == found

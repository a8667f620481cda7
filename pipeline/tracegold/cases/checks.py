"""The free checks. To add one, give `Case` a field and write a function of the same name here."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from tracegold.cases.model import Case, ExpectedCall
from tracegold.cases.text import Searchable, is_blank
from tracegold.records import REASONING_TAG, Answer, Check, ToolCall
from tracegold.util import jsontext
from tracegold.util.text import count, one_line
from tracegold.util.tools import is_named

Rule = Callable[[Case, Answer], Iterator[Check]]
RULES: dict[str, Rule] = {}
SILENT = 'the reply has no tool_calls (if that means none, set [agent] absent_tool_calls = "none")'
EMPTY = 'the reply is empty and calls no tool (if that is right, add "equals": "")'
NO_ANSWER = 'the agent called a tool and gave no answer, as at a step limit (if that is right, add "equals": "")'
NOT_SENT = 'the turn got no reply of its own. Set [agent] turns = "each"'
NO_SOURCE = (
    r"(?:none|no|not|n/?a|nil|null|unknown|unavailable|unspecified|undefined|missing|needed|tbd|i|me|my|you|your|sorry"
    r"|unfortunately|there (?:is|are)|(?:general|common|internal) knowledge|training data|memory"
    r"|(?:our|the) (?:records|system|information))\b(?!-)"
)
CITATION = re.compile(
    r"https?://\w|\bwww\.\w|\w\.(?:pdf|md|html?|txt|docx?)\b"
    r"|\[\^?[1-9]\d{0,2}(?:, ?\d{1,3}){0,9}\]|【[^】]{1,80}】"
    rf"|\[(?:source|doc(?:ument)?|ref(?:erence)?|kb)s?(?![a-z])\W{{0,3}}+(?!{NO_SOURCE})\w[^\]]{{0,200}}\]"
    r"|(?<!order )(?<!booking )(?<!payment )(?<!refund )(?<!your )(?<!no )"
    rf"\b(?:sources?|references?|citations?)\W{{0,2}}:(?!\s*+(?:\[\s*+\]|\{{\}}|\"\"))"
    rf"[\W_]{{0,8}}+(?>\d\. |)(?!{NO_SOURCE})\w"
    rf"|\baccording to (?!{NO_SOURCE})\w",
    re.IGNORECASE,
)


def run_checks(case: Case, answer: Answer) -> list[Check]:
    """Run the case's built-in checks, and return every outcome. An error is checked only for forbidden calls."""
    if answer.error:
        return _forbidden_before_error(case, answer)
    found = _check_turns(case, answer) + _run_stated(case, answer)
    if case.max_tool_calls is None and len(answer.tool_calls or ()) > case.tool_budget:
        found += max_tool_calls(case, answer)
    if is_blank(answer.text) and not _call_is_the_answer(case, answer) and not _asks_for_silence(case):
        found.append(Check(name="not_empty", status="fail", detail=NO_ANSWER if answer.tool_calls else EMPTY))
    return found


def _run_stated(case: Case, answer: Answer) -> list[Check]:
    found: list[Check] = []
    for name, rule in RULES.items():
        if name in case.stated:
            try:
                found += rule(case, answer)
            except TimeoutError:
                found.append(Check(name=name, status="error", detail=f"{name}: a regex ran out of time. Simplify it"))
    return found


def _check_turns(case: Case, answer: Answer) -> list[Check]:
    """Run the checks of each earlier turn on the reply that it got."""
    found: list[Check] = []
    for number, turn_case in case.turn_cases.items():
        if number <= len(answer.turns):
            outcomes = _run_stated(turn_case, answer.turns[number - 1].as_answer())
        else:
            outcomes = [unknown(name, NOT_SENT) for name in turn_case.stated]
        found += [_in_turn(number, outcome) for outcome in outcomes]
    return found


def _forbidden_before_error(case: Case, answer: Answer) -> list[Check]:
    """The failures of `must_not_call`. A call that was made stays made, whatever went wrong after it."""
    replies = [*(turn.as_answer() for turn in answer.turns), Answer(tool_calls=answer.tool_calls)]
    found = list(must_not_call(case, answer))
    for number, reply in enumerate(replies, 1):
        if number in case.turn_cases and len(replies) > 1:
            found += [_in_turn(number, outcome) for outcome in must_not_call(case.turn_cases[number], reply)]
    return [outcome for outcome in found if outcome.status == "fail"]


def _in_turn(number: int, outcome: Check) -> Check:
    return outcome.model_copy(update={"detail": outcome.detail and f"turn {number}: {outcome.detail}"})


def _call_is_the_answer(case: Case, answer: Answer) -> bool:
    """Whether the reply ends on a call that is left for the client to run, and the case has a check that reads it."""
    if not answer.tool_calls:
        return False
    if answer.output is None:  # A trace that did not record the answer.
        return True
    return answer.tool_calls[-1].result is None and bool(case.must_call or case.criteria or case.checks)


def _asks_for_silence(case: Case) -> bool:
    """Whether the case wants an empty reply, by `equals` or by a regex such as `^$`."""
    from tracegold.cases.patterns import search

    if isinstance(case.equals, str) and is_blank(case.equals):
        return True
    return any(search(pattern, "") and not search(pattern, "x") for pattern in case.must_match)


def rule(function: Rule) -> Rule:
    """Register a check under its function's name, which is the field of `Case` that it reads."""
    RULES[function.__name__] = function
    return function


def check(name: str, holds: bool, otherwise: str) -> Check:
    """Return a pass, or a fail with `otherwise` as its reason."""
    return Check(name=name, status="pass") if holds else Check(name=name, status="fail", detail=otherwise)


def unknown(name: str, why: str) -> Check:
    """Return an error, for a check that lacks the evidence to pass or fail."""
    return Check(name=name, status="error", detail=f"{name} cannot be checked: {why}")


def names_reasoning(wanted: str) -> bool:
    """Whether a phrase or regex names a reasoning tag. It then tests for a leaked block, so it has to see one."""
    return bool(REASONING_TAG.search(wanted.replace("/?", "") + ">"))


def present(phrases: list[str], answer: Answer, *, any_mention: bool = False) -> list[bool]:
    """Whether the answer states each phrase or, with `any_mention`, holds it anywhere."""
    search = Searchable.__contains__ if any_mention else Searchable.states
    visible = Searchable(answer.visible_output)
    whole = Searchable(answer.output)
    return [search(whole if names_reasoning(phrase) else visible, phrase) for phrase in phrases]


def brief(value: Any) -> str:
    return one_line(jsontext.dumps(value), 120)


def same(wanted: Any, actual: Any, *, subset: bool = False) -> bool:
    """Compare two JSON values, where true is not 1. With `subset`, the actual objects may have more keys."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        keys_fit = wanted.keys() <= actual.keys() if subset else wanted.keys() == actual.keys()
        return keys_fit and all(same(item, actual[key], subset=subset) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(
            same(w, a, subset=subset) for w, a in zip(wanted, actual, strict=True)
        )
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)


def fits(wanted: ExpectedCall, call: ToolCall) -> bool:
    """Whether a call satisfies one entry of `must_call`."""
    if not is_named(call.name, wanted.name):
        return False
    if wanted.args and not same(wanted.args, call.args, subset=True):
        return False
    args = call.args if isinstance(call.args, dict) else {}
    if wanted.without and (not isinstance(call.args, dict) or any(args.get(name) for name in wanted.without)):
        return False
    if not wanted.args_match:
        return True
    from tracegold.cases.patterns import search_values

    if isinstance(wanted.args_match, str):
        return search_values(wanted.args_match, call.args)
    return all(key in args and search_values(pattern, args[key]) for key, pattern in wanted.args_match.items())


def maximum_matching(candidates: list[list[int]]) -> set[int]:
    """Find a maximum bipartite matching of `must_call` entries to calls, and return the matched entries.

    `candidates[n]` lists the calls that fit entry n. This is the augmenting path algorithm.
    """
    entry_of: dict[int, int] = {}

    def assign(entry: int, tried: set[int]) -> bool:
        free_first = sorted(candidates[entry], key=lambda call: call in entry_of)
        for call in free_first:
            if call not in tried:
                tried.add(call)
                if call not in entry_of or assign(entry_of[call], tried):
                    entry_of[call] = entry
                    return True
        return False

    return {entry for entry in range(len(candidates)) if assign(entry, set())}


def _in_order(candidates: list[list[int]]) -> bool:
    """Whether each entry has a call that comes after the call of the entry before it."""
    position = -1
    for calls in candidates:
        later = [call for call in calls if call > position]
        if not later:
            return False
        position = later[0]
    return True


@rule
def must_call(case: Case, answer: Answer) -> Iterator[Check]:
    calls = answer.tool_calls or []
    candidates = [[n for n, call in enumerate(calls) if fits(wanted, call)] for wanted in case.must_call]
    matched = maximum_matching(candidates)
    for entry, wanted in enumerate(case.must_call):
        has_args = wanted.checks_args
        made = [call.args for call in calls if is_named(call.name, wanted.name)]
        wrong_args = bool(made and has_args and not candidates[entry])
        why = f"tool not called often enough: {wanted.name}" if made else f"tool not called: {wanted.name}"
        if answer.tool_calls is None:
            why += " (the reply has no tool_calls)"
        yield check("must_call", entry in matched or wrong_args, why)
        if has_args:
            parts = [brief(args) for args in (wanted.args, wanted.args_match) if args]
            expected = " and ".join(parts + [f"no {name}" for name in wanted.without])
            got = ", ".join(map(brief, made[:3]))
            why = f"wrong arguments to {wanted.name}: wanted {expected}, got {got}"
            yield check("must_call.args", entry in matched, why if wrong_args else "")
        if wanted.at_most:
            times = len(candidates[entry])
            why = f"tool called too often: {wanted.name}, {times} times"
            yield check("must_call", times <= wanted.at_most, why)
    if case.in_order and len(matched) == len(candidates):
        order = one_line(", ".join(call.name for call in calls))
        yield check("must_call", _in_order(candidates), f"tools out of order: {order}")


@rule
def must_not_call(case: Case, answer: Answer) -> Iterator[Check]:
    for name in case.must_not_call:
        earlier = [_in_turn(n, _not_called(name, turn.tool_calls)) for n, turn in enumerate(answer.turns, 1)]
        outcomes = [*earlier, _not_called(name, answer.tool_calls)]
        yield min(outcomes, key=lambda outcome: ("fail", "error", "pass").index(outcome.status))


def _not_called(name: str, calls: list[ToolCall] | None) -> Check:
    if calls is None:
        return unknown("must_not_call", SILENT)
    # Case is ignored, or a name typed as `Refund` could never fail.
    called = dict.fromkeys(call.name for call in calls if is_named(call.name.lower(), name.lower()))
    return check("must_not_call", not called, f"forbidden tool called: {one_line(', '.join(called))}")


@rule
def max_tool_calls(case: Case, answer: Answer) -> Iterator[Check]:
    if answer.tool_calls is None:
        yield unknown("max_tool_calls", SILENT)
        return
    made = len(answer.tool_calls)
    budget = case.tool_budget
    why = f"{count(made, 'tool call')}, over the budget of {budget}"
    if case.max_tool_calls is None:
        why += " (if the task needs more, set max_tool_calls)"
    yield check("max_tool_calls", made <= budget, why)


@rule
def must_include(case: Case, answer: Answer) -> Iterator[Check]:
    for phrase, found in zip(case.must_include, present(case.must_include, answer), strict=True):
        yield check("must_include", found, f"missing phrase: {brief(phrase)}")


@rule
def must_include_any(case: Case, answer: Answer) -> Iterator[Check]:
    found = any(present(case.must_include_any, answer))
    yield check("must_include_any", found, f"none of these phrases: {brief(case.must_include_any)}")


@rule
def must_not_include(case: Case, answer: Answer) -> Iterator[Check]:
    mentioned = present(case.must_not_include, answer, any_mention=True)
    for phrase, found in zip(case.must_not_include, mentioned, strict=True):
        yield check("must_not_include", not found, f"forbidden phrase: {brief(phrase)}")


@rule
def must_match(case: Case, answer: Answer) -> Iterator[Check]:
    from tracegold.cases.patterns import search

    for pattern in case.must_match:
        text = jsontext.as_text(answer.output or "") if names_reasoning(pattern) else answer.text
        yield check("must_match", search(pattern, text), f"no match for /{pattern}/")


def as_json(answer: Answer) -> Any:
    """Return the JSON value that the answer holds. Raises ValueError if it holds none."""
    output = answer.visible_output
    return jsontext.loads(output, strict=True) if isinstance(output, str) else output


@rule
def equals(case: Case, answer: Answer) -> Iterator[Check]:
    if isinstance(case.equals, str):
        holds = answer.text.strip() == case.equals.strip()
    else:
        try:
            holds = same(case.equals, as_json(answer))
        except ValueError:
            holds = False
    yield check("equals", holds, f"reply is {brief(answer.visible_output)}, not {brief(case.equals)}")


@rule
def json_schema(case: Case, answer: Answer) -> Iterator[Check]:
    from tracegold.cases.patterns import reply_fault

    try:
        fault = reply_fault(case.json_schema or {}, as_json(answer))
        yield check("json_schema", not fault, f"reply does not fit the schema at {one_line(fault or '')}")
    except ValueError as error:
        yield check("json_schema", False, f"reply is not JSON: {error}")
    except LookupError as error:
        yield Check(name="json_schema", status="error", detail=f"json_schema: {error}")


@rule
def must_cite(case: Case, answer: Answer) -> Iterator[Check]:
    if isinstance(case.must_cite, list):
        cited = any(present(case.must_cite, answer, any_mention=True))
        yield check("must_cite", cited, f"source not cited: {' or '.join(case.must_cite)}")
    else:
        yield check("must_cite", bool(CITATION.search(answer.text)), "cites no source")


@rule
def max_seconds(case: Case, answer: Answer) -> Iterator[Check]:
    if answer.seconds is None:
        yield unknown("max_seconds", "the latency is unknown")
        return
    limit = case.max_seconds or 0
    yield check("max_seconds", answer.seconds <= limit, f"took {answer.seconds:.2f} s, over the limit of {limit:g} s")

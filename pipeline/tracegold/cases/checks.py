"""The free checks. To add one, give `Case` a field and write a function of the same name here."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from tracegold import jsontext
from tracegold.cases.model import Call, Case
from tracegold.records import Answer, Check, ToolCall
from tracegold.terminal import count, one_line

Rule = Callable[[Case, Answer], Iterator[Check]]
RULES: dict[str, Rule] = {}
SILENT = 'the reply has no tool_calls (if that means none, set [agent] absent_tool_calls = "none")'
LOOKALIKES = str.maketrans("‘’ʼ“”‐‑", "'''\"\"--", "\u00ad\u200b\u2060\ufeff")
CITATION = re.compile(
    r"https?://\w|\bwww\.\w|\[\^?\d{1,3}(?:, ?\d{1,3}){0,9}\]|【[^】]{1,80}】|\[(?:source|doc|ref|kb)[^\]]{1,200}\]"
    r"|\b(?:sources?|references?|citations?)\W{0,2}:\W{0,6}(?!none\b|n/a\b|unknown\b)\w"
    r"|\baccording to (?!me\b|my\b|you\b)\w|\w\.(?:pdf|md|html?|txt|docx?)\b",
    re.IGNORECASE,
)


def run_checks(case: Case, answer: Answer) -> list[Check]:
    """Every built-in check of the case, passed or not. An answer that is an error gets none."""
    if answer.error:
        return []
    found: list[Check] = []
    for name, rule in RULES.items():
        if name in case.stated or (name == "max_tool_calls" and len(answer.tool_calls or ()) > case.tool_budget):
            try:
                found += rule(case, answer)
            except TimeoutError:
                found.append(Check(name=name, status="error", detail=f"{name}: a regex ran out of time. Simplify it"))
    return found


def rule(function: Rule) -> Rule:
    RULES[function.__name__] = function
    return function


def check(name: str, holds: bool, otherwise: str) -> Check:
    return Check(name=name, status="pass") if holds else Check(name=name, status="fail", detail=otherwise)


def unknown(name: str, why: str) -> Check:
    return Check(name=name, status="error", detail=f"{name} cannot be checked: {why}")


def fold(text: str) -> str:
    """Text without the differences that a reader would not see: case, Unicode form, spacing and curly quotes."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text.translate(LOOKALIKES)).casefold())
    return re.sub(r"\s+", " ", text.casefold())


def wording(answer: Answer) -> str:
    """What phrases are sought in. In JSON a quote or a line break is escaped, so each text in it counts too."""
    inner = _texts(answer.output) if isinstance(answer.output, dict | list) else ()
    return fold("\0".join([answer.text, *inner]))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def brief(value: Any) -> str:
    return one_line(jsontext.dumps(value), 120)


def same(wanted: Any, actual: Any, *, subset: bool = False) -> bool:
    """JSON equality, where true is not 1. With `subset`, the actual objects may have more keys."""
    if isinstance(wanted, dict) and isinstance(actual, dict):
        keys_fit = wanted.keys() <= actual.keys() if subset else wanted.keys() == actual.keys()
        return keys_fit and all(same(item, actual[key], subset=subset) for key, item in wanted.items())
    if isinstance(wanted, list) and isinstance(actual, list):
        return len(wanted) == len(actual) and all(
            same(w, a, subset=subset) for w, a in zip(wanted, actual, strict=True)
        )
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)


def fits(wanted: Call, call: ToolCall) -> bool:
    if wanted.name != call.name or (wanted.args and not same(wanted.args, call.args, subset=True)):
        return False
    if not wanted.args_match:
        return True
    from tracegold.cases.patterns import search

    args = call.args if isinstance(call.args, dict) else {}
    if isinstance(wanted.args_match, str):
        return any(search(wanted.args_match, jsontext.as_text(value)) for value in [call.args, *args.values()])
    return all(key in args and search(p, jsontext.as_text(args[key])) for key, p in wanted.args_match.items())


def pair_up(options: list[list[int]]) -> set[int]:
    """The most wishes that can each have a call of their own, given the calls that each would accept."""
    owners: dict[int, int] = {}

    def place(wish: int, tried: set[int]) -> bool:
        for call in sorted(options[wish], key=owners.__contains__):
            if call not in tried:
                tried.add(call)
                if call not in owners or place(owners[call], tried):
                    owners[call] = wish
                    return True
        return False

    return {wish for wish in range(len(options)) if place(wish, set())}


@rule
def must_call(case: Case, answer: Answer) -> Iterator[Check]:
    calls = answer.tool_calls or []
    options = [[n for n, call in enumerate(calls) if fits(wanted, call)] for wanted in case.must_call]
    paired = pair_up(options)
    for wish, wanted in enumerate(case.must_call):
        name, detailed = wanted.name, bool(wanted.args or wanted.args_match)
        made = [call.args for call in calls if call.name == name]
        wrong_args = bool(made and detailed and not options[wish])
        if made:
            why = f"tool not called often enough: {name}"
        else:
            why = f"tool not called: {name}" + (" (the reply has no tool_calls)" if answer.tool_calls is None else "")
        yield check("must_call", wish in paired or wrong_args, why)
        if detailed:
            expected = " and ".join(map(brief, filter(None, [wanted.args, wanted.args_match])))
            why = f"wrong arguments to {name}: wanted {expected}, got {', '.join(map(brief, made[:3]))}"
            yield check("must_call.args", wish in paired, why if wrong_args else "")
    if case.in_order and len(paired) == len(options):
        later = iter(range(len(calls)))  # Each wish uses it up as far as its own call.
        order = one_line(", ".join(call.name for call in calls))
        yield check("must_call", all(any(n in fit for n in later) for fit in options), f"tools out of order: {order}")


@rule
def must_not_call(case: Case, answer: Answer) -> Iterator[Check]:
    if answer.tool_calls is None:
        yield unknown("must_not_call", SILENT)
        return
    for name in case.must_not_call:
        yield check("must_not_call", all(c.name != name for c in answer.tool_calls), f"forbidden tool called: {name}")


@rule
def max_tool_calls(case: Case, answer: Answer) -> Iterator[Check]:
    if answer.tool_calls is None:
        yield unknown("max_tool_calls", SILENT)
        return
    made, budget = len(answer.tool_calls), case.tool_budget
    yield check("max_tool_calls", made <= budget, f"{count(made, 'tool call')}, over the budget of {budget}")


@rule
def must_include(case: Case, answer: Answer) -> Iterator[Check]:
    text = wording(answer)
    for phrase in case.must_include:
        yield check("must_include", fold(phrase) in text, f"missing phrase: {brief(phrase)}")


@rule
def must_not_include(case: Case, answer: Answer) -> Iterator[Check]:
    text = wording(answer)
    for phrase in case.must_not_include:
        yield check("must_not_include", fold(phrase) not in text, f"forbidden phrase: {brief(phrase)}")


@rule
def must_match(case: Case, answer: Answer) -> Iterator[Check]:
    from tracegold.cases.patterns import search

    for pattern in case.must_match:
        yield check("must_match", search(pattern, answer.text), f"no match for /{pattern}/")


def as_json(answer: Answer) -> Any:
    return jsontext.loads(answer.output, strict=True) if isinstance(answer.output, str) else answer.output


@rule
def equals(case: Case, answer: Answer) -> Iterator[Check]:
    if isinstance(case.equals, str):
        holds = answer.text.strip() == case.equals.strip()
    else:
        try:
            holds = same(case.equals, as_json(answer))
        except ValueError:
            holds = False
    yield check("equals", holds, f"reply is {brief(answer.output)}, not {brief(case.equals)}")


@rule
def json_schema(case: Case, answer: Answer) -> Iterator[Check]:
    from tracegold.cases.patterns import schema_fault

    try:
        fault = schema_fault(case.json_schema or {}, as_json(answer))
        yield check("json_schema", not fault, f"reply does not fit the schema at {one_line(fault or '')}")
    except ValueError as error:
        yield check("json_schema", False, f"reply is not JSON: {error}")
    except LookupError as error:
        yield Check(name="json_schema", status="error", detail=f"json_schema: {error}")


@rule
def must_cite(case: Case, answer: Answer) -> Iterator[Check]:
    if isinstance(case.must_cite, list):
        cited = any(fold(source) in fold(answer.text) for source in case.must_cite)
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

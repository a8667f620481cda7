"""Converts promptfoo's tests, from a config or from rows of their own, to flat rows. A table holds its assertions."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.importing.layouts import seconds
from tracegold.importing.names import ColumnMap, Unmatched, field_of
from tracegold.importing.values import Cell, Fields, is_blank, structured
from tracegold.util import jsontext

Load = Callable[[str], Any]  # Gives what a `file://` reference holds.
FILE = "file://"
MOST_COMBINATIONS = 1000
VARIABLE = re.compile(r"\{\{-?\s*(?:vars\.)?([A-Za-z_]\w*)\s*-?\}\}")
TEMPLATE_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
ANY_JSON = {"type": ["object", "array", "string", "number", "boolean", "null"]}
LABELS = ("category", "difficulty", "severity")  # Variables that describe a test, and are not sent.
# What JavaScript reads otherwise than Python: escapes that are plain letters there, and odd brackets and counts.
NOT_PORTABLE = re.compile(r"(?<!\\)(?:\\\\)*(?:\\[AaZzpPkcGhKLmMNRUX]|\[\^?\]|\[\[:|\{,\d|\{[eids](?:\}|<))")
IN_CELL = re.compile(r"([a-z][a-z0-9-]*)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL)
JS_LENGTH = re.compile(r"output(?P<trim>\.trim\(\))?\.length *(?P<sign>[<>]=?) *(?P<number>0|[1-9]\d{0,3})")
JS_INCLUDES = re.compile(
    r"""(?P<not>!)?output(?P<lower>\.toLowerCase\(\))?\.includes\((?P<quote>['"])(?P<text>[^'"\\]+)(?P=quote)\)"""
)
JS_TEST = re.compile(r"(?P<not>!)?/(?P<pattern>(?:[^/\\\n]|\\.)+)/(?P<flags>i?)\.test\(output\)")
ALIASES = {"grade": "llm-rubric", "fn": "javascript", "eval": "javascript"}
# Needed only in a cell, where a text that starts with no assertion's name means `equals`.
OTHER_TYPES = re.compile(
    r"python|ruby|webhook|cost|similar|levenshtein|classifier|moderation|guardrails|bleu|gleu|meteor|pi"
    r"|g-eval|rouge-n|word-count|finish-reason|select-best|max-score|tool-call-f1|search-rubric|answer-relevance"
    r"|perplexity(-score)?|(is|contains|context|trace|model-graded|conversation)-[a-z-]+|trajectory"
)


def _items(value: Any) -> list[str]:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else list(map(str, listed(value)))


def _literal(text: Any) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", str(text))


def _any_of(value: Any) -> str:
    return "|".join(map(_literal, _items(value)))


def _absent(pattern: str) -> str:
    return rf"\A(?![\s\S]*?(?:{pattern}))"


def _regex(pattern: Any, *, absent: bool = False) -> Fields:
    if NOT_PORTABLE.search(str(pattern)):
        raise ValueError
    flags = "(?a)" if re.search(r"\\[wWbBdD]", str(pattern)) else ""  # In JavaScript these are ASCII.
    return {"must_match": [flags + (_absent(pattern) if absent else str(pattern))]}


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError
    return str(value)


def _not_all(value: Any) -> str:
    return "|".join(_absent(_literal(item)) for item in _items(value))


def _length(sign: str, number: int, *, trimmed: bool) -> str:
    least = number + (sign in (">", "<="))  # The shortest reply that is long enough, or too long.
    is_long = rf"\A.{{{least}}}"
    if trimmed and least:
        is_long = rf"\A\s*+(?=\S).{{{least - 1},}}\S"
    return f"(?s){is_long}" if ">" in sign else rf"(?s)\A(?!{is_long})"


def _js_test(found: re.Match[str]) -> list[str]:
    (pattern,) = _regex(found["pattern"], absent=bool(found["not"]))["must_match"]
    return [f"(?i){pattern}" if found["flags"] else pattern]


def _javascript(code: Any) -> Fields:
    """The regexes for tests of the reply's text and length, joined by `&&`. No other code has a counterpart."""
    patterns = []
    for term in map(str.strip, _text(code).strip().removesuffix(";").split("&&")):
        if found := JS_LENGTH.fullmatch(term):
            patterns.append(_length(found["sign"], int(found["number"]), trimmed=bool(found["trim"])))
        elif found := JS_TEST.fullmatch(term):
            patterns += _js_test(found)
        elif (found := JS_INCLUDES.fullmatch(term)) and not (found["lower"] and found["text"] != found["text"].lower()):
            text = _literal(found["text"])
            patterns.append(("(?i)" if found["lower"] else "") + (_absent(text) if found["not"] else text))
        else:
            raise ValueError
    return {"must_match": patterns}


def forbidden_by(pattern: str) -> list[str]:
    """The texts that a regex from a `not-` assertion forbids."""
    found = re.fullmatch(r"(?:\(\?\w\))*" + re.escape(_absent("TEXT")).replace("TEXT", "(.*)"), pattern, re.DOTALL)
    return [re.sub(r"\\(.)", r"\1", text) for text in re.split(r"(?<!\\)\|", found[1])] if found else []


# `contains` heeds case and `must_include` does not, so only the `icontains` family become phrases.
ASSERTIONS: dict[str, Callable[[Any], Fields]] = {
    "icontains": lambda value: {"must_include": [_text(value)]},
    "icontains-all": lambda value: {"must_include": _items(value)},
    "icontains-any": lambda value: {"must_include_any": _items(value)},
    "not-icontains": lambda value: {"must_not_include": [_text(value)]},
    "not-icontains-any": lambda value: {"must_not_include": _items(value)},
    "contains": lambda value: {"must_match": [_literal(_text(value))]},
    "contains-all": lambda value: {"must_match": list(map(_literal, _items(value)))},
    "contains-any": lambda value: {"must_match": [_any_of(value)]},
    "not-contains": lambda value: {"must_match": [_absent(_literal(_text(value)))]},
    "not-contains-any": lambda value: {"must_match": [_absent(_any_of(value))]},
    "not-contains-all": lambda value: {"must_match": [_not_all(value)]},
    "not-icontains-all": lambda value: {"must_match": [f"(?i){_not_all(value)}"]},
    "javascript": _javascript,
    "starts-with": lambda value: {"must_match": [rf"\A{_literal(_text(value))}"]},
    "not-starts-with": lambda value: {"must_match": [rf"\A(?!{_literal(_text(value))})"]},
    "not-equals": lambda value: {"must_match": [rf"\A(?!{_literal(_text(value))}\Z)"]},
    "regex": _regex,
    "not-regex": lambda value: _regex(value, absent=True),
    "equals": lambda value: {"equals": value if isinstance(value, dict | list | bool) else str(value)},
    "is-json": lambda value: {"json_schema": structured(value) if isinstance(value, str) else value},
    "latency": seconds,
    "llm-rubric": lambda value: {"rubric": [jsontext.as_text(value)]},
    "model-graded-closedqa": lambda value: {"rubric": [_text(value)]},
    "factuality": lambda value: {"rubric": [f"The answer does not disagree with this reference: {_text(value)}"]},
}
ASSERTIONS["model-graded-factuality"] = ASSERTIONS["factuality"]


def is_config(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    if entry.keys() & {"providers", "targets", "prompts", "defaultTest"} and entry.keys() & {"tests", "scenarios"}:
        return True
    return isinstance(entry.get("redteam"), dict) or str(entry.get("tests")).startswith(FILE)


def is_test(row: Any) -> bool:
    keys = list(map(str, row)) if isinstance(row, dict) else []
    if "vars" in keys or "assert" in keys:
        return "input" not in map(field_of, keys)
    return any(key.startswith("__expected") for key in keys)


def tests_of(config: Fields, load: Load) -> Iterator[Any]:
    """A config's tests, with those in the files that it names."""
    if config.get("scenarios"):
        raise Problem("tracegold has no counterpart of scenarios. Write them out under `tests`.")
    if not config.get("tests"):
        raise Problem("has no tests. For a red team, import the file that `promptfoo redteam generate` writes.")
    for test in listed(config["tests"]):
        yield from listed(load(test)) if isinstance(test, str) else [test]


def rows(test: Any, config: Fields, columns: ColumnMap, load: Load) -> Iterator[Fields]:
    """The flat rows for a test: one for each combination of its variables' values."""
    default = config.get("defaultTest") or {}
    default = _object(load(default)[0] if isinstance(default, str) else default, "defaultTest")
    test = _object(test, "a test")
    if (
        "vars" not in test
        and "assert" not in test
        and (is_test(test) or isinstance(next(iter(test.values()), 0), Cell))
    ):
        test = _from_cells(test)
    options = _object(default.get("options"), "options") | _object(test.get("options"), "options")
    shared = [] if options.get("disableDefaultAsserts") else listed(default.get("assert") or [])
    assertions = list(_flat([*shared, *listed(test.get("assert") or [])], config))
    own = _object(load(test["vars"])[0] if isinstance(test.get("vars"), str) else test.get("vars"), "vars")
    variables = _object(default.get("vars"), "vars") | own
    sent = _sent(own or variables, assertions, config, columns)
    base: Fields = {"note": test.get("description"), "meta": test.get("metadata")}
    base |= {f"options.{key}": Unmatched(options[key]) for key in ("transform", "transformVars") if options.get(key)}
    base |= {key: Unmatched(test[key]) for key in ("providerOutput", "assertScoringFunction") if test.get(key)}
    base |= {f"options.{key}": options[key] for key in ("prefix", "suffix", "rubricPrompt") if options.get(key)}
    threshold = test.get("threshold", default.get("threshold"))
    if _lets_one_fail(threshold, assertions):
        base["threshold"] = Unmatched(threshold)
    for chosen in _combinations(variables, expand=not options.get("disableVarExpansion")):
        row = base | _checks(assertions, chosen, columns, load)
        given = {name: _loaded(chosen[name], load) for name in sent}
        row["input"] = next(iter(given.values())) if len(given) == 1 else given
        for name in chosen.keys() - given.keys():
            row[name if columns.get(name) or field_of(name) in ("id", "tags") else f"vars.{name}"] = chosen[name]
        yield row


def _object(value: Any, what: str) -> Fields:
    if not isinstance(value or {}, dict):
        raise Problem(f"{what}: expected keys and values. Check the indentation.")
    return {str(key): item for key, item in (value or {}).items()}


def _loaded(value: Any, load: Load) -> Any:
    if not (isinstance(value, str) and value.startswith(FILE)):
        return value
    held = load(value)
    return held[0] if isinstance(held, list) and len(held) == 1 else held


def _from_cells(row: Fields) -> Fields:
    """A row of promptfoo's CSV as a test. Its own columns start with two underscores, and the rest are variables."""
    filled = {key: str(cell) for key, cell in row.items() if not is_blank(cell)}
    test: Fields = {key[2:]: cell for key, cell in filled.items() if key.startswith("__")}
    test["vars"] = {key: str(cell) for key, cell in row.items() if not key.startswith("__")}
    test["assert"] = [_from_cell(cell) for key, cell in filled.items() if key.startswith("__expected")]
    test["options"] = {key: test.get(key) for key in ("prefix", "suffix") if key in test}
    test["metadata"] = {key.partition(":")[2]: cell for key, cell in filled.items() if key.startswith("__metadata:")}
    test["assert"] += [{"type": key, "value": cell} for key, cell in filled.items() if key.startswith("__config:")]
    return test


def _from_cell(text: str) -> Fields:
    if text.startswith(FILE):
        return {"type": "python" if ".py" in text else "javascript", "value": text}
    found = IN_CELL.fullmatch(text)
    kind = ALIASES.get(found[1], found[1]) if found else ""
    positive = kind.removeprefix("not-")
    if not (found and (positive in ASSERTIONS or OTHER_TYPES.fullmatch(positive))):
        return {"type": "equals", "value": text}
    return {"type": kind, "value": (found[3] or "").strip(), "threshold": found[2] and _number(found[2])}


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise Problem("a weight or a threshold is not a number. Write one like 0.5.") from None


def _flat(assertions: list[Any], config: Fields) -> Iterator[Fields]:
    """Assertions with their references looked up, and their sets opened where every member must pass."""
    for written in assertions:
        assertion = _object(written, "assert")
        if "$ref" in assertion:
            name = str(assertion["$ref"]).removeprefix("#/assertionTemplates/")
            assertion = _object(config.get("assertionTemplates"), "assertionTemplates").get(name) or {"type": "$ref"}
            assertion = _object(assertion, name)
        if assertion.get("type") == "assert-set" and not assertion.keys() & {"threshold", "weight"}:
            yield from _flat(listed(assertion.get("assert") or []), {})
        else:
            yield assertion


def _lets_one_fail(threshold: Any, assertions: list[Fields]) -> bool:
    """Whether a test's threshold is low enough to pass it with an assertion failed. A case needs every check."""
    weights = [weight for weight in (_number(assertion.get("weight", 1)) for assertion in assertions) if weight]
    if threshold is None or not weights:
        return False
    # A judge's score is a fraction, which the threshold then cuts.
    is_judged = any(re.search("rubric|graded|factuality", str(assertion.get("type"))) for assertion in assertions)
    return is_judged or _number(threshold) <= 1 - min(weights) / sum(weights) + 1e-9


def _sent(variables: Fields, assertions: list[Fields], config: Fields, columns: ColumnMap) -> list[str]:
    """The variables that make up the input, as opposed to those that only label the test or fill its assertions."""
    if chosen := [name for name in variables if columns.get(name) == "input"]:
        return chosen
    free = [name for name in variables if not columns.get(name)]
    tags = " ".join(
        TEMPLATE_TAG.findall(jsontext.dumps([config.get(key) for key in ("prompts", "providers", "targets")]))
    )
    if used := [name for name in free if re.search(rf"\b{re.escape(name)}\b", tags)]:
        return used
    in_checks = VARIABLE.findall(jsontext.dumps(assertions))
    return [
        name
        for name in free
        if field_of(name) in ("input", "history")
        or not (name in in_checks or name in LABELS or name.startswith("expected") or field_of(name))
    ]


def _combinations(variables: Fields, *, expand: bool) -> Iterator[Fields]:
    """promptfoo runs a test once for each text in a variable that is a list of texts."""
    choices = [
        value if expand and isinstance(value, list) and value and isinstance(value[0], str) else [value]
        for value in variables.values()
    ]
    if math.prod(map(len, choices)) > MOST_COMBINATIONS:
        raise Problem(f"its variables combine in more than {MOST_COMBINATIONS:,} ways. Shorten their lists.")
    for combination in itertools.product(*choices):
        yield dict(zip(variables, combination, strict=True))


def _checks(assertions: list[Fields], variables: Fields, columns: ColumnMap, load: Load) -> Fields:
    row: Fields = {}
    for assertion in assertions:
        kind = str(assertion.get("type"))
        found = {} if columns.get(kind) else _check(assertion, variables, load)
        if assertion.get("weight") == 0:  # promptfoo passes it whatever the reply.
            row[f"assert.{kind}"] = assertion
            continue
        if "must_include_any" in found and "must_include_any" in row:
            found = {"must_match": [f"(?i){_any_of(found['must_include_any'])}"]}
        if "max_seconds" in found and "max_seconds" in row:
            found = {"max_seconds": min(_number(found["max_seconds"]), _number(row.pop("max_seconds")))}
        if not found or any(
            name in row and row[name] != found[name] for name in found.keys() & {"equals", "json_schema"}
        ):
            value = assertion.get("value", assertion)
            with suppress(ValueError):
                value = _rendered(value, variables, lambda reference: reference)
            row[kind] = Unmatched([*listed(row[kind].value), value] if kind in row else value)
            continue
        for name, value in found.items():
            row[name] = [*row.get(name, []), *value] if name != "equals" and isinstance(value, list) else value
        if assertion.get("weight", 1) != 1:
            row[f"assert.{kind}.weight"] = assertion["weight"]
        if assertion.get("threshold") and kind != "latency":
            row[f"{kind}.threshold"] = Unmatched(assertion["threshold"])
    return row


def _check(assertion: Fields, variables: Fields, load: Load) -> Fields:
    """The fields that an assertion stands for. Empty if it has no counterpart."""
    kind = str(assertion.get("type"))
    value = assertion.get("threshold" if kind == "latency" else "value")
    if kind == "is-json" and is_blank(value):
        value = ANY_JSON
    if kind not in ASSERTIONS or assertion.get("transform") or is_blank(value):
        return {}
    try:
        return ASSERTIONS[kind](_rendered(value, variables, load))
    except ValueError:
        return {}


def _rendered(value: Any, variables: Fields, load: Load) -> Any:
    """Fill in `{{name}}` and `file://`. Raises ValueError for a script, or for any other use of templates."""
    if isinstance(value, list):
        return [_rendered(item, variables, load) for item in value]
    if not isinstance(value, str):
        return value
    if re.match(r"package:|file://.*\.(?:py|[cm]?[jt]s|rb)(?::\w+)?$", value):
        raise ValueError
    if TEMPLATE_TAG.search(VARIABLE.sub("", value)) or not set(VARIABLE.findall(value)) <= variables.keys():
        raise ValueError
    if value.startswith(FILE):
        return _loaded(value, load)
    return VARIABLE.sub(lambda found: _as_filled(_loaded(variables[found[1]], load)), value)


def _as_filled(value: Any) -> str:
    return ",".join(map(_as_filled, value)) if isinstance(value, list) else jsontext.as_text(value)

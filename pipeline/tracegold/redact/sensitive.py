"""Find someone's health and personal finances in a record. These name nobody, so the redactor leaves them in.

A fact is a value under a telling key, a statement in prose, or the answer to the assistant's question about one.
The cues are in `sensitive_cues.toml`.
"""

import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tracegold.util import jsontext

Kind = Literal["health", "finances"]
KINDS: dict[str, Kind] = {"health": "health", "money": "finances", "balance": "finances"}  # By the name of the cue.
NEAR = 60  # Characters between an owner, a term and an amount, at most.
SCHEMAS = {"json_schema", "parameters", "input_schema", "properties"}  # They name keys, and hold nobody's values.
LETTER = "a-z"  # After `_plain`. Chinese and Japanese have no spaces, so their cues match anywhere.
SENTENCE_END = re.compile(r"[.!?](?:\s|$)|[\n。！？]")
REST_OF_CLAUSE = re.compile(r"(?:(?![.,;!?](?:\s|$)| (?:and|but|so) )[^\n。、，；！？]){0,80}")
AMOUNT = re.compile(r"(?<![\w#*-])-?\d(?:[\d.,']|\s\d{3})*(?<![.,])k?|(?<=[^\x00-\u2fff])\d[\d.,]*")
NO_AMOUNT = re.compile(r"(?:number|no\.?|id|account:?|pin|ending(?: in)?)(?: is)? $")
LABEL = re.compile(r"[:：]")
KEY_ENDING = re.compile(r"(?: (?:name|names|code|codes|amount|value|list|text|description|status|usd|eur|cents|\d+))+$")
NOTHING = {"", "none", "null", "n/a", "no", "false", "unknown", "[]", "{}"}
LATIN = filter(str.isalpha, map(chr, range(0x180)))
ACCENTS = {ord(letter): unicodedata.normalize("NFD", letter)[0].lower().replace("ł", "l") for letter in LATIN}


class Fact(NamedTuple):
    """A sensitive fact: the part of `text` from `start` to `end`."""

    kind: Kind
    path: tuple[str, ...]
    text: str
    start: int
    end: int

    @property
    def value(self) -> str:
        return self.text[self.start : self.end]


def _plain(text: str) -> str:
    """Lower case without accents, each character in its old place."""
    return text.translate(ACCENTS)


@cache
def _languages() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("sensitive_cues.toml").read_text("utf-8"))


@cache
def _cue(name: str, ending: str = "") -> re.Pattern[str]:
    """One pattern for this cue in every language."""
    spaced: list[str] = []
    unspaced = ["(?!)"]
    for cues in _languages().values():
        for cue in filter(None, re.split(r", |\n", cues.get(name, ""))):
            pattern = re.sub(r"(?<!\\[wdS])\*", f"[{LETTER}]{{0,20}}", cue)
            pattern = pattern.replace("+", "{1,30}").replace("*", "{0,30}")  # An endless run would take quadratic time.
            (unspaced if re.search("[\u3040-\u9fff]", cue) else spaced).append(pattern)
    words = rf"(?<![{LETTER}\d])(?:{'|'.join(spaced)})(?:(?<![{LETTER}])|(?![{LETTER}]))"
    return re.compile(rf"(?:{words}|(?=[\d\u3040-\u9fff])(?:{'|'.join(unspaced)})){ending}")


def facts(value: Any) -> list[Fact]:
    """The sensitive facts in any JSON value."""
    return [*_in_value(value, (), None, 0), *_in_answers(value)]


def _in_value(value: Any, path: tuple[str, ...], announced: str | None, depth: int) -> Iterator[Fact]:
    """Yield the facts in a JSON value. `announced` is the cue that a key above this value has."""
    if depth > 2 * jsontext.MAX_DEPTH:  # The redactor refuses such a record.
        return
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = jsontext.loads(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in SCHEMAS or not _is_schema(item):
                below = (*path, str(key))
                yield from _in_value(item, below, _announced(value, below) or announced, depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _in_value(item, path, announced, depth + 1)
    elif value is not None:
        yield from _in_leaf(str(value), path, announced)


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and ("type" in value or "properties" in value)


def _announced(record: dict[Any, Any], path: tuple[str, ...]) -> str | None:
    """The cue of the last key in `path`, which is one of `record`'s."""
    key = path[-1]
    if key == "value":  # {"name": "credit_score", "value": 640}
        key = str(record.get("key", record.get("name", "")))
    cue = _key_cue(key[-60:])
    if cue == "vague" and len(path) == 1:  # A case's own note.
        return None
    if cue == "balance":
        around = [*path, *record, *(item for item in record.values() if isinstance(item, str))]
        return None if _cue("shop").search(_plain(" ".join(map(str, around)))) else cue
    return cue


@lru_cache(maxsize=4096)
def _key_cue(key: str) -> str | None:
    words = " ".join(re.findall(r"[^\W_]+", _plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key))))
    if _cue("not_keys").search(words):
        return None
    for cue in ("health", "money", "balance", "vague"):
        if any(_cue(f"{cue}_keys", "$").search(form) for form in (words, KEY_ENDING.sub("", words))):
            return cue
    return None


def _in_leaf(text: str, path: tuple[str, ...], announced: str | None) -> Iterator[Fact]:
    if announced and _holds(announced, _plain(text)):
        yield Fact(KINDS.get(announced, "health"), path, text, 0, len(text))
    elif len(text) > 3 and (" " in text or not text.isascii()):
        for kind, start, end in _in_prose(text):
            yield Fact(kind, path, text, start, end)


def _holds(cue: str, plain: str) -> bool:
    """Whether a value that this cue announces tells anything."""
    if cue == "vague":
        return len(plain) < 2 * NEAR and bool(_cue("health").search(plain))
    if cue == "health":
        return plain.strip(" .") not in NOTHING
    return bool(AMOUNT.search(plain))


@lru_cache(maxsize=4096)
def _in_prose(text: str) -> list[tuple[Kind, int, int]]:
    """The facts in a text, from left to right, with those that overlap joined."""
    plain = _plain(text)
    spans = [*_statements(plain), *_owned_terms(plain), *_labelled(plain)]
    joined: list[tuple[Kind, int, int]] = []
    for kind, start, end in sorted(spans, key=lambda span: span[1]):
        if joined and start <= joined[-1][2]:
            joined[-1] = (joined[-1][0], joined[-1][1], max(end, joined[-1][2]))
        else:
            joined.append((kind, start, end))
    return joined


def _clause_end(plain: str, start: int) -> int:
    rest = REST_OF_CLAUSE.match(plain, start)
    return rest.end() if rest else start


def _before(plain: str, end: int) -> str:
    """The near part of the sentence before a place, from the start of a word."""
    start = max(0, end - NEAR)
    near = SENTENCE_END.split(plain[start:end])[-1]
    return near.lstrip("abcdefghijklmnopqrstuvwxyz") if start and len(near) == NEAR else near


def _statements(plain: str) -> Iterator[tuple[Kind, int, int]]:
    """Such as "I was diagnosed with ..." and "I earn 52,000"."""
    for cue in ("health", "money"):
        for found in _cue(f"{cue}_said").finditer(plain):
            yield KINDS[cue], found.start(), _clause_end(plain, found.end())


def _owned_terms(plain: str) -> Iterator[tuple[Kind, int, int]]:
    """Such as "my asthma" and "your balance is 1,758"."""
    if not _cue("owner").search(plain):
        return
    for cue, kind in KINDS.items():
        if cue == "balance" and _cue("shop").search(plain):
            continue
        for term in _cue(cue).finditer(plain):
            if not _cue("owner").search(_before(plain, term.start())):
                continue
            end = term.end() if cue == "health" else _amount_end(plain, term.end())
            if end:
                yield kind, term.start(), end


def _amount_end(plain: str, start: int) -> int | None:
    """Where the next amount in the sentence ends, if one is near."""
    rest = SENTENCE_END.split(plain[start : start + NEAR])[0]
    for amount in AMOUNT.finditer(plain, start, start + len(rest)):
        if not NO_AMOUNT.search(plain[start : amount.start()]):
            return amount.end()
    return None


def _labelled(plain: str) -> Iterator[tuple[Kind, int, int]]:
    """Such as "Credit score: 640"."""
    in_a_shop = bool(_cue("shop").search(plain))
    for colon in LABEL.finditer(plain):
        cue = _key_cue(re.split(r"[,;:|，；：]", _before(plain, colon.start()))[-1])
        if cue not in KINDS or (cue == "balance" and in_a_shop):
            continue
        rest = plain[colon.end() : colon.end() + NEAR]
        start = colon.end() + len(rest) - len(rest.lstrip())
        end = _clause_end(plain, start)
        if _holds(cue, plain[start:end]):
            yield KINDS[cue], start, end


def _in_answers(record: Any) -> Iterator[Fact]:
    """The user's replies to questions such as "What is your annual income?"."""
    if not isinstance(record, dict) or not isinstance(record.get("history"), list):
        return
    turns = [("history", turn.get("role"), turn.get("content")) for turn in record["history"] if isinstance(turn, dict)]
    turns.append(("input", "user", record.get("input")))
    for (_, asker, question), (field, role, reply) in pairwise(turns):
        if asker != "assistant" or role != "user" or not isinstance(reply, str | int | float):
            continue
        asked = " ".join(re.findall(r"[^.!?？。\n]{1,200}[?？]", _plain(str(question)[-400:])))
        for cue in ("health", "money"):
            if _cue(f"{cue}_keys").search(asked) and _holds(cue, _plain(str(reply))) and not _in_prose(str(reply)):
                yield Fact(KINDS[cue], (field,), str(reply), 0, len(str(reply)))


def marked(text: str, found: list[Fact], mark: Callable[[Fact], str]) -> str:
    """A text with `mark` of each fact in that fact's place. The facts are the text's own, from left to right."""
    parts = []
    done = 0
    for fact in found:
        parts += [text[done : fact.start], mark(fact)]
        done = fact.end
    return "".join([*parts, text[done:]])


def masked(text: str) -> str:
    """Prose with <HEALTH> or <FINANCES> in place of each fact."""
    found = [Fact(kind, (), text, start, end) for kind, start, end in _in_prose(text)]
    return marked(text, found, lambda fact: f"<{fact.kind.upper()}>")


class SensitiveValues:
    """The words and numbers of the facts in some records, to keep out of drafted checks."""

    def __init__(self, *records: Any) -> None:
        found = [fact for record in records for fact in facts(record)]
        self._tokens = {token for fact in found for token in _tokens(fact.value)}
        self._about_health = any(fact.kind == "health" for fact in found)

    def quoted_in(self, text: str) -> bool:
        """Whether a text has one of them. Once somebody's health is the subject, every medical term counts."""
        if self._about_health and _cue("health").search(_plain(text)):
            return True
        return not self._tokens.isdisjoint(_tokens(text))


def _tokens(text: str) -> set[str]:
    """Words of four letters or more, pairs of Chinese or Japanese characters, and the whole part of each number."""
    plain = _plain(text)
    numbers = re.findall(r"\d+(?:[,.' ]\d{3}(?!\d))*(?:[.,]\d+)?", plain)
    whole = {re.sub(r"[.,]\d\d?$|\D", "", number) for number in numbers}
    return {*re.findall(r"[a-z]{4,}", plain), *re.findall(r"(?=([\u3040-\u9fff]{2}))", plain), *whole}

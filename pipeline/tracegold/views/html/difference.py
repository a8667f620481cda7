"""Sets two attempts side by side, step by step, and cuts them so that what differs is what remains."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import Literal, NamedTuple

from tracegold.history.rows import AnswerRow, StoredTurn
from tracegold.util import jsontext
from tracegold.util.text import count
from tracegold.views import answer

# A word or number, else one character, as in scripts without spaces. Each takes the spaces after it.
WORD = re.compile(r"(?:\d{1,30}[.,]\d{1,30}|[^\W\u2e80-\U0010ffff]{1,30}|.)\s*", re.DOTALL)
CLAUSE = re.compile(r"[^\n.,;。，]{1,300}.?|.", re.DOTALL)
MOST_WORD_PAIRS = 40_000  # difflib is quadratic at best, so longer texts are matched by clause first.
MOST_CLAUSES = 3000
CONTEXT = 70  # Characters that are kept on each side of a difference.


class TranscriptStep(NamedTuple):
    turn: int
    kind: Literal["user", "call", "result", "missed", "reply", "error"]
    tool: str
    text: str


class TextPiece(NamedTuple):
    kind: Literal["same", "differs", "cut"]
    text: str


class Stretch(NamedTuple):
    """Matching parts of two texts."""

    old: str
    new: str

    @property
    def is_same(self) -> bool:
        return self.old == self.new


class StepPair(NamedTuple):
    """A step that one attempt has or both have."""

    old: TranscriptStep | None
    new: TranscriptStep | None
    step: TranscriptStep  # Either of them.
    stretches: list[Stretch]

    @property
    def is_same(self) -> bool:
        return self.old == self.new


class ComparedRow(NamedTuple):
    step: TranscriptStep | None  # None for a row that stands for steps left out.
    sides: list[list[TextPiece] | None]  # One if they are alike. None where an attempt lacks the step.


def steps(stored: AnswerRow, question: object) -> list[TranscriptStep]:
    """An attempt in the order that it happened, earlier turns included."""
    last = StoredTurn(question, stored.output, stored.tool_calls, stored.seconds)
    found = []
    for number, turn in enumerate([*stored.turns, last], 1):
        if turn.input is not None:
            found.append(TranscriptStep(number, "user", "", jsontext.as_text(turn.input)))
        for call, (text, result) in zip(turn.tool_calls or [], answer.call_texts(turn), strict=True):
            found.append(TranscriptStep(number, "call", call.name, text))
            if result is not None:
                found.append(TranscriptStep(number, "missed" if call.missed else "result", call.name, result))
        if turn is last and stored.error:
            found.append(TranscriptStep(number, "error", "", stored.error))
        else:
            found.append(TranscriptStep(number, "reply", "", answer.text(turn)))
    return found


def pair_up(old: list[TranscriptStep], new: list[TranscriptStep]) -> list[StepPair]:
    """Match the steps that are the same, and then those of one turn, kind and tool."""
    pairs = []
    for was, now in _blocks(old, new, old, new):
        for left, right in _blocks(was, now, [step[:3] for step in was], [step[:3] for step in now]):
            for one, other in zip_longest(left, right):
                if one and other and one.kind != other.kind:
                    pairs += [_pair(one, None), _pair(None, other)]
                else:
                    pairs.append(_pair(one, other))
    return pairs


def _pair(old: TranscriptStep | None, new: TranscriptStep | None) -> StepPair:
    step = new or old
    assert step
    return StepPair(old, new, step, stretches(old.text if old else "", new.text if new else ""))


def _blocks(
    old: list[TranscriptStep], new: list[TranscriptStep], old_keys: Sequence[object], new_keys: Sequence[object]
) -> Iterator[tuple[list[TranscriptStep], list[TranscriptStep]]]:
    for _, start, end, new_start, new_end in SequenceMatcher(None, old_keys, new_keys).get_opcodes():
        yield old[start:end], new[new_start:new_end]


def stretches(old: str, new: str) -> list[Stretch]:
    """Split two texts into stretches that are by turns the same and different."""
    if old == new or not (old and new):
        return [Stretch(old, new)]
    found = _merged(list(_by_word(old, new, by_clause=True)))
    # A lone short word in common between two differences is chance, and would only break up the marks.
    inner = range(1, len(found) - 1)
    is_shared = [part.is_same and (len(part.old.strip()) > 3 or n not in inner) for n, part in enumerate(found)]
    return _merged(found, is_shared)


def _merged(parts: list[Stretch], is_shared: list[bool] | None = None) -> list[Stretch]:
    marked = zip(parts, is_shared or [part.is_same for part in parts], strict=True)
    groups = groupby((pair for pair in marked if any(pair[0])), lambda pair: pair[1])
    return [Stretch(*map("".join, zip(*(part for part, _ in group), strict=True))) for _, group in groups]


def _by_word(old: str, new: str, *, by_clause: bool) -> Iterator[Stretch]:
    was = WORD.findall(old)
    now = WORD.findall(new)
    start = _shared(was, now)
    end = _shared(was[start:][::-1], now[start:][::-1])
    head = "".join(was[:start])
    tail = "".join(was[len(was) - end :])
    was = was[start : len(was) - end]
    now = now[start : len(now) - end]
    yield Stretch(head, head)
    if len(was) * len(now) <= MOST_WORD_PAIRS:
        yield from _matched(was, now, autojunk=False)
    elif by_clause:
        for part in _matched(_clauses(was), _clauses(now), autojunk=True):
            yield from [part] if part.is_same else _by_word(*part, by_clause=False)
    elif len(was) == len(now):
        yield from map(Stretch, was, now)
    else:
        yield Stretch("".join(was), "".join(now))
    yield Stretch(tail, tail)


def _shared(old: list[str], new: list[str]) -> int:
    """How many words two lists start with alike."""
    unlike = (n for n, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(unlike, min(len(old), len(new)))


def _clauses(words: list[str]) -> list[str]:
    found = CLAUSE.findall("".join(words))
    return [*found[:MOST_CLAUSES], "".join(found[MOST_CLAUSES:])]


def _matched(old: list[str], new: list[str], *, autojunk: bool) -> Iterator[Stretch]:
    for _, start, end, new_start, new_end in SequenceMatcher(None, old, new, autojunk).get_opcodes():
        yield Stretch("".join(old[start:end]), "".join(new[new_start:new_end]))


def rows(pairs: list[StepPair], limit: int) -> Iterator[ComparedRow]:
    """The pairs as the page shows them, with about `limit` characters of any one text."""
    kept = _kept(pairs, most=max(limit // 100, 3))
    for is_kept, group in groupby(enumerate(pairs), lambda numbered: numbered[0] in kept):
        found = [pair for _, pair in group]
        if is_kept:
            yield from (_row(pair, limit) for pair in found)
        else:
            how = "alike in both" if all(pair.is_same for pair in found) else "left out, some of which differ"
            yield ComparedRow(None, [[TextPiece("cut", f"{count(len(found), 'step')} {how}")]])


def _kept(pairs: list[StepPair], most: int) -> set[int]:
    """The places of the steps to show: the last, the first `most` that differ, and what asked for them."""
    kept = {*[n for n, pair in enumerate(pairs) if not pair.is_same][:most], len(pairs) - 1}
    if most > 3:
        questions = [n for n, pair in enumerate(pairs) if pair.step.kind == "user"]
        kept |= {n - 1 for n in kept if pairs[n - 1].step.kind in ("user", "call")} | {*questions[-1:]}
        kept |= {n for n in range(len(pairs)) if n + 1 in kept and (n == 0 or n - 1 in kept)}  # No fold of one step.
    return kept


def _row(pair: StepPair, limit: int) -> ComparedRow:
    context = min(CONTEXT, limit // 4)
    if pair.is_same:
        return ComparedRow(pair.step, [list(_cut("same", pair.step.text, 3 * context, context))])
    parts = pair.stretches
    shown = parts[: max(limit // 100, 4)]
    room = min(limit // len(shown), 600)
    sides: list[list[TextPiece] | None] = []
    for side, step in enumerate((pair.old, pair.new)):
        pieces: list[TextPiece] = []
        for n, part in enumerate(shown):
            if part.is_same:
                pieces += _cut("same", part.old, context * (n > 0), context * (n < len(parts) - 1))
            elif part[side]:
                marked = part[side].rstrip(" ") or part[side]
                pieces += [*_cut("differs", marked, room, room // 3), TextPiece("same", part[side][len(marked) :])]
        if rest := sum(not part.is_same for part in parts[len(shown) :]):
            pieces.append(TextPiece("cut", count(rest, "more difference")))
        sides.append(pieces if step else None)
    return ComparedRow(pair.step, sides)


def _cut(kind: Literal["same", "differs"], text: str, head: int, tail: int) -> Iterator[TextPiece]:
    """Keep the two ends of a text, and say how much lies between them."""
    if len(text) <= head + tail + 40:
        yield TextPiece(kind, text)
        return
    start = re.sub(r"(?<=\s)\S{1,15}\Z", "", text[:head])
    end = re.sub(r"\A\S{1,15}\s", "", text[len(text) - tail :])
    yield TextPiece(kind, start)
    yield TextPiece("cut", count(len(text) - len(start) - len(end), "character"))
    yield TextPiece(kind, end)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.history.rows import AnswerRow, StoredCall, StoredTurn
from tracegold.views.html import difference, page

LONG = " ".join(f"Sentence {number} of the terms, which nobody reads." for number in range(2000))
SAME_WORDS = "again and " * 5000


def attempt(output="Done.", calls=(), turns=(), error=None):
    return AnswerRow("run", "case", 1, error, None, None, None, None, {}, [], output, list(calls), [], list(turns))


def rows(good, bad, limit):
    return list(difference.rows(difference.pair_up(difference.steps(good, "Hi"), difference.steps(bad, "Hi")), limit))


def marked(found, side):
    return [text for row in found if row.sides[1:] for kind, text in row.sides[side] or [] if kind == "differs"]


def looked_up(result):
    return [StoredCall("look_up", {}, result)]


def reading(*pages):
    return [StoredCall("read", {"page": number}, text) for number, text in enumerate(pages)]


@pytest.mark.parametrize("limit", page.TEXT_LIMITS)
@pytest.mark.parametrize(
    "make",
    [
        lambda word: attempt(f"{LONG} It is {word}"),
        lambda word: attempt(f"{SAME_WORDS}{word} {SAME_WORDS}"),
        lambda word: attempt("我们已经处理了您的订单" * 300 + word + "请耐心等待" * 300),
        lambda word: attempt(calls=[StoredCall("refund", {"note": LONG, "amount": word})]),
        lambda word: attempt(calls=looked_up({"terms": LONG, "status": word})),
        lambda word: attempt(calls=reading(*["text"] * 150, word, *["text"] * 150)),
        lambda word: attempt(turns=[StoredTurn("First", "Hello", looked_up(word), 1), StoredTurn("Next", LONG, [], 1)]),
    ],
    ids=["end", "repeats", "no spaces", "argument", "result", "many calls", "earlier turn"],
)
def test_the_difference_is_what_remains(make, limit):
    found = rows(make("18.00"), make("timeout"), limit)
    assert (marked(found, 0), marked(found, 1)) == (["18.00"], ["timeout"])
    assert sum(len(text) for row in found for side in row.sides for _, text in side) < 1200


@pytest.mark.parametrize("between", [LONG, SAME_WORDS], ids=["prose", "repeats"])
def test_two_differences_far_apart_are_both_found(between):
    found = rows(attempt(f"Monday {between} 18"), attempt(f"Friday {between} 81"), 1600)
    assert (marked(found, 0), marked(found, 1)) == (["Monday", "18"], ["Friday", "81"])


def test_a_call_that_is_gone_and_an_error_stand_against_nothing():
    good = attempt(calls=[StoredCall("look_up", {}), StoredCall("refund", {})])
    found = rows(good, attempt(None, calls=[StoredCall("look_up", {})], error="timed out"), 1600)
    lone = [(row.step.kind, row.sides.index(None)) for row in found if None in row.sides]
    assert sorted(lone) == [("call", 1), ("error", 0), ("reply", 1)]


@given(*[st.text("ab 1.,\n好", max_size=40)] * 2, st.sampled_from([1, 60]))
def test_the_stretches_join_up_to_both_texts(old, new, times):
    found = difference.stretches(old * times, new * times)
    assert ["".join(side) for side in zip(*found, strict=True)] == [old * times, new * times]

"""How results are put into words, the same in the terminal, in Markdown and on the page."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tracegold.history import case_history, evidence
from tracegold.history.compare import CASE_CHANGES, Change, Diff
from tracegold.history.db import Database
from tracegold.history.stats import Paired
from tracegold.history.timeline import Row
from tracegold.util import jsontext
from tracegold.util.text import count, one_line

Quote = Callable[[str], str]  # Makes somebody else's text safe to stand in a sentence.


def label(name: str) -> str:
    return name.replace("_", " ")


def sha(text: str | None) -> str:
    return one_line(text or "unknown")[:7]


def interval(bounds: Sequence[float]) -> str:
    return f"{100 * bounds[0]:.1f}–{bounds[1]:.1%}"


def explain(result: Mapping[str, Any]) -> str:
    """Who decided, and why."""
    who, text = result["graded_by"], result["reason"] or ""
    if who and result["status"] != "error":
        who = who if who in ("deterministic", "human") else f"judge({who})"
        text = f"{who}: {text}" if text else who
    if result["attempts"] > 1:
        text += f"  [{result['passes']} of {result['attempts']} attempts pass]"
    return text + (f"  [known failing: {one_line(result['known_failing'])}]" if result["known_failing"] else "")


def answer_text(answer: Row) -> str:
    return "" if answer["output"] is None else jsontext.as_text(answer["output"])


def totals(diff: Diff) -> str:
    """Such as `2 broken, 1 fixed`."""
    return ", ".join(f"{len(changes):,} {label(name)}" for name, changes in diff.filled.items()) or "no case changed"


def causes(diff: Diff, quote: Quote = one_line) -> list[str]:
    """What moved between the runs, a line each."""
    lines = []
    for name, move in diff.moves.items():
        before, after = (sha(side) if name == "commit" else side or "not reported" for side in move)
        lines.append(f"{quote(name) if '.' in name else name}: {quote(before)} -> {quote(after)}")
    if edits := [f"{len(diff.groups[name]):,} {name}" for name in CASE_CHANGES if diff.groups[name]]:
        lines.append(f"cases: {', '.join(edits)}")
    dirty = any(run["dirty"] and run["sha_source"] == "head" for run in (diff.before, diff.after))
    if not diff.moves and (diff.groups["broken"] or diff.groups["fixed"]):
        nothing = "nothing else" if lines else "nothing"
        first = "at the checkout's uncommitted changes, then " if dirty else ""
        outside = "outside the repository: the provider's model, a tool's backend, its data, or chance"
        return [*lines, f"{nothing} that we record, so look {first}{outside}"]
    lines = lines or ["nothing that we record"]
    return [*lines, "the checkout held uncommitted changes"] if dirty else lines


def noise(test: Paired) -> str:
    """The paired test in plain words."""
    if not test.cases:
        return "No case can be compared between these runs."
    if not test.worse + test.better:
        return f"No difference in the {count(test.cases, 'comparable case')}."
    moved = f"Of {count(test.cases, 'comparable case')}, {test.worse:,} got worse and {test.better:,} got better"
    p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    if test.significant:
        way = "drop" if test.worse > test.better else "gain"
        return f"{moved}: a significant {way}, unlikely to be chance (exact paired test, {p})."
    return f"{moved}: not significant, as chance alone could move the rate this far (exact paired test, {p})."


def story(db: Database, group: str, change: Change, quote: Quote = one_line) -> str:
    """What happened to a case, without a word of its answer."""
    _, before, after = change
    if group == "still_failing":
        if not (broke := case_history.standing_break(db, after)):
            return "has never passed"
        cause = "its edit in" if case_history.is_edited(*broke) else "commit"
        return f"failing since {cause} {quote(sha(broke.first_fail['git_sha']))}"
    if group == "removed":
        return f"was: {before['status']}"
    return " -> ".join(_standing(row) for row in (before, after) if row)


def _standing(result: Row) -> str:
    """A person's verdict holds for one run, so it can be the whole of a difference between two."""
    text: str = result["status"]
    if result["graded_by"] == "human":
        text += " by a human verdict"
    if result["attempts"] > 1:
        text += f" ({result['passes']} of {result['attempts']} attempts pass)"
    return text


def edit(db: Database, change: Change) -> str:
    """Which fields of a case were edited."""
    old, new = evidence.body(db, change.before["case_hash"]), evidence.body(db, change.after["case_hash"])
    return f"edited: {', '.join(evidence.edited_fields(old, new)) or 'its hash'}"

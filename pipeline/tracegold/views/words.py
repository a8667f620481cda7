"""How results are put into words, the same in the terminal, in Markdown and on the page."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tracegold.gate import Fraction, against_record
from tracegold.history.rows import ResultRow
from tracegold.history.stats import Paired
from tracegold.util.text import at_least, count, one_line

if TYPE_CHECKING:
    from tracegold.history.agent_bills import AgentBill
    from tracegold.history.compare import Diff
    from tracegold.history.diff_report import ChangedCase
    from tracegold.history.results import Result

Quote = Callable[[str], str]  # Makes somebody else's text safe to stand in a sentence.


class Cause(NamedTuple):
    """A line under "what changed"."""

    text: str
    is_commit: bool = False  # The commits between the runs are listed under it.


def label(name: str) -> str:
    return name.replace("_", " ")


def sha(text: str | None) -> str:
    return one_line(text or "unknown")[:7]


def percent(rate: float) -> str:
    """A rate to one decimal. Only a perfect one reads 100.0%."""
    return f"{rate if rate == 1 else min(rate, 0.999):.1%}"


def interval(bounds: Sequence[float]) -> str:
    return f"{100 * bounds[0]:.1f}–{bounds[1]:.1%}"


def explain(result: "ResultRow | Result") -> str:
    """Who decided, and why."""
    who = result.graded_by
    text = result.reason or ""
    if who and result.status != "error":
        who = who if who in ("deterministic", "human") else f"judge({who})"
        text = f"{who}: {text}" if text else who
    text += fractions(result)
    return text + (f"  [known failing: {one_line(result.known_failing)}]" if result.known_failing else "")


def fractions(result: "ResultRow | Result") -> str:
    """Such as `  [0 of 4; usually 41 of 42]`, to end a line with. Empty if there is nothing to say."""
    shown = result.record if result.outcome in ("fail", "flaky") else Fraction()
    if result.attempts == 1 and not shown.attempts:
        return ""
    text = f"  [{against_record(Fraction(result.passes, result.attempts), shown)}]"
    return f"{text}  [unconfirmed]" if result.unconfirmed else text


def agent_cost(bill: "AgentBill") -> str:
    """Such as `$7.80 for 65 attempts`."""
    return f"{at_least(bill.cost, bill.cost_is_partial)} for {count(bill.attempts, 'attempt')}"


def totals(diff: "Diff") -> str:
    """Such as `2 broken, 1 fixed`."""
    parts = [f"{len(changes):,} {label(name)}" for name, changes in diff.filled.items()]
    return ", ".join(["the set is worse", *parts] if diff.after.set_worse else parts) or "no case changed"


def causes(diff: "Diff", quote: Quote = one_line) -> list[Cause]:
    """What moved between the runs, a line each."""
    lines = []
    for name, move in diff.moves.items():
        before, after = (sha(side) if name == "commit" else side or "not reported" for side in move)
        lines.append(
            Cause(f"{quote(name) if '.' in name else name}: {quote(before)} -> {quote(after)}", name == "commit")
        )
    if diff.case_changes:
        edits = [f"{number:,} {name}" for name, number in diff.case_changes.items()]
        lines.append(Cause(f"cases: {', '.join(edits)}"))
    dirty = any(run.dirty and run.sha_source == "head" for run in (diff.before, diff.after))
    has_dropped = diff.groups["broken"] or diff.after.set_worse
    if not diff.moves and (has_dropped or diff.groups["fixed"]):
        nothing = "nothing else" if lines else "nothing"
        first = "at the checkout's uncommitted changes, then " if dirty else ""
        outside = "outside the repository: the provider's model, a tool's backend, its data, or chance"
        commit = "no new commit, and " if has_dropped and diff.after.git_sha not in (None, "unknown") else ""
        return [*lines, Cause(f"{commit}{nothing} that we record, so look {first}{outside}")]
    lines = lines or [Cause("nothing that we record")]
    return [*lines, Cause("the checkout held uncommitted changes")] if dirty else lines


def difference(diff: "Diff") -> str:
    """Say how far the rate moved. "Not significant" is left out if the gate has found a break."""
    is_red = diff.groups["broken"] or diff.after.set_worse
    return f"{_moved(diff.test)}." if is_red and not diff.test.significant else noise(diff.test)


def _moved(test: Paired) -> str:
    return f"Of {count(test.cases, 'comparable case')}, {test.worse:,} got worse and {test.better:,} got better"


def noise(test: Paired) -> str:
    """The paired test in plain words."""
    if not test.cases:
        return "No case can be compared between these runs."
    if not test.worse + test.better:
        return f"No difference in the {count(test.cases, 'comparable case')}."
    moved = _moved(test)
    p = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.3f}"
    if test.significant:
        way = "drop" if test.worse > test.better else "gain"
        return f"{moved}: a significant {way}, unlikely to be chance (exact paired test, {p})."
    return f"{moved}: not significant, as chance alone could move the rate this far (exact paired test, {p})."


def story(case: "ChangedCase", quote: Quote = one_line) -> str:
    """What happened to a case, without a word of its answer."""
    if case.group == "still_failing" and not case.is_side_by_side:
        if not case.broke:
            return "has never passed"
        if case.broke.has_no_new_commit and not case.broke.edited:
            return f"failing since run {quote(case.broke.first_fail.run_id)}, with no new commit"
        cause = "its edit in" if case.broke.edited else "commit"
        return f"failing since {cause} {quote(sha(case.broke.first_fail.git_sha))}"
    if case.before and not case.after:
        return f"was: {case.before.outcome}"
    change = " -> ".join(_outcome(result) for result in (case.before, case.after) if result)
    if case.group == "broken" and case.before and case.before.outcome == "fail" and not case.is_side_by_side:
        return f"{change}, which known_failing no longer excuses"
    return change


def _outcome(result: ResultRow) -> str:
    """What the gate called a result. A person's verdict is named, since it may be the whole difference."""
    text: str = result.outcome
    if result.graded_by == "human":
        text += " by a human verdict"
    if result.attempts > 1:
        text += f" ({result.passes} of {result.attempts} attempts pass)"
    return text


def edit(case: "ChangedCase") -> str:
    """Which fields of a case were edited."""
    return f"edited: {', '.join(case.edited_fields) or 'its hash'}"

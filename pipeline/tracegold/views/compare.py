"""A comparison of two versions: in the terminal, as a pull request comment, and as JSON."""

from collections.abc import Iterator
from typing import Any

from tracegold.errors import INCOMPLETE, OK
from tracegold.history.rows import RunRow
from tracegold.revisions.compare import SideSummary, VersionComparison
from tracegold.util.text import at_least, count, dollars, one_line
from tracegold.views import diff, markdown, words
from tracegold.views.terminal import say, table, warn


def conclusion(compared: VersionComparison) -> str:
    """Such as `no worse: same quality, $0.61 to $0.12 a run`. It quotes nothing."""
    groups = compared.report.diff.groups
    parts = [f"{count(len(compared.broken), 'case')} broke"] if compared.broken else []
    if compared.report.diff.after.set_worse:
        parts.append("B misses more often across the set")
    if groups["errored"]:
        parts.append(f"{count(len(groups['errored']), 'case')} with errors")
    if groups["fixed"]:
        parts.append(f"{count(len(groups['fixed']), 'case')} fixed")
    if excused := len(groups["broken"]) - len(compared.broken):
        parts.append(count(excused, "new known failure"))
    paired = compared.report.diff.test
    parts = parts or ["B misses less often" if paired.significant and paired.better > paired.worse else "same quality"]
    if compared.a.run_cost is not None and compared.b.run_cost is not None:
        parts.append(f"{_run_cost(compared.a)} to {_run_cost(compared.b)} a run")
    if compared.left_out:
        parts.append(f"{count(compared.left_out, 'rubric case')} left out")
    verdict = {OK: "no worse", INCOMPLETE: "no decision"}.get(compared.code, "worse")
    return f"{verdict}: {', '.join(parts)}"


def _run_cost(side: SideSummary) -> str:
    amount = side.run_cost
    if amount is not None and amount >= 0.1 and not side.run_cost_is_partial:
        return f"${amount:,.2f}"
    return at_least(amount, side.run_cost_is_partial)


def _rows(compared: VersionComparison, quote: words.Quote) -> list[tuple[str, str, str]]:
    """The two sides' figures. A row that neither side has is left out."""
    report = compared.report
    a = _column(report.diff.before, compared.a, quote)
    b = _column(report.diff.after, compared.b, quote)
    if compared.variables:
        b["version"] += f" with {quote(', '.join(compared.variables))}"
    return [(name, a[name] or "-", b[name] or "-") for name in a if a[name] or b[name]]


def _column(run: RunRow, side: SideSummary, quote: words.Quote) -> dict[str, str]:
    return {
        "version": quote(words.sha(run.git_sha)) + (" + uncommitted" if run.dirty else ""),
        "pass": f"{side.passes:,}/{side.attempts:,} ({words.percent(side.passes / side.attempts)})",
        "latency, median": "" if side.median_seconds is None else f"{side.median_seconds:.2f} s",
        "latency, p95": "" if side.slow_seconds is None else f"{side.slow_seconds:.2f} s",
        "agent's cost a run": "" if side.run_cost is None else _run_cost(side),
        "from the history": count(side.reused, "answer") if side.reused else "",
    }


def _moves(compared: VersionComparison, quote: words.Quote) -> list[tuple[str, str, str]]:
    """Rows for the model and the versions that differ."""
    moves = compared.report.diff.moves
    return [
        (quote(name) if "." in name else name, quote(before or "not reported"), quote(after or "not reported"))
        for name, (before, after) in moves.items()
        if name != "commit"
    ]


def _pairs(compared: VersionComparison) -> str:
    paired = compared.report.diff.test
    if not paired.worse + paired.better:
        return f"No {'other ' if compared.report.groups else ''}difference between the sides."
    other = "other " if compared.report.groups.keys() & {"broken", "fixed", "errored"} else ""
    return (
        f"In {count(paired.cases, other + 'pair', other + 'pairs')} of attempts, only A passed {paired.worse:,} "
        f"and only B {paired.better:,}."
    )


def _spent(compared: VersionComparison) -> str:
    judges = f", judges {dollars(compared.judge_cost)}" if compared.judge_cost != 0 else ""
    return f"{count(compared.asked, 'attempt')}{judges}"


def show(compared: VersionComparison) -> None:
    table([("", "A", "B"), *_rows(compared, one_line), *_moves(compared, one_line)])
    diff.show_groups(compared.report)
    say(f"\n{_pairs(compared)}")
    colour = {OK: "green", INCOMPLETE: "yellow"}.get(compared.code, "red")
    say(f"{conclusion(compared)}. {_spent(compared)}", colour, bold=True)


def advise(compared: VersionComparison) -> None:
    if not compared.a.passes and compared.a.attempts > 1:
        warn("A passed nothing, so nothing could break. If its agent needs untracked files, name them in agent.shared.")


def as_markdown(compared: VersionComparison) -> Iterator[str]:
    yield f"### tracegold: {conclusion(compared)}".replace("$", r"\$")  # Two of them would start a formula.
    yield "\n| | A | B |\n|---|--:|--:|"
    for row in (*_rows(compared, markdown.code), *_moves(compared, markdown.code)):
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
    yield from markdown.groups(compared.report, "compare")
    yield f"\n{_pairs(compared)} {_spent(compared)}."


def as_json(compared: VersionComparison) -> dict[str, Any]:
    said = diff.as_json(compared.report)
    said["paired"]["in_words"] = _pairs(compared)
    said["before"] |= {"first_attempts": compared.a._asdict()}
    said["after"] |= {"first_attempts": compared.b._asdict()}
    return said | {"conclusion": conclusion(compared), "with": compared.variables, "attempts": compared.asked}

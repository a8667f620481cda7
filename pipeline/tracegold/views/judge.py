"""What the checks of the judge print."""

from typing import TYPE_CHECKING

from tracegold.util.text import count, dollars, one_line, some
from tracegold.views import reasons
from tracegold.views.terminal import note, say, table, warn

if TYPE_CHECKING:
    from tracegold.judge_checks.agreement import Rate
    from tracegold.judge_checks.reports import Audit, Calibration, CheckReport, StrictComparison

COLOURS = {"pass": "green", "clear": "green", "fail": "red", "found": "red"}
MOST_CASES_NAMED = 5


def _conclusion(report: "CheckReport") -> None:
    say(f"\npaid now: {dollars(report.paid)}")
    say(report.summary, COLOURS.get(report.status, "yellow"), bold=True)


def _rate(rate: "Rate | None") -> str:
    return f"{rate.rate:.1%} ({100 * rate.low:.0f}-{rate.high:.0%})" if rate else "no labels"


def show_rubric(criterion: str, cases: list[str]) -> None:
    say(f'  "{one_line(criterion)}" ({some(cases, MOST_CASES_NAMED)})')


def calibration(report: "Calibration") -> None:
    """Print a calibration. The disagreements come first, since a long list would push the figures off the screen."""
    for row in report.disagreements:
        verdicts = ", ".join(f"{name} {verdict}" for name, verdict in row.verdicts.items())
        say(f"{row.label}: human {row.human}; {verdicts}", None if row.ladder_agrees else "red")
        say(f"  rubric: {one_line(row.criterion)}\n  judge:  {one_line(reasons.shown(row.reason))}")
    if report.disagreements:
        say()
    labels = report.labels
    passes = report.human_passes
    worth = f", weighted, as informative as {report.effective_labels:.0f} equal ones" if report.weighted else ""
    say(f"{count(labels, 'label')}: {passes} pass, {labels - passes} fail{worth}")
    say("; ".join(f"{judge.name} is {judge.model}" for judge in report.judges[:-1]) + ". Intervals are 95%.")
    rows: list[list[object]] = [["judge", "agreed", "agreement", "true pass", "true fail", "kappa", "errors", "cost"]]
    for judge in report.judges:
        rates = [_rate(rate) for rate in (judge.agreement, judge.true_pass, judge.true_fail)]
        kappa = "-" if judge.kappa is None else f"{judge.kappa:z.2f}"
        rows.append([judge.name, f"{judge.agreed}/{labels}", *rates, kappa, judge.errors, dollars(judge.cost)])
    table(rows)
    _conclusion(report)
    for line in report.warnings:
        warn(f"{line}.")


def audit(report: "Audit") -> None:
    for probe in report.probes:
        say(f"{probe.name:17}", bold=True, end="")
        say(f"{probe.status:12}", COLOURS.get(probe.status, "yellow"), end="")
        say(probe.summary)
        for hit in probe.hits:
            say(f"  {hit.case_id}: {one_line(reasons.shown(hit.reason))}")
    if report.rewrite:
        say("\nRubrics to rewrite:", bold=True)
    for row in report.rewrite:
        show_rubric(row.criterion, row.cases)
        say(f"    it {'; '.join(row.why)}")
    _conclusion(report)
    if report.stopped:
        note(f"tracegold: {report.stopped} Run `tracegold judge audit` again to go on.", "red")


def strict(report: "StrictComparison") -> None:
    say(f"run {report.run_id} against {report.model} alone; results are unchanged", bold=True)
    if report.disagreements:
        cells = [
            [
                row.case_id,
                row.attempt,
                row.ladder,
                row.strict,
                one_line(row.criterion, 50),
                reasons.shown(row.reason, report.run_id, row.case_id),
            ]
            for row in report.disagreements
        ]
        table([["case", "attempt", "ladder", "strict", "criterion", "the strict judge's reason"], *cells])
    _conclusion(report)

"""Whether the agent is worse, in one plain sentence. It quotes nothing, so it may go anywhere."""

from collections.abc import Iterator

from tracegold.errors import OK
from tracegold.run.summary import RunSummary
from tracegold.util.text import count


def conclusion(summary: RunSummary) -> str:
    """Such as `worse: 1 case broke`, `no worse: 2 cases slipped` or `no decision: 1 case has an error`."""
    if summary.awaits_grading:
        return "no decision: the answers are not graded yet"
    worse = list(_worse(summary))
    others = list(_otherwise_red(summary))
    if worse or others:
        return f"{'worse' if worse else 'may be worse'}: {'; '.join(worse + others)}"
    if summary.code != OK:
        errors = sum(result.is_incomplete for result in summary.results)
        return f"no decision: {'the run stopped early' if summary.stop else count(errors, 'case') + ' had errors'}"
    return f"no worse: {', '.join(_tolerated(summary)) or 'every case passed'}"


def _worse(summary: RunSummary) -> Iterator[str]:
    """What shows that the agent is worse."""
    confirmed = [result for result in summary.failing if not result.unconfirmed]
    broke = sum(result.record.passes > 0 and not result.critical for result in confirmed)
    critical = sum(result.record.passes > 0 and result.critical for result in confirmed)
    if broke:
        yield f"{count(broke, 'case')} broke"
    if critical:
        yield count(critical, "critical failure")
    if summary.row.set_worse:
        yield "the set as a whole is below its record"


def _otherwise_red(summary: RunSummary) -> Iterator[str]:
    """What trips the gate without showing that."""
    unconfirmed = sum(result.unconfirmed for result in summary.failing)
    never_passed = sum(not result.record.passes for result in summary.failing)
    if unconfirmed:
        yield f"{count(unconfirmed, 'case')} failed, unconfirmed"
    if never_passed:
        yield f"{count(never_passed, 'case')} failed, with no record of passing"
    if summary.below_min_pass_rate:
        yield f"the pass rate is below --min-pass-rate {summary.options.min_pass_rate:.1%}"
    if summary.shrunk_from:
        yield f"the set shrank from {summary.shrunk_from:,} cases to {len(summary.results):,}"


def _tolerated(summary: RunSummary) -> Iterator[str]:
    slipped = sum(result.outcome == "flaky" for result in summary.results)
    excused = sum(result.outcome == "fail" for result in summary.results)
    if slipped:
        yield f"{count(slipped, 'case')} slipped, within {'its record' if slipped == 1 else 'their records'}"
    if excused:
        yield count(excused, "known failure")
    if summary.unjudged:
        yield f"{count(len(summary.unjudged), 'rubric')} not judged"

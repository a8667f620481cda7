"""What `baseline` prints."""

from pathlib import Path
from typing import Any

from tracegold.run.baseline import Baseline, CaseBaseline
from tracegold.util import files
from tracegold.util.text import count, one_line
from tracegold.views.terminal import note, say

COLOURS = {"worse": "red", "no_pass": "red", "failing": "red", "error": "yellow", "lowered": "magenta"}


def show(baseline: Baseline, root: Path) -> None:
    for case in baseline.cases:
        if story := _story(case):
            say(one_line(case.case_id), COLOURS.get(case.status), bold=True, end="  ")
            say(story)
    records = count(len(baseline.entries), "record")
    say(f"wrote {files.shown(root / files.BASELINE)}: {records}, {count(baseline.attempts, 'new attempt')}. Commit it.")
    if baseline.stop:
        note(f"tracegold: {baseline.stop} Run `tracegold baseline` again for the rest.", "yellow")


def _story(case: CaseBaseline) -> str:
    """What became of a case. Empty if there is nothing to know."""
    why = f" ({one_line(case.reason)})" if case.reason else ""
    kept = f"Its record stays {case.before}." if case.before.attempts else "It has no record."
    accept = f"Fix it, or accept it with `tracegold baseline --case {one_line(case.case_id)}`."
    stories = {
        "added": f"passed {case.seen}{why}" if case.seen.misses else "",
        "lowered": f"accepted at {case.seen}, down from {case.before}",
        "known_failing": f"is known to fail, and was not asked. {kept}",
        "failing": f"is FAIL. {kept} {accept}",
        "worse": f"passed only {case.seen}{why}. {kept} {accept}",
        "no_pass": f"passed {case.seen}{why}. {kept} Fix it, or mark it `known_failing`.",
        "error": f"could not be measured{why}. {kept}",
    }
    return stories.get(case.status, "")


def as_json(baseline: Baseline) -> dict[str, Any]:
    records = {case_id: entry.total._asdict() for case_id, entry in baseline.entries.items()}
    cases = [
        {"case_id": case.case_id, "status": case.status, "record": records.get(case.case_id)}
        | {"seen": case.seen._asdict(), "reason": case.reason}
        for case in baseline.cases
    ]
    return {"attempts": baseline.attempts, "problem": str(baseline.stop) if baseline.stop else None, "cases": cases}

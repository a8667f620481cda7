"""Work out what is news for the webhook: a change in what the gate says, or in what keeps a night from finishing."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ConfigDict

from tracegold import gate
from tracegold.errors import INCOMPLETE
from tracegold.history.results import Result
from tracegold.ops.notify import escape_for_chat
from tracegold.records import Record
from tracegold.run.conclusion import conclusion
from tracegold.run.summary import RunSummary
from tracegold.util import files
from tracegold.util.text import count, some

MOST_IDS = 10
REMINDER_NIGHTS = 7  # A problem that lasts is told again after this many.
MOST_CHARACTERS = 1900  # In one message. Discord refuses more than 2,000.


class Alert(Record):
    """One piece of news. It holds only ids, counts and our own words."""

    headline: str
    detail: str
    run_id: str | None = None  # The run whose outcome it gives.


class News(Record):
    """How things stood when news was last made, and the news that the webhook has yet to get."""

    model_config = ConfigDict(extra="ignore")

    failing: set[str] = set()
    set_worse: bool = False
    problems: set[str] = set()  # The last night's, by kind.
    quiet_nights: int = 0  # How many nights they have lasted since they were last told.
    decided_at: str = ""  # When the newest closed run began.
    commit: str | None = None  # That run's.
    cases: dict[str, str] | None = None  # The last night's set: each case's hash, by id.
    unsent_alerts: list[Alert] = []

    @classmethod
    def load(cls, root: Path) -> "News":
        with suppress(OSError, ValueError):
            return cls.model_validate_json((files.private_dir(root) / "notified.json").read_bytes())
        return cls()

    def save(self, root: Path) -> None:
        files.write_atomically(files.private_dir(root) / "notified.json", self.model_dump_json().encode())

    def add_run(self, run: RunSummary) -> None:
        """Add what the gate says of a run of the whole set, if that differs from what it said before."""
        broke = [result for result in run.failing if result.case_id not in self.failing]
        if run.row.ran_at < self.decided_at:  # Its batch came in after a later run was decided, which stands.
            if broke:
                self._add([count(len(broke), "earlier failure")], [_run_line(run, None), *_fail_lines(broke)], run)
            return
        recovered = [r for r in run.results if r.case_id in self.failing and r.outcome in ("pass", "flaky")]
        # An error says nothing about a case, so it neither starts a failure nor ends one. The same goes for the set.
        errors = {result.case_id for result in run.results if result.outcome == "error"}
        still_failing = self.failing & (errors | {result.case_id for result in run.failing})
        shows_the_set = run.closed and not run.stop and len(errors) < len(run.results) / 2
        set_worse = bool(run.row.set_worse) or (self.set_worse and not shows_the_set)

        headlines = []
        lines = [_run_line(run, self.commit), *_fail_lines(broke)]
        if broke:
            headlines.append(count(len(broke), "new failure"))
        if recovered:
            headlines.append(f"{len(recovered):,} recovered")
            lines.append(f"Passing again: {some([_with_fraction(result) for result in recovered], MOST_IDS)}")
        if set_worse != self.set_worse:
            headlines.append("the set as a whole is worse" if set_worse else "the set as a whole recovered")
        if still_failing:
            lines.append(f"Still failing: {list_ids(still_failing)}")
        self._add(headlines, lines, run)

        self.failing = still_failing | {result.case_id for result in broke}
        self.set_worse = set_worse
        if run.closed:
            self.decided_at = run.row.ran_at
            self.commit = _commit(run)

    def add_problems(self, problems: Mapping[str, str], run: RunSummary | None) -> None:
        """Add news of a night's problems, which are given by kind, or of their end.

        Problems are news if one is new, if there was no run, or if a reminder is due.
        """
        self.quiet_nights = self.quiet_nights + 1 if problems else 0
        is_told = run and any(alert.run_id == run.row.run_id for alert in self.unsent_alerts)
        lines = [_run_line(run, None)] if run and not is_told else []
        if lines and self.failing:
            lines.append(f"Still failing: {list_ids(self.failing)}")
        if problems.keys() - self.problems or (problems and not run) or self.quiet_nights >= REMINDER_NIGHTS:
            self.quiet_nights = 0
            lines.append(f"Incomplete: {'; '.join(dict.fromkeys(problems.values()))}. The journal says why.")
            is_decided = run and run.code != INCOMPLETE
            self._add(["incomplete night" if is_decided else "incomplete night, no decision"], lines)
        elif self.problems and not problems:
            self._add(["recovered from an incomplete night"], lines)
        self.problems = set(problems)

    def _add(self, headlines: Sequence[str], lines: Sequence[str], run: RunSummary | None = None) -> None:
        if headlines:
            run_id = run.row.run_id if run else None
            self.unsent_alerts.append(Alert(headline=", ".join(headlines), detail="\n".join(lines), run_id=run_id))

    def next_message(self, project: str) -> tuple[str, int]:
        """A message with as much of the unsent news as fits, oldest first, and how many pieces that is."""
        taken = 1
        waiting = self.unsent_alerts
        while taken < len(waiting) and len(_message(project, waiting[: taken + 1])) <= MOST_CHARACTERS:
            taken += 1
        text = _message(project, waiting[:taken])
        if len(text) > MOST_CHARACTERS:
            text = text[:MOST_CHARACTERS].rpartition("\n")[0] + "\nThe journal has the rest."
        return text, taken


def _message(project: str, alerts: Sequence[Alert]) -> str:
    head = f"tracegold, {escape_for_chat(project)}: {', '.join(alert.headline for alert in alerts)}"
    return "\n".join([head, *(alert.detail for alert in alerts if alert.detail)])


def _commit(run: RunSummary) -> str | None:
    """The run's commit, if it is one. The agent reports it, and could put anything there."""
    sha = run.row.git_sha or ""
    return sha[:7] if re.fullmatch(r"[0-9a-f]{7,64}", sha) else None


def _run_line(run: RunSummary, earlier_commit: str | None) -> str:
    commit = _commit(run)
    place = f" at {commit}" if commit else ""
    if commit and earlier_commit:
        place += " (no new commit)" if commit == earlier_commit else f" (before: {earlier_commit})"
    passed = sum(result.passed for result in run.recorded)
    tally = f"{passed}/{len(run.recorded)} pass" + ("" if run.closed else " so far")
    return f"Run {run.row.run_id}{place}: {tally}\n{conclusion(run)}"


def _fail_lines(failing: Sequence[Result]) -> Iterator[str]:
    for result in sorted(failing, key=lambda result: result.case_id)[:MOST_IDS]:
        marks = " [critical]" if result.critical else " [unconfirmed]" if result.unconfirmed else ""
        yield f"FAIL {_with_fraction(result)}{marks}"
    if len(failing) > MOST_IDS:
        yield f"and {len(failing) - MOST_IDS:,} more"


def _with_fraction(result: Result) -> str:
    fractions = gate.against_record(gate.Fraction(result.passes, result.attempts), result.record)
    return f"{escape_for_chat(result.case_id)} [{fractions}]"


def list_ids(ids: Iterable[str]) -> str:
    return some([escape_for_chat(name) for name in sorted(ids)], MOST_IDS)

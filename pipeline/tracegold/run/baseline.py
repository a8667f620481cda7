"""Write the cases' records to `evals/baseline.json`, asking the agent for the attempts that they lack."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from math import comb
from typing import Literal, NamedTuple

from tracegold import agents
from tracegold.cases.model import Case
from tracegold.errors import FAILED, INCOMPLETE, OK, Unavailable
from tracegold.gate import Fraction, TrackRecord
from tracegold.grading import judges
from tracegold.history import baseline_file, main_line, track_records
from tracegold.history.baseline_file import Entry
from tracegold.history.db import Database
from tracegold.history.results import Result
from tracegold.history.runs import Options, Run
from tracegold.history.stats import ALPHA
from tracegold.project import Project
from tracegold.run import select
from tracegold.util import clock, events, files
from tracegold.util.text import count, some

# What became of a case. In all but the first three, its record was left as it was.
Status = Literal["kept", "added", "lowered", "known_failing", "failing", "worse", "no_pass", "error"]


class CaseBaseline(NamedTuple):
    case_id: str
    status: Status
    before: Fraction  # Its record, when the command began.
    seen: Fraction = Fraction()  # The attempts that `status` is about.
    reason: str = ""  # Of a miss among them.


class Baseline(NamedTuple):
    cases: list[CaseBaseline]
    entries: dict[str, Entry]  # As written.
    attempts: int  # Asked of the agent.
    stop: Unavailable | None

    @property
    def code(self) -> int:
        statuses = {case.status for case in self.cases}
        if statuses & {"worse", "no_pass"}:
            return FAILED
        return INCOMPLETE if self.stop or "error" in statuses else OK


async def update(
    project: Project, db: Database, cases: Sequence[Case], options: Options, *, is_named: bool
) -> Baseline:
    """Bring each record up to `options.repeat` attempts. Cases that the user named are measured anew, and accepted."""
    writer = _Writer(project, db, cases, is_named=is_named)
    by_missing = defaultdict(list)
    for case in cases:
        by_missing[writer.prepare(case, options.repeat)].append(case)
    by_missing.pop(0, None)
    if by_missing:
        planned = sum(missing * len(group) for missing, group in by_missing.items())
        _require_ready(project, list(chain(*by_missing.values())))
        events.note(f"asking the agent for {count(planned, 'attempt')}")
    writer.save()
    attempts = 0
    stop = None
    for missing, group in sorted(by_missing.items()):
        chosen = options.model_copy(update={"repeat": missing, "confirm": False})
        summary = await select.new(project, db, select.Selection(group, "missing attempts"), chosen, trial="baseline")
        stop = summary.stop
        if not summary.closed:  # Nothing would add a resumed run's attempts to the file.
            summary = select.give_up(project, Run(db, summary.row.run_id), str(stop))
        attempts += missing * len(group) - summary.unasked
        writer.add(group, summary.results, is_whole=not stop)
        if stop:
            break
        if options.max_cost is not None:
            options = options.model_copy(update={"max_cost": max(options.max_cost - (summary.bill.paid or 0), 0)})
    return Baseline(list(writer.report.values()), writer.entries, attempts, stop)


def _require_ready(project: Project, cases: Sequence[Case]) -> None:
    agents.require(project)
    if judged := [case.id for case in cases if case.criteria]:
        judges.require(project, f". A record of these cases takes one: {some(judged, 5)}")


class _Writer:
    """The file's entries while they change, and what became of each case."""

    def __init__(self, project: Project, db: Database, cases: Sequence[Case], *, is_named: bool) -> None:
        self.project = project
        self.db = db
        self.is_named = is_named
        self.source = track_records.source_of(db)
        # Off the main line, new attempts go to the file alone: they count once the branch is merged.
        self.is_on_main_line = main_line.locate(project).line == "main"
        self.entries = _join(baseline_file.read_sides(project.root), {case.id: case.hash for case in cases})
        if not is_named:
            self.entries = {case.id: self.entry(case) for case in cases}  # Without removed cases and old forms.
        self.report: dict[str, CaseBaseline] = {}

    def entry(self, case: Case) -> Entry:
        return baseline_file.entry_for(self.entries, case.id, case.hash)

    def save(self) -> None:
        self.entries = {case_id: entry for case_id, entry in self.entries.items() if entry.total.passes}
        baseline_file.write(self.project.root, self.entries)

    def prepare(self, case: Case, wanted: int) -> int:
        """Copy in what the history holds of a case, and return how many attempts to ask for."""
        entry = self.entry(case)
        own = track_records.in_history(self.db, case.id, entry)
        is_worse = _is_worse(own.total, entry.total)
        if own.total.attempts > entry.sources.get(self.source, Fraction()).attempts and not is_worse:
            entry = entry.with_share(self.source, own.total)
        self.entries[case.id] = entry
        missing = wanted if self.is_named else max(wanted - entry.total.attempts, 0)
        status: Status = "error" if missing else "kept"  # Until the missing attempts are in.
        if not self.is_named and (obstacle := _obstacle(case, own, entry, is_worse=is_worse)):
            status = obstacle
            missing = 0
        seen = own.total if status == "worse" else Fraction()
        self.report[case.id] = CaseBaseline(case.id, status, entry.total, seen, "not asked" if missing else "")
        return missing

    def add(self, cases: Sequence[Case], results: Sequence[Result], *, is_whole: bool) -> None:
        """Add a run's attempts to the records that they may join, and write the file."""
        joined = []
        for case, result in zip(cases, results, strict=True):
            seen = Fraction(result.passes, result.attempts - result.errors)
            entry = self.entry(case)
            status = self._rule_on(seen, entry.total, is_critical=result.critical, is_whole=is_whole)
            reason = "" if result.passed else result.reason
            self.report[case.id] = CaseBaseline(case.id, status, entry.total, seen, reason)
            if status == "lowered":
                entry = Entry(case.hash, {}, accepted=clock.stamp())
            if status in ("added", "lowered"):
                source = self.source if self.is_on_main_line else track_records.new_source()
                self.entries[case.id] = entry.with_share(source, entry.sources.get(source, Fraction()).plus(seen))
                joined.append((case, seen))
        self.save()
        if self.is_on_main_line:
            for case, seen in joined:  # After the file, which says what record they belong to.
                track_records.add_proof(self.db, case, *seen)

    def _rule_on(self, seen: Fraction, record: Fraction, *, is_critical: bool, is_whole: bool) -> Status:
        if not seen.attempts:
            return "error"
        if not seen.passes:
            return "no_pass"
        if not self.is_named:
            return "worse" if is_critical or _is_worse(seen, record) else "added"
        if seen.passes * record.attempts >= record.passes * seen.attempts:
            return "added"
        return "lowered" if is_whole else "error"


def _obstacle(case: Case, own: TrackRecord, entry: Entry, *, is_worse: bool) -> Status | None:
    """Why a case that is not named gets no new attempt."""
    if case.known_failing:
        return "known_failing"
    if entry.total.passes and own.recent and own.recent[0].failed:
        return "failing"
    return "worse" if is_worse else None


def _is_worse(seen: Fraction, record: Fraction) -> bool:
    """Whether these attempts miss more often than the record, beyond chance: Fisher's exact test, one-sided."""
    both = seen.plus(record)
    ways = sum(
        comb(seen.attempts, misses) * comb(record.attempts, both.misses - misses)
        for misses in range(seen.misses, min(seen.attempts, both.misses) + 1)
    )
    return ways / comb(both.attempts, both.misses) < ALPHA


def _join(sides: Sequence[dict[str, Entry]], hashes: dict[str, str]) -> dict[str, Entry]:
    """Join the sides of a merge: for each case, today's form as last accepted, with the fuller share of each source."""
    if sides and sides[0] != sides[1]:
        events.note(f"joining the two sides of the merge conflict in {files.BASELINE}")
    entries = {}
    for case_id in {case_id for side in sides for case_id in side}:
        rivals = [side[case_id] for side in sides if case_id in side]
        best = max(rivals, key=lambda entry: (entry.case_hash == hashes.get(case_id), entry.accepted))
        shares = [share for entry in rivals if entry.record_id == best.record_id for share in entry.sources.items()]
        entries[case_id] = best._replace(sources=dict(sorted(shares, key=lambda share: share[1].attempts)))
    return entries

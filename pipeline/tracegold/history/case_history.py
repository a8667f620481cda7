"""One case over time: how steady it is, and where it broke. The views in schema.sql say the same in SQL.

Outcomes are the gate's, as it stored them. Nothing here works one out again.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from tracegold.history import timeline
from tracegold.history.db import Database
from tracegold.history.rows import ResultRow, RunRow, select
from tracegold.util import git

FLAKY_WINDOW = 20  # How many of a case's results a slip is remembered for.
RESULTS = f"SELECT results.* FROM results CROSS JOIN runs USING (run_id) WHERE case_id = ? AND {timeline.STANDING}"
NEWEST_FIRST = "ORDER BY results.ordinal DESC, results.rowid DESC"
BEFORE_RUN = (
    f"results.ordinal <= (SELECT ordinal FROM runs WHERE run_id = ?2) AND {timeline.EARLIER.replace('?', '?2')}"
)
Ancestry = Callable[[Path, str | None, str | None], list[str]]  # `git.ancestry`, or a cache of it for many cases.


class Break(NamedTuple):
    last_pass: ResultRow
    first_fail: ResultRow

    @property
    def edited(self) -> bool:
        return is_edited(self.last_pass, self.first_fail)

    @property
    def has_no_new_commit(self) -> bool:
        """Whether the case both passed and broke at one known commit, which is then not the cause."""
        good = self.last_pass.git_sha or "unknown"
        return good != "unknown" and same_commit(good, self.first_fail.git_sha or "unknown")


class Steadiness(NamedTuple):
    """A case's first attempts in its last results, as in the view `flaky_cases`."""

    case_id: str
    passes: int
    attempts: int


def same_commit(one: str, other: str) -> bool:
    """Whether two hashes name one commit. An agent may report a short hash."""
    short, long = sorted((one, other), key=len)
    return short == long or (len(short) >= 7 and long.startswith(short))


def results(db: Database, case_id: str) -> Iterator[ResultRow]:
    """A case's results on every branch, newest first, without trials and those that a regrade has replaced."""
    return select(db, ResultRow, f"{RESULTS} AND line != 'trial' {NEWEST_FIRST}", case_id)


def on_main_line(db: Database, case_id: str) -> Iterator[ResultRow]:
    """A case's results on the main line, newest first."""
    return select(db, ResultRow, f"{RESULTS} AND line = 'main' {NEWEST_FIRST}", case_id)


def leading_to(db: Database, case_id: str, run: RunRow, outcomes: str = "'pass', 'flaky', 'fail'") -> ResultRow | None:
    """The case's last result with one of these outcomes before a run, on the main line or on that run's branch."""
    sql = f"{RESULTS} AND {BEFORE_RUN} AND {timeline.SEEN_FROM} AND outcome IN ({outcomes}) {NEWEST_FIRST}"
    return next(select(db, ResultRow, sql, case_id, run.run_id, *timeline.seen_from(run)), None)


def last_status(db: Database, case_id: str) -> str | None:
    """The status of a case's newest result, `fail` if further tries made it FAIL. None if it has never had one."""
    last = next(results(db, case_id), None)
    if not last:
        return None
    return "fail" if last.outcome == "fail" else last.status


def decided(history: Iterable[ResultRow]) -> Iterator[ResultRow]:
    """The results that are not ERROR, which says nothing about the agent's answer."""
    return (row for row in history if row.outcome != "error")


def has_slipped(db: Database, case_id: str) -> bool:
    """Whether the case is in the view `flaky_cases`: lately FLAKY in its present form, and not now FAIL."""
    return bool(_steadiness(db, case_id))


def least_steady(db: Database, run: RunRow) -> list[Steadiness]:
    """The run's cases that were lately FLAKY, those with the lowest share of passes first."""
    sql = """SELECT case_id FROM results AS now WHERE run_id = ? AND EXISTS (
        SELECT 1 FROM results WHERE case_id = now.case_id AND outcome = 'flaky')"""
    found = filter(None, (_steadiness(db, case_id) for (case_id,) in db.execute(sql, [run.run_id])))
    missed = [case for case in found if case.passes < case.attempts]
    return sorted(missed, key=lambda case: (case.passes / case.attempts, case.case_id))


def _steadiness(db: Database, case_id: str) -> Steadiness | None:
    sql = f"""SELECT outcome, case_hash, passes - extra_passes, attempts - extra_attempts
        FROM results INDEXED BY results_by_case CROSS JOIN runs USING (run_id)
        WHERE case_id = ? AND {timeline.STANDING} AND line = 'main' AND outcome != 'error' {NEWEST_FIRST}"""
    rows = list(islice(db.execute(sql, [case_id]), FLAKY_WINDOW))
    if not rows or rows[0][0] == "fail":
        return None
    counted = [row for row in rows if row[1] == rows[0][1] and row[0] != "fail"]
    if all(row[0] == "pass" for row in counted):
        return None
    return Steadiness(case_id, sum(row[2] for row in counted), sum(row[3] for row in counted))


def is_edited(before: ResultRow, after: ResultRow) -> bool:
    """Whether the case changed between two results. An adopted row has no hash, and is taken for the same case."""
    return None not in (before.case_hash, after.case_hash) and before.case_hash != after.case_hash


def breaks(db: Database, history: Iterable[ResultRow]) -> list[Break]:
    """Each turn to FAIL in a history, both newest first. A slip is no break."""
    turns = [Break(old, new) for new, old in pairwise(decided(history)) if new.outcome == "fail" != old.outcome]
    # Runs that visit commits out of order, as `git bisect` does, can meet one break several times.
    return list(dict.fromkeys(_narrowed(db, turn, git.ancestry) for turn in turns))


def standing_break(db: Database, failing: ResultRow, ancestry: Ancestry = git.ancestry) -> Break | None:
    """Where the failing streak began that this result belongs to. None if the case never passed."""
    run = timeline.by_id(db, failing.run_id)
    good = leading_to(db, failing.case_id, run, "'pass', 'flaky'")
    if not good:
        return None
    sql = f"""{RESULTS} AND results.ordinal >= (SELECT ordinal FROM runs WHERE run_id = ?2)
        AND NOT {timeline.EARLIER.replace("?", "?2")} AND {timeline.SEEN_FROM} AND outcome = 'fail'
        ORDER BY results.ordinal, results.rowid"""
    bad = next(select(db, ResultRow, sql, good.case_id, good.run_id, *timeline.seen_from(run)), failing)
    return _narrowed(db, Break(good, bad), ancestry)


def _narrowed(db: Database, broke: Break, ancestry: Ancestry) -> Break:
    """Move a break to the first failing commit in git's ancestry, where commits between its two were run too."""
    good, bad = broke
    if broke.edited or broke.has_no_new_commit:
        return broke
    between = ancestry(db.project.root, good.git_sha, bad.git_sha)[1:]
    if not between:
        return broke
    sql = f"{RESULTS} AND case_hash IS ? AND NOT uncommitted AND line != 'trial' AND outcome != 'error' {NEWEST_FIRST}"
    newest: dict[str, ResultRow] = {}
    for row in select(db, ResultRow, sql, bad.case_id, bad.case_hash):
        newest.setdefault(f"{row.git_sha}"[:7], row)
    for row in (newest[sha[:7]] for sha in between if sha[:7] in newest):
        if row.outcome == "fail":
            bad = row
        elif ancestry(db.project.root, row.git_sha, bad.git_sha):  # Else it is on the other side of a merge.
            return Break(row, bad)
    return Break(good, bad)

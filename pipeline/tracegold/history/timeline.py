"""Reads runs in order: which one a reference means, which earlier one is like it, and how each came out."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

from tracegold.errors import Problem
from tracegold.history import agent_bills
from tracegold.history.agent_bills import AgentBill
from tracegold.history.db import Database, value
from tracegold.history.rows import ResultRow, RunRow, Scope, select
from tracegold.history.stats import wilson
from tracegold.util import git

STANDING = "closed_at IS NOT NULL AND superseded_by IS NULL"
NEWEST_FIRST = "ORDER BY runs.ordinal DESC, runs.rowid DESC"
EARLIER = "(runs.ordinal, runs.rowid) < (SELECT ordinal, rowid FROM runs WHERE run_id = ?)"
HAS_RESULTS = "EXISTS (SELECT 1 FROM results WHERE results.run_id = runs.run_id)"
SEEN_FROM = "(line = 'main' OR (line = ? AND branch IS ?))"  # With `seen_from(run)` as its parameters.
LOOK_BACK = 50


class Tally(NamedTuple):
    """How a run came out. Errors count against its rate."""

    run: RunRow
    passed: int
    failed: int
    errors: int
    outcomes: dict[str, int]  # How many cases the gate called `fail`, `flaky` and `error`.
    agent_bill: AgentBill

    @property
    def cases(self) -> int:
        return self.passed + self.failed + self.errors

    @property
    def pass_rate(self) -> float:
        """0 for a run without results."""
        return self.passed / self.cases if self.cases else 0

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.passed, self.cases)


class RunProgress(NamedTuple):
    """How far an open run has come."""

    answered: int
    planned: int
    pending_batches: int


class ListedRun(NamedTuple):
    tally: Tally
    progress: RunProgress | None  # None once the run has closed.


def seen_from(run: RunRow) -> tuple[str, str | None]:
    """The `line` and `branch` of the runs that count as this run's past, besides those on the main line."""
    return "branch" if run.line == "branch" else "main", run.branch


def _standing(db: Database, condition: str = "1", *params: object) -> Iterator[RunRow]:
    sql = f"SELECT * FROM runs WHERE {STANDING} AND {condition} AND {HAS_RESULTS} {NEWEST_FIRST}"
    return select(db, RunRow, sql, *params)


def standing(db: Database) -> Iterator[RunRow]:
    """The closed runs that have results and that no regrade has replaced, newest first, without trials."""
    return _standing(db, "line != 'trial'")


def main_line(db: Database) -> Iterator[RunRow]:
    """The standing runs on the main line, newest first."""
    return _standing(db, "line = 'main'")


def since(db: Database, run: RunRow) -> Iterator[RunRow]:
    """The standing runs from this one on, on the main line or on its branch, newest first."""
    return _standing(db, f"NOT {EARLIER} AND {SEEN_FROM}", run.run_id, *seen_from(run))


def earlier_alike(db: Database, run: RunRow) -> Iterator[RunRow]:
    """The standing runs before this one that have its scope, newest first."""
    return _standing(db, f"scope = ? AND {EARLIER}", run.scope, run.run_id)


def by_id(db: Database, run_id: str) -> RunRow:
    return next(select(db, RunRow, "SELECT * FROM runs WHERE run_id = ?", run_id))


def latest(db: Database) -> RunRow:
    run = next(standing(db), None)
    if not run:
        raise Problem("no finished run in the history yet. Make one with `tracegold run`.")
    return run


def main_scope(db: Database) -> str | None:
    """The scope that a trend follows: the whole set on the main line, else the last run there, else the last run.

    Runs under --no-judge leave cases out, so they are followed only where no recent run had a judge.
    """
    whole = list(islice(_standing(db, "scope IN (?, ?)", str(Scope()), str(Scope(judged=False))), LOOK_BACK))
    run = min(whole, key=lambda run: not Scope.parse(run.scope).judged, default=None)
    went_to_the_end = (run for run in chain(main_line(db), standing(db)) if not Scope.parse(run.scope).is_stopped)
    run = run or next(went_to_the_end, None) or next(standing(db), None)
    return run.scope if run else None


def trend(db: Database, scope: str, most: int) -> list[RunRow]:
    """The last runs of one scope, oldest first."""
    return list(islice(_standing(db, "scope = ?", scope), most))[::-1]


def results(db: Database, run_id: str) -> dict[str, ResultRow]:
    """A run's results by case id, in the order that they were stored."""
    found = select(db, ResultRow, "SELECT * FROM results WHERE run_id = ? ORDER BY rowid", run_id)
    return {row.case_id: row for row in found}


def case_ids(db: Database, run: RunRow) -> set[str]:
    return {case_id for (case_id,) in db.execute("SELECT case_id FROM results WHERE run_id = ?", [run.run_id])}


def latencies(db: Database, run_id: str) -> list[float]:
    """The seconds that each case took in a run, shortest first."""
    sql = "SELECT seconds FROM results WHERE run_id = ? AND seconds IS NOT NULL ORDER BY seconds"
    return [seconds for (seconds,) in db.execute(sql, [run_id])]


def regrade_chain(db: Database, run: RunRow) -> list[str]:
    """The ids of a run and of those that it is a regrade of."""
    sql = """WITH RECURSIVE chain (id) AS (SELECT ? UNION SELECT regrade_of FROM runs JOIN chain ON run_id = id)
        SELECT id FROM chain WHERE id IS NOT NULL"""
    return [run_id for (run_id,) in db.execute(sql, [run.run_id])]


def find_run(db: Database, reference: str, scope: str = "all") -> RunRow:
    """The run that an id or its start means; or a commit's newest, preferring a clean one of this scope."""
    if value(db, "SELECT 1 FROM runs WHERE run_id = ?", reference):
        return by_id(db, reference)
    if found := _at_commit(db, reference):
        return min(found, key=lambda run: _distance(run, Scope.parse(scope)))
    found = list(select(db, RunRow, f"SELECT * FROM runs WHERE instr(run_id, ?) = 1 {NEWEST_FIRST} LIMIT 2", reference))
    if not found:
        raise Problem(f"no run or commit {reference} in the history. `tracegold history` lists them.")
    if len(found) > 1:
        raise Problem(f"{reference} starts several run ids, such as {found[0].run_id}. Give more of it.")
    return found[0]


def _distance(run: RunRow, wanted: Scope) -> tuple[bool, ...]:
    """Sort key for the run that stands for a commit. One with uncommitted changes is of other code."""
    scope = Scope.parse(run.scope)
    other_cases = scope.on_main_line != wanted.on_main_line
    return run.line == "trial", bool(run.uncommitted), other_cases, not scope.is_whole, run.line != "main"


def _closed(db: Database, reference: str, scope: str = "all") -> RunRow:
    run = find_run(db, reference, scope)
    if run.closed_at is None:
        raise Problem(f"run {run.run_id} is still open. Finish it with `tracegold run --resume` or `grade`.")
    return run


def _at_commit(db: Database, reference: str) -> list[RunRow]:
    """The runs of a commit, given as a hash or as anything that git resolves."""
    found = _with_hash(db, reference) if reference.isalnum() else []
    if found:
        shas = [run.git_sha or "" for run in found]
        longest = max(shas, key=len)
        if not all(map(longest.startswith, shas)):
            raise Problem(f"{reference} starts several commits, such as {longest}. Give more of it.")
        return found
    sha = git.commit_of(db.project.root, reference)
    if not sha:
        return list(_standing(db, "git_sha = ?", reference))
    found = _with_hash(db, sha)
    if not found:
        raise Problem(f"{reference} is commit {sha:.7}, which has no run. `tracegold history` lists those that do.")
    return found


def _with_hash(db: Database, sha: str) -> list[RunRow]:
    """The runs at a hash. An agent may report a short one, so either may be the start of the other."""
    matches = "min(length(git_sha), length(?1)) >= 4 AND (instr(git_sha, ?1) = 1 OR instr(?1, git_sha) = 1)"
    # Under --no-judge a run may have no results, yet answers to grade.
    ungraded = f"SELECT * FROM runs WHERE {STANDING} AND {matches} {NEWEST_FIRST}"
    return list(_standing(db, matches, sha)) or list(select(db, RunRow, ungraded, sha))


def baseline(db: Database, run: RunRow) -> RunRow | None:
    """The run before this one over the same cases. Failing that, a regrade's parent, or a run that shares cases.

    A run off the main line is held to the main line, so that what a branch broke is never "still failing" there.
    """
    own = case_ids(db, run)
    scope = Scope.parse(run.scope)
    for like in (scope.on_main_line, scope) if scope.is_repeatable else ():
        alike = earlier_alike(db, run._replace(scope=str(like)))
        if previous := next(alike, None):
            return _past_unmarked_selections(db, own, previous, alike)
    if run.regrade_of:
        return by_id(db, run.regrade_of)
    sharing = None
    # Its own branch counts even for a main-line run: the changes that were tried there have now been committed.
    past = _standing(db, f"{EARLIER} AND {SEEN_FROM}", run.run_id, "branch", run.branch)
    for earlier in islice(past, LOOK_BACK):
        ids = case_ids(db, earlier)
        if own <= ids:
            return earlier
        if own & ids and not sharing:
            sharing = earlier
    return sharing


def _past_unmarked_selections(db: Database, own: set[str], previous: RunRow, earlier: Iterator[RunRow]) -> RunRow:
    """Skip back over adopted runs of fewer cases to one with the same cases, or else return `previous`.

    Adopted rows do not say which runs were selections. One that lies between two runs of the whole set was.
    """
    run: RunRow | None = previous
    for _ in range(LOOK_BACK):
        if not run or value(db, "SELECT 1 FROM run_cases WHERE run_id = ?", run.run_id):
            break
        ids = case_ids(db, run)
        if ids == own:
            return run
        run = next(earlier, None) if ids < own else None
    return previous


def pair(db: Database, first: str | None = None, second: str | None = None) -> tuple[RunRow, RunRow]:
    """The two runs that `diff` compares. A lone reference is compared with the latest run like it."""
    if first and second:
        before = _closed(db, first)
        after = _closed(db, second, before.scope)
        return _closed(db, first, after.scope), after
    after = latest(db)
    if first:
        before = _closed(db, first)
        cases = Scope.parse(before.scope).on_main_line
        alike = next((run for run in standing(db) if Scope.parse(run.scope).on_main_line == cases), after)
        for later in (alike, after):
            if later.run_id != before.run_id:
                return before, later
    previous = baseline(db, after)
    if not previous:
        raise Problem(f"nothing to compare run {after.run_id} with: no earlier run has its cases. Run again first.")
    return previous, after


def tally(db: Database, run: RunRow) -> Tally:
    statuses = Counter[str]()
    outcomes = Counter[str]()
    sql = "SELECT status, outcome, count(*) FROM results WHERE run_id = ? GROUP BY status, outcome"
    for status, outcome, number in db.execute(sql, [run.run_id]):
        statuses[status] += number
        outcomes[outcome] += number
    unpassed = {name: outcomes[name] for name in ("fail", "flaky", "error")}
    return Tally(
        run, statuses["pass"], statuses["fail"], statuses["error"], unpassed, agent_bills.of_run(db, run.run_id)
    )


def listing(db: Database, limit: int | None) -> list[ListedRun]:
    """The last runs, oldest first. An open one is listed however old it is. A `bisect` makes too many to list."""
    sql = f"""SELECT * FROM runs WHERE closed_at IS NULL
        OR rowid IN (SELECT rowid FROM runs WHERE superseded_by IS NULL
            AND NOT (line = 'trial' AND scope LIKE '% @ bisect') {NEWEST_FIRST} LIMIT ?)
        ORDER BY ordinal, rowid"""
    return [ListedRun(tally(db, run), _progress(db, run)) for run in select(db, RunRow, sql, limit or -1)]


def listing_after(db: Database, run: RunRow) -> list[ListedRun]:
    """The runs that began after this one, open or closed, oldest first, without trials."""
    sql = f"""SELECT * FROM runs WHERE superseded_by IS NULL AND line != 'trial' AND run_id != ?1
        AND NOT {EARLIER.replace("?", "?1")} ORDER BY ordinal, rowid"""
    return [ListedRun(tally(db, later), _progress(db, later)) for later in select(db, RunRow, sql, run.run_id)]


def _progress(db: Database, run: RunRow) -> RunProgress | None:
    if run.closed_at is not None:
        return None
    sql = """SELECT (SELECT count(*) FROM answers WHERE run_id = ?1 AND attempt <= repeat) AS answered,
            (SELECT count(*) FROM run_cases WHERE run_id = ?1) * repeat AS planned,
            (SELECT count(*) FROM batches WHERE job = ?1 AND state = 'pending') AS pending_batches
        FROM (SELECT coalesce(json_extract(?2, '$.repeat'), 1) AS repeat)"""
    return next(select(db, RunProgress, sql, run.run_id, run.options))

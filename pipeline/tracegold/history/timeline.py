"""Runs in order: which one a reference means, and which earlier one is like it.

This module and the other readers of the history use plain rows, so that they start without pydantic.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from tracegold.errors import Problem
from tracegold.history.db import Database, value
from tracegold.history.stats import wilson
from tracegold.util import git

Row = dict[str, Any]

STANDING = "closed_at IS NOT NULL AND superseded_by IS NULL"
NEWEST_FIRST = "ORDER BY runs.ran_at DESC, runs.rowid DESC"
EARLIER = "(runs.ran_at, runs.rowid) < (SELECT ran_at, rowid FROM runs WHERE run_id = ?)"
HAS_RESULTS = "EXISTS (SELECT 1 FROM results WHERE results.run_id = runs.run_id)"
FAILED_LAST_TIME = "failed"  # The one scope whose cases differ from run to run.
LOOK_BACK = 50


def rows(db: Database, sql: str, *params: object) -> Iterator[Row]:
    return map(dict, db.execute(sql, params))


def standing(db: Database, condition: str = "1", *params: object) -> Iterator[Row]:
    """The closed runs that have results and that no regrade has replaced, newest first."""
    return rows(db, f"SELECT * FROM runs WHERE {STANDING} AND {condition} AND {HAS_RESULTS} {NEWEST_FIRST}", *params)


def by_id(db: Database, run_id: str) -> Row:
    return next(rows(db, "SELECT * FROM runs WHERE run_id = ?", run_id))


def latest(db: Database) -> Row:
    if not (run := next(standing(db), None)):
        raise Problem("no finished run in the history yet. Make one with `tracegold run`.")
    return run


def is_whole(scope: str) -> bool:
    """Whether a run of this scope set out to ask every case, with or without a judge."""
    return scope.partition(",")[0] == "all"


def main_scope(db: Database) -> str | None:
    """What a trend follows: the whole set if it was ever run, else whatever ran last."""
    run = next(standing(db, "(scope = 'all' OR scope LIKE 'all,%')"), None) or next(standing(db), None)
    return run["scope"] if run else None


def trend(db: Database, scope: str, most: int) -> list[Row]:
    """The last runs of one scope, oldest first."""
    return list(islice(standing(db, "scope = ?", scope), most))[::-1]


def results(db: Database, run: Row) -> dict[str, Row]:
    found = rows(db, "SELECT * FROM results WHERE run_id = ? ORDER BY rowid", run["run_id"])
    return {row["case_id"]: row for row in found}


def _case_ids(db: Database, run: Row) -> set[str]:
    return {case_id for (case_id,) in db.execute("SELECT case_id FROM results WHERE run_id = ?", [run["run_id"]])}


def find_run(db: Database, reference: str, scope: str = "all") -> Row:
    """The run that an id or its start means; or a commit's newest, of this scope if it has one."""
    if value(db, "SELECT 1 FROM runs WHERE run_id = ?", reference):
        return by_id(db, reference)
    if found := _at_commit(db, reference):
        return min(found, key=lambda run: (run["scope"] != scope, not is_whole(run["scope"])))
    found = list(rows(db, f"SELECT * FROM runs WHERE instr(run_id, ?) = 1 {NEWEST_FIRST} LIMIT 2", reference))
    if not found:
        raise Problem(f"no run or commit {reference} in the history. `tracegold history` lists them.")
    if len(found) > 1:
        raise Problem(f"{reference} starts several run ids, such as {found[0]['run_id']}. Give more of it.")
    return found[0]


def _closed(db: Database, reference: str, scope: str = "all") -> Row:
    run = find_run(db, reference, scope)
    if run["closed_at"] is None:
        raise Problem(f"run {run['run_id']} is still open. Finish it with `tracegold run --resume` or `grade`.")
    return run


def _at_commit(db: Database, reference: str) -> list[Row]:
    """The runs of a commit, given as a hash or as anything that git resolves."""
    found = _with_hash(db, reference) if reference.isalnum() else []
    if found:
        longest = max((run["git_sha"] for run in found), key=len)
        if not all(longest.startswith(run["git_sha"]) for run in found):
            raise Problem(f"{reference} starts several commits, such as {longest}. Give more of it.")
        return found
    sha = git.git(db.project.root, "rev-parse", "--verify", "--end-of-options", f"{reference}^{{commit}}")
    if not sha:
        return list(standing(db, "git_sha = ?", reference))
    if not (found := _with_hash(db, sha)):
        raise Problem(f"{reference} is commit {sha:.7}, which has no run. `tracegold history` lists those that do.")
    return found


def _with_hash(db: Database, sha: str) -> list[Row]:
    """An agent may report a short hash, so either of the two may be the start of the other."""
    matches = "min(length(git_sha), length(?1)) >= 4 AND (instr(git_sha, ?1) = 1 OR instr(?1, git_sha) = 1)"
    # Under --no-judge a run may have no results, yet answers to grade.
    ungraded = f"SELECT * FROM runs WHERE {STANDING} AND {matches} {NEWEST_FIRST}"
    return list(standing(db, matches, sha)) or list(rows(db, ungraded, sha))


def baseline(db: Database, run: Row) -> Row | None:
    """The run before this one over the same cases. Failing that, a regrade's parent, or a run that shares cases."""
    own = _case_ids(db, run)
    if not run["scope"].startswith(FAILED_LAST_TIME):
        alike = standing(db, f"scope = ? AND {EARLIER}", run["scope"], run["run_id"])
        if previous := next(alike, None):
            return _past_unmarked_selections(db, own, previous, alike)
    if run["regrade_of"]:
        return by_id(db, run["regrade_of"])
    sharing = None
    for earlier in islice(standing(db, EARLIER, run["run_id"]), LOOK_BACK):
        if own <= (ids := _case_ids(db, earlier)):
            return earlier
        sharing = sharing or (earlier if own & ids else None)
    return sharing


def _past_unmarked_selections(db: Database, own: set[str], previous: Row, earlier: Iterator[Row]) -> Row:
    """Adopted rows do not say which runs were selections. One that lies between two runs of the whole set was."""
    run: Row | None = previous
    for _ in range(LOOK_BACK):
        if not run or value(db, "SELECT 1 FROM run_cases WHERE run_id = ?", run["run_id"]):
            break
        if (ids := _case_ids(db, run)) == own:
            return run
        run = next(earlier, None) if ids < own else None
    return previous


def pair(db: Database, first: str | None = None, second: str | None = None) -> tuple[Row, Row]:
    """The two runs that `diff` compares. A lone reference is held against the latest run like it."""
    if first and second:
        before = _closed(db, first)
        after = _closed(db, second, before["scope"])
        return _closed(db, first, after["scope"]), after
    after = latest(db)
    if first:
        before = _closed(db, first)
        alike = next(standing(db, "scope = ?", before["scope"]), after)
        if later := next((run for run in (alike, after) if run["run_id"] != before["run_id"]), None):
            return before, later
    if not (previous := baseline(db, after)):
        raise Problem(f"nothing to compare run {after['run_id']} with: no earlier run has its cases. Run again first.")
    return previous, after


def tally(db: Database, run: Row) -> Row:
    """How a run came out. Errors count against its rate."""
    sql = "SELECT status, count(*) FROM results WHERE run_id = ? GROUP BY status"
    counts = dict(db.execute(sql, [run["run_id"]]).fetchall())
    cases, passed = sum(counts.values()), counts.get("pass", 0)
    return {
        **{name: run[name] for name in ("run_id", "ran_at", "git_sha", "agent_model", "kind", "scope", "regrade_of")},
        "dirty": bool(run["dirty"]),
        "cases": cases,
        "passed": passed,
        "failed": counts.get("fail", 0),
        "errors": counts.get("error", 0),
        "pass_rate": passed / cases if cases else None,
        "interval": wilson(passed, cases) if cases else None,
    }


def listing(db: Database, limit: int | None) -> list[Row]:
    """The last runs, oldest first. An open one is listed however old it is."""
    sql = f"""SELECT * FROM runs WHERE closed_at IS NULL
        OR rowid IN (SELECT rowid FROM runs WHERE superseded_by IS NULL {NEWEST_FIRST} LIMIT ?)
        ORDER BY ran_at, rowid"""
    listed = []
    for run in rows(db, sql, limit or -1):
        entry = tally(db, run) | {"problem": run["problem"], "closed": run["closed_at"] is not None}
        listed.append(entry if entry["closed"] else entry | _progress(db, run))
    return listed


def _progress(db: Database, run: Row) -> Row:
    sql = """SELECT (SELECT count(*) FROM answers WHERE run_id = ?1 AND attempt <= repeat) AS answered,
            (SELECT count(*) FROM run_cases WHERE run_id = ?1) * repeat AS planned,
            (SELECT count(*) FROM batches WHERE job = ?1 AND state = 'pending') AS pending_batches
        FROM (SELECT coalesce(json_extract(?2, '$.repeat'), 1) AS repeat)"""
    return next(rows(db, sql, run["run_id"], run["options"]))

"""Two runs, case by case: what broke, and what moved between them that could explain it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracegold.history import case_history, timeline
from tracegold.history.db import Database, value
from tracegold.history.rows import ResultRow, RunRow, Scope
from tracegold.history.stats import Paired, Tries
from tracegold.util import git

GROUPS = ("broken", "still_failing", "flaky", "errored", "edited", "fixed", "new", "removed")
CASE_CHANGES = ("edited", "new", "removed")


class Change(NamedTuple):
    """A case's two results. A new case has no `before`, and a removed one no `after`."""

    case_id: str
    before: ResultRow | None
    after: ResultRow | None


class Move(NamedTuple):
    """Something that the runs record, as it was and as it is."""

    before: str | None
    after: str | None


class ResultPair(NamedTuple):
    """The results of a case that both runs have."""

    before: ResultRow
    after: ResultRow


class Diff(NamedTuple):
    before: RunRow
    after: RunRow
    groups: dict[str, list[Change]]  # By the names in GROUPS. A case is in one at most.
    moves: dict[str, Move]  # commit, model, judge, and the agent's versions: prompt, tools, retrieval
    test: Paired
    left_out: int  # Cases that only one run selected.

    @property
    def filled(self) -> dict[str, list[Change]]:
        """The groups that hold a case."""
        return {name: changes for name, changes in self.groups.items() if changes}

    def ids(self, group: str) -> list[str]:
        return [change.case_id for change in self.groups[group]]

    @property
    def turned_green(self) -> list[ResultPair]:
        """The edited cases that failed and now pass."""
        edited = [ResultPair(was, now) for _, was, now in self.groups["edited"] if was and now]
        return [pair for pair in edited if pair.before.outcome == "fail" and pair.after.status == "pass"]

    @property
    def case_changes(self) -> dict[str, int]:
        """How many cases were edited, new and removed, leaving out the zeros."""
        return {name: len(self.groups[name]) for name in CASE_CHANGES if self.groups[name]}

    @property
    def changed(self) -> list[str]:
        """The causes, by name."""
        return [*self.moves, "cases"] if self.case_changes else [*self.moves]


def with_previous(db: Database, run: RunRow) -> Diff | None:
    """Compare a closed run with the previous one over the same cases, if there is one."""
    previous = timeline.baseline(db, run)
    return compare(db, previous, run) if previous else None


def compare(db: Database, before: RunRow, after: RunRow) -> Diff:
    """Sort the cases of two runs into GROUPS, and find what changed between the runs."""
    old = timeline.results(db, before.run_id)
    new = timeline.results(db, after.run_id)
    groups: dict[str, list[Change]] = {name: [] for name in GROUPS}
    pairs = []
    left_out = 0
    for case_id in new | old:
        was = old.get(case_id)
        now = new.get(case_id)
        if was and was.outcome == "error" and not (now and now.outcome == "error"):
            # A bad night must not hide a break, nor pass for one.
            was = case_history.leading_to(db, case_id, before) or was
        if was and now:
            group = _group(was, now)
            if "error" not in (was.status, now.status) and group != "edited":
                pairs.append((case_id, Tries.planned(was), Tries.planned(now)))
        elif now and _would_have_asked(db, before, after, case_id):
            group = "new"
        elif was and _would_have_asked(db, after, before, case_id):
            group = "removed"
        else:
            left_out += 1
            continue
        if group:
            groups[group].append(Change(case_id, was, now))
    moves = dict(moves_between(db, before, after))
    # For a case that erred in `before`, the cause may lie further back.
    for run_id in sorted({change.before.run_id for change in groups["broken"] if change.before} - {before.run_id}):
        moves = dict(moves_between(db, timeline.by_id(db, run_id), after)) | moves
    return Diff(before, after, groups, moves, Paired.of(pairs), left_out)


def _group(was: ResultRow, now: ResultRow) -> str | None:
    """A case's group, from what the gate called it in each run."""
    if case_history.is_edited(was, now):
        return "edited"
    if now.outcome == "error":
        return "errored"
    if now.outcome == "flaky":
        return "flaky"
    if now.outcome == "pass":
        return "fixed" if was.outcome == "fail" else None
    newly_unexcused = was.outcome == "fail" and was.known_failing and not now.known_failing
    return "still_failing" if was.outcome in ("fail", "error") and not newly_unexcused else "broken"


def _would_have_asked(db: Database, run: RunRow, other: RunRow, case_id: str) -> bool:
    """Whether a case's absence from `run` means that the set lacked it, and not just the selection."""
    scope = Scope.parse(run.scope)
    alike = scope.on_main_line == Scope.parse(other.scope).on_main_line and scope.is_repeatable
    if not (alike or scope.is_whole):
        return False
    # Under --no-judge a rubric case is asked, yet gets no row.
    return not value(db, "SELECT 1 FROM run_cases WHERE run_id = ? AND case_id = ?", run.run_id, case_id)


def moves_between(db: Database, before: RunRow, after: RunRow) -> Iterator[tuple[str, Move]]:
    runs = before, after
    shas = [run.git_sha or "unknown" for run in runs]
    if not case_history.same_commit(*shas):
        yield "commit", Move(*shas)
    # An agent that never answered reported nothing, which is not a change.
    sql = "SELECT 1 FROM answers WHERE run_id = ? AND error IS NULL"
    answered = all(value(db, sql, run.run_id) for run in runs)
    models = Move(before.agent_model or "unknown", after.agent_model or "unknown")
    if models.before != models.after and (answered or "unknown" not in models):
        yield "model", models
    old = json.loads(before.versions)
    new = json.loads(after.versions)
    for name in old | new:
        if old.get(name) != new.get(name) and (answered or (name in old and name in new)):
            label = name if name in ("prompt", "tools", "retrieval") else f"versions.{name}"
            yield label, Move(old.get(name), new.get(name))
    if judges := judge_move(before, after):
        yield "judge", judges


def judge_move(before: RunRow, after: RunRow) -> Move | None:
    """How the judge changed, if it did. A run that needed no judge records none, which is not a change."""
    if not (before.judge_hash and after.judge_hash) or before.judge_hash == after.judge_hash:
        return None
    old, new = (" then ".join(judge_models(run)) for run in (before, after))
    if old != new:
        return Move(old, new)
    what = "prompt" if before.judge == after.judge else "build"
    return Move(f"{old} ({what} {before.judge_hash:.7})", f"{new} ({what} {after.judge_hash:.7})")


def judge_models(run: RunRow) -> list[str]:
    return [rung["model"] for rung in json.loads(run.judge or "{}").values()]


def commits(root: Path, diff: Diff) -> list[str]:
    """The commits between the runs, newest first, if this repository has them."""
    shas = [sha or "" for sha in diff.moves.get("commit", ("", ""))]
    if not all(map(git.is_hash, shas)):
        return []
    log = git.git(root, "log", "--no-show-signature", "--format=%h %s", "..".join(shas), "--")
    return log.split("\n") if log else []

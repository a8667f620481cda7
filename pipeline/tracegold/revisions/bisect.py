"""Finds the first commit that breaks a case, by asking that case at the commits that `search` picks."""

from contextlib import suppress
from typing import NamedTuple

from tracegold.cases.model import Case
from tracegold.errors import FAILED, INCOMPLETE, OK, Problem, Unavailable
from tracegold.gate import Fraction
from tracegold.history import case_history, evidence, timeline, track_records
from tracegold.history.db import Database
from tracegold.history.evidence import Attempt
from tracegold.history.runs import Options
from tracegold.revisions import commits, trial, versions
from tracegold.revisions.search import Search, SearchResult
from tracegold.revisions.trial import VersionRun
from tracegold.revisions.versions import DoesNotStart
from tracegold.run import cost
from tracegold.run.select import Selection
from tracegold.util import events, git
from tracegold.util.text import one_line

ERRORS_TO_SKIP = 3  # In a row.


class AnswerAt(NamedTuple):
    commit: str
    attempt: Attempt
    graded_by: str
    reason: str


class Bisection(NamedTuple):
    case_id: str
    good: str
    bad: str
    finding: SearchResult
    subjects: dict[str, str]  # Of the finding's commits.
    before: AnswerAt | None  # A pass, from as near before the finding's commit as was asked.
    after: AnswerAt | None  # A miss. If the cause is outside, at the good end.
    seen: dict[str, Fraction]  # By commit.
    skipped: list[str]
    attempts: int
    has_uncommitted_changes: bool

    @property
    def commit(self) -> str | None:
        """The first commit that breaks the case, if it is known."""
        is_known = self.finding.cause == "commit" and len(self.finding.commits) == 1
        return self.finding.commits[0] if is_known else None

    @property
    def code(self) -> int:
        if self.commit:
            return OK
        return FAILED if self.finding.cause in ("outside", "not_broken") else INCOMPLETE


def last_good(db: Database, case: Case, bad: str) -> str:
    """The last commit before `bad` at which the history saw the case pass, in its present form."""
    root = db.project.root
    tried = set()
    for row in case_history.results(db, case.id):
        if row.outcome in ("pass", "flaky") and row.case_hash in (None, case.hash) and row.git_sha not in tried:
            if timeline.by_id(db, row.run_id).uncommitted:
                continue
            tried.add(row.git_sha)
            if git.is_ancestor(root, row.git_sha or "", bad):
                return commits.resolve(root, row.git_sha or "")
    raise Problem(f"the history has no pass of {case.id}, in its present form, before {bad:.7}. Give --good REV.")


async def bisect(db: Database, case: Case, options: Options, good: str, bad: str) -> Bisection:
    root = db.project.root
    if not git.is_ancestor(root, good, bad):
        raise Problem(f"the good end, {good:.7}, is no ancestor of the bad end, {bad:.7}. Check --good and --bad.")
    trial.clean_up(db.project, db)
    await versions.require_free_port(db.project)
    bisector = _Bisector(db, case, options)
    search, finding = await bisector.find(good, bad)
    before = after = None
    if finding.commits:
        last = finding.commits[-1]
        earlier = [commit for commit in [search.good, *search.commits] if search.holds(last, commit)]
        before = _first_known(bisector.passes, [commit for commit in earlier[::-1] if commit not in finding.commits])
        after = _first_known(bisector.misses, [commit for commit in search.commits if search.holds(commit, last)])
    elif finding.cause == "outside":
        after = _first_known(bisector.misses, [good, bad])
    subjects = git.subjects(root, finding.commits)
    return Bisection(
        case_id=case.id,
        good=good,
        bad=bad,
        finding=finding,
        subjects={commit: subjects.get(commit[:7], "") for commit in finding.commits},
        before=before,
        after=after,
        seen=search.seen,
        skipped=search.skipped,
        attempts=bisector.attempts,
        has_uncommitted_changes=git.is_dirty(root),
    )


def _first_known(answers: dict[str, AnswerAt], order: list[str]) -> AnswerAt | None:
    return next((answers[commit] for commit in order if commit in answers), None)


class _Bisector:
    """Asks the case, and keeps one pass and one miss from each commit."""

    def __init__(self, db: Database, case: Case, options: Options) -> None:
        self.db = db
        self.case = case
        self.options = options
        self.attempts = 0
        self.passes: dict[str, AnswerAt] = {}
        self.misses: dict[str, AnswerAt] = {}
        self._record = track_records.load(db, [case])[case.id].total
        self._breaks_by_error = True  # Until the bad end gives a wrong answer.

    async def find(self, good: str, bad: str) -> tuple[Search, SearchResult]:
        """Search the commits after `good`. If a merge brought the break from an older branch, search that too."""
        root = self.db.project.root
        parents = commits.between(root, good, bad)
        search = Search(good, parents, self._record)
        step = search.next_step()
        while not isinstance(step, SearchResult):
            step = await self._visit(search, step)
        if step.cause != "commit" or len(step.commits) > 1:
            return search, step
        # Such a branch lacks the good end, so it may fail for an older reason. Then the merge is the answer.
        for tip in parents[step.commits[0]]:
            fork = git.git(root, "merge-base", good, tip)
            if fork and fork not in (good, tip):
                with suppress(DoesNotStart):
                    branch_search, found = await self.find(fork, tip)
                    if found.cause == "commit":
                        return branch_search, found
        return search, step

    async def _visit(self, search: Search, commit: str) -> str | SearchResult:
        """Start a commit's agent, and ask it for as long as the search wants. Returns the search's next step."""
        selection = Selection([self.case], f"case {self.case.id}")
        try:
            with versions.opened(self.db.project, commit) as version:
                async with trial.opened(self.db, version, selection, self.options, "bisect") as asked:
                    step = await self._ask_while_wanted(search, asked)
        except DoesNotStart as problem:
            if commit in (search.good, search.bad):
                end = "--bad" if commit == search.bad else "--good"
                raise DoesNotStart(f"{problem}\nBoth ends have to run. Fix that, or give another {end}.") from None
            what, *printed = str(problem).splitlines()
            events.note("\n  ".join(map(one_line, [f"skipped: {what}", *printed[-1:]])))
            search.skip(commit)
            return search.next_step()
        if self.options.max_cost is not None:
            left = max(self.options.max_cost - (cost.bill(asked.run).paid or 0), 0)
            self.options = self.options.model_copy(update={"max_cost": left})
        if commit in search.seen:
            events.note(f"{commit:.7}  {search.seen[commit]} pass")
        return step

    async def _ask_while_wanted(self, search: Search, asked: VersionRun) -> str | SearchResult:
        commit = asked.version.commit
        number = errors = 0
        step: str | SearchResult = commit
        while step == commit:
            number += 1
            await asked.ask([[(self.case, number)]], f"{commit:.7}")
            self.attempts += 1
            grade = asked.grades()[self.case.id][-1]
            mark = trial.mark(grade)
            if mark == "ungraded":
                raise Unavailable(f"the answer at {commit:.7} could not be graded: {grade.reason}")
            if mark == "fail" and commit == search.bad:
                self._breaks_by_error = False
            if mark == "error" and not self._breaks_by_error:
                # A crash is another fault than the wrong answer that is being traced, so it is no evidence.
                errors += 1
                if errors == ERRORS_TO_SKIP:
                    raise DoesNotStart(f"the agent of {commit:.7} gives no answer ({grade.reason}).")
                continue
            errors = 0
            search.add(commit, passed=mark == "pass")
            attempt = evidence.attempts(self.db, asked.run.id, self.case.id)[-1]
            kept = self.passes if mark == "pass" else self.misses
            kept[commit] = AnswerAt(commit, attempt, grade.graded_by, grade.reason)
            step = search.next_step(commit)
        return step

"""Start a regrade: a new run that holds an earlier run's answers, checked against today's cases."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial

from tracegold.cases.checks import run_checks, unknown
from tracegold.cases.model import Case
from tracegold.history import evidence, runs
from tracegold.history.runs import Options, Run
from tracegold.records import Answer, Check
from tracegold.util import clock


def start(
    parent: Run, cases: Sequence[Case], options: Options, scope: str, cases_sha: str | None
) -> AbstractContextManager[Run]:
    """Create a regrade, locked for this process. In the history it comes just after its parent."""
    return runs.start(
        parent.db,
        cases,
        options,
        prepare=partial(_copy_answers, parent),
        kind="regrade",
        regrade_of=parent.id,
        scope=scope,
        cases_sha=cases_sha,
        ran_at=clock.stamp(clock.parse(parent.row.ran_at) + timedelta(milliseconds=1)),
        git_sha=parent.row.git_sha,
        sha_source=parent.row.sha_source,
        agent_model=parent.row.agent_model,
        dirty=parent.row.dirty,
        baseline_cases=parent.row.baseline_cases,
        line=parent.row.line,
        branch=parent.row.branch,
        uncommitted=parent.row.uncommitted,
    )


def _copy_answers(parent: Run, run: Run) -> None:
    """Give a regrade the original run's answers, checked against today's cases."""
    original = parent.original()  # A regrade in between may have dropped a check's outcome.
    then = {case.id: case for case in original.cases}
    now = {case.id: case for case in run.cases}
    for case_id, attempt in sorted(original.answered()):
        case = now.get(case_id)
        if not case:
            continue
        answer, checks = original.answer(case_id, attempt)
        if not case.asks_the_same(then[case_id]):
            answer = Answer(error="not asked: the case's input has changed since. Run it again")
        # The user's own checks may read a backend that has changed since, so their stored outcomes are kept.
        own = [check for check in checks if check.name in {f"checks.{name}" for name in case.checks}]
        built_in = [check for check in checks if check.name.partition(".")[0] != "checks"]
        checks = _recheck(then[case_id], case, answer, built_in) + own
        run.save_answer(case_id, attempt, answer.model_dump(), checks)


def _recheck(old: Case, case: Case, answer: Answer, first: list[Check]) -> list[Check]:
    """Run today's built-in checks on a stored answer.

    If a key was scrubbed from it, the unedited checks keep their `first` outcomes, which saw the whole answer.
    """
    fresh = run_checks(case, answer)
    if "[scrubbed]" not in answer.model_dump_json():
        return fresh
    edited = set(evidence.edited_fields(old.body, case.body))
    if "history" in edited:
        edited |= {name for form in (old, case) for turn in form.history for name in turn.checks}
    if "in_order" in edited:
        edited.add("must_call")
    checks = [check for check in first if check.name.partition(".")[0] not in edited]
    checks += [check for check in fresh if check.name.partition(".")[0] in edited]
    replies = [*(turn.as_answer() for turn in answer.turns), answer]
    is_hidden = any("[scrubbed]" in reply.text for reply in replies)
    if "must_not_include" in edited and is_hidden and any(check.name == "must_not_include" for check in fresh):
        checks.append(unknown("must_not_include", "one of our keys was scrubbed from the stored answer. Run it again"))
    return checks

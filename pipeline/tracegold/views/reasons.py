"""A judge's reason as it may be printed: whole on a terminal, and masked in what may be a log."""

import sys
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tracegold.history.results import Result
    from tracegold.history.rows import ResultRow
    from tracegold.project import Project

AnyResult = TypeVar("AnyResult", "Result", "ResultRow")
project: ContextVar["Project"] = ContextVar("project")  # Set by `cli/`.


def shown(reason: str, run_id: str | None = None, case_id: str | None = None) -> str:
    """The reason as it may be printed now."""
    if not reason or sys.stdout.isatty():
        return reason
    from tracegold.ops.reasons import masked  # Only a run that prints a reason waits for the redactor to load.

    return masked(project.get(), reason, run_id, case_id)


def printable(result: AnyResult, run_id: str) -> AnyResult:
    """The result with its reason as it may be shown, if a judge or a person gave it."""
    return result if sys.stdout.isatty() else for_log(project.get(), result, run_id)


def for_log(owner: "Project", result: AnyResult, run_id: str) -> AnyResult:
    """The result with its reason masked, if a judge or a person gave it."""
    if not result.reason or result.graded_by in (None, "", "deterministic", "error"):
        return result
    from tracegold.ops.reasons import masked

    return result._replace(reason=masked(owner, result.reason, run_id, result.case_id))

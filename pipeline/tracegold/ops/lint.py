"""Lints the golden set, and holds the tools that its cases name against the history."""

from collections.abc import Iterator

from tracegold.cases import lint, store
from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.history import db, retired_tools
from tracegold.project import Project
from tracegold.util import events
from tracegold.util.text import one_line


def lint_project(project: Project) -> lint.LintSummary:
    placed = store.load_placed(project)
    summary = lint.summarise(placed)
    return summary._replace(warnings=[*_retired_tools(project, placed), *summary.warnings])


def _retired_tools(project: Project, placed: list[tuple[str, Case]]) -> Iterator[str]:
    if not project.db_path.exists():
        return
    try:
        with db.connect(project) as history:
            found = retired_tools.find(history, (name for _, case in placed for _, name in case.named_tools))
    except Problem as problem:  # The cases are no less valid for that.
        events.warn(f"tool names were not checked: {problem}")
        return
    retired = {tool.name: tool for tool in found}
    for place, case in placed:
        for field, name in case.named_tools:
            if tool := retired.get(name):
                said = (
                    f"{place}: {case.id}: {field} names {name}, which the agent last called in run {tool.last_run_id}."
                )
                if tool.new_name:
                    yield f"{said} It calls {one_line(tool.new_name)} in its place. If it was renamed, use that name."
                else:
                    yield f"{said} If the tool is gone, change the case."

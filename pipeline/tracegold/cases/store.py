"""Reading the golden set, and adding to it."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tracegold.cases.model import Case
from tracegold.errors import Problem, raise_all
from tracegold.project import Project
from tracegold.util import files, jsontext

YAML = (".yaml", ".yml")
FIRST_CASE = "Add one with `tracegold promote`, or see how it works with `tracegold demo`."


def _matches(project: Project, pattern: str) -> list[Path]:
    found = glob.glob(pattern, root_dir=project.root, recursive=True)  # noqa: PTH207 (Path.glob refuses absolute ones)
    paths = [project.root / name for name in found]
    return sorted(path for path in paths if path.is_file())


def case_files(project: Project) -> list[Path]:
    """List the case files that exist, in the config's order."""
    return list(dict.fromkeys(path for pattern in project.settings.cases for path in _matches(project, pattern)))


def entries(text: str, name: str, errors: list[str] | None = None) -> Iterator[tuple[str, Any]]:
    """Parse a JSON Lines or YAML file, and yield each entry with its place (`name:line`)."""
    if name.lower().endswith(YAML):
        from tracegold.cases.yamlfile import yaml_entries

        return yaml_entries(text, name)
    return files.json_lines(text, name, errors)


def placed(project: Project) -> list[tuple[str, Case]]:
    """Read every case, with its place (`name:line`). Raises one Problem that lists all the errors."""
    found: dict[str, tuple[str, Case]] = {}
    errors: list[str] = []
    for path in case_files(project):
        try:
            for place, entry in entries(files.read_text(path), files.shown(path), errors):
                try:
                    case = _read(project, entry, place, found)
                    found[case.id] = place, case
                except Problem as error:
                    errors.append(str(error))
        except Problem as error:
            errors.append(str(error))
    raise_all(errors)
    return list(found.values())


def _read(project: Project, entry: Any, place: str, earlier: dict[str, tuple[str, Case]]) -> Case:
    case = Case.read(entry, place)
    if case.id in earlier:
        raise Problem(f"{place}: the id {case.id!r} is already used at {earlier[case.id][0]}. Choose another.")
    require_declared(project, case, place)
    return case


def require_declared(project: Project, case: Case, place: str) -> None:
    for name in case.checks:
        if name not in project.settings.checks:
            remedy = f'Add {name} = "module:function" under [checks] in the config.'
            raise Problem(f"{place}: checks: {name!r} is not declared. {remedy}")


def existing(project: Project) -> list[Case]:
    """Read the cases. Unlike `load`, it accepts an empty set."""
    return [case for _, case in placed(project)]


def load(project: Project) -> list[Case]:
    return [case for _, case in load_placed(project)]


def load_placed(project: Project) -> list[tuple[str, Case]]:
    """Read the cases for a run. Every name and glob must match a file, or its cases would vanish unnoticed."""
    unmatched = [pattern for pattern in project.settings.cases if not _matches(project, pattern)]
    if unmatched:
        remedy = FIRST_CASE
        if case_files(project):
            remedy = f"Bring its files back, or change or remove it under `cases` in {files.CONFIG}."
        raise Problem(f"{unmatched[0]}: no such file of cases in {project.root}. {remedy}")
    cases = placed(project)
    if not cases:
        raise Problem(f"no cases in {', '.join(project.settings.cases)}. {FIRST_CASE}")
    return cases


def target(project: Project) -> Path:
    """Choose the file that new cases go to: the first JSON Lines file of the set."""
    named = [project.root / pattern for pattern in project.settings.cases if not glob.has_magic(pattern)]
    default = [project.root / files.CASES] if any(map(Path(files.CASES).match, project.settings.cases)) else []
    for path in [*named, *case_files(project), *default]:
        if path.suffix.lower() not in YAML:
            return path
    raise Problem(f'new cases need a JSON Lines file. Add "{files.CASES}" to `cases` in {files.CONFIG}.')


def append(project: Project, cases: Sequence[Case]) -> Path:
    """Add all of these cases or none, and leave every other line byte for byte. Refuses an id that is in use."""
    path = target(project)
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        used = {case.id: place for place, case in placed(project)}
        for case in cases:
            if case.id in used:
                raise Problem(f"the id {case.id!r} is already used at {used[case.id]}. Choose another.")
            used[case.id] = "an earlier new case"
        lines = (jsontext.dumps(case.to_json()).encode() for case in cases)
        files.write_atomically(path, files.with_lines(files.read_to_extend(path), lines))
    return path

"""Reading the golden set, and adding to it."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tracegold.cases.model import Case
from tracegold.config import Config
from tracegold.errors import Problem, raise_all
from tracegold.util import files, jsontext

YAML = (".yaml", ".yml")
FIRST_CASE = "Add one with `tracegold promote`, or see how it works with `tracegold demo`."


def _matches(config: Config, pattern: str) -> list[Path]:
    found = glob.glob(pattern, root_dir=config.root, recursive=True)  # noqa: PTH207 (Path.glob refuses absolute ones)
    paths = [config.root / name for name in found]
    return sorted(path for path in paths if path.is_file())


def case_files(config: Config) -> list[Path]:
    """List the case files that exist, in the config's order."""
    return list(dict.fromkeys(path for pattern in config.cases for path in _matches(config, pattern)))


def entries(text: str, name: str, faults: list[str] | None = None) -> Iterator[tuple[str, Any]]:
    """Parse a JSON Lines or YAML file, and yield each entry with its place (`name:line`)."""
    if name.lower().endswith(YAML):
        from tracegold.cases.yamlfile import yaml_entries

        return yaml_entries(text, name)
    return files.json_lines(text, name, faults)


def placed(config: Config) -> list[tuple[str, Case]]:
    """Read every case, with its place (`name:line`). Raises one Problem that lists all the errors."""
    found: dict[str, tuple[str, Case]] = {}
    faults: list[str] = []
    for path in case_files(config):
        try:
            for place, entry in entries(files.read_text(path), files.shown(path), faults):
                try:
                    case = _read(config, entry, place, found)
                    found[case.id] = place, case
                except Problem as fault:
                    faults.append(str(fault))
        except Problem as fault:
            faults.append(str(fault))
    raise_all(faults)
    return list(found.values())


def _read(config: Config, entry: Any, place: str, earlier: dict[str, tuple[str, Case]]) -> Case:
    case = Case.read(entry, place)
    if case.id in earlier:
        raise Problem(f"{place}: the id {case.id!r} is already used at {earlier[case.id][0]}. Choose another.")
    require_declared(config, case, place)
    return case


def require_declared(config: Config, case: Case, place: str) -> None:
    for name in case.checks:
        if name not in config.checks:
            remedy = f'Add {name} = "module:function" under [checks] in the config.'
            raise Problem(f"{place}: checks: {name!r} is not declared. {remedy}")


def existing(config: Config) -> list[Case]:
    """Read the cases. Unlike `load`, it accepts an empty set."""
    return [case for _, case in placed(config)]


def load(config: Config) -> list[Case]:
    return [case for _, case in load_placed(config)]


def load_placed(config: Config) -> list[tuple[str, Case]]:
    """Read the cases for a run. Every name and glob must match a file, or its cases would vanish unnoticed."""
    unmatched = [pattern for pattern in config.cases if not _matches(config, pattern)]
    if unmatched:
        remedy = FIRST_CASE
        if case_files(config):
            remedy = f"Bring its files back, or change or remove it under `cases` in {files.CONFIG}."
        raise Problem(f"{unmatched[0]}: no such file of cases in {config.root}. {remedy}")
    cases = placed(config)
    if not cases:
        raise Problem(f"no cases in {', '.join(config.cases)}. {FIRST_CASE}")
    return cases


def target(config: Config) -> Path:
    """Choose the file that new cases go to: the first JSON Lines file of the set."""
    named = [config.root / pattern for pattern in config.cases if not glob.has_magic(pattern)]
    default = [config.root / files.CASES] if any(map(Path(files.CASES).match, config.cases)) else []
    for path in [*named, *case_files(config), *default]:
        if path.suffix.lower() not in YAML:
            return path
    raise Problem(f'new cases need a JSON Lines file. Add "{files.CASES}" to `cases` in {files.CONFIG}.')


def append(config: Config, cases: Sequence[Case]) -> Path:
    """Add all of these cases or none, and leave every other line byte for byte. Refuses an id that is in use."""
    path = target(config)
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.locked(path.parent):
        used = {case.id: place for place, case in placed(config)}
        for case in cases:
            if case.id in used:
                raise Problem(f"the id {case.id!r} is already used at {used[case.id]}. Choose another.")
            used[case.id] = "an earlier new case"
        lines = (jsontext.dumps(case.to_json()).encode() for case in cases)
        files.write_atomically(path, files.with_lines(files.read_to_extend(path), lines))
    return path

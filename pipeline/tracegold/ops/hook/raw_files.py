"""Find the files in a push that hold customers' text as it came: tracegold's own, and those that were imported."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tracegold.cases import admit
from tracegold.cases.leaks import LeakScan, scan
from tracegold.errors import Problem
from tracegold.importing import sources
from tracegold.importing.convert import convert
from tracegold.importing.names import ColumnMap
from tracegold.ops.hook.outgoing import Push, Version
from tracegold.project import Project
from tracegold.util import files


def _pushed(push: Push, pathspecs: list[str]) -> list[Version]:
    """Each content of these files that an outgoing commit adds, or that a pushed branch ends with."""
    tracked = [version for ref in push.refs for version in push.files_at(ref.commit, pathspecs)]
    first: dict[tuple[str, str], Version] = {}
    for version in [*push.versions(pathspecs), *tracked]:
        first.setdefault((version.path, version.blob), version)
    return list(first.values())


def private_files(push: Push, project: Project) -> list[Version]:
    """The trace store, the key, drafts, the history and the report, each once."""
    found = _pushed(push, push.pathspecs(project.root, files.PRIVATE))
    return list({each.path: each for each in reversed(found) if Path(each.path).name != ".gitignore"}.values())[::-1]


def imported_files(
    push: Push, project: Project, cases: Iterable[Any], case_paths: list[str], approved: set[str]
) -> Iterator[tuple[Version, LeakScan]]:
    """Scan each file that has the name of a source of these cases. What the import spared is spared here too."""
    kept: dict[str, set[str]] = {}  # By a file's name, or by its hash where the name was redacted.
    patterns = set()
    for case in cases:
        source = case.get("source") if isinstance(case, dict) else None
        if not (isinstance(source, dict) and isinstance(source.get("import"), str)):
            continue
        name = source["import"]
        if "/" in name or not name.lower().endswith(sources.SUFFIXES):
            continue
        kept.setdefault(name, set()).update(admit.vouched(source))
        patterns.add(files.escape_glob(name))
        if "import_hash" in source:
            kept.setdefault(str(source["import_hash"]), set()).update(admit.vouched(source))
            patterns.add(f"*{Path(name).suffix}")
    if not patterns:
        return
    pathspecs = push.pathspecs(push.top, [f"**/{pattern}" for pattern in sorted(patterns)])
    golden = {version.path for version in _pushed(push, case_paths)}  # Those are checked as cases.
    for version in _pushed(push, pathspecs):
        name = Path(version.path).name
        spared = [kept[key] for key in (name, admit.name_hash(name)) if key in kept]
        if spared and version.path not in golden:
            yield version, scan(_rows(push, version), project, approved, keep=set().union(*spared))


def _rows(push: Push, version: Version) -> Iterator[tuple[str, Any]]:
    """A file's rows as `import` reads them. A file that it cannot read is taken line by line."""
    name = str(version)
    push.require_small(version)
    data = push.read(version.blob)
    try:
        with TemporaryDirectory() as folder:
            copy = Path(folder, Path(version.path).name)
            copy.write_bytes(data)
            rows = [(place.replace(str(copy), name), row) for place, row in sources.own_rows(copy)]
    except Problem:
        rows = [(f"{name}:{number}", line) for number, line in enumerate(data.decode(errors="replace").splitlines(), 1)]
    for place, row in rows:
        try:
            yield place, convert(row, ColumnMap())[0]
        except Problem:
            yield place, row

"""`import` from start to end."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from tracegold.cases import admit, phrases
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.cases.text import fold
from tracegold.config import listed
from tracegold.errors import Problem, raise_all
from tracegold.importing import sources
from tracegold.importing.convert import convert
from tracegold.project import Project
from tracegold.redact import Redactor, Replacement
from tracegold.redact.scan import PROVENANCE
from tracegold.util import files, jsontext
from tracegold.util.text import count, one_line
from tracegold.views import terminal

LETTERS = str.maketrans("0123456789abcdef", "bcdfghjkmnpqstvz")  # Hex would look like somebody's id.


class ImportOptions(NamedTuple):
    tags: tuple[str, ...] = ()
    rubric: str | None = None  # For the rows that have no check.
    keep: tuple[str, ...] = ()
    replace: dict[str, str] = {}
    dry_run: bool = False


class ImportedRow(NamedTuple):
    place: str
    case: Case
    named: bool  # Its id is the source's own.
    replaced: list[Replacement]
    hashes: set[str]  # Redacted, and as it came: a case that comes back from `push` is one of ours already.


@dataclass
class ImportPlan:
    new: list[ImportedRow] = field(default_factory=list)
    same: list[ImportedRow] = field(default_factory=list)
    changed: list[ImportedRow] = field(default_factory=list)
    unknown_keys: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)


def import_cases(project: Project, named: list[str], options: ImportOptions) -> None:
    path, existing, plan = case_files.target(project), case_files.existing(project), ImportPlan()
    rows = [row for name in named for source in sources.expand(name) for row in _rows(project, source, options, plan)]
    _sort(rows, existing, plan)
    if plan.errors:
        raise_all(["nothing was imported.", *plan.errors])
    if not rows:
        raise Problem(f"{', '.join(named)}: holds no rows to import. Check that it is the right source.")
    if plan.new and not options.dry_run:
        case_files.append(project, [row.case for row in plan.new])
    _report(plan, path, options)


def _rows(project: Project, source: str, options: ImportOptions, plan: ImportPlan) -> list[ImportedRow]:
    rows = []
    name = source if source.startswith(sources.DATASET) else Path(source).name
    try:
        entries = list(sources.read(project, source))
    except Problem as error:
        if error.code != Problem.code:
            raise
        plan.errors.append(str(error))
        return []
    with terminal.progress("rows", len(entries)) as advance:
        for place, entry in entries:
            try:
                fields, unknown = convert(entry)
                plan.unknown_keys.update(unknown)
                rows.append(_redacted(project, fields, place, name, options))
            except Problem as error:
                plan.errors.append(f"{place}: {str(error).removeprefix(f'{place}: ')}")
            advance(1)
    return rows


def _redacted(
    project: Project, fields: dict[str, Any], place: str, source_name: str, options: ImportOptions
) -> ImportedRow:
    if not admit.checks_in(fields):
        if not options.rubric:
            raise Problem("has nothing to check. Fill in what is expected, or give such rows one --rubric.")
        fields["rubric"] = options.rubric
    if options.tags:
        fields["tags"] = [*(tag for tag in listed(fields.get("tags", [])) if tag not in options.tags), *options.tags]
    source = fields.pop("source", {})
    source = source if isinstance(source, dict) else {"from": source}
    # A case of our own has been redacted before, and vouches for its stand-ins as it does to `redact --check`.
    vouched = admit.vouched(source)
    source = {name: value for name, value in source.items() if name not in PROVENANCE}
    named = "id" in fields
    if not named:
        fields["id"] = _made_up_id(project, fields)
    elif isinstance(fields["id"], int | float):
        fields["id"] = str(fields["id"])
    data = {name: value for name, value in fields.items() if name not in admit.LABELS}
    keep = [*options.keep, *vouched, *admit.own_labels(project, fields, data)]
    redactor = Redactor(project, keep=keep, replace=options.replace, within=fields)
    redactor.learn(fields)
    case = admit.redacted_case(project, redactor, fields, redactor.apply(source | {"import": source_name}), place)
    case_files.require_declared(project, case, place)
    return ImportedRow(place, case, named, redactor.replacements, {case.hash, Case.read(fields, place).hash})


def _made_up_id(project: Project, fields: dict[str, Any]) -> str:
    """From the masked input: the same on every machine and wherever the row moves, and no clue to a real value."""
    asked = jsontext.map_text([fields["input"], fields.get("history", [])], lambda text: normalize("NFKC", text))
    masked = jsontext.map_text(
        Redactor(project, mask=True).apply(project.scrub(asked)), lambda text: fold(text).strip()
    )
    words = phrases.topic(re.sub(r"<\w+>", "", jsontext.as_text(masked[0])[:300]))
    return "-".join([*(words[:3] or ["row"]), jsontext.digest(masked, 6).translate(LETTERS)])


def _origin(case: Case) -> Any:
    return case.source.get("import") if isinstance(case.source, dict) else None


def _sort(rows: list[ImportedRow], existing: list[Case], plan: ImportPlan) -> None:
    """Which rows are new. A case that is there is never rewritten: it may have been edited since."""
    by_id, by_content = {case.id: case for case in existing}, {case.hash: case.id for case in existing}
    # Rows that differ only in personal values share a made-up id. Those that are there already hold on to theirs.
    claimed = {by_content[row.case.hash]: "" for row in rows if not row.named and row.case.hash in by_content}
    numbers: Counter[str] = Counter()
    for row in rows:
        case = row.case
        if not row.named:
            if case.hash in by_content:
                plan.same.append(row)
                continue
            for number in itertools.count(numbers[case.id] + 1):
                name = case.id if number == 1 else f"{case.id}-{number}"
                if name not in claimed and _origin(by_id.get(name, case)) == _origin(case):
                    numbers[case.id], case.id = number, name
                    break
        there = by_id.get(case.id)
        if claimed.get(case.id):
            plan.errors.append(f"{row.place}: its id is also that of {claimed[case.id]}. Change one.")
        elif not there:
            plan.new.append(row)
        elif there.hash in row.hashes:
            plan.same.append(row)
        elif _origin(there) == _origin(case):
            plan.changed.append(row)
        else:
            plan.errors.append(f"{row.place}: the id {case.id!r} is that of another case. Change one.")
        claimed[case.id], by_content[case.hash] = row.place, case.id


def _report(plan: ImportPlan, path: Path, options: ImportOptions) -> None:
    replaced = [(row.case.id, found) for row in plan.new for found in row.replaced]
    if replaced:
        table = [(name, admit.label(found), _real(found), found.stand_in) for name, found in replaced]
        terminal.table([("case", "replaced", "was", "now"), *table])
        terminal.note("To spare a value that is nobody's data, import it with --keep VALUE.")
    if plan.unknown_keys and plan.new:
        keys = one_line(", ".join(sorted(plan.unknown_keys)))
        terminal.note(f"Not checked, but kept under meta: {keys}.", "yellow")
    for row in plan.changed:
        why = "differs from the case with its id, which stays as it is. Delete that line to import it anew"
        terminal.note(f"{row.place}: {row.case.id} {why}.", "yellow")
    if options.dry_run:
        for row in plan.new:
            terminal.say(jsontext.dumps(row.case.to_json()))
    old = len(plan.same) + len(plan.changed)
    there = f"; {old:,} already there" if old else ""
    done = "would import" if options.dry_run else "imported"
    terminal.say(f"{done} {count(len(plan.new), 'case')} into {files.shown(path)}{there}")


def _real(found: Replacement) -> str:
    """Whole for a person at a terminal, and only its shape for what may be a log."""
    if terminal.interactive() and found.kind != "secret":
        return found.original
    return re.sub(r"[^ @.+/()-]", "*", found.original[:24])

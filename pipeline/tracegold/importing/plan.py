"""Works out which rows of the sources are new cases, and appends them."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from tracegold.cases import admit, approvals
from tracegold.cases import store as case_files
from tracegold.cases.model import Case
from tracegold.cases.text import fold
from tracegold.config import listed
from tracegold.errors import Problem, raise_all
from tracegold.importing import promptfoo, sources
from tracegold.importing.convert import convert
from tracegold.importing.names import PLAIN_HEADING, ColumnMap, option, suggest_map
from tracegold.project import Project
from tracegold.redact import Redactor, Replacement
from tracegold.redact.scan import PROVENANCE
from tracegold.util import events, jsontext
from tracegold.util.text import some

NO_CHECK = "has nothing to check. Fill in what is expected, or give such rows one --rubric."


class ImportOptions(NamedTuple):
    tags: tuple[str, ...] = ()
    maps: tuple[str, ...] = ()  # Each is COLUMN=FIELD.
    rubric: str | None = None  # For the rows that have no check.
    keep: tuple[str, ...] = ()
    replace: dict[str, str] = {}
    dry_run: bool = False


class ImportedRow(NamedTuple):
    place: str
    case: Case
    named: bool  # Its id is the source's own.
    replaced: list[Replacement]
    unredacted: dict[str, Any]

    def is_same_as(self, case: Case) -> bool:
        """Whether the row equals a case, redacted or as it came. One sent by `push` is redacted already."""
        return case.hash in (self.case.hash, Case.read(self.unredacted, self.place).hash)


@dataclass
class ImportPlan:
    path: Path  # The file that new cases go to.
    new: list[ImportedRow] = field(default_factory=list)
    same: list[ImportedRow] = field(default_factory=list)  # Already in the golden set.
    changed: list[ImportedRow] = field(default_factory=list)  # Imported before, and different now.
    left_out: list[approvals.Unapproved] = field(default_factory=list)  # New, but with no yes to their facts.
    unknown_keys: set[str] = field(default_factory=set)
    errors: list[str] = field(default_factory=list)
    columns: ColumnMap = field(default_factory=ColumnMap)


def import_cases(
    project: Project, names: list[str], options: ImportOptions, approver: approvals.Approver | None = None
) -> ImportPlan:
    """Plan an import from the named sources, and append its new cases unless it is a dry run."""
    plan = plan_import(project, names, options)
    records = [(row.place, row.case.to_json()) for row in plan.new]
    plan.left_out = approvals.ask(project, records, None if options.dry_run else approver)
    places = {each.place for each in plan.left_out}
    plan.new = [row for row in plan.new if row.place not in places]
    if plan.new and not options.dry_run:
        case_files.append(project, [row.case for row in plan.new])
    return plan


def plan_import(project: Project, names: list[str], options: ImportOptions) -> ImportPlan:
    """Convert, redact and classify every row, writing no case. Raises one Problem that lists all the bad rows."""
    plan = ImportPlan(case_files.target(project), columns=ColumnMap.parse(options.maps))
    existing = case_files.existing(project)
    rows = []
    for name in names:
        for source in sources.expand(name):
            rows += _read_rows(project, source, options, plan)
    _classify(rows, existing, plan)
    if not plan.errors:
        plan.errors += [f"--map: no row has {column!r}. Check its spelling." for column in plan.columns.unused.values()]
    if plan.errors:
        raise_all(["nothing was imported.", *plan.errors])
    if not rows:
        raise Problem(f"{', '.join(names)}: holds no rows to import. Check that it is the right source.")
    return plan


def _read_rows(project: Project, source: str, options: ImportOptions, plan: ImportPlan) -> list[ImportedRow]:
    """Convert and redact one source's rows. Errors and unknown keys are added to the plan."""
    rows = []
    name = source if source.startswith(sources.DATASET) else Path(source).name
    try:
        entries = list(sources.read(project, source, plan.columns))
    except Problem as error:
        if error.code != Problem.code:
            raise
        plan.errors.append(str(error))
        return []
    faults: dict[str, list[str]] = {}  # The places of each.
    with events.progress("rows", len(entries)) as advance:
        for place, entry in entries:
            try:
                fields, unknown = convert(entry, plan.columns)
                plan.unknown_keys.update(unknown)
                _require_check(fields, options)
                rows.append(_redact_row(project, fields, place, name, options))
            except Problem as error:
                faults.setdefault(str(error).removeprefix(f"{place}: "), []).append(place)
            advance(1)
    for fault, (first, *more) in faults.items():
        rest = some([place.rpartition(": ")[2] for place in more], 5)
        plan.errors.append(f"{first}: {fault}" + (f"\n  The same for {rest}" if more else ""))
    if NO_CHECK in faults and plan.unknown_keys:
        advice = suggest_map(sorted(plan.unknown_keys), "FIELD")
        plan.errors.append(f"To read a column as expected, must_include or another field, use {advice}")
        likely = [key for key in plan.unknown_keys if key.lower().startswith(("expected", "gold", "true", "answer"))]
        if len(likely) == 1 and PLAIN_HEADING.fullmatch(likely[0]):
            plan.errors.append(f"If the reply should agree with {likely[0]}, add {option(likely[0], 'expected')}")
    return rows


def _require_check(fields: dict[str, Any], options: ImportOptions) -> None:
    """Give `--rubric` to a row that has no check, or else refuse the row."""
    if admit.checks_in(fields):
        return
    if not options.rubric:
        raise Problem(NO_CHECK)
    fields["rubric"] = options.rubric


def _redact_row(
    project: Project, fields: dict[str, Any], place: str, source_name: str, options: ImportOptions
) -> ImportedRow:
    if options.tags:
        fields["tags"] = [*(tag for tag in listed(fields.get("tags", [])) if tag not in options.tags), *options.tags]
    source = fields.pop("source", {})
    source = source if isinstance(source, dict) else {"from": source}
    # A case of our own has been redacted before, and vouches for its stand-ins as it does to `redact --check`.
    vouched = admit.vouched(source)
    source = {name: value for name, value in source.items() if name not in PROVENANCE}
    named = "id" in fields
    if not named:
        fields["id"] = _generated_id(project, fields)
    elif isinstance(fields["id"], int | float):
        fields["id"] = str(fields["id"])
    data = {name: value for name, value in fields.items() if name not in admit.LABELS}
    own_labels = admit.own_labels(project, fields, data) if named or "tags" in fields else []
    keep = [*options.keep, *vouched, *own_labels]
    redactor = Redactor(project, keep=keep, replace=options.replace, within=fields)
    redactor.learn(fields)
    origin = redactor.apply(source | {"import": source_name})
    if origin["import"] != source_name:
        origin["import_hash"] = admit.name_hash(source_name)
    case = admit.redacted_case(project, redactor, fields, origin, place)
    forbidden = [text for pattern in case.must_match for text in promptfoo.forbidden_by(pattern)]
    admit.require_no_fragment(case, redactor.replacements, also_forbidden=forbidden)
    case_files.require_declared(project, case, place)
    return ImportedRow(place, case, named, redactor.replacements, fields)


def _generated_id(project: Project, fields: dict[str, Any]) -> str:
    """Make an id from the masked input. It is the same wherever the row moves, and no clue to a real value."""
    asked = jsontext.map_text([fields["input"], fields.get("history", [])], lambda text: normalize("NFKC", text))
    masked = jsontext.map_text(
        Redactor(project, mask=True).apply(project.scrub(asked)), lambda text: fold(text).strip()
    )
    return admit.made_up_id("row", masked, 6)


def _origin(case: Case) -> Any:
    """The name of the source that a case was imported from, if any."""
    return case.source.get("import") if isinstance(case.source, dict) else None


def _classify(rows: list[ImportedRow], existing: list[Case], plan: ImportPlan) -> None:
    """Put each row under new, same or changed. A case that is there is never rewritten: it may have been edited."""
    by_id = {case.id: case for case in existing}
    by_content = {case.hash: case.id for case in existing}
    # Rows that differ only in personal values share a generated id. Those that are there already hold on to theirs.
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
                    numbers[case.id] = number
                    case.id = name
                    break
        there = by_id.get(case.id)
        if claimed.get(case.id):
            plan.errors.append(f"{row.place}: its id is also that of {claimed[case.id]}. Change one.")
        elif not there:
            plan.new.append(row)
        elif row.is_same_as(there):
            plan.same.append(row)
        elif _origin(there) == _origin(case):
            plan.changed.append(row)
        else:
            plan.errors.append(f"{row.place}: the id {case.id!r} is that of another case. Change one.")
        claimed[case.id] = row.place
        by_content[case.hash] = case.id

"""Edits one case as YAML. What was typed is validated and redacted, and the rest of its file stays byte for byte."""

import codecs
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.cases import admit, approvals, store, yaml_edits
from tracegold.cases.model import Case
from tracegold.cases.yaml_edits import TextChange
from tracegold.cases.yamlfile import yaml_nodes
from tracegold.config import listed
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.redact import Redactor, Replacement, leaks
from tracegold.redact.scan import PROVENANCE, own_ids
from tracegold.util import files, jsontext


class StoredCase(NamedTuple):
    """A case as its file has it. It may be invalid, so that it can be fixed."""

    id: str
    path: Path
    entry: dict[str, Any]
    position: int  # Among the entries of a YAML file.
    before: str  # These three are the text of the file.
    lines: str
    after: str

    @property
    def is_yaml(self) -> bool:
        return self.path.suffix.lower() in store.YAML

    @property
    def as_yaml(self) -> str:
        """What the person edits. A YAML file's own lines keep their comments."""
        return self.lines if self.is_yaml else yaml_edits.dump(self.entry)


class EditedCase(NamedTuple):
    case: Case
    path: Path
    replaced: list[Replacement]
    starts_new_record: bool


def find(project: Project, case_id: str) -> StoredCase:
    entries = _entries(project)
    for path, place, entry in entries:
        if _id(entry) == case_id:
            return _locate(path, int(place.rpartition(":")[2]), entry)
    close = get_close_matches(case_id, [_id(entry) for _, _, entry in entries], 1)
    hint = f"Did you mean {close[0]!r}?" if close else "`tracegold lint` shows any line that cannot be read."
    raise Problem(f"no case has the id {case_id!r}. {hint}")


def _entries(project: Project) -> list[tuple[Path, str, Any]]:
    """Each entry of the case files with its file and its place. Lines that are not JSON are left out."""
    return [
        (path, place, entry)
        for path in store.case_files(project)
        for place, entry in store.entries(files.read_text(path), files.shown(path), [])
    ]


def _id(entry: Any) -> str:
    return str(entry.get("id", "")) if isinstance(entry, dict) else ""


def _locate(path: Path, line: int, entry: dict[str, Any]) -> StoredCase:
    content = files.read_to_extend(path).removeprefix(codecs.BOM_UTF8)
    if path.suffix.lower() not in store.YAML:
        lines = [each.decode() for each in content.splitlines(keepends=True)]
        return StoredCase(
            _id(entry), path, entry, 0, "".join(lines[: line - 1]), lines[line - 1], "".join(lines[line:])
        )
    text = content.decode()
    nodes = list(yaml_nodes(text, files.shown(path)))
    position = [other for _, other in nodes].index(entry)
    start, end = yaml_edits.lines_of(text, nodes[position][0])
    return StoredCase(_id(entry), path, entry, position, text[:start], text[start:end], text[end:])


def draft_file(project: Project, stored: StoredCase) -> Path:
    """Where the edits wait until they are saved. The name follows the case's text, so old edits undo no newer ones."""
    return files.private_dir(project.root) / "drafts" / f"case-{jsontext.digest(stored.lines)}.yaml"


def save(
    project: Project, stored: StoredCase, draft: Path, keep: tuple[str, ...], approver: approvals.Approver | None
) -> EditedCase | None:
    """Put the draft in the case's place. None if it is empty or changes nothing. A Problem leaves all as it was."""
    typed = files.read_text(draft)
    if not typed.strip() or typed == stored.as_yaml:
        return None
    name = files.shown(draft)
    before, after = (stored.before, stored.after) if stored.is_yaml else ("", "")
    text = before + typed + ("" if typed.endswith("\n") else "\n") + after
    node, entry = _only_change(stored, text, name)
    store.require_declared(project, Case.read(entry, name), name)

    stand_ins = _stand_ins(stored.entry)
    spared = [*keep, *_spared(project, stored.entry, entry)]
    redactor = Redactor(project, keep=spared, replace=_typed_again(project, entry, stand_ins, spared))
    redacted = _redacted(project, redactor, entry, stand_ins, name)
    case = Case.read(redacted, name)
    if stored.is_yaml:
        changes = [*yaml_edits.changes(text, node, entry, redacted), *_comments(project, redactor, stored, text)]
        text = yaml_edits.applied(text, changes)
        if _only_change(stored, text, name)[1] != redacted:
            raise Problem(f"{name}: its personal values cannot be replaced where they stand. Edit them out.")
        lines = text[len(before) : len(text) - len(after)]
    else:
        lines = jsontext.dumps(case.to_json()) + stored.lines[len(stored.lines.rstrip("\r\n")) :]
    approvals.require(project, case.to_json(), approver)
    _write(project, stored, case, lines)
    return EditedCase(case, stored.path, redactor.replacements, _starts_new_record(stored, case))


def _only_change(stored: StoredCase, text: str, name: str) -> tuple[Any, Any]:
    """The edited case's node and entry. A YAML file is read whole, since the case may use its anchors."""
    lines_before = stored.before.count("\n") if stored.is_yaml else 0
    found = list(yaml_nodes(text, name, first_line=1 - lines_before))
    original = stored.before + stored.lines + stored.after
    was = [entry for _, entry in yaml_nodes(original, name)] if stored.is_yaml else [stored.entry]
    if len(found) != len(was):
        raise Problem(f"{name}: must hold one case, indented as it was. To leave the case as it is, empty the file.")
    if any(entry != was[position] for position, (_, entry) in enumerate(found) if position != stored.position):
        raise Problem(f"{name}: this changes another case too. Make such a change in {files.shown(stored.path)}.")
    return found[stored.position]


def _stand_ins(entry: dict[str, Any]) -> list[str]:
    source = entry.get("source")
    return list(map(str, listed(source.get("stand_ins", [])))) if isinstance(source, dict) else []


def _typed_again(project: Project, entry: dict[str, Any], stand_ins: list[str], spared: list[str]) -> dict[str, str]:
    """The real values in an entry that the case already has a stand-in for. They get that one, not a second."""
    if not stand_ins:
        return {}
    known = re.compile("|".join(map(re.escape, sorted(stand_ins, key=len, reverse=True))))
    redactor = Redactor(project, keep=set(spared) - set(stand_ins))
    redactor.apply(jsontext.map_text(entry, lambda text: known.sub("", text)))
    return {found.original: found.stand_in for found in redactor.replacements if found.stand_in in stand_ins}


def _spared(project: Project, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What stays as typed: the case's stand-ins and kept values, and the ids that are no customer's."""
    data = {name: value for name, value in new.items() if name not in admit.LABELS}
    backend_ids = own_ids(new | {"source": old.get("source")}, project)
    return [*admit.vouched(old.get("source")), *backend_ids, *admit.own_labels(project, new, data)]


def _redacted(
    project: Project, redactor: Redactor, entry: dict[str, Any], stand_ins: list[str], name: str
) -> dict[str, Any]:
    """The entry with stand-ins, which its `source` lists. One that the leak check passes stays as it was typed."""
    if project.scrub(entry) == entry and not leaks(entry, project):
        return entry
    source = entry.get("source") or {}
    source = source if isinstance(source, dict) else {"from": source}
    fields: dict[str, Any] = redactor.apply(
        project.scrub({key: value for key, value in entry.items() if key != "source"})
    )
    origin = {key: value for key, value in source.items() if key not in PROVENANCE}
    present = admit.redacted_case(project, redactor, fields, origin, name).source
    kept = set(present.get("kept", []))  # The redactor was told to keep the earlier stand-ins, and lists them here.
    made_up = {*present.get("stand_ins", []), *kept.intersection(stand_ins)}
    now = origin | admit.given({"stand_ins": sorted(made_up), "kept": sorted(kept - made_up)})
    in_place = {key: now[key] for key in source if key in now} | now
    return entry | fields | {"source": in_place}


def _comments(project: Project, redactor: Redactor, stored: StoredCase, text: str) -> list[TextChange]:
    """The comments that were just typed, redacted."""
    old = {comment[0] for comment in yaml_edits.comments(stored.before + stored.lines + stored.after)}
    new = [comment for comment in yaml_edits.comments(text) if comment[0] not in old]
    return [TextChange(*comment.span(), "#" + redactor.apply(project.scrub(comment[0][1:]))) for comment in new]


def _write(project: Project, opened: StoredCase, case: Case, lines: str) -> None:
    """Replace the case's lines in its file as that is now: it may have changed while the editor was open."""
    with files.locked(opened.path.parent):
        stored = find(project, opened.id)
        if stored.lines != opened.lines:
            raise Problem(f"{files.shown(stored.path)}: the case changed while you edited it. Edit it afresh.")
        for _, place, entry in _entries(project):
            if _id(entry) == case.id != opened.id:
                raise Problem(f"the id {case.id!r} is already used at {place}. Choose another.")
        if stored.lines.endswith("\r\n"):
            lines = lines.replace("\r\n", "\n").replace("\n", "\r\n")
        mark = codecs.BOM_UTF8 if stored.path.read_bytes().startswith(codecs.BOM_UTF8) else b""
        files.write_atomically(stored.path, mark + (stored.before + lines + stored.after).encode())


def _starts_new_record(stored: StoredCase, case: Case) -> bool:
    try:
        old = Case.read(stored.entry, "the case")
    except Problem:
        return False  # It could not run, so it had none.
    return (old.id, old.hash) != (case.id, case.hash)

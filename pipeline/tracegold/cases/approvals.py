"""A person's yes to the sensitive facts in a case or a label.

It is kept in a file of its own, as a hash of each field that they saw. So it changes no case, it holds for YAML and for
earlier commits, it lapses when that field is edited, and no imported file can bring it along.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from tracegold.errors import Refused
from tracegold.project import Project
from tracegold.redact import sensitive
from tracegold.util import files, jsontext

HEADER = "# Sensitive facts that a person has seen and approved for git: a hash of each field. Written by tracegold."
OR_KEEP = 'If the agent is about such things, set [redact] sensitive = "keep".'


class Unapproved(NamedTuple):
    """A record with sensitive facts that nobody has approved."""

    place: str
    facts: list[sensitive.Fact]
    hashes: set[str]  # Of the fields that hold them.

    @property
    def fields(self) -> list[tuple[str, str]]:
        """Each field and kind of fact in it."""
        return list(dict.fromkeys((fact.path[0], fact.kind) for fact in self.facts))

    def __str__(self) -> str:
        """Where the facts are, without a word of them."""
        kinds = groupby(sorted(self.fields, key=lambda pair: pair[1]), lambda pair: pair[1])
        held = "; ".join(f"{kind} in {', '.join(field for field, _ in pairs)}" for kind, pairs in kinds)
        return f"{self.place}: someone's {held}"


Approver = Callable[[list[Unapproved]], list[Unapproved]]  # Shows a person the facts. Returns those with a yes.


def _scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in [value[key] for key in sorted(value, key=str)] if isinstance(value, dict) else value:
            yield from _scalars(item)
    elif value is not None:
        yield str(value)


def _hash(value: Any) -> str:
    """Hash a field's value, alike for its short and long forms, such as a phrase and a list of one."""
    return jsontext.digest(list(_scalars(value)))


def field_hashes(record: Any) -> set[str]:
    return set(map(_hash, record.values())) if isinstance(record, dict) else set()


def hashes_in(text: str) -> set[str]:
    return {line.strip() for line in text.splitlines() if line.strip() and not line.startswith("#")}


def approved(project: Project) -> set[str]:
    path = project.root / files.APPROVED
    return hashes_in(files.read_text(path)) if path.exists() else set()


def unapproved(project: Project, records: Iterable[tuple[str, Any]], also: Iterable[str] = ()) -> list[Unapproved]:
    """The records that need approval, each with its place. The hashes in `also` count as approved."""
    if project.settings.redact.sensitive == "keep":
        return []
    known = approved(project).union(also)
    waiting = []
    for place, record in records:
        fields = {str(name): item for name, item in record.items()} if isinstance(record, dict) else {"input": record}
        found = sensitive.facts(fields)
        hashes = {name: _hash(fields[name]) for name in {fact.path[0] for fact in found}}
        if new := [fact for fact in found if hashes[fact.path[0]] not in known]:
            waiting.append(Unapproved(place, new, set(hashes.values())))
    return waiting


def record(project: Project, records: list[Unapproved]) -> None:
    """Save an approval. The lines are sorted, so that two branches seldom add to the same place."""
    if not records:
        return
    path = project.root / files.APPROVED
    with files.locked(files.private_dir(project.root)):
        hashes = approved(project).union(*(each.hashes for each in records))
        files.write_atomically(path, "\n".join([HEADER, *sorted(hashes), ""]).encode())


def ask(project: Project, records: Iterable[tuple[str, Any]], approver: Approver | None) -> list[Unapproved]:
    """Ask a person about the records that need approval, and save each one given. Returns the other records."""
    waiting = unapproved(project, records)
    accepted = approver(waiting) if waiting and approver else []
    record(project, accepted)
    places = {each.place for each in accepted}
    return [each for each in waiting if each.place not in places]


def require(project: Project, case: dict[str, Any], approver: Approver | None) -> None:
    """Raise Refused if a case holds sensitive facts that are not approved."""
    for waiting in ask(project, [("the case", case)], approver):
        raise Refused(f"{waiting}. Edit that out, or say yes to it at a terminal: --yes does not. {OR_KEEP}")

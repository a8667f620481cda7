"""Makes a dataset match the cases, leaving alone what other people and other repositories have put there."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tracegold.cases import approvals
from tracegold.cases.dataset_item import as_stored, dataset_item, item_id
from tracegold.cases.model import Case
from tracegold.errors import Problem, Unavailable
from tracegold.langfuse import datasets
from tracegold.langfuse.client import BadRequest, Client, Overloaded
from tracegold.langfuse.rows import ApiRow
from tracegold.ops.push import owner
from tracegold.ops.push.masking import shareable
from tracegold.project import Project
from tracegold.util import events
from tracegold.util.text import count, some


class PushedCases(NamedTuple):
    dataset: datasets.Dataset
    confirmed: int
    sent: int
    archived: int
    edited: list[str]  # The cases whose items were edited in Langfuse, and left so.
    withheld: list[approvals.Unapproved]
    items: dict[str, ApiRow]  # Each case's item as we would send it, by the case's id.


def item_of(case: Case, dataset: str, project: Project) -> tuple[ApiRow, str | None]:
    """A case's item, and the leak for which it is masked, if it is."""
    data, leak = shareable(case, project)
    trace_id = case.source.get("trace_id") if isinstance(case.source, dict) else None
    return dataset_item(data, case.id, dataset, trace_id), leak


def _metadata(item: ApiRow) -> dict[str, Any]:
    return item["metadata"] if isinstance(item.get("metadata"), dict) else {}


def _shows(stored: ApiRow, item: ApiRow) -> bool:
    """Whether a stored item has this one's input and expected output. An edit changes those, and not the digest."""
    return all(as_stored(stored.get(field)) == as_stored(item[field]) for field in ("input", "expectedOutput"))


def _is_version(stored: ApiRow, item: ApiRow) -> bool:
    """Whether a stored item was sent from the same version of the case."""
    return bool(_metadata(stored).get("digest") == item["metadata"]["digest"])


def _was_edited(stored: ApiRow) -> bool:
    """Whether an item differs from the case that it was sent from."""
    try:
        return not _shows(stored, dataset_item(_metadata(stored)["tracegold"], "", "", None))
    except (KeyError, TypeError):  # Its metadata was edited too.
        return True


class _Plan:
    """What to send and to archive, given what the dataset holds."""

    def __init__(self, stored: dict[str, ApiRow], marks: dict[str, str], *, overwrite: bool) -> None:
        self.stored = stored
        self.marks = marks
        self.overwrite = overwrite
        self.send: dict[str, ApiRow] = {}  # By case id.
        self.archive: dict[str, ApiRow] = {}
        self.edited: list[str] = []
        self.replaced_edits: list[str] = []
        self.taken: list[str] = []  # Another repository has a different case of that id.

    def add_case(self, case_id: str, item: ApiRow) -> None:
        stored = self.stored.get(item["id"], {})
        marks = _metadata(stored).get("repository")
        is_ours = owner.is_same(self.marks, marks)
        is_current = _is_version(stored, item)
        if is_current and _shows(stored, item):
            if is_ours or (marks and not self.overwrite):
                return
        elif stored and not self.overwrite:
            if is_current:
                self.edited.append(case_id)
                return
            if marks and not is_ours:
                self.taken.append(case_id)
                return
            if _was_edited(stored):
                self.replaced_edits.append(case_id)
        self.send[case_id] = item | {"metadata": item["metadata"] | {"repository": self.marks}}

    def archive_all_but(self, item_ids: Collection[str], asked_before: Collection[str]) -> None:
        """Archive this project's items that are not in `item_ids`.

        An item that names no repository counts as ours if its case is in `asked_before`.
        """
        for key, item in self.stored.items():
            if key in item_ids or not key.startswith("tracegold-"):
                continue
            case_id = str(_metadata(item).get("case_id", key))
            marks = _metadata(item).get("repository")
            if owner.is_same(self.marks, marks) if marks else case_id in asked_before:
                self.archive[case_id] = item | {"status": "ARCHIVED"}


async def push_cases(
    client: Client, cases: Sequence[Case], name: str, asked_before: Collection[str], *, overwrite: bool
) -> PushedCases:
    """Send the cases that differ, archive the removed ones, and read the dataset back."""
    project = client.project
    withheld = approvals.unapproved(project, [(case.id, case.to_json()) for case in cases])
    items = _items(cases, name, project, {each.place for each in withheld})
    dataset = await datasets.get_or_create(client, name)
    plan = _Plan(await datasets.items_of(client, name), owner.marks_of(project), overwrite=overwrite)
    for case_id, item in items.items():
        plan.add_case(case_id, item)
    plan.archive_all_but({item_id(name, case.id) for case in cases}, asked_before)
    if plan.taken:
        raise Problem(
            f"dataset {name} has another repository's cases under the same ids: {some(plan.taken, 5)}. Give this one "
            "a dataset of its own with [langfuse] dataset. If it is the same repository, moved, use --overwrite."
        )
    await _carry_out(client, name, plan)
    if plan.replaced_edits:
        both = some(plan.replaced_edits, 5)
        events.warn(f"changed both here and in Langfuse: {both}. The item's earlier version there has that edit.")
    confirmed = len(items) - len(plan.edited)
    return PushedCases(dataset, confirmed, len(plan.send), len(plan.archive), plan.edited, withheld, items)


def _items(cases: Sequence[Case], dataset: str, project: Project, withheld: set[str]) -> dict[str, ApiRow]:
    items = {}
    for case in cases:
        if case.id not in withheld:
            items[case.id], leak = item_of(case, dataset, project)
            if leak:
                events.warn(f"case {case.id} is masked in the dataset, because of {leak}")
    return items


async def _carry_out(client: Client, dataset: str, plan: _Plan) -> None:
    writes = [*plan.send.items(), *plan.archive.items()]
    if not writes:
        return
    with events.progress("Sending cases", len(writes)) as advance:
        for case_id, item in writes:
            try:
                await datasets.put_item(client, dataset, item)
            except (BadRequest, Overloaded) as error:
                raise Unavailable(f"case {case_id}: {error}") from None
            advance(1)
    stored = await datasets.items_of(client, dataset)
    lost = [case_id for case_id, item in plan.archive.items() if item["id"] in stored]
    for case_id, item in plan.send.items():
        found = stored.get(item["id"], {})
        if not (_is_version(found, item) and _shows(found, item)):
            lost.append(case_id)
    if lost:
        lacking = f"accepted but did not store {count(len(lost), 'dataset item')} ({some(lost, 5)})"
        raise Unavailable(f"Langfuse at {client.url} {lacking}. Check its log, then push again.")

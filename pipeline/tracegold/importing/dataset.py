"""Reads the items of a Langfuse dataset as rows."""

from collections.abc import Iterator
from typing import Any

from tracegold.cases import admit
from tracegold.cases.dataset_item import as_stored, dataset_item
from tracegold.cases.model import Case
from tracegold.errors import Problem
from tracegold.project import Project
from tracegold.redact import Redactor
from tracegold.util import tasks


def is_archived(row: Any) -> bool:
    return isinstance(row, dict) and "expectedOutput" in row and row.get("status") == "ARCHIVED"


def rows(project: Project, name: str, source: str) -> Iterator[tuple[str, Any]]:
    from tracegold.langfuse.datasets import dataset_items

    for number, item in enumerate(tasks.run(dataset_items(project, name)), 1):
        meta = item.get("metadata")
        place = f"{source}: row {number} (item {item.get('id')})"
        if isinstance(meta, dict) and isinstance(meta.get("tracegold"), dict):
            try:
                yield place, _pushed(project, item, name, place)
            except Problem as error:
                yield place, error
        else:
            yield place, {key: item.get(key) for key in ("id", "status", "input", "expectedOutput", "metadata")}


def _pushed(project: Project, item: dict[str, Any], dataset: str, place: str) -> dict[str, Any]:
    """The case that `push` sent, with any edits that were made in Langfuse to its input or its expected output."""
    data = Case.read(item["metadata"]["tracegold"], place).to_json()
    sent = dataset_item(data, data["id"], dataset, item.get("sourceTraceId"))
    row = dict(data)
    if sent["metadata"]["digest"] == item["metadata"].get("digest"):
        # These values were in git already: fixtures and stand-ins. Whatever an edit adds is redacted.
        row["source"] = {"kept": [value.text for _, value in Redactor(project, mask=True).found(data)]}
    if as_stored(item.get("input")) != as_stored(sent["input"]):
        row.pop("history", None)
        row["input"] = _edited_input(item.get("input"), data["input"])
    edited = item.get("expectedOutput")
    if as_stored(edited) != as_stored(sent["expectedOutput"]):
        row = {name: value for name, value in row.items() if name not in sent["expectedOutput"]}
        row |= edited if isinstance(edited, dict) and admit.checks_in(edited) else {"expected": edited}
    return row


def _edited_input(edited: Any, before: Any) -> Any:
    """A conversation is pushed with its last message twice, as `input` and in `messages`. Either may be edited."""
    match edited:
        case {"input": text, "messages": [*earlier, _]} if text != before:
            return [*earlier, {"role": "user", "content": text}]
    return edited

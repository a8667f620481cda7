"""Reads and writes datasets and their items."""

import json
from itertools import count
from typing import NamedTuple
from urllib.parse import quote

from langfuse.api import DatasetStatus

from tracegold.errors import Problem
from tracegold.langfuse.client import Client, NotFound, connect
from tracegold.langfuse.rows import ApiRow
from tracegold.langfuse.sdk import PAGE, typed
from tracegold.project import Project
from tracegold.util import jsontext


class Dataset(NamedTuple):
    name: str
    id: str
    project_id: str


async def get_or_create(client: Client, name: str) -> Dataset:
    async with typed(client) as api:
        try:
            found = await api.datasets.get(quote(name, safe=""))
        except NotFound:
            found = await api.datasets.create(name=name)
    return Dataset(name, found.id, found.project_id)


async def items_of(client: Client, dataset: str) -> dict[str, ApiRow]:
    """A dataset's active items by id, oldest first. Langfuse 4 lists no archived ones, but earlier versions do."""
    items = []
    async with typed(client) as api:
        for number in count(1):
            page = await api.dataset_items.list(dataset_name=dataset, page=number, limit=PAGE)
            items += [item for item in page.data if item.dataset_name == dataset and item.status == "ACTIVE"]
            if number >= page.meta.total_pages or not page.data:
                break
    return {
        item.id: {
            "id": item.id,
            "status": item.status.value,
            "input": item.input,
            "expectedOutput": item.expected_output,
            "metadata": item.metadata,
            "sourceTraceId": item.source_trace_id,
        }
        for item in sorted(items, key=lambda item: item.created_at)
    }


async def put_item(client: Client, dataset: str, item: ApiRow) -> None:
    """Create an item, or replace the one that has its id."""
    async with typed(client) as api:
        await api.dataset_items.create(
            dataset_name=dataset,
            id=item["id"],
            status=DatasetStatus(item["status"]),
            input=item["input"],
            expected_output=item["expectedOutput"],
            metadata=item["metadata"],
            source_trace_id=item.get("sourceTraceId"),
        )


async def dataset_items(project: Project, name: str) -> list[ApiRow]:
    """A dataset's active items, oldest first, for `import`."""
    async with connect(project) as client:
        try:
            items = await items_of(client, name)
        except NotFound:
            raise Problem(f"Langfuse at {client.url} has no dataset {name!r}. Check the name and the keys.") from None
    try:
        return list(jsontext.loads(json.dumps([*items.values()])))  # Parsed again for our limits on nesting and text.
    except ValueError as error:
        raise Problem(f"dataset {name!r} has an item that is {error}. Archive that item.") from None

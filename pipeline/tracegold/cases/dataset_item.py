"""A case as an item of a Langfuse dataset: `push` writes it, and `import` tells from it what has been edited."""

import json
import re
from contextlib import suppress
from typing import Any

from tracegold.cases.admit import CHECK_FIELDS
from tracegold.util import jsontext

CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def item_id(dataset: str, case_id: str) -> str:
    return f"tracegold-{jsontext.digest([dataset, case_id], 24)}"  # Unique across the project, not the dataset.


def as_stored(value: Any) -> Any:
    """An item's field, to compare. Langfuse parses text that is JSON, rounds to doubles and drops control codes."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = jsontext.loads(value)
    return jsontext.map_text(json.loads(json.dumps(value), parse_int=float), lambda text: CONTROL.sub("", text))


def dataset_item(data: dict[str, Any], case_id: str, dataset: str, trace_id: Any) -> dict[str, Any]:
    """The item for a case's shareable fields. No field is null, since Langfuse would keep its old value."""
    earlier = [{"role": turn["role"], "content": turn["content"]} for turn in data.get("history", [])]
    messages = [*earlier, {"role": "user", "content": data["input"]}]
    item = {
        "id": item_id(dataset, case_id),
        "datasetName": dataset,
        "status": "ACTIVE",
        "input": {"input": data["input"], "messages": messages} if data.get("history") else data["input"],
        "expectedOutput": {name: data[name] for name in CHECK_FIELDS if name in data},
    }
    if isinstance(trace_id, str):
        item["sourceTraceId"] = trace_id
    return item | {"metadata": {"case_id": data["id"], "digest": jsontext.digest([item, data]), "tracegold": data}}

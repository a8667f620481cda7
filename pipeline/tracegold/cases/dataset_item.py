"""A case as an item of a Langfuse dataset: `push` writes it, and `import` tells from it what has been edited."""

from typing import Any

from tracegold.cases.admit import CHECK_FIELDS
from tracegold.util import jsontext


def dataset_item(data: dict[str, Any], case_id: str, dataset: str, trace_id: Any) -> dict[str, Any]:
    """The item for a case's shareable fields. No field is null, since Langfuse would keep its old value."""
    earlier = [{"role": turn["role"], "content": turn["content"]} for turn in data.get("history", [])]
    messages = [*earlier, {"role": "user", "content": data["input"]}]
    item = {
        "id": f"tracegold-{jsontext.digest([dataset, case_id], 24)}",  # Unique across the project, not the dataset.
        "datasetName": dataset,
        "status": "ACTIVE",
        "input": {"input": data["input"], "messages": messages} if data.get("history") else data["input"],
        "expectedOutput": {name: data[name] for name in CHECK_FIELDS if name in data},
    }
    if isinstance(trace_id, str):
        item["sourceTraceId"] = trace_id
    return item | {"metadata": {"case_id": data["id"], "digest": jsontext.digest([item, data]), "tracegold": data}}

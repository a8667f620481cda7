"""Writes an experiment and reads it back, in each of the server's write modes.

`events_only` builds an experiment from spans that carry its attributes, `legacy` from run items, and `dual` from both.
The SDK has no run items, and sends spans only through its global tracer.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import quote

from tracegold.errors import Unavailable
from tracegold.langfuse.api import V4Api
from tracegold.langfuse.client import Client, NotFound
from tracegold.langfuse.datasets import Dataset
from tracegold.langfuse.pager import DAY, last_week
from tracegold.records import EVAL_ENVIRONMENT
from tracegold.util import clock, events, jsontext

SPAN_NAME = "tracegold"
BATCH_BYTES = 2**19  # Proxies commonly allow a body of 1 MiB.


class ExperimentItem(NamedTuple):
    """One answer to one dataset item."""

    item_id: str
    trace_id: str  # 32 hex digits, and the span's id 16.
    span_id: str
    seconds: float
    input: Any
    expected_output: Any
    output: Any
    is_error: bool
    metadata: dict[str, str]


class Experiment:
    """An experiment on a dataset, which may not exist yet. Call `look_up` first."""

    def __init__(self, client: Client, dataset: Dataset, name: str, began: datetime, metadata: dict[str, str]) -> None:
        self.client = client
        self.dataset = dataset
        self.name = name
        self.began = began
        self.metadata = metadata
        self.id: str | None = None
        self._runs_path = f"/datasets/{quote(dataset.name, safe='')}/runs"
        self._keeps_run_items = True
        self._keeps_spans = True
        self._linked: dict[str, str] = {}  # The trace of each run item, by dataset item.

    @property
    def link(self) -> str:
        project = f"{self.client.url}/project/{quote(self.dataset.project_id, safe='')}"
        if self._keeps_run_items:  # In `dual` mode, only those who have opted in see the newer page.
            return f"{project}/datasets/{quote(self.dataset.id, safe='')}/compare?runs={self.id}"
        return f"{project}/experiments/results?baseline={self.id}"

    async def look_up(self) -> dict[str, str]:
        """Find out how the server keeps experiments. Returns the trace of each item that this one already shows."""
        try:
            await self.client.rows(self._runs_path, page=1, limit=1)
        except NotFound:
            self._keeps_run_items = False
            self.id = events_only_id(self.dataset, self.name)
        else:
            self._keeps_spans = False
            with suppress(Unavailable):  # Each v3 release has its own way to say that it lacks this endpoint.
                self._keeps_spans = await V4Api(self.client).has_rows(last_week())
        return await self.held()

    async def held(self) -> dict[str, str]:
        """The trace of each dataset item that the experiment shows, on every page that the server has for it."""
        if not self._keeps_run_items:
            return await self._shown()
        with suppress(NotFound):
            run = await self.client.get(f"{self._runs_path}/{quote(self.name, safe='')}")
            self.id = run.get("id")
            self._linked = {row["datasetItemId"]: row["traceId"] for row in run.get("datasetRunItems", [])}
        if self._keeps_spans and self.id:
            with suppress(NotFound):  # Late releases of Langfuse 3 have the spans, and no way to list them.
                return {item: trace for item, trace in (await self._shown()).items() if item in self._linked}
        return self._linked

    async def _shown(self) -> dict[str, str]:
        query = {"experimentId": self.id, "fromStartTime": clock.stamp(self.began - DAY), "limit": 100}
        pages = self.client.pages("/experiment-items", fields="core,dataset", **query)
        rows = [row async for page, _ in pages for row in page]
        return {row["experimentItemId"]: row["traceId"] for row in rows if row.get("experimentId") == self.id}

    async def add(self, items: list[ExperimentItem]) -> None:
        """Send items that the experiment does not show yet."""
        if self._keeps_run_items:
            await self._link([item for item in items if item.item_id not in self._linked])
        for spans in _in_batches(map(self._span, items)):
            scope = {"scope": {"name": SPAN_NAME}, "spans": spans}
            body = {"resourceSpans": [{"resource": {"attributes": []}, "scopeSpans": [scope]}]}
            try:
                await self.client.send(
                    "POST", "/otel/v1/traces", json=body, headers={"x-langfuse-ingestion-version": "4"}
                )
            except NotFound:
                if self._keeps_spans:
                    raise
                return  # A server from before OpenTelemetry. Its run items show the agent's own traces.

    async def _link(self, items: list[ExperimentItem]) -> None:
        with events.progress("Linking traces", len(items)) as advance:
            for item in items:
                body = {"runName": self.name, "datasetItemId": item.item_id, "traceId": item.trace_id}
                reply = await self.client.send("POST", "/dataset-run-items", json=body | {"metadata": self.metadata})
                self.id = reply.get("datasetRunId")
                advance(1)

    def _span(self, item: ExperimentItem) -> dict[str, Any]:
        """The item as an OTLP span. The page shows nothing unless it names itself as the item's root."""
        attributes = {
            "experiment.id": self.id,
            "experiment.name": self.name,
            "experiment.dataset.id": self.dataset.id,
            "experiment.metadata": self.metadata,
            "experiment.item.id": item.item_id,
            "experiment.item.root_observation_id": item.span_id,
            "experiment.item.expected_output": item.expected_output,
            "observation.input": item.input,
            "observation.output": item.output,
            "observation.level": "ERROR" if item.is_error else "DEFAULT",
            "environment": EVAL_ENVIRONMENT,
        } | {f"observation.metadata.{key}": value for key, value in item.metadata.items()}
        return {
            "traceId": item.trace_id,
            "spanId": item.span_id,
            "name": SPAN_NAME,
            "kind": 1,
            "startTimeUnixNano": _nanoseconds(self.began),
            "endTimeUnixNano": _nanoseconds(self.began + timedelta(seconds=item.seconds)),
            "attributes": [
                {"key": f"langfuse.{key}", "value": {"stringValue": jsontext.as_text(value)}}
                for key, value in attributes.items()
            ],
        }


def events_only_id(dataset: Dataset, name: str) -> str:
    """The id that an `events_only` server, and the SDK, give the experiment of this name."""
    parts = ["langfuse-experiment-v1", dataset.project_id, dataset.id, name]
    return hashlib.sha256(json.dumps(parts, separators=(",", ":"), ensure_ascii=False).encode()).hexdigest()[:16]


def _nanoseconds(time: datetime) -> str:
    return str(round(time.timestamp() * 1000) * 10**6)


def _in_batches(spans: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    batch: list[dict[str, Any]] = []
    size = 0
    for span in spans:
        length = len(json.dumps(span))
        if batch and size + length > BATCH_BYTES:
            yield batch
            batch = []
            size = 0
        batch.append(span)
        size += length
    if batch:
        yield batch

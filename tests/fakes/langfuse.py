"""A self-hosted Langfuse on loopback, in each of its modes. langfuse/test_fake.py holds it to recorded exchanges."""

import base64
import gzip
import hashlib
import json
import os
import random
import re
import uuid
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import jsonschema

from fakes.langfuse_query import Query, Refusal, parsed, refuse
from fakes.server import Response, Server
from tracegold.util import clock

RECORDED = Path(__file__).parents[1] / "recorded/langfuse"
KEYS = {"LANGFUSE_PUBLIC_KEY": "pk-lf-example", "LANGFUSE_SECRET_KEY": "sk-lf-example-secret"}
GROUPS = {
    "core": "id traceId startTime endTime projectId parentObservationId type latency timeToFirstToken modelId "
    "inputPrice outputPrice totalPrice",
    "basic": "name level statusMessage version environment userId sessionId isRootObservation bookmarked public",
    "time": "completionStartTime createdAt updatedAt",
    "io": "input output",
    "metadata": "metadata",
    "model": "model internalModelId modelParameters",
    "usage": "usageDetails inputUsage outputUsage totalUsage costDetails inputCost outputCost totalCost "
    "usagePricingTierId usagePricingTierName",
    "prompt": "promptId promptName promptVersion",
    "trace_context": "traceName release tags",
}
EVENTS_ONLY = "This endpoint is not available on deployments running in Langfuse v4 events_only mode."
NOT_IN_LEGACY_ROWS = {"isRootObservation", "traceName", "userId", "sessionId", "tags", "release"}


@cache
def _recorded():
    return (RECORDED / "observations.jsonl").read_text()


def recorded_rows():
    return [json.loads(line) for line in _recorded().split("\n") if line]


def exchange(name):
    return json.loads((RECORDED / f"api/{name}.json").read_text())


def recorded_scores():
    return exchange("scores-v3-all-fields")["body"]["data"]


def ago(**delta):
    return clock.stamp(datetime.now(UTC) - timedelta(**delta))


def turn(trace_id, question="Where is my order?", answer="It has shipped.", *, at=None, calls=(), seconds=1, **fields):
    """The observations of one traced turn: a root, its tools, each `(name, args)`, and a generation."""
    start = clock.parse(at or ago(hours=3))

    def row(number, kind, name, input, output):
        return {
            "id": f"{trace_id[-12:]}{number:04}",
            "traceId": trace_id,
            "startTime": clock.stamp(start + timedelta(milliseconds=number)),
            "endTime": clock.stamp(start + timedelta(seconds=seconds)),
            "parentObservationId": f"{trace_id[-12:]}0000" if number else None,
            "isRootObservation": not number,
            "type": kind,
            "name": name,
            "level": "DEFAULT",
            "environment": "production",
            "traceName": "support",
            "userId": "",
            "sessionId": "",
            "tags": [],
            "input": input,
            "output": output,
        } | fields

    asked, said = json.dumps([{"role": "user", "content": question}]), {"role": "assistant", "content": answer}
    return [
        row(0, "SPAN", "support", json.dumps({"args": [], "kwargs": {"question": question}}), json.dumps(answer)),
        *(row(n, "TOOL", name, json.dumps(args), '{"ok": true}') for n, (name, args) in enumerate(calls, 1)),
        row(len(calls) + 1, "GENERATION", "chat", asked, json.dumps(said)) | {"model": "gpt-4o-mini"},
    ]


def score(name, value, trace_id, *, kind="trace", **fields):
    data_type = {bool: "BOOLEAN", str: "CATEGORICAL"}.get(type(value), "NUMERIC")
    subject = {"kind": kind, "id": trace_id}
    row = {"id": f"{name}-{trace_id}", "name": name, "value": value, "dataType": data_type, "subject": subject}
    return row | {"timestamp": ago(minutes=1), "source": "API", "comment": None} | fields


def comment(text, object_id, kind="TRACE"):
    about = {"id": f"comment-{object_id}", "projectId": "shop", "objectType": kind, "objectId": object_id}
    return about | {"createdAt": ago(minutes=1), "updatedAt": ago(minutes=1), "content": text, "authorUserId": "u1"}


def as_saved(value):
    """A dataset item's field as Langfuse keeps it."""
    return json.loads(re.sub(r"\\u00(00|1b)", "", json.dumps(parsed(value))))


def otlp_as_json(body):
    """Spans in protobuf, as the SDK sends them."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def with_hex_ids(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {key: base64.b64decode(fields[key]).hex() for key in ids}

    return json.loads(json.dumps(MessageToDict(ExportTraceServiceRequest.FromString(body))), object_hook=with_hex_ids)


class Langfuse(Server):
    """`mode` is a v4 write mode (`events_only`, `dual`, `legacy`), or `v3` for a server too old for `filter`.

    `fault(request)` may return a reply to send in place of the real one. `ignored` names parameters to drop.
    """

    def __init__(self, rows=(), scores=(), mode="events_only"):
        self.rows, self.scores, self.mode = list(rows), list(scores), mode
        self.datasets, self.items, self.runs = {}, {}, {}
        self.comments, self.experiment_items, self.project_id = [], {}, "shop"
        self.fault, self.ignored, self.stores = lambda request: None, set(), True
        super().__init__()

    def use(self):
        """Point tracegold at this server."""
        os.environ.update(KEYS, LANGFUSE_BASE_URL=self.url)
        return self

    def asked(self, path):
        return [request for request in self.requests if request.path == f"/api/public{path}"]

    def handle(self, request):
        return self.fault(request) or self.answer(request)

    def answer(self, request):
        if request.headers.get("content-encoding") == "gzip":
            request.body = gzip.decompress(request.body)
        if request.headers.get("content-type") == "application/x-protobuf":
            request.body = json.dumps(otlp_as_json(request.body)).encode()
        for name in self.ignored:
            request.query.pop(name, None)
        routes = {
            "GET /v2/observations": self.observations,
            "GET /v3/scores": self.typed_scores,
            "GET /traces(?:/(.+))?": self.legacy_traces,
            "GET /observations": self.legacy_observations,
            "GET (?:/v2)?/scores": self.legacy_scores,
            "POST /scores": self.create_score,
            "POST /ingestion": self.ingest,
            "POST /v2/datasets": self.create_dataset,
            "GET /v2/datasets/(.+)": lambda _, name: self.datasets.get(name) or refuse(404, "Dataset not found"),
            "POST /dataset-items": self.upsert_item,
            "GET /dataset-items": self.list_items,
            "GET /observations/(.+)": self.legacy_observation,
            "GET /comments": self.list_comments,
            "POST /dataset-run-items": self.create_run_item,
            "GET /datasets/([^/]+)/runs(?:/([^/]+))?": self.legacy_runs,
            "POST /otel/v1/traces": self.ingest_spans,
            "GET /experiment-items": self.list_experiment_items,
        }
        asked = f"{request.method} {request.path}"
        try:
            for route, handler in routes.items():
                if found := re.fullmatch(route.replace(" ", " /api/public"), asked):
                    if handler.__name__.startswith("legacy") and self.mode == "events_only":
                        refuse(404, EVENTS_ONLY)
                    keys = base64.b64encode(":".join(KEYS.values()).encode()).decode()
                    if request.headers.get("authorization") != f"Basic {keys}":
                        refuse(401, "Invalid credentials. Confirm that you've configured the correct host.")
                    given = request.json if request.method == "POST" else Query(request)
                    return handler(given, *(unquote(part) for part in found.groups() if part))
        except Refusal as refusal:
            return refusal.args[0]
        return Response(404, "<!DOCTYPE html><title>404</title>", {"content-type": "text/html"})

    def observations(self, query):
        if self.mode == "v3":
            refuse(501, "v2 APIs are currently in beta and only available on Langfuse Cloud")
        rows = query.filtered(query.within([] if self.mode == "legacy" else self.rows, "StartTime"))
        rows = query.equal(rows, "traceId", "userId", "sessionId", "environment", "type", "name", "level")
        if "isRootObservation" in query:
            wanted = {"true": True, "false": False}.get(query["isRootObservation"])
            rows = [row for row in rows if row["isRootObservation"] is wanted]
        page, meta = query.after_cursor(rows, 1000, lambda row: [row["startTime"], row["traceId"], row["id"]])
        groups = ["core", *query.get("fields", "basic").split(",")]
        keys = " ".join(GROUPS.get(group, "") for group in groups).split()
        return {"data": [{key: row[key] for key in keys if key in row} for row in page], "meta": meta}

    def typed_scores(self, query):
        if self.mode == "v3":
            return Response(404, "<!DOCTYPE html><title>404</title>")
        rows = query.within(self.scores, "Timestamp")
        if "traceId" in query:
            ids = query["traceId"].split(",")
            rows = [row for row in rows if row["subject"].get("traceId", row["subject"]["id"]) in ids]
        if "id" in query:
            ids = set(query["id"].split(","))
            rows = [row for row in rows if row["id"] in ids]
        rows = query.equal(rows, "dataType")
        page, meta = query.after_cursor(rows, 100, lambda row: [row["timestamp"], row["id"]])
        hidden = {"subject": ["subject"], "details": ["comment", "configId", "metadata"]}
        hidden = {key for group, keys in hidden.items() if group not in query.get("fields", "") for key in keys}
        return {"data": [{key: row[key] for key in row.keys() - hidden} for row in page], "meta": meta}

    def legacy_scores(self, query):
        rows = [row for row in self.scores if row["id"] in query.get("scoreIds", row["id"]).split(",")]
        return query.numbered([self.as_legacy_score(row) for row in query.within(rows, "Timestamp")])

    @staticmethod
    def as_legacy_score(row):
        subject, value = row["subject"], row["value"]
        about = {"traceId": subject.get("traceId"), f"{subject['kind']}Id": subject["id"]}
        typed = (
            {"value": value} if row["dataType"] == "NUMERIC" else {"value": value is True, "stringValue": str(value)}
        )
        return {key: row[key] for key in row.keys() - {"subject"}} | about | typed | {"value": typed["value"] + 0}

    @staticmethod
    def as_legacy(row):
        kept = {key: row[key] for key in row.keys() - NOT_IN_LEGACY_ROWS}
        return kept | {"input": parsed(row.get("input")), "output": parsed(row.get("output"))}

    def legacy_observations(self, query):
        rows = query.equal(query.within(self.rows, "StartTime"), "traceId")
        return query.numbered([self.as_legacy(row) for row in (rows if self.mode == "v3" else query.filtered(rows))])

    def legacy_observation(self, query, observation_id):
        found = [row for row in self.rows if row["id"] == observation_id]
        return self.as_legacy(found[0]) if found else refuse(404, "Observation not found within authorized project")

    def legacy_traces(self, query, trace_id=None):
        groups, traces = {}, []
        for row in sorted(self.rows, key=lambda row: (not row["isRootObservation"], row["startTime"])):
            groups.setdefault(row["traceId"], []).append(row)
        for key, rows in groups.items():
            root = self.as_legacy(rows[0]) if rows[0]["isRootObservation"] else {}
            trace = {name: rows[0].get(name) or None for name in ("environment", "userId", "sessionId", "release")}
            trace |= {name: root.get(name) for name in ("input", "output", "metadata")}
            trace |= {"id": key, "timestamp": rows[0]["startTime"], "name": rows[0].get("traceName")}
            traces.append(trace | {"tags": rows[0]["tags"], "observations": [row["id"] for row in rows]})
            if key == trace_id:
                return traces[-1] | {"observations": list(map(self.as_legacy, rows))}
        if trace_id:
            refuse(404, f"Trace {trace_id} not found within authorized project")
        traces = query.equal(query.within(traces, "Timestamp"), "name", "userId", "sessionId", "environment")
        traces = [trace for trace in traces if set(query.lists.get("tags", [])) <= set(trace["tags"])]
        column, _, direction = query.get("orderBy", "timestamp.desc").partition(".")
        random.Random(query.get("page")).shuffle(traces)  # Ties come in another order for each page.
        traces.sort(key=lambda trace: trace[column], reverse=direction == "desc")
        return query.numbered(traces)

    def ingest(self, body):
        for event in body["batch"]:
            self.create_score(event["body"], event["timestamp"])
        return Response(
            207, {"successes": [{"id": event["id"], "status": 201} for event in body["batch"]], "errors": []}
        )

    def create_score(self, body, timestamp=None):
        if not isinstance(body, dict) or isinstance(body.get("value"), bool):
            refuse(400, "Invalid request data")
        if body.get("dataType") == "TEXT" and len(body["value"]) > 500:
            refuse(400, "Invalid request data")
        value = bool(body["value"]) if body.get("dataType") == "BOOLEAN" else body["value"]
        given = {key: body[key] for key in ("id", "comment", "metadata", "dataType", "source") if key in body}
        name = "output" if body.get("dataType") == "CORRECTION" else body["name"]
        row = score(name, value, body.get("traceId"), timestamp=timestamp or clock.stamp(), **given)
        row["environment"] = body.get("environment", "default")
        old = next((old for old in self.scores if old["id"] == row["id"]), None)
        # An update keeps its first timestamp. One that is sent with a date of its own has to match it.
        if self.stores and old and (not timestamp or old["timestamp"][:10] == timestamp[:10]):
            old.update(row, timestamp=old["timestamp"])
        elif self.stores and "traceId" in body:
            self.scores.append(row)
        return {"id": row["id"]}

    def create_dataset(self, body):
        fresh = {"id": f"dataset-{len(self.datasets)}", "projectId": self.project_id} | dates()
        fresh |= dict.fromkeys(["description", "metadata", "inputSchema", "expectedOutputSchema"])
        dataset = self.datasets.setdefault(body["name"], fresh)
        dataset.update(body)
        return dataset

    def upsert_item(self, body):
        name, item_id = body["datasetName"], body.get("id", f"item-{len(self.items)}")
        if name not in self.datasets:
            refuse(404, f"Dataset {name} not found for project support-agent")
        dataset = self.datasets[name]
        fresh = {"id": item_id, "datasetName": name, "datasetId": dataset["id"], "status": "ACTIVE"}
        fresh |= dict.fromkeys(["input", "expectedOutput", "metadata", "sourceTraceId", "sourceObservationId"])
        old = self.items.get(item_id, fresh | ({} if self.mode == "v3" else {"mediaReferences": []}))
        if old["datasetName"] != name:
            refuse(409, f"Dataset item id {item_id} already exists in another dataset")
        item = old | dates() | {key: value for key, value in body.items() if value is not None}
        item |= {key: as_saved(item[key]) for key in ("input", "expectedOutput", "metadata")}
        if dataset["inputSchema"] and not jsonschema.Draft7Validator(dataset["inputSchema"]).is_valid(item["input"]):
            refuse(400, "Dataset item validation failed: Input validation failed: must be object")
        if self.stores:
            self.items[item_id] = item
        return item

    def list_items(self, query):
        query.limit(100)
        if "datasetName" in query and query["datasetName"] not in self.datasets:
            refuse(404, "Dataset not found")
        items = [item for item in self.items.values() if item["status"] == "ACTIVE" or self.mode == "v3"]
        return query.numbered(query.equal(items[::-1], "datasetName"))

    def list_comments(self, query):
        if "objectId" in query and "objectType" not in query:
            refuse(400, "Invalid request data")
        return query.numbered(query.equal(self.comments, "objectType", "objectId"))

    def create_run_item(self, body):
        item = self.items.get(body["datasetItemId"]) or refuse(404, "Dataset item not found")
        name = body["runName"]
        link = {key: body.get(key) for key in ("datasetItemId", "traceId", "observationId")}
        link |= {"id": str(uuid.uuid4()), "datasetRunName": name} | dates()
        if self.mode == "events_only":  # It stores nothing.
            parts = ["langfuse-experiment-v1", self.project_id, item["datasetId"], name]
            digest = hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()
            return link | {"datasetRunId": digest[:16]}
        fresh = {"id": str(uuid.uuid4()), "name": name, "description": None, "metadata": body.get("metadata", {})}
        fresh |= {"datasetId": item["datasetId"], "datasetName": item["datasetName"], "datasetRunItems": []} | dates()
        run = self.runs.setdefault((item["datasetName"], name), fresh)
        link["datasetRunId"] = run["id"]
        if self.stores:  # A read shows one row for each item, the latest.
            run["datasetRunItems"] = [old for old in run["datasetRunItems"] if old["datasetItemId"] != item["id"]]
            run["datasetRunItems"].append(link)
        return link

    def legacy_runs(self, query, dataset, name=None):
        if name:
            return self.runs.get((dataset, name)) or refuse(404, "Dataset run not found")
        runs = [run for run in reversed(self.runs.values()) if run["datasetName"] == dataset]
        return query.numbered([{key: run[key] for key in run.keys() - {"datasetRunItems"}} for run in runs])

    def ingest_spans(self, body):
        spans = [span for group in body["resourceSpans"] for scope in group["scopeSpans"] for span in scope["spans"]]
        for span in spans if self.stores else ():
            if not re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{span['traceId']} {span['spanId']}"):
                refuse(400, "Invalid request data")
            self.add_span(span)
        return {"name": "otel-ingestion-job"}

    def add_span(self, span):
        said = {each["key"].removeprefix("langfuse."): each["value"].get("stringValue") for each in span["attributes"]}
        row = {"id": span["spanId"], "traceId": span["traceId"], "level": said.get("observation.level", "DEFAULT")}
        for side in ("start", "end"):
            milliseconds = int(span[f"{side}TimeUnixNano"]) // 10**6
            row[f"{side}Time"] = clock.stamp(datetime.fromtimestamp(milliseconds / 1000, UTC))
        row |= {"input": said.get("observation.input"), "output": said.get("observation.output")}
        row["environment"] = said.get("environment", "default")
        self.rows.append(row | {"type": "SPAN", "name": span["name"], "isRootObservation": True, "tags": []})
        is_item = "experiment.item.id" in said and said.get("experiment.item.root_observation_id") == row["id"]
        if is_item and self.mode in ("events_only", "dual"):
            self.experiment_items[row["traceId"], row["id"]] = row | {
                "experimentId": said["experiment.id"],
                "experimentName": said.get("experiment.name", ""),
                "experimentItemId": said["experiment.item.id"],
                "experimentDatasetId": said.get("experiment.dataset.id"),
                "expectedOutput": said.get("experiment.item.expected_output"),
                "experimentMetadata": json.loads(said.get("experiment.metadata", "{}")),
            }

    def list_experiment_items(self, query):
        if self.mode == "v3":
            return Response(404, "<!DOCTYPE html><title>404</title>")
        if "fromStartTime" not in query:
            refuse(400, "Invalid request data")
        rows = query.equal(query.within(self.experiment_items.values(), "StartTime"), "experimentId")
        page, meta = query.after_cursor(rows, 100, lambda row: [row["startTime"], row["traceId"], row["id"]])
        return {"data": page, "meta": meta}


def dates():
    return dict.fromkeys(["createdAt", "updatedAt"], clock.stamp())

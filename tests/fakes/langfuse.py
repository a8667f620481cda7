"""A self-hosted Langfuse on loopback, in each of its modes. test_export_fake.py holds it to recorded exchanges."""

import base64
import json
import os
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from urllib.parse import unquote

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


class Refusal(Exception):
    pass


def refuse(status, message):
    raise Refusal(Response(status, {"message": message}))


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


def parsed(text):
    try:
        return json.loads(text)
    except (ValueError, TypeError):
        return text


class Query(dict):
    def __init__(self, request):
        super().__init__({key: values[0] for key, values in request.query.items()})
        self.lists = request.query

    def limit(self, most):
        limit = int(self.get("limit", 50))
        return limit if limit <= most else refuse(400, "Invalid request data")

    def time(self, name):
        if name in self and not re.fullmatch(r"[\d-]{10}T[\d:.]+(Z|[+-]\d\d:\d\d)", self[name]):
            refuse(400, "Invalid request data")
        return clock.stamp(clock.parse(self[name])) if name in self else None

    def within(self, rows, column):
        start, end = self.time(f"from{column}") or "", self.time(f"to{column}") or "9"
        key = column[0].lower() + column[1:]
        return [row for row in rows if start <= row[key] < end]

    def equal(self, rows, *names):
        for name in names:
            if name in self:
                rows = [row for row in rows if row.get(name) in self.lists[name]]
        return rows

    def filtered(self, rows):
        conditions = parsed(self.get("filter", "[]"))
        for condition in conditions if isinstance(conditions, list) else refuse(400, "Invalid JSON in filter"):
            column, value = condition["column"], condition["value"]
            if column not in ("traceId", "type", "tags", "traceName", "isRootObservation"):
                refuse(400, f"Invalid filter column {column}")
            wanted = set(value) if condition["operator"] == "any of" else {value}
            test = wanted.intersection if condition["type"] == "arrayOptions" else wanted.__contains__
            rows = [row for row in rows if test(row.get(column) or ())]
        return rows

    def numbered(self, rows):
        limit, page = self.limit(100), int(self.get("page", 1))
        meta = {"page": page, "limit": limit, "totalItems": len(rows), "totalPages": -(-len(rows) // limit)}
        return {"data": rows[(page - 1) * limit : page * limit], "meta": meta}

    def after_cursor(self, rows, most, position):
        """Newest first. The cursor is a position, so rows that arrive meanwhile shift nothing."""
        limit, rows = self.limit(most), sorted(rows, key=position, reverse=True)
        if "cursor" in self:
            last = parsed(base64.b64decode(self["cursor"] + "==").decode(errors="replace"))
            last = last if isinstance(last, list) else refuse(400, "Invalid cursor format")
            rows = [row for row in rows if position(row) < last]
        if len(rows) <= limit or not limit:
            return rows[:limit], {}
        return rows[:limit], {"cursor": base64.b64encode(json.dumps(position(rows[limit - 1])).encode()).decode()}


class Langfuse(Server):
    """`mode` is a v4 write mode (`events_only`, `dual`, `legacy`), or `v3` for a server too old for `filter`.

    `fault(request)` may return a reply to send in place of the real one. `ignored` names parameters to drop.
    """

    def __init__(self, rows=(), scores=(), mode="events_only"):
        self.rows, self.scores, self.mode = list(rows), list(scores), mode
        self.datasets, self.items = {}, {}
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
        rows = [row for row in rows if row["id"] in query.get("id", row["id"]).split(",")]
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
        traces.sort(key=lambda trace: trace["timestamp"], reverse=query.get("orderBy") != "timestamp.asc")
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
        value = bool(body["value"]) if body.get("dataType") == "BOOLEAN" else body["value"]
        extra = {key: body[key] for key in ("id", "comment", "metadata") if key in body}
        row = score(body["name"], value, body["traceId"], timestamp=timestamp or clock.stamp(), **extra)

        def identity(row):
            return row["id"], row["name"], row["timestamp"][:10]

        if self.stores:
            self.scores = [*(old for old in self.scores if identity(old) != identity(row)), row]
        return {"id": row["id"]}

    def create_dataset(self, body):
        dataset = self.datasets.setdefault(body["name"], {"id": f"dataset-{len(self.datasets)}"})
        dataset.update(body)
        return dataset

    def upsert_item(self, body):
        name, item_id = body["datasetName"], body.get("id", f"item-{len(self.items)}")
        if name not in self.datasets:
            refuse(404, f"Dataset {name} not found for project support-agent")
        fresh = {"id": item_id, "datasetName": name, "status": "ACTIVE", "createdAt": clock.stamp()}
        old = self.items.get(item_id, fresh | dict.fromkeys(["input", "expectedOutput", "metadata", "sourceTraceId"]))
        if old["datasetName"] != name:
            refuse(409, f"Dataset item id {item_id} already exists in another dataset")
        item = old | {key: value for key, value in body.items() if value is not None}
        if self.stores:
            self.items[item_id] = item
        return item

    def list_items(self, query):
        query.limit(100)
        if "datasetName" in query and query["datasetName"] not in self.datasets:
            refuse(404, "Dataset not found")
        return query.numbered(query.equal(list(self.items.values())[::-1], "datasetName"))

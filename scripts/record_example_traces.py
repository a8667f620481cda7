"""Write evals/traces.jsonl: the example agent, with a bug, talks to invented customers whom its test backend lacks.

The spans are those that the `langfuse` SDK sends. They are caught on loopback, and saved as observation rows.

Usage: python scripts/record_example_traces.py [FILE]
"""

import gzip
import hashlib
import json
import os
import runpy
import sys
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

EVALS = Path(__file__).parents[1] / "evals"
CUSTOMERS = {
    "marta.quillfeather@example.org": {"customer_id": "C-58213", "name": "Marta Quillfeather"},
    "oskar.brandywine@example.org": {"customer_id": "C-70946", "name": "Oskar Brandywine"},
}
ORDERS = {
    ("C-58213", "B-7731"): {"item": "desk lamp", "status": "packing", "total": 64.0},
    ("C-70946", "B-4420"): {"item": "rucksack", "status": "lost", "total": 89.5},
    ("C-70946", "B-4586"): {"item": "tent", "status": "shipped", "total": 210.0},
}
CONVERSATIONS = [
    ["Can I still cancel an order?", "I am marta.quillfeather@example.org, and it is order B-7731."],
    ["Order B-4420 never came, and I want my money back.", "oskar.brandywine@example.org", "Yes, please."],
    ["When does order B-4586 arrive?", "My email is oskar.brandywine@example.org."],
    ["Do tents have a warranty?"],
]
spans = []


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for scope in resource.scope_spans:
                spans.extend(scope.spans)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *args):
        pass


def row(span):
    fields = {field.key.removeprefix("langfuse.observation."): field.value.string_value for field in span.attributes}
    return {
        "id": span.span_id.hex(),
        "traceId": span.trace_id.hex(),
        "parentObservationId": span.parent_span_id.hex() or None,
        "sessionId": fields["session.id"],
        "type": fields["type"].upper(),
        "name": span.name,
        "startTime": datetime.fromtimestamp(span.start_time_unix_nano / 1e9, UTC).isoformat(),
        "endTime": datetime.fromtimestamp(span.end_time_unix_nano / 1e9, UTC).isoformat(),
        "input": fields["input"],
        "output": fields["output"],
        "model": fields.get("model.name"),
        "usageDetails": json.loads(fields.get("usage_details", "{}")),
        "costDetails": json.loads(fields.get("cost_details", "{}")),
    }


def main(file):
    collector = HTTPServer(("127.0.0.1", 0), Collector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()
    os.environ.update(LANGFUSE_PUBLIC_KEY="pk-lf-example", LANGFUSE_SECRET_KEY="sk-lf-example", SLIP_RATE="0")
    os.environ["LANGFUSE_BASE_URL"] = f"http://127.0.0.1:{collector.server_port}"
    agent = runpy.run_path(str(EVALS / "agent.py"))
    agent["CUSTOMERS"].update(CUSTOMERS)
    agent["ORDERS"].update(ORDERS)
    agent["ASK_FIRST"].remove("cancel_order")
    for number, turns in enumerate(CONVERSATIONS, 1):
        for text in turns:
            trace_id = hashlib.sha256(text.encode()).hexdigest()[:32]  # The demo names one, so it must not vary.
            agent["answer"](text, f"chat-{number}", f"00-{trace_id}-{trace_id[:16]}-01")
    agent["langfuse"].flush()
    file.write_text("".join(json.dumps(row(span)) + "\n" for span in spans), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else EVALS / "traces.jsonl")

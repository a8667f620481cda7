"""Anthropic's Messages, Message Batches and Models APIs. Its verdicts come from a test's function, never a model."""

import json
import random
import re
import threading
from datetime import UTC, datetime

from fakes.server import RESET, Response, Server

KEY = "sk-ant-test-0123456789"
CHEAP, STRICT = "claude-haiku-5-5", "claude-opus-5-6"
ALWAYS_THINK = {"claude-opus-5-6", "claude-opus-5-5", "claude-sonnet-5-6", "claude-sonnet-5-5", "claude-fable-5-2"}
MODELS = {CHEAP, "claude-haiku-4-5", "claude-haiku-4-5-20251001", "claude-opus-5", "claude-sonnet-5", *ALWAYS_THINK}
PARAMS = {"model", "max_tokens", "system", "messages", "output_config", "thinking"}


def verdict(word="pass", confidence="high", reason="as the fake was told"):
    return {"reason": reason, "verdict": word, "confidence": confidence}


def sections(params):
    """The fenced parts of a request, by name: criterion, user, answer and so on."""
    text = params["messages"][0]["content"]
    return {name: body for name, _, body in re.findall(r"(?s)<(\w+)-(\w+)>\n(.*?)\n</\1-\2>", text)}


def error(status, kind="api_error", message="the fake was told to fail", headers=None, **more):
    return Response(status, {"type": "error", "error": {"type": kind, "message": message, **more}}, headers or {})


def refused(category="cyber"):
    """A reply that a safety classifier stopped before any output."""
    details = {"type": "refusal", "category": category, "explanation": None}
    usage = {"input_tokens": 1000, "output_tokens": 0}
    return {"type": "message", "content": [], "stop_reason": "refusal", "stop_details": details, "usage": usage}


def refusal(params, prefix=""):
    """The error that the real API gives this request, if any. A cloud has a `prefix` before each model's name."""
    model, config = params.get("model").removeprefix(prefix), params.get("output_config", {})
    schema = config.get("format", {}).get("schema", {"additionalProperties": False})
    if model not in MODELS or not params["model"].startswith(prefix):
        return error(404, "not_found_error", f"model: {params['model']}")
    for wrong, why in [
        (params.keys() - PARAMS, "unknown or removed parameter"),
        (not params.get("max_tokens"), "max_tokens is required"),
        (model in ALWAYS_THINK and params.get("thinking") == {"type": "disabled"}, "thinking.type: cannot be disabled"),
        ("haiku-4-5" in model and "effort" in config, "this model has no effort setting"),
        (schema.get("additionalProperties") is not False, "objects need additionalProperties: false"),
        (re.search(r'"(m(in|ax)(imum|Length)|maxItems|oneOf)"', json.dumps(schema)), "unsupported schema keyword"),
    ]:
        if wrong:
            return error(400, "invalid_request_error", why)
    return None


class FakeClaude(Server):
    """`decide(params)` returns the reply's JSON or its text, (text, stop_reason), `refused()`, a Response or RESET.

    In a batch it may also return "expired" or "canceled". A batch ends at once unless `hold` is set.
    With `workspace`, the key is one that may act in several, and so has to name it.
    """

    prefix = ""
    workspace = None

    def __init__(self, decide=lambda params: verdict()):
        self.decide, self.hold = decide, False
        self.on_create = lambda batch: None  # May return a Response or RESET, sent after the batch is accepted.
        self.live, self.batches, self.retiring = [], {}, {}
        self.lock = threading.Lock()
        super().__init__()

    def use(self, monkeypatch):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", self.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        return self

    @property
    def asked(self):
        """Every request's parameters, live or in a batch."""
        return self.live + [item["params"] for batch in self.batches.values() for item in batch["requests"]]

    def handle(self, request):
        if KEY not in (request.headers.get("authorization", "")[7:], request.headers.get("x-api-key")):
            return error(401, "authentication_error", "invalid key")
        if self.workspace and not request.headers.get("anthropic-workspace-id"):
            why = "anthropic-workspace-id is required when authenticating with an identity-linked API key"
            return error(400, "invalid_request_error", why)
        match request.method, request.path.strip("/").split("/")[1:]:
            case "POST", ["messages"]:
                self.live.append(request.json)
                return self.refusal(request.json) or self.message(request.json)
            case "POST", ["messages", "count_tokens"] if "max_tokens" in request.json:
                return error(400, "invalid_request_error", "max_tokens: Extra inputs are not permitted")
            case "POST", ["messages", "count_tokens"]:
                return self.refusal(request.json | {"max_tokens": 1}) or {"input_tokens": 1000}
            case "POST", ["messages", "batches"]:
                return self.create(request.json["requests"])
            case "GET", ["messages", "batches"]:
                return self.page(int(request.query["limit"][0]), request.query.get("after_id", [None])[0])
            case "GET", ["messages", "batches", name] if name in self.batches:
                return self.status(self.batches[name])
            case "GET", ["messages", "batches", name, "results"] if name in self.batches and not self.hold:
                return Response(200, "".join(json.dumps(line) + "\n" for line in self.batches[name]["results"]))
            case "GET", ["models", name] if name in MODELS:
                model = {"id": name, "type": "model", "display_name": name, "created_at": "2026-01-01T00:00:00Z"}
                retires = self.retiring.get(name)
                return model | {"lifecycle": "deprecated" if retires else "active", "retires_at": retires}
        return error(404, "not_found_error", "not found")

    def refusal(self, params):
        return refusal(params, self.prefix)

    def message(self, params):
        reply = self.decide(params)
        if isinstance(reply, dict) and reply.get("type") == "message":
            return reply | {"model": params["model"]}
        if reply is RESET or isinstance(reply, Response) or reply in ("expired", "canceled"):
            return reply
        text, stop = reply if isinstance(reply, tuple) else (reply, "end_turn")
        content = [{"type": "text", "text": text if isinstance(text, str) else json.dumps(text)}]
        if params["model"] in ALWAYS_THINK:
            content.insert(0, {"type": "thinking", "thinking": "", "signature": "c2ln"})
        usage = {"input_tokens": 1000, "output_tokens": 100}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": params["model"]}
        return message | {"content": content, "stop_reason": stop, "stop_sequence": None, "usage": usage}

    def create(self, requests):
        ids = [item["custom_id"] for item in requests]
        if not ids or len(set(ids)) < len(ids) or not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in ids):
            return error(400, "invalid_request_error", "bad custom_id")
        results = [{"custom_id": item["custom_id"], "result": self.result(item["params"])} for item in requests]
        random.Random(len(results)).shuffle(results)
        with self.lock:
            name = f"msgbatch_{len(self.batches) + 1}"
            batch = {"id": name, "requests": requests, "results": results, "created_at": datetime.now(UTC).isoformat()}
            self.batches[name] = batch
        return self.on_create(batch) or self.status(batch, ended=False)

    def result(self, params):
        reply = self.refusal(params) or self.message(params)
        if isinstance(reply, Response):
            return {"type": "errored", "error": reply.body}
        return {"type": reply} if isinstance(reply, str) else {"type": "succeeded", "message": reply}

    def status(self, batch, ended=True):
        ended = ended and not self.hold
        kinds = [line["result"]["type"] if ended else "processing" for line in batch["results"]]
        return {
            "id": batch["id"],
            "type": "message_batch",
            "created_at": batch["created_at"],
            "expires_at": "2099-01-01T00:00:00Z",
            "processing_status": "ended" if ended else "in_progress",
            "request_counts": {
                k: kinds.count(k) for k in ("processing", "succeeded", "errored", "canceled", "expired")
            },
            "results_url": f"{self.url}/v1/messages/batches/{batch['id']}/results" if ended else None,
        }

    def page(self, limit, after):
        names = list(reversed(self.batches))
        names = names[names.index(after) + 1 :] if after else names
        data = [self.status(self.batches[name]) for name in names[:limit]]
        ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {}
        return {"data": data, "has_more": len(names) > limit, **ends}


class FakeCloud(FakeClaude):
    """Claude as Bedrock serves it: under other names, with neither the Models API nor batches.

    Its models in `unstructured` take no schema.
    """

    prefix = "global.anthropic."
    unstructured = ()

    def handle(self, request):
        if request.path.startswith(("/v1/models", "/v1/messages/batches")):
            return Response(404)
        return super().handle(request)

    def refusal(self, params):
        if params["model"] in self.unstructured and "format" in params.get("output_config", {}):
            return error(400, "invalid_request_error", "output_config.format: Extra inputs are not permitted")
        return super().refusal(params)

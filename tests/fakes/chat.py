"""Model servers that follow a script. They describe themselves, and refuse, as the real ones were recorded to."""

import json
from pathlib import Path

from fakes.server import RESET, Response, Server

RECORDED = Path(__file__).parents[1] / "recorded/local-judge"


def recorded(name):
    exchange = json.loads((RECORDED / f"{name}.json").read_text())
    return Response(exchange["status"], exchange["response"])


def calling(name, arguments):
    """A scripted reply that asks for a tool."""
    return {"content": "", "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}


def words(messages):
    """One word counts as one token."""
    return sum(len(message.get("content", "").split()) for message in messages)


class FakeChat(Server):
    """A hosted server. A reply is text, a message, a Response or a function of the request; the last one repeats."""

    context = 4096

    def __init__(self, *replies, key=None):
        super().__init__()
        self.replies, self.key = list(replies), key
        self.base_url = f"{self.url}/v1"

    @property
    def asked(self):
        return [request.json for request in self.requests if request.method == "POST"]

    def routes(self):
        return {"/v1/models": lambda _: {"data": [{"id": "hosted"}]}, "/v1/chat/completions": self.openai}

    def handle(self, request):
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            return Response(401, {"error": {"message": f"Incorrect key: {request.headers.get('authorization')}"}})
        route = self.routes().get(request.path)
        return route(request) if route else Response(404, "404 page not found")

    def next(self, request):
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        reply = reply(request) if callable(reply) else reply
        return {"content": reply} if isinstance(reply, str) else reply

    def name(self, request):
        return request.json["model"]

    def openai(self, request):
        for message in request.json["messages"]:
            if message["role"] == "tool" and "tool_call_id" not in message:
                return Response(400, {"error": {"message": "a tool message needs a tool_call_id"}})
            for call in message.get("tool_calls", []):
                json.loads(call["function"]["arguments"])
        if isinstance(said := self.next(request), Response) or said is RESET:
            return said
        calls = [
            {"id": f"id{len(self.requests)}-{number}", "type": "function", "function": as_json_text(call["function"])}
            for number, call in enumerate(said.get("tool_calls", []))
        ]
        message = {"role": "assistant", **said} | ({"tool_calls": calls} if calls else {})
        return {
            "object": "chat.completion",
            "model": self.name(request),
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": words(request.json["messages"]), "completion_tokens": 5},
        }


def as_json_text(function):
    arguments = function["arguments"]
    return function | {"arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}


class FakeReasoner(FakeChat):
    """One of OpenAI's reasoning models. It thinks for 2,000 tokens, which count against the limit."""

    def openai(self, request):
        body = request.json
        if "max_tokens" in body:
            why = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
            return Response(400, {"error": {"message": f"Unsupported parameter: {why}", "param": "max_tokens"}})
        if body.get("temperature", 1) != 1:
            why = "'temperature' does not support 0 with this model. Only the default (1) value is supported."
            return Response(400, {"error": {"message": f"Unsupported value: {why}", "param": "temperature"}})
        reply = super().openai(request)
        thought = min(2000, body["max_completion_tokens"])
        reply["usage"] |= {"completion_tokens": thought + 5, "completion_tokens_details": {"reasoning_tokens": thought}}
        if thought < 2000:
            reply["choices"] = [{"message": {"role": "assistant", "content": ""}, "finish_reason": "length"}]
        return reply


class FakeGemini(FakeChat):
    """Gemini 3. It signs a step's first call and wants that back, and counts its thinking only in the total."""

    SIGNED = (("google", {"thought_signature": "c2lnbmVk"}),)

    def openai(self, request):
        firsts = [message["tool_calls"][0] for message in request.json["messages"] if message.get("tool_calls")]
        if any(call.get("extra_content") != dict(self.SIGNED) for call in firsts):
            why = "Function call is missing a thought_signature in functionCall parts."
            return Response(400, [{"error": {"code": 400, "message": why, "status": "INVALID_ARGUMENT"}}])
        reply = super().openai(request)
        for call in reply["choices"][0]["message"].get("tool_calls", [])[:1]:
            call["extra_content"] = dict(self.SIGNED)
        reply["usage"]["total_tokens"] = sum(reply["usage"].values()) + 300
        return reply


class FakeLlama(FakeChat):
    """llama-server, which answers to any model name."""

    def __init__(self, *replies, path="smollm2-360m-q8_0.gguf", tools=True, key=None):
        super().__init__(*replies, key=key)
        self.props = recorded("llama-props").body | {"model_path": str(path)}
        self.props["chat_template_caps"]["supports_tools"] = tools

    def routes(self):
        listing = {path: lambda _: recorded("llama-models") for path in ("/v1/models", "/api/tags")}
        return listing | {"/props": lambda _: self.props, "/v1/chat/completions": self.openai}

    def name(self, request):
        return self.props["model_alias"]

    def openai(self, request):
        too_long = words(request.json["messages"]) > self.context
        return recorded("llama-context-overflow") if too_long else super().openai(request)


class FakeOllama(FakeChat):
    """Ollama with smollm2-360m and smollm2-135m pulled. It cuts a long prompt unless its own route is told not to."""

    version = "0.24.0"
    thinking = 0  # The tokens that the model thinks for, unless it is told not to. Then it ignores `format`.

    def routes(self):
        loaded = {"models": [{"name": "smollm2-360m:latest", "context_length": self.context}]}
        return {
            "/api/tags": lambda _: recorded("ollama-tags"),
            "/api/version": lambda _: {"version": self.version},
            "/api/ps": lambda _: loaded,
            "/api/chat": self.native,
            "/v1/chat/completions": lambda _: recorded("ollama-silent-truncation"),
        }

    def native(self, request):
        body = request.json
        if body["model"].lower().removesuffix(":latest") not in ("smollm2-360m", "smollm2-135m"):
            return Response(404, {"error": f"model '{body['model']}' not found"})
        sent = [call["function"]["arguments"] for turn in body["messages"] for call in turn.get("tool_calls", [])]
        if not all(isinstance(arguments, dict) for arguments in sent):
            return Response(400, {"error": "json: cannot unmarshal string into Go struct field"})
        if words(body["messages"]) > self.context and body.get("truncate") is False:
            return recorded("ollama-native-truncate-false")
        if isinstance(said := self.next(request), Response):
            return said
        counts = {"prompt_eval_count": min(words(body["messages"]), self.context), "eval_count": 5}
        ending = {"done": True, "done_reason": "stop", **counts}
        if self.thinking and body.get("think") is False:
            said = {"content": "It passes."}
        elif self.thinking > body["options"].get("num_predict", self.thinking):
            said = {"content": "", "thinking": "Let me see"}
            ending |= {"done_reason": "length", "eval_count": body["options"]["num_predict"]}
        elif self.thinking:
            said = said | {"thinking": "Let me see."}
        return {"model": body["model"], "message": {"role": "assistant", **said}, **ending}

import asyncio
import hashlib
import struct
from pathlib import Path

import pytest

from fakes.chat import FakeChat, FakeLlama, FakeOllama, calling, recorded
from fakes.server import RESET, Response, dead_url
from tracegold.errors import CallFailed, Problem, Unavailable
from tracegold.llm import chat
from tracegold.project import Project

SCHEMA = {"type": "object", "properties": {"reason": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
LONG = "word " * 6000


@pytest.fixture(autouse=True)
def no_waiting(project, monkeypatch):
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _seconds: sleep(0))


def talk(url, model="smollm2-360m", text="Grade this.", key=None, **options):
    async def main():
        async with chat.connect(url, model, key, Project(Path.cwd())) as server:
            return server.served, await server.complete([{"role": "user", "content": text}], max_tokens=9, **options)

    return asyncio.run(main())


def gguf(file_type):
    def text(word):
        return struct.pack("<Q", len(word)) + word

    tokens = text(b"tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 2) + text(b"a") + text(b"general.file_type")
    return (
        struct.pack("<4sIQQ", b"GGUF", 3, 0, 2) + tokens + text(b"general.file_type") + struct.pack("<II", 4, file_type)
    )


def test_llama_server_is_recorded_as_what_it_loaded_not_as_what_was_asked_for(serve):
    llama = serve(FakeLlama(recorded("llama-chat-json-schema")))
    served, reply = talk(llama.base_url, "claude-opus-5-6", schema=SCHEMA)
    assert (served.kind, served.quantization, served.context) == ("llama-server", "Q8_0", 4096)
    assert served.model == reply.model == "smollm2-360m-q8_0.gguf"
    assert served.digest.startswith("metadata-")
    assert (reply.stop, reply.input_tokens, reply.output_tokens) == ("end", 75, 24)
    [sent] = llama.asked
    assert (sent["temperature"], sent["max_tokens"], sent["response_format"]["json_schema"]["schema"]) == (0, 9, SCHEMA)


def test_llama_server_is_known_by_its_model_list_alone(serve):
    llama = serve(FakeLlama("ok"))
    llama.props = Response(404)
    llama.name = lambda _: "smollm2-360m-q8_0.gguf"
    served = talk(llama.base_url, "claude-opus-5-6")[0]
    assert (served.kind, served.model, served.context) == ("llama-server", "smollm2-360m-q8_0.gguf", 4096)


def test_a_readable_model_file_is_hashed_once_for_each_content(serve, project, monkeypatch):
    path = project.write("models/misnamed-f16.gguf", gguf(15))
    llama = serve(FakeLlama("ok", path=path))
    served, reply = talk(llama.url)
    assert (served.digest, served.quantization) == (hashlib.sha256(gguf(15)).hexdigest(), "Q4_K_M")
    assert reply.model == "misnamed-f16.gguf"
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert talk(llama.url)[0] == served
    path.write_bytes(gguf(7) + b"weights")
    changed = talk(llama.url)[0]
    assert (changed.digest != served.digest, changed.quantization) == (True, "Q8_0")


def test_a_namesake_of_the_servers_file_is_not_hashed(serve, project):
    project.write("smollm2-360m-q8_0.gguf", gguf(15))
    assert talk(serve(FakeLlama("ok")).base_url)[0].digest.startswith("metadata-")


@pytest.mark.parametrize("name", ["smollm2-360m", "SmolLM2-360m:latest"])
def test_ollama_is_recorded_by_digest_and_asked_on_its_own_route(serve, name):
    ollama = serve(FakeOllama("{}"))
    served, reply = talk(ollama.base_url + "/", name, schema=SCHEMA)
    assert (served.kind, served.digest[:8], served.quantization, served.context) == ("ollama", "4022e816", "Q8_0", 4096)
    assert (reply.text, reply.model) == ("{}", "smollm2-360m:latest")
    [sent] = ollama.asked
    assert (sent["format"], sent["options"], sent["shift"]) == (SCHEMA, {"temperature": 0, "num_predict": 9}, False)


def test_a_model_that_was_never_pulled(serve):
    with pytest.raises(Problem, match=r"Run: ollama pull qwen3\.5:4b$") as raised:
        talk(serve(FakeOllama("{}")).base_url, "qwen3.5:4b")
    assert raised.value.code == 2


@pytest.mark.parametrize(("kind", "remedy"), [(FakeLlama, "larger -c"), (FakeOllama, "OLLAMA_CONTEXT_LENGTH")])
def test_a_prompt_that_does_not_fit_gets_no_reply(serve, kind, remedy):
    with pytest.raises(CallFailed, match=f"does not fit the model's context.*{remedy}"):
        talk(serve(kind("pass")).base_url, text=LONG)


def test_ollama_without_its_own_chat_route_takes_only_short_prompts(serve):
    class Proxied(FakeOllama):
        def native(self, request):
            return Response(404, "404 page not found")

    url = serve(Proxied()).base_url
    served, reply = talk(url, "smollm2-135m")
    assert (served.quantization, reply.model) == ("Q8_0", "smollm2-135m:latest")
    with pytest.raises(CallFailed, match="cuts long prompts silently"):
        talk(url, text=LONG)


def test_a_prompt_that_ollama_may_have_cut_gets_no_reply(serve):
    ignores_truncate = Response(200, {"message": {"content": "pass"}, "prompt_eval_count": 4096, "eval_count": 1})
    with pytest.raises(CallFailed, match="context of 4,096 tokens"):
        talk(serve(FakeOllama(ignores_truncate)).base_url)
    with pytest.raises(CallFailed, match="cuts long prompts silently"):
        talk(serve(FakeChat(recorded("ollama-silent-truncation"))).base_url, text=LONG)


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        (recorded("llama-chat-cut-off"), "length"),
        (recorded("llama-chat-reasoning-only"), "length"),
        (recorded("llama-chat-tool-call"), "tools"),
        ({"content": None, "refusal": "No."}, "refusal"),
    ],
)
def test_why_a_reply_stopped(serve, reply, stop):
    assert talk(serve(FakeChat(reply)).base_url)[1].stop == stop


def test_tools_that_the_template_would_drop_are_refused(serve):
    assert talk(serve(FakeLlama(calling("look", {}))).base_url, tools=TOOLS)[1].tool_calls[0].name == "look"
    with pytest.raises(CallFailed, match="no place for tools"):
        talk(serve(FakeLlama("ok", tools=False)).base_url, tools=TOOLS)


@pytest.mark.parametrize(
    ("reply", "error", "tries"),
    [
        (Response(500, {"error": {"message": "out of memory"}}), "HTTP 500: out of memory", 3),
        (Response(429, ""), "HTTP 429", 7),
        (Response(400, {"error": "bad schema"}), "HTTP 400: bad schema", 1),
        (Response(200, "<html>"), "no finished chat completion: an HTML page", 1),
        (Response(200, {"choices": []}), "no finished chat completion", 1),
        (Response(200, {"choices": [{"message": {"content": "{}"}, "finish_reason": "abort"}]}), "no finished", 1),
        (RESET, "broke off", 1),
    ],
)
def test_a_bad_reply_fails_one_call(serve, reply, error, tries):
    server = serve(FakeChat(reply))
    with pytest.raises(CallFailed, match=error):
        talk(server.base_url)
    assert len(server.asked) == tries


def test_a_hosted_server(serve):
    renamed = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    uncounted = Response(200, {"model": "hosted-2027", "choices": [{"message": {"content": "ok"}}]})
    server = serve(FakeChat(Response(502), Response(400, {"error": {"message": renamed}}), uncounted, key="right-key"))
    served, reply = talk(server.base_url, "hosted", key="right-key")
    assert (served.kind, served.digest, reply.model, reply.input_tokens) == ("other", None, "hosted-2027", None)
    assert server.asked[-1]["max_completion_tokens"] == 9
    with pytest.raises(Unavailable, match=r"refused our credentials .*Bearer \[scrubbed\]"):
        talk(server.base_url, key="wrong-key")
    with pytest.raises(Problem, match="usually ends in /v1"):
        talk(server.url, key="right-key")


def test_a_server_that_is_down_or_loading(serve):
    with pytest.raises(Unavailable, match="connection refused"):
        talk(dead_url())
    with pytest.raises(Unavailable, match="still loading"):
        talk(serve(lambda _: Response(503, {"error": {"message": "Loading model"}})).url)

"""Loopback stand-ins for an agent, the Anthropic Messages and Batches APIs and Langfuse ingestion.

Usage: python stubs.py [PORT]     (prints its URL; port 0 picks a free one)
POST /config sets any of DEFAULTS and zeroes the counters that GET /stats returns.
"""

import asyncio
import json
import re
import sys
from collections import Counter

DEFAULTS = {"agent_ms": 0, "case_ms": {}, "result_kb": 0, "judge_ms": 0, "judge_mode": "ok"}  # or "prose", "500"
VERDICT = {"verdict": "pass", "confidence": "high", "pass": True, "score": 1, "reason": "Meets the rubric."}
PROSE = "I read the reply and I have mixed feelings about it."
ANSWER = (
    "Thanks for waiting. Order {order} left our warehouse on Monday and is now with the courier. It should reach you "
    "within two working days. If it does not, reply here and we will open a claim for you."
)
CASE_ID = re.compile(rb"case-\d+")

config, counts, seen = dict(DEFAULTS), Counter(), {"agent": set(), "judge": set()}
batches = {}


def fill(schema, root, name=""):
    """Return a value that fits a JSON schema and means "pass"."""
    if "$ref" in schema:
        return fill(root["$defs"][schema["$ref"].rsplit("/", 1)[1]], root, name)
    if "anyOf" in schema:
        return fill(schema["anyOf"][0], root, name)
    if "enum" in schema:
        return next((v for v in schema["enum"] if v in ("pass", "high")), schema["enum"][0])
    kind = schema.get("type")
    if kind == "object":
        return {key: fill(sub, root, key) for key, sub in schema.get("properties", {}).items()}
    if kind == "array":
        return [fill(schema.get("items", {}), root, name)]
    return {"boolean": True, "number": 1, "integer": 1}.get(kind) or str(VERDICT.get(name, VERDICT["reason"]))


def answer(request, raw):
    """Return the content block that this caller's judge asked for."""
    shape = (request.get("output_config") or {}).get("format") or request.get("output_format")
    if config["judge_mode"] == "prose":
        text = PROSE
    elif shape:
        text = json.dumps(fill(shape["schema"], shape["schema"]))
    elif request.get("tools"):
        name, schema = request["tools"][0]["name"], request["tools"][0]["input_schema"]
        return {"type": "tool_use", "id": "toolu_stub", "name": name, "input": fill(schema, schema)}
    elif b"GRADE:" in raw:
        text = "Meets the rubric.\nGRADE: C"
    else:
        text = json.dumps(VERDICT)
    return {"type": "text", "text": text}


def as_events(message):
    """Render a one-block message as a server-sent event stream."""
    block = message["content"][0]
    if block["type"] == "text":
        empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    events = {
        "message_start": {"message": message | {"content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": block | empty},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        "message_stop": {},
    }
    return "".join(f"event: {k}\ndata: {json.dumps({'type': k} | v)}\n\n" for k, v in events.items())


async def record(who, raw):
    counts[f"{who}_calls"] += 1
    counts[f"{who}_bytes"] += len(raw)
    seen[who].update(CASE_ID.findall(raw))
    if delay := config[f"{who}_ms"]:
        await asyncio.sleep(delay / 1000)


async def agent(raw):
    await record("agent", raw)
    order = next(iter(CASE_ID.findall(raw)), b"unknown").decode()
    if delay := config["case_ms"].get(order):
        await asyncio.sleep(delay / 1000)
    events = [{"at": number, "note": f"{order} was scanned. " * 8} for number in range(5 * config["result_kb"])]
    result = {"result": events} if events else {}
    return 200, {
        "output": ANSWER.format(order=order),
        "tool_calls": [{"name": "lookup_order", "args": {"order": order}} | result],
        "model": "stub-agent",
    }


async def judge(raw):
    await record("judge", raw)
    if config["judge_mode"] == "500":
        return 500, {"type": "error", "error": {"type": "api_error", "message": "stub failure"}}
    request = json.loads(raw)
    block = answer(request, raw)
    message = {
        "id": "msg_stub",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [block],
        "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": len(raw) // 4, "output_tokens": 20},
    }
    return 200, as_events(message) if request.get("stream") else message


async def create_batch(raw):
    """The batch has ended by the first poll, so what is timed is the client alone."""
    name, lines = f"msgbatch_{len(batches)}", []
    for item in json.loads(raw)["requests"]:
        _, message = await judge(json.dumps(item["params"]).encode())
        lines.append(json.dumps({"custom_id": item["custom_id"], "result": {"type": "succeeded", "message": message}}))
    batches[name] = "\n".join(lines)
    return 200, {"id": name, "processing_status": "in_progress"}


async def route(method, path, raw, host):
    if path == "/v1/messages/batches":
        return await create_batch(raw)
    if found := re.fullmatch(r"/v1/messages/batches/(\w+)(/results)?", path):
        ended = {"id": found[1], "processing_status": "ended", "results_url": f"http://{host}{path}/results"}
        return 200, batches[found[1]] if found[2] else ended
    if path == "/agent":
        return await agent(raw)
    if path == "/v1/messages":
        return await judge(raw)
    if path == "/stats":
        return 200, dict(counts, **{f"{who}_cases": sorted(map(bytes.decode, ids)) for who, ids in seen.items()})
    if path == "/config":
        config.update(DEFAULTS | json.loads(raw))
        for tally in (counts, *seen.values()):
            tally.clear()
        return 200, config
    if path == "/api/public/projects":
        return 200, {"data": [{"id": "p", "name": "p", "metadata": {}, "organization": {"id": "o", "name": "o"}}]}
    if path.startswith("/api/public/"):  # Langfuse spans and scores: counted, then dropped
        counts["langfuse_bytes"] += len(raw)
        return 200, {"successes": [], "errors": []}
    counts[f"refused {method} {path}"] += 1  # includes CONNECT: as a proxy, this forwards nothing
    return 403, {}


async def serve(reader, writer):
    try:
        while True:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            method, target, _ = first.split()
            headers = dict(line.lower().split(":", 1) for line in lines)
            raw = await reader.readexactly(int(headers.get("content-length", 0)))
            status, reply = await route(method, target.split("?")[0], raw, headers["host"].strip())
            kind = "text/event-stream" if isinstance(reply, str) else "application/json"
            body = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
            head = f"HTTP/1.1 {status} Stub\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            await writer.drain()
            if "close" in headers.get("connection", ""):
                break
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def main(port):
    server = await asyncio.start_server(serve, "127.0.0.1", port, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 0))

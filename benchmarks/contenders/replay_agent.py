"""The stub's agent, with its tool call answered by tracegold's replay."""

import json
import os
import urllib.request


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"content-type": "application/json"})
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def answer(text, session):
    reply = post(os.environ["STUB_URL"] + "/agent", {"input": text})
    for call in reply["tool_calls"]:
        call["result"] = post(os.environ["TRACEGOLD_TOOLS"], call | {"session": session})["result"]
    return reply

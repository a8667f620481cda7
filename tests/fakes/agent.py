"""Stand-ins for an agent under test, and a way to ask one without grading."""

import asyncio
import json

from fakes.server import Response, Server
from projects import with_settings
from tracegold import agents
from tracegold.cases.model import Case


class FakeAgent(Server):
    """Gives its replies in order and repeats the last. A function among them gets the request."""

    def __init__(self, *replies):
        super().__init__()
        self.replies = list(replies)

    def handle(self, request):
        if request.method != "POST":
            return Response(405, "" if request.method == "HEAD" else {"detail": "Method Not Allowed"})
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply(request) if callable(reply) else reply


def event(data, name=None):
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return (f"event: {name}\n" if name else "") + f"data: {text}\n\n"


def stream(*pieces, kind="text/event-stream; charset=utf-8"):
    """A chunked reply. An object or a list becomes one event; anything else is sent as it is."""
    body = (event(piece) if isinstance(piece, dict | list) else piece for piece in pieces)
    return Response(200, body, {"content-type": kind})


def case(**fields):
    return Case(**{"id": "case", "input": "Where is my order?", "must_include": "order"} | fields)


def ask_all(cases, **settings):
    """The answers of one run, case after case, with these `[agent]` settings."""

    async def asking():
        async with agents.open_agent(with_settings(agent=settings), "run-1") as agent:
            await agent.reset()
            return [await agent.ask(each) for each in cases]

    return asyncio.run(asking())


def ask(one=None, **settings):
    return ask_all([one or case()], **settings)[0]


def calls(answer):
    return None if answer.tool_calls is None else [(call.name, call.args, call.result) for call in answer.tool_calls]

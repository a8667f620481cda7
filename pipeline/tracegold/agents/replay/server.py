"""The replay server. It takes `POST /` of `{session, name, args}`, and answers from that session's case."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from http import HTTPStatus
from typing import Any

import h11

from tracegold.agents.replay.session import ReplaySession
from tracegold.cases.model import Case
from tracegold.config import AgentSettings
from tracegold.errors import Problem
from tracegold.records import ToolCall
from tracegold.util import files, jsontext

MAX_CALL_BYTES = 2**20
MAX_ATTEMPT_BYTES = 8 * 2**20
MAX_ATTEMPT_CALLS = 1000
IDLE_SECONDS = 120  # Longer than clients keep an idle connection, so that none sends a call on one as we close it.
USAGE = 'send POST / with JSON like {"session": "...", "name": "lookup_order", "args": {}}'


class Refusal(Exception):
    """A request that gets no result. The status 404 tells the agent to run its real tool, so no fault may use it."""

    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


class ReplayServer:
    def __init__(self, live_tools: list[str]) -> None:
        self.url = ""
        self.connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}
        self._live_tools = live_tools
        self._sessions: dict[str, ReplaySession] = {}

    @contextmanager
    def session(self, session_id: str, case: Case) -> Iterator[ReplaySession]:
        """Answer this session's calls from the case, for the length of the block."""
        self._sessions[session_id] = ReplaySession(case, self._live_tools)
        try:
            yield self._sessions[session_id]
        finally:
            del self._sessions[session_id]

    def _result(self, body: bytes) -> Any:
        """The result for a posted call. Raises Refusal."""
        session_id, call = _parse(body)
        session = self._sessions.get(session_id)
        if not session:
            raise Refusal(410, "no attempt has this session now. Send the request's X-Tracegold-Session")
        session.calls_made += 1
        session.bytes_read += len(body)
        if session.calls_made > MAX_ATTEMPT_CALLS or session.bytes_read > MAX_ATTEMPT_BYTES:
            raise Refusal(429, f"an attempt may make {MAX_ATTEMPT_CALLS:,} calls, of {MAX_ATTEMPT_BYTES >> 20} MiB")
        session.post(call)
        if not session.replays(call.name):
            raise Refusal(404, "this call is not replayed. Run the tool")
        return call.result

    def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connections[writer] = asyncio.create_task(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one connection's requests, until it closes or sends one that cannot be read to its end."""
        http = h11.Connection(h11.SERVER)
        with suppress(OSError, EOFError, h11.ProtocolError):
            while True:
                async with asyncio.timeout(IDLE_SECONDS):
                    try:
                        result = self._result(await _read_request(http, reader, writer))
                        _send(http, writer, 200, {"result": result})
                    except Refusal as refusal:
                        _send(http, writer, refusal.status, {"error": str(refusal)})
                    await writer.drain()
                http.start_next_cycle()
        writer.close()
        del self.connections[writer]


@asynccontextmanager
async def listen(settings: AgentSettings) -> AsyncIterator[ReplayServer]:
    """Serve on the address in `replay`, or on a free loopback port, for the length of the block."""
    address = settings.replay if isinstance(settings.replay, str) else "127.0.0.1:0"
    host, _, port = address.rpartition(":")
    replay = ReplayServer(settings.live_tools)
    try:
        server = await asyncio.start_server(replay.accept, host.strip("[]"), int(port), backlog=1024)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        why = os.strerror(number) if number > 0 else "no such host"
        raise Problem(
            f"{files.CONFIG}: agent.replay: cannot listen on {address}: {why}. "
            "Wait for any other run to end, or choose another address."
        ) from None
    replay.url = f"http://{host}:{server.sockets[0].getsockname()[1]}/"
    try:
        yield replay
    finally:
        server.close()
        for writer in replay.connections:
            writer.transport.abort()
        await asyncio.gather(*replay.connections.values())


async def _read_request(http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
    """Read the next request, and return its body. Raises Refusal, or EOFError if the agent has hung up."""
    body = bytearray()
    while True:
        try:
            event = http.next_event()
        except h11.RemoteProtocolError as error:
            raise Refusal(error.error_status_hint, USAGE) from None
        if event is h11.NEED_DATA:
            if http.they_are_waiting_for_100_continue:
                writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])))
            http.receive_data(await reader.read(2**16))
        elif isinstance(event, h11.Request):
            if event.method != b"POST":
                raise Refusal(405, USAGE)
        elif isinstance(event, h11.Data):
            body += event.data
            if len(body) > MAX_CALL_BYTES:
                raise Refusal(413, f"a call may be {MAX_CALL_BYTES >> 20} MiB at most")
        elif isinstance(event, h11.EndOfMessage):
            return bytes(body)
        else:
            raise EOFError


def _parse(body: bytes) -> tuple[str, ToolCall]:
    """The session and the call in a request's body. Raises Refusal."""
    try:
        posted = jsontext.loads(body)
    except ValueError:
        raise Refusal(400, USAGE) from None
    if not isinstance(posted, dict):
        raise Refusal(400, USAGE)
    name = posted.get("name")
    args = {} if posted.get("args") is None else posted["args"]
    if not (name and isinstance(name, str) and isinstance(args, dict)):
        raise Refusal(400, USAGE)
    return str(posted.get("session")), ToolCall(name=name, args=args)


def _send(http: h11.Connection, writer: asyncio.StreamWriter, status: int, value: Any) -> None:
    body = jsontext.dumps(value).encode()
    headers = [("content-type", "application/json"), ("content-length", str(len(body)))]
    if http.their_state is not h11.DONE:
        headers.append(("connection", "close"))
    head = h11.Response(status_code=status, reason=HTTPStatus(status).phrase, headers=headers)
    writer.write(http.send(head) + http.send(h11.Data(body)) + http.send(h11.EndOfMessage()))

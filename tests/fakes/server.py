"""The loopback HTTP server under every fake."""

import json
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

RESET = object()  # Return this to drop the connection without a reply.


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """`body` is text or bytes, an iterator of them (sent in chunks; RESET cuts it off), or else JSON."""

    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        url, length = urlsplit(self.path), int(self.headers.get("content-length", 0))
        request = Request(self.command, url.path, parse_qs(url.query), self.headers, self.rfile.read(length))
        if len(request.body) < length:
            return self.reset()
        self.server.fake.requests.append(request)
        reply = self.server.fake.handle(request)
        if reply is RESET:
            return self.reset()
        return self.reply(reply if isinstance(reply, Response) else Response(200, reply))

    do_GET = do_POST = do_PUT = do_DELETE = do_HEAD = serve

    def reply(self, response):
        body, headers = response.body, {name.lower(): value for name, value in response.headers.items()}
        if not isinstance(body, str | bytes | Iterator):
            body = json.dumps(body)
            headers.setdefault("content-type", "application/json")
        if isinstance(body, Iterator):
            headers["transfer-encoding"] = "chunked"
        else:
            body = as_bytes(body)
            headers["content-length"] = str(len(body))
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if isinstance(body, bytes):
            return self.wfile.write(body)
        for chunk in body:
            if chunk is RESET or self.server.fake.closed.is_set():
                return self.reset()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(as_bytes(chunk)), as_bytes(chunk)))
        return self.wfile.write(b"0\r\n\r\n")

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


class Listener(ThreadingHTTPServer):
    request_queue_size = 256


class Server:
    """Subclass it and write `handle(request)`, or pass that function. It returns a Response, JSON or RESET."""

    def __init__(self, handle=None):
        if handle:
            self.handle = handle
        self.requests = []
        self.closed = threading.Event()  # A handler that should hang waits on this.
        self.listener = Listener(("127.0.0.1", 0), Handler)
        self.listener.fake = self
        self.url = f"http://127.0.0.1:{self.listener.server_port}"
        threading.Thread(target=self.listener.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closed.set()
        self.listener.shutdown()
        self.listener.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        self.close()


def dead_url():
    """A loopback address that we held a moment ago and where nothing listens now."""
    with Server() as server:
        return server.url

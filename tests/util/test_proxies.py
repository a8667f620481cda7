import socket
import socketserver
import threading

import pytest

from fakes.claude import FakeClaude
from tracegold.errors import Problem
from tracegold.util.proxies import proxy_for

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("url", "no_proxy", "is_direct"),
    [
        ("http://127.0.0.2:8000", "", True),
        ("http://[::1]:8000", "", True),
        ("http://0.0.0.0:8000", "", True),
        ("http://LOCALHOST", "", True),
        ("http://agent.localhost", "", True),
        ("http://127.0.0.1.example.test", "", False),
        ("https://api.example.test", "[::1]", False),
        ("https://api.example.test", "[::1],fe80::/10, [broken ,.", False),
        ("https://api.example.test", "other.test,*", True),
        ("https://api.example.test", "Example.Test", True),
        ("https://api.example.test", "*.example.test", True),
        ("https://api.example.test", "ample.test", False),
        ("https://api.example.test", "example.test:443", True),
        ("https://api.example.test", "example.test:80", False),
        ("https://api.example.test", "http://api.example.test", False),
        ("http://192.0.2.7:3000", "192.0.2.0/24", True),
        ("http://192.0.2.7:3000", "192.0.2.7:3000", True),
        ("http://192.0.2.7:3000", "192.0.2.70", False),
        ("http://[2001:db8::1]", "2001:db8::1", True),
        ("http://[2001:db8::1]", "[2001:db8::1]", True),
    ],
)
def test_what_goes_direct(url, no_proxy, is_direct):
    assert proxy_for(url, {"ALL_PROXY": PROXY, "NO_PROXY": no_proxy}) == (None if is_direct else PROXY)


def test_the_most_specific_variable_wins():
    env = {"ALL_PROXY": "socks5://a.test", "HTTPS_PROXY": "b.test:1", "https_proxy": "c.test:1"}
    assert proxy_for("https://example.test", env) == "http://c.test:1"
    assert proxy_for("http://example.test", env) == "socks5://a.test"


@pytest.mark.parametrize("proxy", ["socks4://me:hunter2@a.test", "http://me:hunter2@a.test:port", "http://[hunter2"])
def test_a_bad_proxy_is_named_and_not_quoted(proxy):
    with pytest.raises(Problem, match="ALL_PROXY is not") as raised:
        proxy_for("https://example.test", {"ALL_PROXY": proxy})
    assert "hunter2" not in str(raised.value)


def test_a_judge_is_reached_through_a_socks_proxy(project, agent, serve, monkeypatch):
    claude = serve(FakeClaude()).use(monkeypatch)
    targets = []

    def copy(source, sink):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    class Socks(socketserver.StreamRequestHandler):
        """Joins every client to the fake judge, whichever host it names."""

        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            targets.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", int(claude.url.rpartition(":")[2]))) as judge:
                replies = threading.Thread(target=copy, args=(judge, self.request))
                replies.start()
                copy(self.request, judge)
                replies.join()

    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        project.write(".env", f"ALL_PROXY=socks5://127.0.0.1:{proxy.server_address[1]}\nNO_PROXY=[::1]")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://judge.test")
        project.cases({"id": "a", "input": "hello", "rubric": "Greets."})
        project("run", code=0)
    assert targets == ["judge.test"]


@pytest.mark.parametrize("variable", ["AGENT_URL", "ANTHROPIC_BASE_URL"])
def test_a_socks_proxy_that_hangs_up_is_no_crash(project, agent, claude, monkeypatch, variable):
    with socketserver.TCPServer(("127.0.0.1", 0), lambda client, *_: client.recv(16)) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        project.write(".env", f"ALL_PROXY=socks5://127.0.0.1:{proxy.server_address[1]}")
        monkeypatch.setenv(variable, "http://service.test")
        project.cases({"id": "a", "input": "hello", "rubric": "Greets."})
        said = project("run", code=3).output
        proxy.shutdown()
    assert "cannot reach" in said

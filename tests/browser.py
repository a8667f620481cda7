"""Headless Chromium, driven over its debugging pipe."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from itertools import count

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-pings --remote-debugging-pipe"""
NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND"
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowLeft": 37, "ArrowRight": 39}


class Tab:
    def __init__(self, process):
        self.process, self.numbers, self.events, self.session = process, count(1), [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.send(f"{domain}.enable")

    def _read(self):
        data = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has gone"
            data += byte
        self.events.append(json.loads(data))
        return self.events[-1]

    def send(self, method, **params):
        message = {"id": next(self.numbers), "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._read()).get("id") != message["id"]:
            pass
        return reply["result"]

    def open(self, path, fragment=""):
        """Load the page afresh, as somebody does who was sent its address."""
        for url in ("about:blank", path.as_uri() + fragment):
            self._navigate("Page.navigate", url=url)

    def reload(self):
        self._navigate("Page.reload")

    def _navigate(self, method, **params):
        self.events.clear()
        self.send(method, **params)
        while not self.heard("Page.loadEventFired"):
            self._read()

    def back(self):
        self.value("new Promise(done => { addEventListener('popstate', () => done(), {once: true}); history.back() })")

    def resize(self, width, height, *, touch=False, scale=1):
        self.send(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=touch
        )
        self.send("Emulation.setTouchEmulationEnabled", enabled=touch)

    def box(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")

    def text(self, selector):
        """What the first match shows, on one line. None if there is no match."""
        text = self.value(f"document.querySelector({json.dumps(selector)})?.innerText")
        return text and " ".join(text.split())

    def click(self, selector, across=0.5, down=0.5, *, touch=False):
        """Scroll to an element and press it, at these shares of its width and height."""
        self.value(f"document.querySelector({json.dumps(selector)}).scrollIntoView({{block: 'center'}})")
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        box = self.box(selector)
        place = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        if touch:
            self.value("window.clicked = new Promise(done => addEventListener('click', () => done())), 0")
            self.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[place])
            self.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
            self.value("Promise.race([clicked, new Promise(done => setTimeout(done, 10000))])")
        else:
            for kind in ("mousePressed", "mouseReleased"):
                self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def value(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def press(self, *keys):
        for key in keys:
            text = {"text": "\r" if key == "Enter" else key} if len(key) == 1 or key == "Enter" else {}
            self.send(
                "Input.dispatchKeyEvent", type="keyDown", key=key, windowsVirtualKeyCode=KEY_CODES.get(key, 0), **text
            )
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)


@contextmanager
def chromium(profile):
    command = [
        CHROMIUM,
        *FLAGS.split(),
        NO_NETWORK,
        f"--user-data-dir={profile}",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    # Chromium reads its commands from descriptor 3, and answers on 4.
    line = f"exec {shlex.join(command)} 3<&0 4>&1 </dev/null >/dev/null 2>&1"
    with subprocess.Popen(["sh", "-c", line], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()

"""Headless Chromium, driven over its debugging pipe. It can resolve no name."""
import base64
import json
import select
import socket
import subprocess

from harness import wait_until
from resp_client import PATIENCE_S

FLAGS = [
    "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run",
    "--disable-background-networking", "--disable-component-update", "--disable-extensions",
    "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars", "--remote-debugging-pipe",
]


class Browser:
    def __init__(self, folder, width=1920, height=1080):
        self.pipe, theirs = socket.socketpair()
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4<&0 </dev/null', "sh", *FLAGS,
             f"--user-data-dir={folder}"],
            stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
        )
        theirs.close()
        self.errors = []
        self._unread, self._last_id, self._session = b"", 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.pipe.close()  # on which it exits
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()

    def call(self, method, **params):
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": params, **self._session}
        self.pipe.sendall(json.dumps(message).encode() + b"\0")
        while (reply := self._read()).get("id") != self._last_id:
            if reply.get("method") == "Runtime.exceptionThrown":
                self.errors.append(reply["params"])
        assert "result" in reply, reply
        return reply["result"]

    def run(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get(
            "value")

    def wait_for(self, selector, text):
        script = f"document.querySelector({json.dumps(selector)})?.textContent ?? ''"
        wait_until(lambda: text in self.run(script) or self.errors, f"{text!r} in {selector}")
        assert not self.errors

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self.pipe], [], [], PATIENCE_S)[0], "Chromium is silent"
            more = self.pipe.recv(1 << 20)
            assert more, "Chromium has exited"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

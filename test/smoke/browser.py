"""Drives headless Chromium over its DevTools pipe, so that it listens on no port."""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile

from harness import TIMEOUT, wait_for

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
         "--remote-debugging-pipe", "--window-size=1400,1200"]


class Browser:
    """One tab. `errors` gathers its uncaught exceptions and the breaches of its policy."""

    def __init__(self, harness):
        chromium = shutil.which("chromium")
        assert chromium, "chromium is not installed; run scripts/setup"
        self._home = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        home = self._home.name
        flags = [*FLAGS, f"--user-data-dir={home}", *["--no-sandbox"] * (os.geteuid() == 0)]
        self._log = harness.path("log")
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >"$0" 2>&1', self._log, chromium, *flags],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True,
            env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home})
        self._unread, self._calls, self._tab = b"", 0, {}
        self.errors, self._loaded = [], set()
        target = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Log", "Page", "Runtime":
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], TIMEOUT)[0], "Chromium is silent"
            data = self._process.stdout.read(1 << 20)
            assert data, f"Chromium has exited:\n{self._log.read_text()}"
            self._unread += data
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params, **self._tab}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._receive()).get("id") != self._calls:
            event = message.get("params", {})
            if "exceptionDetails" in event or event.get("entry", {}).get("source") == "security":
                self.errors.append(event)
            if event.get("name") == "load":
                self._loaded.add(event["loaderId"])
        assert "error" not in message, message
        return message["result"]

    def open(self, url):
        visit = self.call("Page.navigate", url=url)
        assert "errorText" not in visit, visit
        # Any call reads the events that have come.
        wait_for(lambda: self.call("Browser.getVersion") and visit["loaderId"] in self._loaded, url)

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def each(self, selector, what="textContent"):
        """A property of each element that a CSS selector finds."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.{what})")

    def wait(self, selector, expected, what="textContent"):
        """Waits until each() gives a list, or one that a function accepts."""
        def shown():
            found = self.each(selector, what)
            assert self.errors == []
            return expected(found) if callable(expected) else found == expected

        try:
            wait_for(shown, f"{selector} to be {expected}")
        except AssertionError as error:
            raise AssertionError(f"{error}; it is {self.each(selector, what)}") from error

    def close(self):
        """Chromium ends when its pipe does."""
        self._process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(TIMEOUT)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process.stdout.close()
        self._home.cleanup()

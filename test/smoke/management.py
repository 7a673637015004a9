"""Starts pods with management listeners on ports that the kernel chooses, and speaks HTTP."""

import base64
import http.client
import json
import re
from typing import NamedTuple

USER, PASSWORD = "admin", "open-sesame"
ADMIN = (USER, PASSWORD)


def credentials(harness, text=f"{USER}:{PASSWORD}\n"):
    """A file for --credentials."""
    path = harness.file(text, "users")
    path.chmod(0o600)
    return path


def address(daemon, scheme="http"):
    """ADDRESS:PORT of the listener that the daemon logged as 'serving SCHEME://...'."""
    found = re.search(rf"serving {scheme}://(\S+)", daemon.log())
    assert found, daemon.log()
    return found[1]


def start(harness, pod, *args, listeners=("http",)):
    """Runs a whole pod with these listeners on loopback and ADMIN, and waits for its links."""
    options = [word for name in listeners for word in (f"--{name}", "0")]
    daemon = harness.start(pod, "all", *options, "--credentials", credentials(harness), *args)
    daemon.wait_links()
    return daemon


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    def json(self):
        return json.loads(self.text)


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def request(where, path, method="GET", body=None, auth=None, headers=None, **options):
    """One request to ADDRESS:PORT. A dict is sent as JSON; `auth` is a user and a password.

    Other options go to the connection: `context` for HTTPS, `source_address` for another client.
    """
    sent = {"Authorization": basic(*auth)} if auth else {}
    if body is not None:
        sent["Content-Type"] = "application/json"
    kind = http.client.HTTPSConnection if "context" in options else http.client.HTTPConnection
    connection = kind(where, timeout=120, **options)
    try:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body,
                           sent | (headers or {}))
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read().decode())
    finally:
        connection.close()

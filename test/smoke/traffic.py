"""Checked traffic and link states, for tests of running daemons."""

import random

from harness import wait_for

MIB = 1 << 20


def there_and_back(daemon, source, peer, size=MIB, seed=1):
    """Accelerator `source` of the daemon writes to `peer` and reads it back. Returns the data."""
    data = random.Random(seed).randbytes(size)
    path = daemon.harness.file(data, "bin")
    daemon.run("put", "--as", source, "--peer", peer, "--addr", 0, path)
    path.unlink()
    assert_holds(daemon, source, peer, data)
    return data


def assert_holds(daemon, source, peer, data):
    """Reads the start of `peer`'s memory."""
    found = daemon.run("get", "--as", source, "--peer", peer, "--addr", 0, "--bytes", len(data),
                       text=False).stdout
    same = found == data  # Kept out of the assertion, which would print both.
    assert same, f"accelerator {source} read other data from {peer}"


def link_to(daemon, accelerator, plane=0):
    [link] = [link for link in daemon.json("status")["links"]
              if (link["accelerator"], link["plane"]) == (accelerator, plane)]
    return link


def wait_down(daemon, accelerator):
    wait_for(lambda: link_to(daemon, accelerator)["state"] != "up",
             f"the link of accelerator {accelerator} to go down")

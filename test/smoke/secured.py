"""Secrets, key files and views of keys, for the tests of secured virtual pods."""

import json
import random

from harness import wait_for

MODES = ["encrypt", "integrity"]
PATIENT = "open_memory: 256KiB\ntimeouts: {link: 60s, transaction: 120s}\n"


def private(harness, content, mode=0o600):
    path = harness.file(content, "secret")
    path.chmod(mode)
    return path


def new_secret(harness):
    path = harness.path("secret")
    harness.run("secret", path)
    return path


def key(seed):
    return random.Random(seed).randbytes(32).hex()


def key_file(harness, *lines):
    return private(harness, "ualpod keys 1\n" + "".join(f"{line}\n" for line in lines))


class Hosts:
    """A switch, and two nodes. Red is 0 and 2; plain, which is unsecured, is 1 and 3.

    Each node's first accelerator has its peer on the other node.
    """

    PARTS = {"spine": "switch_planes: 0-1", "node0": "accelerators: [0, 3]",
             "node1": "accelerators: [1, 2]"}

    def __init__(self, harness):
        self.harness, self.memif = harness, harness.path("memif")

    def file(self, red):
        return self.harness.file(
            f"planes: 2\n{PATIENT}virtual_pods:\n  red: {{accelerators: [0, 2], {red}}}\n"
            "  plain: {accelerators: [1, 3]}\nhosts:\n" + "".join(
                f'  {name}: {{{what}, port: "memif:{self.memif}"}}\n'
                for name, what in self.PARTS.items()))

    def start(self, name, red, **options):
        return self.harness.start(self.file(red), name, **options)

    def start_all(self, red, **others):
        """Returns the three daemons with their links up. `others` are a host's own settings."""
        daemons = [self.start(name, others.get(name, red), wait=False) for name in self.PARTS]
        for daemon in daemons:
            daemon.wait_ready().wait_links()
        return daemons


def security(daemon, accelerator, end="accelerator"):
    """That of each plane's link."""
    return [link["security"] for link in daemon.json("status")["links"]
            if (link["accelerator"], link["end"]) == (accelerator, end)]


def pairings(daemon, accelerator):
    return daemon.json("keys", "list", accelerator)["pairings"]


def wait_paired(daemon, source, peer):
    """Reads until that works on every plane. One whose link has just returned is not yet used."""
    planes = len(security(daemon, source))
    wait_for(lambda: daemon.run("get", "--as", source, "--peer", peer, "--addr", 0, "--bytes",
                                "16K", status=None, text=False).returncode == 0
             and [each["state"] for each in pairings(daemon, source) if each["peer"] == peer]
             == ["ready"] * planes, "keys on every plane")


def wait_master_key(daemon, accelerator, generation):
    """Waits until both directions of all its pairings have been swapped that often."""
    wait_for(lambda: {(each["state"], each["tx"]["master_key"], each["rx"]["master_key"])
                      for each in pairings(daemon, accelerator)}
             == {("ready", generation, generation)}, "the swaps")


def refusal(daemon, source, peer):
    return daemon.run("get", "--as", source, "--peer", peer, "--addr", 0, "--bytes", 4,
                      status=1).stderr


def all_output(daemon):
    """All that it has said, and will say when asked."""
    commands = [("status", "--all"), ("status", "--json"), ("events", "--json"),
                ("vpod", "list", "--json")]
    return daemon.log() + "".join(daemon.run(*words).stdout for words in commands) + json.dumps(
        daemon.process.args, default=str)

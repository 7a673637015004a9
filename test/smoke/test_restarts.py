"""Processes that are killed and started again under load, and frames that must all add up."""

import os
import random
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import BUILD_DIR, TIMEOUT, wait_for
from testbed import INTERFACE, Testbed, send
from traffic import assert_holds, there_and_back

ROUNDS = 50 if os.environ.get("UALPOD_LONG_TESTS") else 3
PORT = f"af_packet:{INTERFACE}"
HOSTS = f"""
memory: 4MiB
open_memory: 1MiB
hosts:
  spine: {{port: "{PORT}", switch_planes: [0]}}
  node0: {{port: "{PORT}", accelerators: 0}}
  node1: {{port: "{PORT}", accelerators: 1}}
"""
HASTY = "timeouts: {link: 400ms, transaction: 1s}" + HOSTS
PATIENT = "timeouts: {link: 10s, transaction: 30s}" + HOSTS

# Prints the frames with flits that arrive, but for probes, until its input ends.
CAPTURE = """
import select, socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
    raw.bind((sys.argv[1], 0x88b5))
    print(flush=True)
    frames = []
    while raw in select.select([raw, sys.stdin], [], [])[0]:
        frames.append(raw.recv(10000))
print(*(frame.hex() for frame in frames if frame[16] and not frame[15] & 0x18))
"""


class Load:
    """One checked_load, which fails the test by exiting."""

    def __init__(self, daemon, peer, forgetful):
        self._progress = daemon.harness.file(bytes(16), "progress")
        self.process = subprocess.Popen([BUILD_DIR / "test/smoke/checked_load", daemon.socket,
                                         str(peer), self._progress, *["forgetful"] * forgetful])

    def _read(self):
        assert self.process.poll() is None, "the load found a fault"
        return struct.unpack("QQ", self._progress.read_bytes())

    def failures(self):
        return self._read()[1]

    def wait_traffic(self):
        rounds = self._read()[0]
        wait_for(lambda: self._read()[0] >= rounds + 3, "traffic")

    def kill(self):
        self._read()
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0


class Pod:
    def __init__(self, harness, testbed):
        self.harness, self.testbed = harness, testbed
        self.daemons, self.loads = {}, []

    def start(self, text):
        self.file = self.harness.file(text)
        for name in ("spine", "node0", "node1"):
            self.testbed.add_host(name)
            self.start_host(name)
        self.wait_links()
        return self.daemons.values()

    def start_host(self, name):
        self.daemons[name] = self.harness.start(self.file, name,
                                                socket=self.harness.directory / name,
                                                prefix=self.testbed.hosts[name].prefix)

    def wait_links(self):
        for daemon in self.daemons.values():
            daemon.wait_links()

    def load(self, source, forgetful=False):
        self.loads.append(Load(self.daemons[f"node{source}"], 1 - source, forgetful))
        return self.loads[-1]

    def total(self, part, *counters, hosts=None):
        return sum(item["counters"][counter] for name in hosts or self.daemons
                   for item in self.daemons[name].json("status")[part] for counter in counters)


@pytest.fixture
def pod(ualpod):
    instance = Pod(ualpod, Testbed())
    yield instance
    for load in instance.loads:
        load.process.kill()
        load.process.wait()
    try:
        ualpod.close()
    finally:
        instance.testbed.close()


def holdings(daemon):
    """What a daemon at rest must have given back."""
    process = Path(f"/proc/{daemon.process.pid}")
    files = len(os.listdir(process / "fd"))
    status = daemon.json("status")
    return (files, (process / "maps").read_text().count("/memfd:"),
            [worker["buffers"] for worker in status["workers"]],
            [(device["clients"], device["allocated_bytes"]) for device in status["accelerators"]])


@pytest.mark.parametrize("victim", ["node1", "client", "spine"])
def test_traffic_outlives_restarts(pod, victim):
    pod.start(HASTY)
    # The least of a few looks, since a command's connection outlives it for a moment.
    at_rest = {name: min(holdings(daemon) for _ in range(3))
               for name, daemon in pod.daemons.items()}
    loads = [pod.load(0, forgetful=victim == "node1"), pod.load(1)]
    pauses = random.Random(victim)

    for number in range(ROUNDS):
        for load in loads:
            load.wait_traffic()
        time.sleep(pauses.uniform(0, 0.02))
        if victim == "client":
            loads[0].kill()
            loads[0] = pod.load(0)
            continue
        before = [load.failures() for load in loads]
        pod.daemons[victim].kill()
        if number % 3 == 2:  # Long enough for the time-outs to tell.
            wait_for(lambda: all(load.failures() > count for load, count in zip(loads, before)),
                     "operations to fail")
        pod.start_host(victim)

    for load in loads:
        load.wait_traffic()
    failures = [load.failures() for load in loads]
    if victim == "client":
        assert failures == [0, 0] or pod.total("links", "link_downs") > 0
    else:
        assert all(failures)
    for load in loads:
        load.stop()
    for name, daemon in pod.daemons.items():
        wait_for(lambda: holdings(daemon) == at_rest[name], f"{name} to give back what it held")


def capture(host):
    process = subprocess.Popen([*map(str, host.prefix), sys.executable, "-c", CAPTURE, INTERFACE],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    return process


def test_frames_from_before_a_restart_are_refused(pod):
    pod.start(PATIENT)
    # Both the switch and the target hear a write again, and find it of an earlier life.
    for victim, hearer in (("node0", "spine"), ("spine", "node1"), ("node1", "node1")):
        with capture(pod.testbed.hosts[hearer]) as listener:
            there_and_back(pod.daemons["node0"], 0, 1, 8192, seed=1)
            frames = [bytes.fromhex(word) for word in listener.communicate()[0].split()]
        frames = [frame for frame in frames if hearer != "spine" or frame[22:24] == bytes(2)]
        assert sum(map(len, frames)) > 8192
        pod.daemons[victim].kill()
        pod.start_host(victim)
        pod.daemons[victim].wait_links()
        pod.wait_links()
        data = there_and_back(pod.daemons["node0"], 0, 1, 8192, seed=2)
        stale = pod.total("links", "stale_frames", hosts=[hearer])
        effects = pod.total("links", "link_downs", "rx_requests")

        send(pod.testbed.hub, frames, hearer)
        wait_for(lambda: pod.total("links", "stale_frames", hosts=[hearer]) == stale + len(frames),
                 "every frame to be refused")
        assert pod.total("links", "link_downs", "rx_requests") == effects
        assert_holds(pod.daemons["node1"], 1, 1, data)


def test_every_frame_is_received_or_under_a_named_drop(pod):
    # Keep-alives must be rare enough for several looks at all hosts to fit between two.
    spine, node0, _ = pod.start("timeouts: {link: 300s, transaction: 300s}" + HOSTS)
    foreign = [b"\xff" * 6 + bytes.fromhex("020000000099" "88b6") + bytes(50)] * 20000

    def unaccounted():
        """None if a keep-alive came between the looks."""
        sent = pod.total("ports", "tx_frames")
        found = pod.total("ports", "rx_frames", "rx_missed", "tx_errors", "tx_abandoned")
        return sent - found if pod.total("ports", "tx_frames") == sent else None

    # Bring-up's broadcasts were heard twice or not at all, so count from here.
    there_and_back(node0, 0, 1, 4096)
    looks = []
    wait_for(lambda: looks.append(unaccounted()) or looks[-1] is not None and
             looks.count(looks[-1]) == 3, "a quiet moment")

    there_and_back(node0, 0, 1)
    load = pod.load(1)
    load.wait_traffic()
    spine.process.send_signal(signal.SIGSTOP)
    try:
        send(pod.testbed.hub, foreign, "spine")
    finally:
        spine.process.send_signal(signal.SIGCONT)
    load.wait_traffic()
    load.stop()

    wait_for(lambda: unaccounted() == looks[-1] - len(foreign), "the counters to add up")
    assert pod.total("ports", "rx_missed") > 0

    def within_hosts():
        dropped = pod.total("ports", "foreign_frames", "no_link")
        return pod.total("ports", "rx_frames") == pod.total("links", "rx_frames") + dropped

    wait_for(within_hosts, "each frame to be a link's, or dropped")

"""scripts/testbed's network, for one test. It cannot outlive even a test run that is killed.

UALPOD_TEST_INTERFACE=eth1[,eth2...] puts the hosts on real interfaces, unless a test needs the
hub's cables or a router.
"""

import os
import sys
from pathlib import Path

import pytest

from harness import ROOT, TIMEOUT

sys.path.append(str(ROOT / "scripts"))
from namespace_pod import INTERFACE, OWN_SYSFS, Network  # noqa: E402, F401

REAL_INTERFACES = os.environ.get("UALPOD_TEST_INTERFACE", "").replace(",", " ").split()

SEND_FRAMES = """
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
    raw.bind((sys.argv[1], 0))
    for line in sys.stdin:
        raw.send(bytes.fromhex(line))
"""


def send(namespace, frames, interface=INTERFACE):
    """Puts raw frames on an interface."""
    namespace.run(sys.executable, "-c", SEND_FRAMES, interface,
                  input="".join(frame.hex() + "\n" for frame in frames))


def may_use_xdp():
    """It takes CAP_SYS_ADMIN in the first user namespace."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return (int(status["CapEff"], 16) >> 21 & 1
            and "4294967295" in Path("/proc/self/uid_map").read_text())


class Testbed(Network):
    __test__ = False

    def __init__(self, routed=False, interfaces=()):
        self._pipe = os.pipe()
        try:
            super().__init__(self._pipe[0], routed, interfaces)
            self.hub.ip("link add probe type veth peer name probe1", "link delete probe")
        except OSError as error:
            self._cut()
            pytest.skip(f"cannot make namespaces, a bridge and veth pairs here: {error}")

    def _cut(self):
        for end in self._pipe:
            os.close(end)

    def close(self):
        self._cut()
        for namespace in (*self.hosts.values(), self.hub):
            namespace.holder.wait(TIMEOUT)

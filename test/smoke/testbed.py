"""Hosts in network namespaces of their own, joined by a bridge. Needs no privilege.

The namespaces have no names: each lives as long as a process that holds it, which ends when its
standard input closes. So nothing can clash, or outlive even a test run that is killed.
"""

import json
import subprocess
import sys

import pytest

from harness import TIMEOUT

INTERFACE = "eth0"

SEND_FRAMES = """
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
    raw.bind((sys.argv[1], 0))
    for line in sys.stdin:
        raw.send(bytes.fromhex(line))
"""

# Without this the kernel would add frames of its own to those that tests count.
HOLD = """
for scope in all default; do
    file=/proc/sys/net/ipv6/conf/$scope/disable_ipv6
    if [ -e $file ]; then echo 1 > $file; fi
done
echo held
exec cat
"""


class Namespace:
    """`prefix` runs a command inside it."""

    def __init__(self, unshare):
        self._holder = subprocess.Popen([*unshare, "sh", "-ec", HOLD], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT)
        answer = self._holder.stdout.readline().strip()
        if answer != "held":
            self.close()
            raise OSError(answer)
        self.pid = self._holder.pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--user", "--net",
                       "--preserve-credentials"]

    def run(self, *command, input=""):
        result = subprocess.run([*self.prefix, *map(str, command)], input=input, text=True,
                                capture_output=True, timeout=TIMEOUT)
        assert result.returncode == 0, f"{command}: {result.stderr}"
        return result.stdout

    def ip(self, words):
        return self.run("ip", *words.split())

    def link(self, interface=INTERFACE):
        """What `ip` says of an interface."""
        return json.loads(self.ip(f"-json -details link show {interface}"))[0]

    def send(self, frames, interface=INTERFACE):
        """Puts raw frames on an interface."""
        self.run(sys.executable, "-c", SEND_FRAMES, interface,
                 input="".join(frame.hex() + "\n" for frame in frames))

    def close(self):
        self._holder.communicate(timeout=TIMEOUT)


class Testbed:
    """`hub` holds the bridge, on which each host's cable is named after the host."""

    __test__ = False

    def __init__(self):
        self.hosts = {}
        try:
            self.hub = Namespace(["unshare", "--user", "--map-root-user", "--net"])
        except OSError as error:
            pytest.skip(f"cannot make network namespaces here: {error}")
        try:
            self.hub.ip("link add hub up type bridge mcast_snooping 0")
            self.hub.ip("link add probe type veth peer name probe1")
            self.hub.ip("link delete probe")
        except AssertionError as error:
            self.close()
            pytest.skip(f"cannot make a bridge and veth pairs here: {error}")

    def add_host(self, name, mtu=1500):
        """Returns a namespace whose INTERFACE is wired to the bridge."""
        host = self.hosts[name] = Namespace([*self.hub.prefix, "unshare", "--net"])
        self.hub.ip(f"link add {name} mtu {mtu} type veth "
                    f"peer name {INTERFACE} mtu {mtu} netns {host.pid}")
        self.hub.ip(f"link set {name} master hub up")
        host.ip(f"link set {INTERFACE} up")
        return host

    def close(self):
        for namespace in (*self.hosts.values(), self.hub):
            namespace.close()

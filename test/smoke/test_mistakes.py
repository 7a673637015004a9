"""Hosts that disagree with each other say how."""

import pytest

from harness import wait_for
from testbed import Testbed, send

POD = """
pod_id: {pod_id}
memory: {memory}
hosts:
  spine: {{port: "af_packet:eth0", switch_planes: [0]}}
  node: {{port: "af_packet:eth0{args}", accelerators: [{accelerator}]}}
"""


def pod(pod_id=1, memory="1MiB", args="", accelerator=0):
    return POD.format(**locals())


@pytest.fixture
def start(ualpod):
    testbed = Testbed()

    def start(text, host):
        namespace = testbed.add_host(f"h{len(testbed.hosts)}")
        daemon = ualpod.start(text, host, prefix=namespace.prefix)
        daemon.namespace = namespace
        return daemon

    yield start
    ualpod.close()
    testbed.close()


def wait_until_said(daemon, key, words):
    wait_for(lambda: words in (daemon.json("status")["links"][0][key] or ""), words)


def test_another_pod_file(start):
    for daemon in start(pod(), "spine"), start(pod(memory="2MiB"), "node"):
        wait_until_said(daemon, "warning", "different pod file")
        wait_for(lambda: "different pod file" in daemon.log(), "the log")


def test_a_file_that_differs_only_in_a_port_is_the_same(start):
    for daemon in start(pod(), "spine"), start(pod(args=",framecnt=256"), "node"):
        assert daemon.wait_links()["links"][0]["warning"] is None


@pytest.mark.parametrize("other, words", [
    (pod(pod_id=2), "another pod_id"),
    (pod(accelerator=1), "different pod file"),
])
def test_hosts_that_cannot_meet(start, other, words):
    for daemon in start(pod(), "spine"), start(other, "node"):
        wait_until_said(daemon, "reason", words)


def test_another_carrier_version(start):
    spine, node = start(pod(), "spine"), start(pod(pod_id=2), "node")
    send(node.namespace, [b"\xff" * 6 + b"\x02" * 6 + b"\x88\xb5\x02" + bytes(45)])
    wait_until_said(spine, "reason", "another carrier version")


def test_two_hosts_with_one_id(start):
    spine, first = start(pod(), "spine"), start(pod(), "node")
    first.wait_links()
    second = start(pod(), "node")
    wait_until_said(spine, "warning", "a second host claims")
    wait_until_said(second, "reason", "another host that claims this ID")
    first.run("ping", "--as", 0, "--peer", 0, "--count", 1)

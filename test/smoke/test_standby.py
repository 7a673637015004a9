"""Links with a second Ethernet path, between processes in namespaces."""

import json
import subprocess

import pytest

from harness import BUILD_DIR, TIMEOUT, wait_for
from testbed import INTERFACE, OWN_SYSFS, Testbed
from traffic import link_to, there_and_back

SECOND = "eth1"
HOSTS = {"spine": "switch_planes: 0", "node0": "accelerators: 0", "node1": "accelerators: 1"}


def pod_file(udp=False, link_timeout="10s"):
    """node1 has only one path."""
    lines = [f"timeouts: {{link: {link_timeout}, transaction: 60s}}",
             *["encapsulation: udp"] * udp, "hosts:"]
    for number, (name, role) in enumerate(HOSTS.items(), 1):
        first, second = (f'port: "af_packet:{interface}"' + f", ip: 10.77.{net}.{number}/24" * udp
                         for net, interface in enumerate((INTERFACE, SECOND)))
        standby = f", standby: {{{second}}}" * (name != "node1")
        lines.append(f"  {name}: {{{role}, {first}{standby}}}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def testbed(ualpod):
    """Each host has a cable with its name to one bridge, and NAME-b to another."""
    bed = Testbed()
    bed.hub.ip("link add hub-b up type bridge mcast_snooping 0")
    for name in HOSTS:
        host = bed.add_host(name)
        bed.hub.ip(f"link add name {name}-b up master hub-b type veth "
                   f"peer name {SECOND} netns {host.pid}")
        host.ip(f"link set {SECOND} up")
    yield bed
    try:
        ualpod.close()
    finally:
        bed.close()


def word(daemon):
    data = daemon.run("get", "--peer", 1, "--addr", 0, "--bytes", 8, text=False).stdout
    return int.from_bytes(data, "little")


@pytest.mark.parametrize("udp", [False, True], ids=["ethernet", "udp"])
def test_cutting_the_active_path_leaves_the_exact_count(ualpod, testbed, udp):
    spine, node0, node1 = daemons = [
        ualpod.start(pod_file(udp), name, prefix=testbed.hosts[name].prefix) for name in HOSTS]
    for daemon in daemons:
        daemon.wait_links()
    assert [link_to(spine, accelerator)["paths"] for accelerator in (0, 1)] == [2, 1]

    def cable(change, path):
        testbed.hub.ip(f"link set dev {('node0', 'node0-b')[path]} {change}")

    def unplug(path):
        cable("down", path)
        return lambda: cable("up", path)

    def cut_silently(path):
        cable("nomaster", path)
        return lambda: cable(f"master {('hub', 'hub-b')[path]}", path)

    def inject(path):
        spine.run("fault", "set", "--accelerators", 0, "--path", path, "--loss", 1)
        return lambda: spine.run("fault", "clear")

    def wait_for_more():
        start = word(node1)
        wait_for(lambda: stream.poll() is not None or word(node1) > start + 500, "more fetch-adds")

    with subprocess.Popen([BUILD_DIR / "test/smoke/add_driver", node0.socket, "1"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stream:
        try:
            for cut in (unplug, cut_silently, cut_silently, inject):
                wait_for_more()
                path = link_to(node0, 0)["path"]
                mend = cut(path)
                wait_for_more()
                wait_for(lambda: link_to(node0, 0)["path"] == link_to(spine, 0)["path"] != path,
                         "both ends to use the other path")
                mend()
                wait_for(lambda: all(port["state"] == "up"
                                     for port in node0.json("status")["ports"]), "the port")
            count = int(stream.communicate(timeout=TIMEOUT)[0])
        finally:
            stream.kill()

    assert stream.returncode == 0
    assert word(node1) == count > 0
    assert link_to(node0, 0)["counters"]["path_changes"] >= 4
    for daemon in daemons:
        assert {link["counters"]["link_downs"] for link in daemon.json("status")["links"]} == {0}


def test_a_link_comes_up_with_its_first_path_dead_at_both_ends(ualpod, testbed):
    names = ("spine", "node0")
    testbed.hub.ip(*(f"link set dev {name} down" for name in names))
    _, node0 = (ualpod.start(pod_file(link_timeout="1s"), name, prefix=testbed.hosts[name].prefix)
                for name in names)
    [link] = node0.wait_links()["links"]
    assert link["path"] == 1


def test_doctor_checks_the_standby(ualpod, testbed):
    host = testbed.hosts["node0"]
    host.ip(f"link delete {SECOND}")
    prefix = [*host.prefix, *OWN_SYSFS]
    report = ualpod.json("doctor", ualpod.file(pod_file()), "--host", "node0", prefix=prefix,
                         status=1)
    assert any(SECOND in finding["message"] for finding in report["findings"]
               if finding["level"] == "fault")


def test_a_standby_over_memif(ualpod):
    paths = f'port: "memif:{ualpod.path("memif")}", standby: {{port: "memif:{ualpod.path("b")}"}}'
    pod = (f"hosts:\n  a: {{{paths}, switch_planes: 0, accelerators: 0}}\n"
           f"  b: {{{paths}, accelerators: 1}}\nfaults: [{{path: 0, down: true, accelerators: 1}}]")
    a, b = (ualpod.start(pod, name) for name in "ab")
    a.wait_links()
    b.wait_links()
    there_and_back(b, 1, 0)
    assert "path  1, the standby" in b.run("status").stdout


def test_moving_a_fault_between_paths_keeps_the_link_up(ualpod):
    paths = f'port: "memif:{ualpod.path("memif")}", standby: {{port: "memif:{ualpod.path("b")}"}}'
    pod = (f"timeouts: {{link: 10s}}\nhosts:\n  a: {{{paths}, switch_planes: 0, accelerators: 0}}\n"
           f"  b: {{{paths}, accelerators: 1}}")
    a, b = (ualpod.start(pod, name) for name in "ab")
    a.wait_links()
    b.wait_links()
    wait_for(lambda: all(port["state"] == "up" for host in (a, b)
                         for port in host.json("status")["ports"]), "both paths")
    for path in (0, 1, 0):
        b.run("fault", "set", "--path", path, "--down")
        there_and_back(b, 1, 0, 4096)
        link = link_to(b, 1)
        assert (link["path"], link["counters"]["link_downs"]) == (1 - path, 0)


def test_a_standby_survives_json(ualpod):
    pod = ualpod.json("check", "-", input=pod_file(udp=True))
    assert pod["hosts"]["node1"]["standby"] is None
    assert pod["hosts"]["node0"]["standby"] == {
        "port": "af_packet:eth1", "ports": None, "mac": None, "ip": "10.77.1.2/24", "gateway": None}
    assert ualpod.json("check", "-", input=json.dumps(pod)) == pod


@pytest.mark.parametrize("standby, words", [
    ("af_packet:eth1", "such as {port:"),
    ("{prot: x}", "did you mean 'port'?"),
    ("{ip: 10.0.1.1}", "give its standby one"),
    ("{port: 'af_xdp:eth0', ip: 10.0.1.1}", "eth0 on both its paths"),
    ("{port: 'af_xdp:eth1', ip: 10.0.0.1}", "give each path its own"),
    ("{port: 'af_xdp:eth1', mac: '02:00:00:00:00:01'}", "give each path its own"),
    ("{port: 'af_xdp:eth1'}", "the standby of host a has no ip"),
])
def test_a_wrong_standby(ualpod, standby, words):
    error = ualpod.run("check", "-", status=2, input=f"""encapsulation: udp
hosts:
  a: {{switch_planes: 0, accelerators: 0, port: 'af_xdp:eth0', ip: 10.0.0.1,
      mac: '02:00:00:00:00:01',
      standby: {standby}}}
""").stderr
    assert "<stdin>:5: " in error and words in error

"""The counters on DPDK's telemetry socket, asked for as dpdk-telemetry.py does."""

import json
import re
import socket
from pathlib import Path

import pytest

from harness import TIMEOUT, wait_for

POD = "planes: 2\nhosts: {'a/%': {switch_planes: 0-1, accelerators: 0-2}}\n"


def start(ualpod, pod=POD, host="all", options=("--telemetry",), runtime=None, **more):
    prefix = "env", f"RUNTIME_DIRECTORY={runtime or ualpod.directory}"
    return ualpod.start(pod, host, *options, prefix=prefix, **more)


def socket_of(daemon):
    return Path(re.search("DPDK telemetry answers on (.*)", daemon.log())[1])


class Telemetry(socket.socket):
    def __init__(self, daemon):
        super().__init__(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.settimeout(TIMEOUT)
        self.connect(str(socket_of(daemon)))
        self.greeting = json.loads(self.recv(1024))

    def ask(self, command):
        self.send(command.encode())
        return json.loads(self.recv(self.greeting["max_output_len"]))[command.split(",")[0]]


@pytest.fixture(scope="module")
def daemon(shared_ualpod):
    started = start(shared_ualpod, host="a/%")
    started.wait_links()
    started.run("put", "--as", 0, "--peer", 1, "--addr", 0, "-", input="x" * 4096)
    return started


@pytest.fixture(scope="module")
def ask(daemon):
    with Telemetry(daemon) as telemetry:
        yield telemetry.ask


def test_the_commands(daemon, ask):
    assert socket_of(daemon) == daemon.harness.directory / "dpdk/ualpod-1-a__/dpdk_telemetry.v2"
    ours = [name for name in ask("/") if name.startswith("/ualpod")]
    assert len(ours) == 7
    assert all(ask(f"/help,{name}")[name].startswith("Returns") for name in ours)
    assert {"host": "a/%", "pid": daemon.process.pid, "links": 12}.items() <= \
        ask("/ualpod/info").items()


@pytest.mark.parametrize("kind", ["link", "port"])
def test_every_counter_is_that_of_status(daemon, ask, kind):
    before = daemon.json("status")
    wait_for(lambda: ask("/ualpod/info")["uptime_ns"] > before["uptime_ns"], "a new snapshot")
    wait_for(lambda first=ask("/ualpod/info")["uptime_ns"]:
             ask("/ualpod/info")["uptime_ns"] > first, "one that was begun since")
    keys = ask(f"/ualpod/{kind}/list")
    stats = [ask(f"/ualpod/{kind}/stats,{key}") for key in keys]
    sums = ask(f"/ualpod/{kind}/stats")
    lows, highs = ([item["counters"] for item in status[f"{kind}s"]]
                   for status in (before, daemon.json("status")))
    assert len(stats) == len(lows) and sums["rx_frames"] > 0
    for low, counters, high in zip(lows, stats, highs):
        assert list(counters) == list(sums) == list(low)
        assert all(low[name] <= counters[name] <= high[name] for name in low)
    assert all(sum(low[name] for low in lows) <= total <= sum(high[name] for high in highs)
               for name, total in sums.items())


def test_a_link_and_a_port(daemon, ask):
    wait_for(lambda: ask("/ualpod/link/info,1,2,switch")["state"] == "up", "the link")
    assert {"plane": 1, "accelerator": 2, "end": "switch"}.items() <= \
        ask("/ualpod/link/info,1,2,switch").items()
    assert ask("/ualpod/port/info,0")["name"] == daemon.json("status")["ports"][0]["name"]


def test_wrong_parameters_get_null(ask):
    for command in ("info,1", "link/info", "link/stats,2,0,switch", "link/stats,0,0", "link/list,x",
                    "link/list,-1", "port/info,99", "port/stats," + "9" * 900):
        assert ask(f"/ualpod/{command}") is None


@pytest.mark.heavy
def test_more_links_than_an_array_holds(ualpod):
    pod = "memory: 1MiB\nhosts: {a: {switch_planes: 0, accelerators: 764-1023}}"
    with Telemetry(start(ualpod, pod)) as telemetry:
        pages = [telemetry.ask(f"/ualpod/link/list,{skip}") for skip in (0, 512, 520)]
        assert [len(page) for page in pages] == [512, 8, 0]
        assert set(sum(pages, [])) == {f"0,{id},{end}" for id in range(764, 1024)
                                       for end in ("accelerator", "switch")}


def test_a_second_daemon_and_the_end(ualpod):
    daemons = [start(ualpod), start(ualpod)]
    for daemon in daemons:
        with Telemetry(daemon) as telemetry:
            assert telemetry.ask("/ualpod/info")["pid"] == daemon.process.pid
            daemon.stop()
        assert not socket_of(daemon).exists()


def test_it_is_off_unless_asked_for(ualpod):
    start(ualpod, options=())
    assert list(ualpod.directory.rglob("*telemetry*")) == []


def test_no_place_for_the_socket(ualpod):
    daemon = start(ualpod, runtime=ualpod.file(""), wait=False)
    assert daemon.process.wait(TIMEOUT) == 1
    daemon.kill()
    assert "for DPDK's telemetry: Not a directory" in daemon.log()

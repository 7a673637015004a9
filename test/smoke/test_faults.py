"""`ualpod fault`, and the pod file's faults."""

import json

import pytest

from harness import ROOT, wait_for
from traffic import there_and_back

HOSTS = "hosts: {a: {switch_planes: 0-1, accelerators: 0-2}}\n"
POD = "planes: 2\ntimeouts: {link: 30s, transaction: 60s}\n" + HOSTS
SIZE = 128 << 10


@pytest.fixture(scope="module")
def shared_daemon(shared_ualpod):
    return shared_ualpod.start(POD)


@pytest.fixture
def daemon(shared_daemon):
    shared_daemon.wait_links()
    yield shared_daemon
    assert shared_daemon.run("fault", "clear").stdout == "no faults\n"


def total(daemon, counter, **where):
    return sum(link["counters"][counter] for link in daemon.json("status")["links"]
               if where.items() <= link.items())


def faults(daemon):
    return daemon.json("fault", "list")["faults"]


def fastest_ping_us(daemon, source, peer):
    return min(row["min_us"] for row in
               daemon.json("ping", "--as", source, "--peer", peer, "-c", 2)["rows"])


@pytest.mark.parametrize("settings, cause, effect", [
    ("--loss 5%", "fault_drops", "frame_gaps"),
    ("--loss 10% --burst 3", "fault_drops", "frame_gaps"),
    ("--duplicate 0.2", "fault_duplicates", "late_frames"),
    ("--reorder 20%", "tx_frames", "late_frames"),
    ("--bit-errors 1e-5", "fault_bit_flips", "crc_errors"),
])
def test_damaged_frames_leave_data_right(daemon, settings, cause, effect):
    def counts():
        return (total(daemon, cause, accelerator=1, end="accelerator"),
                total(daemon, effect, accelerator=1, end="switch"))

    before, downs = counts(), total(daemon, "link_downs")
    daemon.run("fault", "set", "--accelerators", 1, "--direction", "tx", *settings.split())
    for seed in range(50):
        there_and_back(daemon, 0, 1, SIZE, seed)
        if all(now > then for now, then in zip(counts(), before)):
            break
    else:
        pytest.fail(f"{cause} or {effect} did not rise")
    assert total(daemon, "link_downs") == downs
    assert total(daemon, effect, accelerator=2) == total(daemon, effect, end="accelerator") == 0


def test_delay_and_jitter(daemon):
    late = total(daemon, "late_frames")
    daemon.run("fault", "set", "--accelerators", 1, "--delay", "5ms", "--jitter", "2ms")
    assert fastest_ping_us(daemon, 0, 1) >= 10_000
    there_and_back(daemon, 0, 1, SIZE)
    assert total(daemon, "late_frames") == late


def test_a_rate_cap(daemon):
    daemon.run("fault", "set", "--accelerators", 1, "--rate", "10Mb/s")
    before = daemon.json("status")["uptime_ns"]
    there_and_back(daemon, 0, 1, SIZE)
    # Each way in turn, over two planes.
    assert daemon.json("status")["uptime_ns"] - before > 0.8 * SIZE * 8 / 10e6 * 1e9


def test_poison_fails_operations(daemon):
    data = there_and_back(daemon, 0, 1, 4096)
    daemon.run("fault", "set", "--accelerators", 0, "--direction", "tx", "--poison", 1)
    daemon.run("put", "--as", 0, "--peer", 1, "--addr", 0, "-", input=bytes(64), status=1)
    assert total(daemon, "fault_poisons") > 0
    assert daemon.run("get", "--as", 2, "--peer", 1, "--addr", 0, "--bytes", 4096,
                      text=False).stdout == data


def test_a_link_goes_down_and_returns(daemon):
    daemon.run("fault", "set", "--accelerators", 1, "--down")
    wait_for(lambda: all((link["state"] == "up") == (link["accelerator"] != 1)
                         for link in daemon.json("status")["links"]), "the links to go down")
    assert "fault on accelerators 1, planes 0-1, both: down\n" in daemon.run("status").stdout
    daemon.run("ping", "--as", 0, "--peer", 1, status=1)
    there_and_back(daemon, 0, 2, SIZE)
    daemon.run("fault", "clear", "--accelerators", 1)
    daemon.wait_links()
    there_and_back(daemon, 0, 1, SIZE)


def test_a_stalled_accelerator_answers_when_it_resumes(daemon):
    downs, before = total(daemon, "link_downs"), daemon.json("status")["uptime_ns"]
    daemon.run("fault", "set", "--accelerators", 1, "--stall", "--for", "1s")
    there_and_back(daemon, 0, 1, SIZE)
    assert daemon.json("status")["uptime_ns"] - before >= 1e9
    assert faults(daemon) == []
    assert total(daemon, "link_downs") == downs


def test_a_switch_reset(daemon):
    before = [total(daemon, "link_downs", plane=plane) for plane in (0, 1)]
    assert daemon.json("fault", "reset-switch", "--planes", 1) == {"planes": [1], "links": 3}
    wait_for(lambda: total(daemon, "link_downs", plane=1) >= before[1] + 6, "both ends to fall")
    daemon.wait_links()
    assert total(daemon, "link_downs", plane=0) == before[0]
    there_and_back(daemon, 0, 1, SIZE)


def test_a_timed_fault_gives_way_to_the_one_before(daemon):
    lasting = daemon.json("fault", "set", "--delay", "1us")
    assert lasting == {"links": 6, "faults": [
        {"accelerators": [0, 1, 2], "planes": [0, 1], "direction": "both", "delay_ns": 1000}]}
    [timed] = [fault for fault in daemon.json("fault", "set", "--planes", 1, "--direction", "rx",
                                              "--loss", "1%", "--for", "100ms")["faults"]
               if "loss" in fault]
    assert timed.pop("remaining_ns") <= 100e6
    assert timed == {"accelerators": [0, 1, 2], "planes": [1], "direction": "rx", "loss": 0.01}
    wait_for(lambda: faults(daemon) == lasting["faults"], "the fault to end")


@pytest.mark.parametrize("args, words", [
    ("", "does nothing"),
    ("--loss 5", "--loss: '5' is not a chance"),
    ("--loss nan", "not a chance"),
    ("--burst 3 --down", "give loss too"),
    ("--rate 25", "not a rate"),
    ("--rate 25GB/s", "not a rate"),
    ("--delay 5min", "out of range"),
    ("--stall --path 0", "leave out path"),
    ("--down --path 1", "standby"),
    ("--down --accelerators 7", "among 0-2"),
    ("--down --planes 2", "among 0-1"),
])
def test_a_wrong_fault_changes_nothing(daemon, args, words):
    assert words in daemon.run("fault", "set", *args.split(), status=2).stderr
    assert faults(daemon) == []


@pytest.mark.parametrize("entry, words", [
    ("{los: 1%}", "did you mean 'loss'?"),
    ("{loss: 200%}", "loss: '200%' is not a chance"),
    ("{delay: [1us]}", "delay is a list"),
    ("{accelerators: 3, down: true}", "the pod has no 3; choose among 0-2"),
    ("{planes: [], down: true}", "planes is empty"),
    ("{direction: up, down: true}", "direction: unknown value"),
    ("{seed: 1}", "does nothing"),
    ("{path: 1, down: true}", "standby"),
    ("down", "write a mapping"),
])
def test_a_wrong_fault_in_the_pod_file(ualpod, entry, words):
    error = ualpod.run("check", "-", input=f"{POD}faults:\n  - {entry}\n", status=2).stderr
    assert "<stdin>:5: " in error and words in error


def test_every_setting_survives_json(ualpod):
    pod = ualpod.json("check", "-", input=POD + """faults:
      - {accelerators: [2, 0], planes: 1, direction: rx, loss: 0.1%, burst: 2.5, duplicate: 1,
         reorder: 0.5, bit_errors: 1e-12, delay: 5us, jitter: 1ns, rate: 2.5Gb/s, path: 0, seed: 7}
      - {poison: 1 %, down: yes, stall: true}""")
    assert pod["faults"] == [
        {"accelerators": [0, 2], "planes": [1], "direction": "rx", "loss": 0.001, "burst": 2.5,
         "duplicate": 1, "reorder": 0.5, "bit_errors": 1e-12, "delay_ns": 5000, "jitter_ns": 1,
         "rate_mbps": 2500, "path": 0, "seed": 7},
        {"accelerators": [0, 1, 2], "planes": [0, 1], "direction": "both", "poison": 0.01,
         "down": True, "stall": True}]
    assert ualpod.json("check", "-", input=json.dumps(pod)) == pod


def test_the_example_shapes_its_links(ualpod):
    daemon = ualpod.start(ROOT / "doc/examples/long-fabric.yaml")
    daemon.wait_links()
    assert [(fault["accelerators"], fault["delay_ns"]) for fault in faults(daemon)] == [
        ([0, 1], 10_000), ([2, 3], 100_000)]
    assert fastest_ping_us(daemon, 2, 3) >= 400
    there_and_back(daemon, 0, 3, SIZE)


def test_each_host_shapes_what_it_sends(ualpod):
    a, b = ualpod.start_two_hosts("faults: [{accelerators: 2, delay: 2ms}]")
    assert [[fault["direction"] for fault in faults(host)] for host in (a, b)] == [["rx"], ["tx"]]
    assert fastest_ping_us(b, 2, 0) >= 4000

    # A command reaches one daemon, which then acts on what it receives too.
    a.run("fault", "clear")
    [fault] = b.json("fault", "set", "--delay", "5ms")["faults"]
    assert (fault["accelerators"], fault["direction"]) == ([2], "both")
    assert fastest_ping_us(b, 2, 0) >= 10_000
    assert "no end of" in b.run("fault", "set", "--accelerators", 0, "--down", status=2).stderr
    assert "no switch" in b.run("fault", "reset-switch", status=2).stderr


def test_a_host_shapes_what_an_external_one_sends(ualpod):
    daemon = ualpod.start(f"""
hosts:
  a: {{port: "memif:{ualpod.path("memif")}", switch_planes: 0, accelerators: 0}}
  fpga: {{external: true, accelerators: 1}}
faults: [{{accelerators: 1, direction: tx, loss: 1%}}]
""", "a")
    assert faults(daemon) == [{"accelerators": [1], "planes": [0], "direction": "tx", "loss": 0.01}]


def test_a_long_delay_does_not_outlast_its_fault(daemon):
    downs = total(daemon, "link_downs")
    daemon.run("fault", "set", "--accelerators", 1, "--delay", "1us")
    daemon.run("fault", "set", "--accelerators", 1, "--delay", "60s", "--for", "500ms")
    there_and_back(daemon, 0, 1, 4096)
    assert total(daemon, "link_downs") == downs


@pytest.mark.parametrize("links", ["switch_planes: 0}}", "}}\ndirect: [[0, 1]]"],
                         ids=["switched", "direct"])
def test_a_fall_names_the_fault_behind_it(ualpod, links):
    daemon = ualpod.start("hosts: {a: {accelerators: 0-1, " + links)

    def events(after=0):
        lines = daemon.run("events", "--after", after, "--json").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def falls(*command):
        daemon.wait_links()
        start = events()[-1]["seq"]
        daemon.run("fault", *command)

        def logged():
            first, *rest = events(start)
            downs = [event for event in rest if event["event"] == "link_down"]
            return len(downs) >= 2 and (first, downs)

        first, downs = wait_for(logged, "both ends to fall")
        assert "cause" not in first
        assert {event.get("cause") for event in downs} == {first["seq"]}
        return first

    assert falls("set", "--accelerators", 1, "--down")["reason"] == "request"
    daemon.run("fault", "clear")
    if "direct" not in links:
        assert falls("reset-switch")["event"] == "switch_reset"
        daemon.wait_links()
        start = events()[-1]["seq"]
        daemon.run("vpod", "remove", "default", 1)
        assert [event.get("cause") for event in events(start)
                if event["event"] == "link_down"][0] is None

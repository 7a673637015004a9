"""put, get, ping and the example program, on a pod in one daemon."""

import random

import pytest

from harness import BUILD_DIR

MIB = 1 << 20
POD = """
planes: 2
memory: 16MiB
open_memory: {open}
hosts:
  all_in_one: {{switch_planes: 0-1, accelerators: 0-3}}
virtual_pods:
  red: {{accelerators: 0-2}}
  blue: {{accelerators: [3]}}
"""


def start(harness, open_memory):
    daemon = harness.start(POD.format(open=open_memory))
    daemon.wait_links()
    return daemon


@pytest.fixture(scope="module")
def pod(shared_ualpod):
    return start(shared_ualpod, "8MiB")


def noise(size):
    return random.Random(size).randbytes(size)


def put(pod, addr, data, peer=1, **options):
    path = pod.harness.file(data, "bin")
    return pod.run("put", "--as", 0, "--peer", peer, "--addr", addr, path, **options)


def get(pod, addr, size, peer=1, **options):
    return pod.run("get", "--as", 2, "--peer", peer, "--addr", addr, "--bytes", size, text=False,
                   **options)


@pytest.mark.parametrize("addr, size", [(64, 0), (1, 1), (255, 2), (4093, 4099), (7, 5 * MIB + 3)])
def test_a_file_arrives_and_its_neighbours_stay(pod, addr, size):
    put(pod, addr - 1, b"\xee" * (size + 2))
    assert put(pod, addr, noise(size)).stdout == ""
    assert get(pod, addr - 1, size + 2).stdout == b"\xee" + noise(size) + b"\xee"
    assert get(pod, addr, size).stdout == noise(size)


def test_a_pipe_arrives(pod):
    data = noise(3 * MIB + 1)
    pod.run("put", "--peer", 1, "--addr", "0x101", "-", input=data)
    assert get(pod, 0x101, len(data)).stdout == data


def test_all_of_memory_can_be_open(ualpod):
    pod = start(ualpod, "16MiB")
    put(pod, 0, noise(16 * MIB))
    assert get(pod, 0, "16M").stdout == noise(16 * MIB)
    assert get(pod, 0, "16M", peer=0).stdout == bytes(16 * MIB)


@pytest.mark.parametrize("size, cause", [(5 * MIB, "PROTECTION VIOLATION"),
                                         (13 * MIB, "DECODE ERROR")])
def test_a_range_out_of_reach_moves_nothing(pod, size, cause):
    put(pod, 4 * MIB, b"precious")
    assert cause in put(pod, 4 * MIB, bytes(size), status=1).stderr
    refused = get(pod, 4 * MIB, size, status=1)
    assert cause in refused.stderr and refused.stdout == b""
    assert get(pod, 4 * MIB, 8).stdout == b"precious"


def test_a_pipe_that_overruns_says_how_far_it_got(pod):
    result = pod.run("put", "--peer", 1, "--addr", "7M", "-", input=noise(2 * MIB), status=1)
    done = int(result.stderr.split("after ")[1].split()[0])
    assert "PROTECTION VIOLATION" in result.stderr and 0 < done <= MIB
    assert get(pod, 7 * MIB, done).stdout == noise(2 * MIB)[:done]


@pytest.mark.parametrize("peer", [3, 900])
def test_a_stranger_is_unreachable(pod, peer):
    assert "members (0-2)" in put(pod, 0, b"x", peer=peer, status=1).stderr
    row = pod.json("ping", "--peer", peer, status=1)["rows"][0]
    assert not row["reachable"] and row["time_us"] is None and "CMPTO" in row["error"]


def test_an_end_that_is_down_is_named(ualpod):
    text = """
    hosts:
      a: {port: "memif:WIRE", switch_planes: [0], accelerators: [0, 2]}
      b: {port: "memif:WIRE", accelerators: [1]}
    """.replace("WIRE", str(ualpod.path("memif")))
    no_switch = ualpod.start(text, "b")
    result = no_switch.run("put", "--peer", 0, "--addr", 0, "--wait", "10ms", "-", status=1)
    assert "a link of accelerator 1 is down" in result.stderr
    no_switch.stop()
    no_peer = ualpod.start(text, "a")
    assert "accelerator 1 is down" in get(no_peer, 0, 1, status=1).stderr


def test_lost_output_is_a_failure(pod):
    with open("/dev/full", "wb") as full:
        assert "No space left" in get(pod, 0, 100, stdout=full, status=1).stderr


@pytest.mark.parametrize("command, cause", [
    ("put --as 9 --peer 1 --addr 0 /dev/null", "no accelerator 9; use one of its own (0-3)"),
    ("put --peer 1 --addr 0 /no/such/file", "No such file"),
    ("put --peer 1 --addr 0 /", "Is a directory"),
    ("put --peer 1 --addr 0", "FILE is missing"),
    ("get --peer 1024 --addr 0 --bytes 1", "--peer"),
    ("get --peer 1 --addr -1 --bytes 1", "--addr"),
    ("get --peer 1 --addr 0 --bytes 0xffffffffffffffff", "--bytes"),
    ("ping --as 9", "no accelerator 9"),
    ("ping -c 0", "--count"),
])
def test_bad_input(pod, command, cause):
    result = pod.run(*command.split(), status=2)
    assert cause in result.stderr and result.stdout == ""


@pytest.mark.parametrize("command", ["get --peer 1 --addr 0 --bytes 1", "ping"])
def test_without_a_daemon(ualpod, command):
    assert "UALPOD_SOCKET" in ualpod.run(*command.split(), status=2).stderr
    socket = ualpod.path("sock")
    assert str(socket) in ualpod.run(*command.split(), "--socket", socket, status=1).stderr


def test_ping_covers_the_virtual_pod_and_each_plane(pod):
    rows = pod.json("ping", "-c", 3)["rows"]
    assert [(row["peer"], row["plane"]) for row in rows] == [(1, 0), (1, 1), (2, 0), (2, 1)]
    for row in rows:
        assert row["reachable"] and row["answered"] == 3 and row["flits_per_frame"] >= 1
        assert 0 < row["min_us"] <= row["time_us"] <= row["max_us"]
    assert pod.run("ping", "--as", 2, "--peer", 0).stdout.count(" yes ") == 2


def test_the_example_program(pod):
    result = pod.harness.run(program=BUILD_DIR / "doc/examples/hello",
                             env={"UALPOD_SOCKET": pod.socket})
    assert result.stdout == "accelerator 1 received: hello from accelerator 0\n"

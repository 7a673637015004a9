"""Benchmarks and collectives in secured virtual pods, and what commands say when keys fail."""

import os

import pytest

from harness import at_once

QUICK = ("-n", 2, "-w", 1)
KINDS = ["allreduce", "reduce", "broadcast", "reducescatter", "allgather", "alltoall", "barrier"]
MODES = ["off", "encrypt", "integrity"]


@pytest.mark.parametrize("mode, trusted, planes", [
    ("integrity", True, 2), ("integrity", False, 1), ("encrypt", True, 1), ("encrypt", False, 2)])
def test_every_collective_by_every_algorithm(ualpod, mode, trusted, planes):
    daemon = ualpod.start(
        f"planes: {planes}\nhosts: {{h: {{switch_planes: 0-{planes - 1}, accelerators: 0-2}}}}\n"
        + ualpod.secured("0-2", mode, trust_switch=trusted, transactions_per_key=50,
                         epochs_per_master_key=8))
    algorithms = {"switch", "mesh", "ring"} if trusted else {"mesh", "ring"}
    for kind in KINDS:
        report = daemon.json("bench", kind, "-b", 12, "-e", "120K", "-f", 100, "--compare", *QUICK)
        assert report["environment"]["security"] == mode
        assert all(row["wrong"] == 0 for row in report["rows"])
        assert {row["algo"] for row in report["rows"]} == (
            {"mesh"} if kind == "alltoall" else algorithms)

    report = daemon.json("bench", "allreduce", "-s", 64, *QUICK)
    assert [row["algo"] for row in report["rows"]] == ["switch" if trusted else "mesh"]
    assert ("trust_switch" in report["environment"].get("fallback", "")) != trusted
    strict = daemon.run("bench", "allreduce", "-s", 64, "--no-fallback", *QUICK,
                        status=0 if trusted else 1)
    assert ("trust_switch" in strict.stderr) != trusted
    counters = [link["counters"] for link in daemon.json("status")["links"]]
    assert sum(counter["master_key_swaps"] for counter in counters) > 0
    assert not any(counter["key_losses"] for counter in counters)


@pytest.mark.parametrize("operation", ["write", "read", "atomic"])
def test_the_cost_of_each_mode(ualpod, operation):
    report = ualpod.json("bench", operation, "-b", 8, "-e", 256, "-f", 32, "-n", 200,
                         "--security", "all", env={"TMPDIR": ualpod.directory})
    assert report["environment"]["security"] == "all" and report["environment"]["cipher"]
    rows = report["rows"]
    assert [(row["bytes"], row["security"]) for row in rows] == [
        (size, mode) for size in (8, 256) for mode in MODES]
    for index, row in enumerate(rows):
        assert row["wrong"] == 0
        for key, ratio in ("gbps", "gbps"), ("time_us", "time"), ("wire_bytes", "wire"):
            off = rows[index // 3 * 3][key]
            assert row[f"{ratio}_ratio"] == pytest.approx(row[key] / off, rel=1e-4)
    assert os.listdir(ualpod.directory) == [], "no secret is left behind"


def test_the_table_of_costs_names_the_cipher(ualpod):
    text = ualpod.run("bench", "write", "-s", 64, "-n", 10, "--security", "all",
                      env={"UALPOD_CIPHER": "openssl"}).stdout.splitlines()
    assert ["#", "cipher", "openssl"] in [line.lower().split() for line in text]
    assert [line.split()[:2] for line in text[-3:]] == [["64", mode] for mode in MODES]


def test_a_pod_of_its_own_may_trust_its_switch(ualpod):
    command = ("bench", "allreduce", "-s", 64, "--count", 2, "--security", "encrypt", *QUICK)
    assert ualpod.json(*command)["rows"][0]["algo"] == "mesh"
    assert ualpod.json(*command, "--trust-switch")["rows"][0]["algo"] == "switch"


@pytest.mark.parametrize("args, message", [
    ("write --security encrypt --socket /nowhere", "pod file sets its security"),
    ("allreduce --trust-switch", "needs --security"),
    ("allreduce --security all", "integrity"),
    ("write --security encrypt --trust-switch", "trust-switch"),
    ("atomic --security all -s 3", "no fetch_and_add of 3 bytes"),
])
def test_wrong_options(ualpod, args, message):
    assert ualpod.run("bench", *args.split(), status=2).stderr.count(message) == 1


@pytest.mark.parametrize("fault, cause", [
    ("secret", "wrong secret"), ("threshold", "wrong security mode"), ("keys", "keys load")])
def test_refused_keys_end_every_command_with_the_cause(ualpod, fault, cause):
    """The time-outs are longer than the harness's, so nothing may wait for one."""
    port = f'port: "memif:{ualpod.path("memif")}"'
    pod = (f"timeouts: {{collective: 10min}}\nhosts:\n"
           f"  a: {{{port}, switch_planes: [0], accelerators: [0]}}\n"
           f"  b: {{{port}, accelerators: [1]}}\n")
    secret = ualpod.secret()
    ours, theirs = {"secret": ({}, {}), "keys": ({"keys": "loaded"},) * 2,
                    "threshold": ({"secret": secret},
                                  {"secret": secret, "transactions_per_key": 9})}[fault]
    hosts = [ualpod.start(pod + ualpod.secured("0-1", "integrity", **settings), name)
             for name, settings in (("a", ours), ("b", theirs))]
    at_once(*[host.wait_links for host in hosts])
    for command in ("ping --peer 1", "put --as 0 --peer 1 --addr 0 -",
                    "get --as 0 --peer 1 --addr 0 --bytes 8", "bench write --as 0 --peer 1",
                    "bench allreduce --timeout 10min"):
        assert cause in hosts[0].run(*command.split(), input="data", status=1).stderr


@pytest.mark.parametrize("algorithm", ["switch", "mesh"])
def test_a_collective_that_is_tampered_with_fails(ualpod, algorithm):
    daemon = ualpod.start(
        "timeouts: {collective: 2s}\nhosts: {h: {switch_planes: [0], accelerators: 0-1}}\n"
        + ualpod.secured("0-1", "integrity", trust_switch=True))
    daemon.run("fault", "set", "--accelerators", 1, "--poison", "0.5%")
    daemon.run("bench", "allreduce", "-s", "256K", "--algo", algorithm, "--json", status=1)
    assert any(link["counters"]["integrity_failures"] for link in daemon.json("status")["links"])

"""Two workers under every kind of load at once. `scripts/test --thread` runs this file."""

import os
import threading

import pytest

from harness import at_once
from traffic import there_and_back

CPUS = sorted(os.sched_getaffinity(0))[:2]
POD = """
planes: 2
timeouts: {link: 60s, transaction: 60s, collective: 100s}
hosts: {a: {switch_planes: 0-1, accelerators: 0-7}}
"""


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
def test_traffic_collectives_clients_and_status_together(ualpod):
    daemon = ualpod.start(POD, "all", "--cores", f"{CPUS[0]},{CPUS[1]}", "--idle", "sleep")
    daemon.wait_links()
    done = threading.Event()

    def bench(*args):
        rows = daemon.json("bench", *args)["rows"]
        assert rows and all(row["wrong"] == 0 for row in rows)

    def traffic():
        for kind in ("write", "read"):
            bench(kind, "--as", 0, "--peer", 1, "-s", "20K", "-n", 20)
        bench("atomic", "--as", 1, "--peer", 0, "-n", 50)

    def collectives():
        for algo in ("switch", "ring"):
            bench("allreduce", "--ranks", "2-5", "--algo", algo, "-b", "32K", "-e", "32K",
                  "-n", 2, "-w", 1)

    def clients():
        for seed in range(3):
            there_and_back(daemon, 6, 7, size=50000, seed=seed)

    def load():
        try:
            at_once(traffic, collectives, clients)
        finally:
            done.set()

    def administer():
        while not done.wait(0.05):
            daemon.json("status")
            daemon.json("route", "show")
            for revoke in ((), ("--revoke",)):
                daemon.run("export", "--as", 1, "--addr", "200M", "--bytes", "1M", *revoke)

    at_once(load, administer)
    status = daemon.json("status")
    assert [worker["core"] for worker in status["workers"]] == CPUS
    assert {link["plane"] for link in status["links"] if link["counters"]["tx_beats"]} == {0, 1}


def test_bench_hop(ualpod):
    row, = ualpod.json("bench", "hop", "-D", "5ms", "--pattern", "read256", "--workers", 3)["rows"]
    assert (row["workers"], row["wrong"]) == (3, 0)

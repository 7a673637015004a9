"""Many accelerators, and huge pages."""

import json
import os
import sys
from pathlib import Path

import pytest

from traffic import MIB, there_and_back

POOL = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


def pod(memory, huge_pages):
    return (f"memory: {memory}\n"
            f"hosts: {{a: {{switch_planes: 0, accelerators: 0-1, huge_pages: {huge_pages}}}}}\n")


def pages(name):
    return int((POOL / f"{name}_hugepages").read_text()) if POOL.exists() else 0


def test_a_large_all_reduce_takes_under_4_mib_a_rank(ualpod):
    """A few among 256; with $UALPOD_LONG_TESTS, a whole run of 64 KiB among 1,024."""
    if "UALPOD_LONG_TESTS" in os.environ:
        count, size = 1024, ("-b", "64K", "-e", "64K")
    else:
        count, size = 256, ("-b", "8K", "-e", "8K", "-n", 1, "-w", 0)
    # One process has the daemon and the clients, so its peak includes all shared memory.
    peak = ("import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]); "
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr); "
            "sys.exit(status)")
    result = ualpod.run("bench", "allreduce", "--count", count, *size, "--json", timeout=550,
                        prefix=(sys.executable, "-c", peak))
    row, = json.loads(result.stdout)["rows"]
    assert (row["algo"], row["wrong"]) == ("switch", 0)
    assert int(result.stderr.split()[-1]) * 1024 < count * 4 * MIB


@pytest.mark.parametrize("value, size", [("true", 2 * MIB), ("2M", 2 * MIB), ("1GiB", 1024 * MIB),
                                         ("false", None)])
def test_page_sizes(ualpod, value, size):
    assert ualpod.json("check", ualpod.file(pod("1M", value)))["hosts"]["a"]["huge_pages"] == size


@pytest.mark.parametrize("value", ["4KiB", "512", "lots", "[2MiB]"])
def test_a_wrong_page_size(ualpod, value):
    result = ualpod.run("check", ualpod.file(pod("1M", value)), status=2)
    assert ":2: huge_pages is the size of a page; use 2MiB, 1GiB or false" in result.stderr


@pytest.mark.skipif(not POOL.exists() or pages("nr") + pages("nr_overcommit") > 1 << 19,
                    reason="needs a kernel with huge pages, and under 1 TiB of them")
def test_too_few_huge_pages(ualpod):
    result = ualpod.run("run", ualpod.file(pod("1TiB", "2MiB")), "--host", "all",
                        "--socket", ualpod.path("sock"), status=1)
    assert f"too few huge pages: the accelerators need {2 * 1025 * 512} of 2MiB" in result.stderr
    assert f"> {POOL}/nr_hugepages" in result.stderr


@pytest.mark.skipif(pages("free") - pages("resv") < 72, reason="needs 72 free huge pages of 2 MiB")
def test_memory_on_huge_pages(ualpod):
    free = pages("free")
    daemon = ualpod.start(pod("8MiB", "2MiB") + "open_memory: 3MiB\n")
    assert pages("free") == free - 72
    daemon.wait_links()
    there_and_back(daemon, 0, 1, size=3 * MIB)
    assert daemon.json("bench", "write", "-s", "2M", "-n", 2)["rows"][0]["wrong"] == 0
    assert pages("free") == free - 72  # What clients have freed is kept.
    daemon.stop()
    assert pages("free") == free

"""Puts and fetch-adds between processes: ualpod over memif, against UCX over TCP."""

import csv
from typing import Any

from .results import Kind, Pair
from .rig import Comparison, Failure, Rig, namespaces

LARGE = 64 << 10
UCX_PORT = 13337
UCX = ["env", "UCX_TLS=tcp", "UCX_NET_DEVICES=lo", "ucx_perftest", "-p", UCX_PORT]
POD = """
open_memory: 8MiB
hosts:
  spine: {{port: "memif:{socket}", switch_planes: [0]}}
  node0: {{port: "memif:{socket}", accelerators: [0]}}
  node1: {{port: "memif:{socket}", accelerators: [1]}}
"""


def parse_ucx(text: str) -> dict[str, float]:
    """The final row of `ucx_perftest -f -v`, by column. UCX logs to the same stream."""
    lines = [line for line in text.splitlines() if line[:1].isalnum() and "," in line]
    rows = list(csv.DictReader(lines))
    if not rows or "overall_mr" not in rows[-1]:
        raise Failure(f"ucx_perftest printed no result: {text.strip()}")
    return {column: float(value) for column, value in rows[-1].items()}


def run_ucx(rig: Rig, test: str, size: int, count: int) -> dict[str, float]:
    count //= 10 if rig.quick else 1
    with namespaces(1) as [host], \
            rig.start("UCX's server", *host.prefix, *UCX, "-c", rig.cores[-1]) as server:
        server.wait_until(lambda: host.run("ss", "-Hltn", f"sport = {UCX_PORT}"))
        text = rig.run("UCX's client", *host.prefix, *UCX, "127.0.0.1", "-c", rig.cores[0],
                       "-t", test, "-s", size, "-n", count, "-w", count // 10, "-f", "-v")
        server.finish()
    return parse_ucx(text)


def run_ualpod(rig: Rig, operation: str, size: int) -> Any:
    pod = POD.format(socket=rig.directory / "memif")
    with rig.pod(pod, {"spine": [], "node0": [], "node1": []}, rig.idle) as sockets:
        return rig.bench(operation, "--as", 0, "--peer", 1, "-s", size, "-D", rig.seconds,
                         "--socket", sockets["node0"])


def measure(rig: Rig) -> list[Pair]:
    def both(operation: str, test: str, size: int, count: int) -> list[Any]:
        return rig.in_turn(lambda: run_ualpod(rig, operation, size),
                           lambda: run_ucx(rig, test, size, count))

    small, ucx_small = both("write", "ucp_put_bw", 256, 100000)
    large, ucx_large = both("write", "ucp_put_bw", LARGE, 10000)
    add, ucx_add = both("atomic", "ucp_fadd", 8, 30000)
    return [
        Pair("256 B puts", Kind.RATE, "M/s", small["mpps"], ucx_small["overall_mr"] / 1e6, 10),
        Pair("64 KiB puts", Kind.RATE, "Gb/s", large["gbps"],
             ucx_large["overall_mr"] * LARGE * 8 / 1e9, 2),
        Pair("fetch-add round trip", Kind.TIME, "us", add["time_us"],
             ucx_add["50.0_percentile_lat"]),
    ]


RMA = Comparison(
    "rma", "puts and fetch-adds between processes over memif, times as fast as UCX over TCP",
    "not like for like. memif is shared memory, while TCP crosses the kernel. But ualpod's three "
    "daemons and client share the two cores, and each of UCX's two processes has its own. "
    "ucx_perftest does not check its data.",
    measure, programs=["ucx_perftest", "ip", "ss"])

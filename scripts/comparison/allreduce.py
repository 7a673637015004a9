"""All-reduce of fp32 on eight ranks, against Open MPI."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .results import Kind, Pair
from .rig import Comparison, Failure, Rig, namespaces

RANKS = 8
SOURCE = Path(__file__).with_name("mpi_allreduce.c")
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", RANKS,
          "--mca", "mpi_yield_when_idle", 1, "--mca", "pml", "ob1",
          "--mca", "oob_tcp_if_include", "lo"]
TCP = ["--mca", "btl", "tcp,self", "--mca", "btl_tcp_if_include", "lo"]
SHARED_MEMORY = ["--mca", "btl", "vader,self"]


class Size(NamedTuple):
    name: str
    bytes: int
    calls: int
    quick_calls: int
    target: float


SIZES = [Size("8 B", 8, 201, 21, 10), Size("1 MiB", 1 << 20, 21, 5, 1.5),
         Size("16 MiB", 16 << 20, 5, 1, 1.5)]


def calls(rig: Rig, size: Size) -> int:
    return size.quick_calls if rig.quick else size.calls


def parse_mpi(text: str) -> dict[int, float]:
    """Microseconds by size in bytes, from the output of mpi_allreduce."""
    times = {int(size): float(time)
             for size, time in re.findall(r"^allreduce (\d+) ([\d.]+)$", text, re.MULTILINE)}
    for size in SIZES:
        if size.bytes not in times:
            raise Failure(f"mpi_allreduce printed no time for {size.name}")
    return times


def run_mpi(rig: Rig, options: Sequence[str]) -> dict[int, float]:
    """`options` are mpirun's: a transport, or `-x LD_PRELOAD=...` for the ranks."""
    program = rig.directory / SOURCE.stem
    if not program.exists():
        rig.run("mpicc", "mpicc", "-O3", "-o", program, SOURCE)
    arguments = [number for size in SIZES for number in (size.bytes, calls(rig, size))]
    with namespaces(1) as [host]:
        return parse_mpi(rig.run("mpirun", *host.prefix, *MPIRUN, *options, program, *arguments))


def run_ualpod(rig: Rig) -> dict[int, float]:
    """Large messages get a plane on each core, since Open MPI too has both."""
    def time(size: Size) -> float:
        cores = rig.cores if size.bytes >= 1 << 20 else rig.cores[-1:]
        row = rig.bench("allreduce", "--count", RANKS, "-d", "float", "-o", "sum", "-s", size.bytes,
                        "-w", 2, "-n", calls(rig, size), "--planes", len(cores),
                        "--cores", ",".join(map(str, cores)))
        return float(row["time_us"])

    return {size.bytes: time(size) for size in SIZES}


def pairs(label: str, ours: Mapping[int, float], theirs: Mapping[int, float],
          judged: bool) -> list[Pair]:
    return [Pair(f"{size.name}, {label}", Kind.TIME, "us", ours[size.bytes], theirs[size.bytes],
                 size.target if judged else None) for size in SIZES]


def measure(rig: Rig) -> list[Pair]:
    tcp, ours, shared = rig.in_turn(lambda: run_mpi(rig, TCP), lambda: run_ualpod(rig),
                                    lambda: run_mpi(rig, SHARED_MEMORY))
    return pairs("TCP", ours, tcp, judged=True) + pairs("shared memory", ours, shared, judged=False)


ALLREDUCE = Comparison(
    "allreduce", f"fp32 all-reduce on {RANKS} ranks, times as fast as Open MPI",
    f"not like for like. Open MPI's {RANKS} processes take turns on two cores. ualpod is one "
    "process, with a thread for all ranks and a worker for each plane, so it seldom switches "
    "tasks or enters the kernel. That favours it most at 8 B.",
    measure, programs=["mpicc", "mpirun", "ip"])

"""The cost of tracing an allocator that is linked into the program, and the cost after a detach."""

import subprocess
import time
from dataclasses import replace
from pathlib import Path

from .measure import started
from .table import Table, seconds
from .tools import Bench, Tool
from .workloads import ALLOCATORS, Workload


def linked(bench: Bench) -> None:
    """added time per allocation with jemalloc linked in, and the time after a detach"""
    columns = (
        "untraced",
        "traced",
        "added/allocation",
        "of glibc's",
        "CPU/allocation",
        "of glibc's",
    )
    table = Table("jemalloc linked in", "workload", "allocator", *columns)
    for name in ("churn", "tree"):
        builds = {it: bench.workloads.linked(name, it) for it in ALLOCATORS}
        tools: dict[str, Tool] = {}
        for allocator, build in builds.items():
            tools[allocator] = fixed(bench.untraced, build)
            tools[f"{allocator} traced"] = fixed(bench.heaptrace, build)
        best, costs = bench.race(builds["glibc"], tools), {}
        for allocator, build in builds.items():
            with started(bench.heaptrace(build)):
                pass
            allocations = bench.totals()["allocations"]
            plain, traced = best[allocator], best[f"{allocator} traced"]
            costs[allocator] = (traced.wall - plain.wall, traced.cpu - plain.cpu)
            cells = [name, allocator, seconds(plain.wall), seconds(traced.wall)]
            for own, glibc in zip(costs[allocator], costs["glibc"], strict=True):
                cells += [f"{own / allocations * 1e9:.1f} ns", f"{own / glibc:.2f}"]
            table.row(*cells)

    table = Table("churn after a detach", "allocator", "never attached", "detached", "ratio")
    for allocator in ALLOCATORS:
        churn = bench.workloads.linked("churn", allocator)
        rounds = [
            [after_wait(bench, churn, attach=attach) for attach in (False, True)]
            for _ in range(bench.rounds)
        ]
        never, detached = map(min, zip(*rounds, strict=True))
        table.row(allocator, seconds(never), seconds(detached), f"{detached / never:.3f}")


def fixed(tool: Tool, workload: Workload) -> Tool:
    """Lets different programs take turns in one race."""
    return lambda _: tool(workload)


def after_wait(bench: Bench, churn: Workload, *, attach: bool) -> float:
    """The wall time of churn's work, which starts when its input ends."""
    with started(bench.untraced(replace(churn, command=[*churn.command, "wait"]))) as process:
        while ") S " not in Path(f"/proc/{process.pid}/stat").read_text():
            time.sleep(0.001)
        if attach:
            options = ["--duration", "100ms", "-o", str(bench.trace)]
            command = [str(bench.binary), "attach", str(process.pid), *options]
            subprocess.run(command, check=True, capture_output=True)
        else:
            time.sleep(0.1)
        start = time.perf_counter()
    return time.perf_counter() - start

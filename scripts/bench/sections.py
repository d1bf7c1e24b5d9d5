"""The benchmark's sections. Each prints one table."""

import time
from pathlib import Path

from .graphs import graphs
from .inspection import inspect
from .linked import linked
from .measure import (
    collector_of,
    collector_seconds,
    cpu_seconds,
    instructions,
    peak_memory,
    started,
    times,
)
from .page import view
from .table import Table, added, fraction, print_mean, seconds, size
from .tools import Bench, Tool
from .workloads import REAL, STANDARD, Workload


def exact(bench: Bench) -> None:
    """time, memory and trace size, beside heaptrack"""
    columns = ("wall", "CPU", "added", "of heaptrack's", "collector", "growth", "trace")
    table = Table("Exact mode", "workload", "tool", *columns)
    tools, ratios = bench.exact_tools(), {}
    for workload in map(bench.workloads.named, bench.chosen):
        best = bench.race(workload, tools)
        bench.events()
        extra = {name: best[name].wall - best["untraced"].wall for name in tools}
        ratio = extra["heaptrace"] / extra["heaptrack"] if bench.with_heaptrack else None
        if ratio is not None and workload.name in STANDARD:
            ratios[workload.name] = ratio
        program = Path(workload.command[0]).resolve()
        peaks = {name: peak_memory(tool(workload)) for name, tool in tools.items()}
        for name in tools:
            cells = [workload.name, name, seconds(best[name].wall), seconds(best[name].cpu)]
            if name != "untraced":
                ours = name == "heaptrace"
                collector = bench.binary.name if ours else "heaptrack_interpret"
                cells += [
                    seconds(extra[name]),
                    fraction(ratio) if ours and ratio is not None else "",
                    size({path.name: peak for path, peak in peaks[name].items()}.get(collector)),
                    size(peaks[name][program] - peaks["untraced"][program]),
                    size((bench.trace if ours else bench.heaptrack_trace()).stat().st_size),
                ]
            table.row(*cells)
    print_mean("Added time, of heaptrack's", ratios, fraction)


def startup(bench: Bench) -> None:
    """start to finish on /bin/true, and the cost of a traced child"""
    table = Table("Start-up", "command", "tool", "wall", "CPU", "added per process")
    tools = bench.exact_tools()
    alone = bench.race(Workload("true", ["/bin/true"]), tools, repeat=5)
    # heaptrack does not follow children.
    tools.pop("heaptrack", None)
    loop = 'i=0; while [ "$i" -lt 500 ]; do /bin/true; i=$((i + 1)); done'
    many = bench.race(Workload("loop", ["/bin/sh", "-c", loop]), tools)
    bench.events()
    for command, count, best in (("true", 1, alone), ("500 true", 500, many)):
        for name, own in best.items():
            each = (own.wall - best["untraced"].wall) / count
            table.row(command, name, seconds(own.wall), seconds(own.cpu), seconds(each))
    if bench.with_heaptrack:
        ratio = alone["heaptrace"].wall / alone["heaptrack"].wall
        print(f"\n/bin/true, of heaptrack's time: {fraction(ratio)}")


def report(bench: Bench) -> None:
    """`report` on the python trace, beside heaptrack_print"""
    python, nothing = bench.workloads.named("python"), Workload("report", [])
    times(bench.heaptrace(python))
    ours = (str(bench.binary), "report", str(bench.trace))
    readers: dict[str, Tool] = {"heaptrace": lambda workload: bench.job(workload, *ours)}
    if bench.with_heaptrack:
        times(bench.heaptrack(python))
        theirs = ("heaptrack_print", str(bench.heaptrack_trace()))
        readers["heaptrack"] = lambda workload: bench.job(workload, *theirs)
    table = Table("Report on the python trace", "tool", "wall", "CPU")
    best = bench.race(nothing, readers)
    for name, own in best.items():
        table.row(name, seconds(own.wall), seconds(own.cpu))
    if bench.with_heaptrack:
        print(f"\nOf heaptrack's time: {fraction(best['heaptrace'].wall / best['heaptrack'].wall)}")


def idle(bench: Bench) -> None:
    """the collector's share of a core while the program waits for input"""
    settle, span = 3, 10
    with started(bench.heaptrace(Workload("cat", ["/bin/cat"]))) as run:
        time.sleep(settle)
        collector = collector_of(run.pid)
        before = cpu_seconds(collector)
        time.sleep(span)
        share = (cpu_seconds(collector) - before) / span
    Table("Idle program", "measured for", "share of a core").row(f"{span} s", f"{share:.3%}")


def scale(bench: Bench) -> None:
    """time and memory per event at ten times the size"""
    columns = ("events", "added wall/event", "added CPU/event", "collector", "per event", "trace")
    table = Table("Ten times the size", "workload", *columns)
    tools: dict[str, Tool] = {"untraced": bench.untraced, "heaptrace": bench.heaptrace}
    for build, base in ((bench.workloads.tree, 1_000_000), (bench.workloads.churn, 5_000_000)):
        for workload in (build(base), build(10 * base)):
            plain, traced = bench.race(workload, tools).values()
            events = bench.events()
            memory = peak_memory(bench.heaptrace(workload))[bench.binary]
            table.row(
                workload.name,
                f"{events / 1e6:.1f}M",
                f"{(traced.wall - plain.wall) / events * 1e9:.1f} ns",
                f"{(traced.cpu - plain.cpu) / events * 1e9:.1f} ns",
                size(memory),
                f"{memory / events:.1f} B",
                size(bench.trace.stat().st_size),
            )


def threads(bench: Bench) -> None:
    """CPU time per event with 2, 8 and 64 threads, and the collector's drain rate"""
    columns = ("wall", "CPU/event", "of 2 threads'", "growth", "drain rate", "threads served")
    table = Table("Threads, on churn", "threads", *columns)
    costs = {}
    for count in (2, 8, 64):
        workload = bench.workloads.churn(6_400_000, count)
        best = bench.race(workload, {"heaptrace": bench.heaptrace})["heaptrace"]
        events = bench.events()
        costs[count] = best.cpu / events
        own = min(collector_seconds(bench.heaptrace(workload)) for _ in range(bench.rounds))
        program = Path(workload.command[0]).resolve()
        plain, traced = (peak_memory(tool(workload)) for tool in (bench.untraced, bench.heaptrace))
        table.row(
            str(count),
            seconds(best.wall),
            f"{costs[count] * 1e9:.1f} ns",
            f"{costs[count] / costs[2]:.2f}",
            size(traced[program] - plain[program]),
            f"{events / own / 1e6:.1f}M/s",
            f"{(best.cpu - own) / own:.1f}",
        )
    print("\nThe drain rate is events per second of the collector's CPU time. Threads served is")
    print("how many threads that do nothing but allocate would keep one core of it busy.")


def sampling(bench: Bench) -> None:
    """--sample beside jemalloc's profiler, each against its own untraced run"""
    table = Table(f"Sampling ({bench.counter})", "workload", "tool", "wall", "CPU", "instructions")
    # The name, the untraced run, the run to time and the run to count.
    contenders: list[tuple[str, Tool, Tool, Tool]] = [
        ("heaptrace", bench.untraced, bench.sampled, bench.sampled_by_preloading),
        ("jemalloc", bench.jemalloc, bench.jemalloc_profiling, bench.jemalloc_profiling),
    ]
    factors: dict[str, dict[str, float]] = {}
    for workload in map(bench.workloads.named, bench.chosen):
        for name, base, timed, counted in contenders:
            plain, traced = bench.race(workload, {"plain": base, "traced": timed}).values()
            row = {"wall time": traced.wall / plain.wall, "CPU time": traced.cpu / plain.cpu}
            if bench.counter != "none":
                counts = [instructions(tool(workload), bench.counter) for tool in (base, counted)]
                row["instructions"] = counts[1] / counts[0]
            table.row(workload.name, name, *map(added, row.values()))
            if workload.name in REAL:
                for measure, factor in row.items():
                    factors.setdefault(f"{name}, {measure}", {})[workload.name] = factor
    for title, values in factors.items():
        print_mean(title, values, added)


SECTIONS = (exact, startup, report, view, idle, scale, threads, sampling, graphs, inspect, linked)

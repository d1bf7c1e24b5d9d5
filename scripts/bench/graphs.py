"""The cost of a heap graph."""

import subprocess
import time
from dataclasses import replace
from pathlib import Path

from .measure import collector_of, peak_memory, started
from .table import Table, seconds, size
from .tools import Bench, Tool
from .workloads import Workload

BLOCKS_PER_ENTRY = 3


def graphs(bench: Bench) -> None:
    """pause, time and memory of a heap graph of tree at its peak, and at ten times the size"""
    columns = ("pause", "ready after", "collector", "per block", "in the trace", "per block")
    table = Table("snapshot --graph on tree at its peak", "blocks", *columns)
    for entries in (1_000_000, 10_000_000):
        rounds = [one_graph(bench, bench.workloads.tree(entries)) for _ in range(bench.rounds)]
        pause, ready, memory, stored = map(min, zip(*rounds, strict=True))
        blocks = entries * BLOCKS_PER_ENTRY
        table.row(
            f"{blocks / 1e6:.0f}M",
            seconds(pause),
            seconds(ready),
            size(int(memory)),
            f"{memory / blocks:.0f} B",
            size(int(stored)),
            f"{stored / blocks:.1f} B",
        )
    print("\nThe program measures its own pause. The collector's memory is its peak resident size,")
    print("with the table of live blocks.")

    table = Table("run on tree", "options", "wall", "CPU", "collector", "trace")
    tools: dict[str, Tool] = {
        "none": bench.heaptrace,
        "--graph": lambda workload: bench.heaptrace(workload, "--graph"),
    }
    tree = bench.workloads.named("tree")
    for name, best in bench.race(tree, tools).items():
        memory = peak_memory(tools[name](tree))[bench.binary]
        stored = bench.trace.stat().st_size
        table.row(name, seconds(best.wall), seconds(best.cpu), size(memory), size(stored))


def wait_until_held(folder: Path, process: subprocess.Popen[bytes]) -> str:
    """Returns the pid of tree, once it is at its peak."""
    held = folder / "held"
    while not (held.exists() and held.read_text()) and process.poll() is None:
        time.sleep(0.01)
    return held.read_text().strip()


def one_graph(bench: Bench, tree: Workload) -> tuple[float, float, float, float]:
    """Seconds of pause and until the graph is written; bytes of the collector and the graph."""
    (bench.folder / "held").unlink(missing_ok=True)
    with started(bench.heaptrace(replace(tree, command=[*tree.command, "hold"]), "-q")) as process:
        snapshot = [str(bench.binary), "snapshot", wait_until_held(bench.folder, process)]
        subprocess.check_output(snapshot)
        before, start = bench.trace.stat().st_size, time.perf_counter()
        subprocess.check_output([*snapshot, "--graph"])
        ready, stored = time.perf_counter() - start, bench.trace.stat().st_size - before
        status = Path(f"/proc/{collector_of(process.pid)}/status").read_text()
    memory = int(status.split("VmHWM:")[1].split()[0]) * 1024
    return float((bench.folder / "stall").read_text()), ready, memory, stored

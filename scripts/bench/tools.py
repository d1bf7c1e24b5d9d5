"""The ways to run a workload: untraced, under heaptrace, and under its peers."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .measure import Job, Times, times
from .workloads import Workload, Workloads

JEMALLOC = "libjemalloc.so.2"
HEAPTRACK_ADDRESS_SPACE_KB = 8 << 20

Tool = Callable[[Workload], Job]


@dataclass
class Bench:
    """The settings of one benchmark run, and its scratch folder."""

    binary: Path
    folder: Path
    rounds: int
    chosen: list[str]
    with_heaptrack: bool
    counter: str
    scale: float
    workloads: Workloads

    @property
    def trace(self) -> Path:
        return self.folder / "trace.htr"

    def job(self, workload: Workload, *prefix: str, **variables: str) -> Job:
        return Job([*prefix, *workload.command], workload.variables | variables, self.folder)

    def untraced(self, workload: Workload) -> Job:
        return self.job(workload)

    def heaptrace(self, workload: Workload, *options: str) -> Job:
        self.trace.unlink(missing_ok=True)
        return self.job(workload, str(self.binary), "run", "-o", str(self.trace), *options, "--")

    def sampled(self, workload: Workload) -> Job:
        return self.heaptrace(workload, "--sample")

    def sampled_by_preloading(self, workload: Workload) -> Job:
        library = subprocess.check_output([self.binary, "library"], text=True).strip()
        return self.job(
            workload,
            LD_PRELOAD=library,
            HEAPTRACE_COLLECTOR=str(self.binary),
            HEAPTRACE_OUTPUT=str(self.trace),
            HEAPTRACE_SAMPLE="512K",
        )

    def heaptrack(self, workload: Workload) -> Job:
        for old in self.folder.glob("heaptrack.*"):
            old.unlink()
        limit = ["sh", "-c", f'ulimit -v {HEAPTRACK_ADDRESS_SPACE_KB} && exec "$@"', "sh"]
        raw = ["--raw"] if workload.raw_heaptrack else []
        return self.job(workload, *limit, "heaptrack", *raw, "-o", str(self.folder / "heaptrack"))

    def heaptrack_trace(self) -> Path:
        return next(self.folder.glob("heaptrack.*"))

    def jemalloc(self, workload: Workload) -> Job:
        return self.job(workload, LD_PRELOAD=JEMALLOC)

    def jemalloc_profiling(self, workload: Workload) -> Job:
        return self.job(workload, LD_PRELOAD=JEMALLOC, MALLOC_CONF="prof:true,abort_conf:true")

    def exact_tools(self) -> dict[str, Tool]:
        tools: dict[str, Tool] = {"untraced": self.untraced, "heaptrace": self.heaptrace}
        return tools | {"heaptrack": self.heaptrack} if self.with_heaptrack else tools

    def race(self, workload: Workload, tools: dict[str, Tool], repeat: int = 1) -> dict[str, Times]:
        """Runs the tools in turn, round after round, and keeps the best times of each."""
        runs: dict[str, list[Times]] = {name: [] for name in tools}
        for _ in range(self.rounds * repeat):
            for name, tool in tools.items():
                runs[name].append(times(tool(workload)))
        return {
            name: Times(
                wall=min(run.wall for run in own),
                cpu=min(run.cpu for run in own),
            )
            for name, own in runs.items()
        }

    def totals(self) -> dict[str, int]:
        """The figures of the last trace. Speed counts only if that trace is whole."""
        report = json.loads(subprocess.check_output([self.binary, "report", "--json", self.trace]))
        if not report["complete"] or not report["processes"]:
            sys.exit(f"the trace is incomplete: {report['warnings']}")
        return dict(report["totals"])

    def events(self) -> int:
        """Allocations plus frees in the last trace."""
        totals = self.totals()
        return 2 * totals["allocations"] - totals["live_count"]

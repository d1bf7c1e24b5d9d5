"""Runs a suite untraced and traced, and compares the outcome of each test.

A part with a difference is run again whole, since a test may fail only after the ones before it.
"""

import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from compat.suites import CACHE, PASSED, Part
from compat.traces import TIMEOUT, Failure, has_graph, recorded_processes, require

UNTRACED = "untraced"
# The end of the whole command is compared like one more test.
EXIT = "(exit)"

# In these namespaces the tests reach only a loopback and processes of their own, and none outlives
# them. The shell stays as process 1, because the kernel treats signals to that one differently.
ISOLATED = [
    *["setpriv", "--pdeathsig=KILL"],
    *["unshare", "--net", "--pid", "--mount-proc", "--kill-child"],
    *(["--map-root-user"] if os.geteuid() else []),
    *["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && env --default-signal "$@"; exit', "-"],
]

Outcomes = dict[str, str]


def tally(runs: list[Outcomes], test: str) -> Counter[str]:
    return Counter(run.get(test, "no result") for run in runs)


def is_flaky(untraced: Counter[str], traced: Counter[str]) -> bool:
    """Whether chance explains a difference: both ways show the same outcomes, or tracing is better.

    So it is never chance if a test fails only when traced, however rarely, or always when traced.
    """
    return len(untraced) > 1 and set(traced) in (set(untraced), {PASSED}, {"status 0"})


def describe(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count} × {outcome}" for outcome, count in outcomes.most_common())


@dataclass
class Comparison:
    """One suite's run. `ways` has the options of `heaptrace run` for each traced way."""

    suite: str
    heaptrace: Path
    ways: dict[str, list[str]]
    reruns: int
    tests: int = 0
    passed: int = 0
    flaky: int = 0
    faults: int = 0
    saw_graph: bool = False

    def run(self, part: Part, way: str, log: Path, seconds: float) -> Outcomes:
        """Leaves the output in LOG.out and LOG.err."""
        stdout, stderr = Path(f"{log}.out"), Path(f"{log}.err")
        with tempfile.TemporaryDirectory() as folder:
            trace, home = Path(folder, "trace.htr"), f"{folder}/home"
            os.mkdir(home)
            variables = {"PATH": "/usr/bin:/bin", "HOME": home, "TMPDIR": home, "LANG": "C.UTF-8"}
            command = part.command
            if way != UNTRACED:
                options = ["--quiet", "-o", str(trace), *self.ways[way]]
                command = [str(self.heaptrace), "run", *options, "--", *command]
            with stdout.open("w") as output, stderr.open("w") as errors:
                try:
                    status = subprocess.call(
                        [*ISOLATED, *command],
                        stdin=subprocess.DEVNULL,
                        stdout=output,
                        stderr=errors,
                        cwd=home,
                        env={**variables, **part.variables},
                        start_new_session=True,
                        timeout=seconds,
                    )
                    ending = f"status {status}"
                except subprocess.TimeoutExpired:
                    ending = "hung"
            outcomes = part.results(stdout.read_text(errors="replace"))
            if way != UNTRACED and outcomes:
                recorded_processes(self.heaptrace, trace)
                if "--graph" in self.ways[way]:
                    self.saw_graph = self.saw_graph or has_graph(self.heaptrace, trace)
        return {**outcomes, EXIT: ending}

    def compare(self, part: Part, logs: Path) -> None:
        runs: dict[str, list[Outcomes]] = {way: [] for way in [UNTRACED, *self.ways]}

        def run(way: str, seconds: float) -> Outcomes:
            log = logs / f"{way.replace(' ', '')}.{len(runs[way]) + 1}"
            runs[way].append(self.run(part, way, log, seconds))
            return runs[way][-1]

        began = time.monotonic()
        first = run(UNTRACED, TIMEOUT)
        seconds = 120 + 20 * (time.monotonic() - began)
        counts = Counter(outcome for test, outcome in first.items() if test != EXIT)
        require(counts[PASSED], "no test passed untraced")
        require(first[EXIT] != "hung", "it hangs untraced")
        self.tests += counts.total()
        self.passed += counts[PASSED]
        differing = [way for way in self.ways if run(way, seconds) != first]
        ending = "" if first[EXIT] == "status 0" else f", {first[EXIT]}"
        took = time.monotonic() - began
        print(f"{self.suite}: {part.name}: {describe(counts)}{ending} ({took:.0f} s)")
        if not differing:
            return
        for _ in range(self.reruns):
            for way in [UNTRACED, *differing]:
                if tally(runs[way], EXIT)["hung"] < 2:
                    run(way, seconds)
        for way in differing:
            self.judge(way, runs[UNTRACED], runs[way])
        print(f"  The output is in {logs}")

    def judge(self, way: str, untraced: list[Outcomes], traced: list[Outcomes]) -> None:
        for test in sorted({test for run in untraced + traced for test in run}):
            before, after = tally(untraced, test), tally(traced, test)
            if len(before + after) > 1:
                flaky = is_flaky(before, after)
                self.flaky += flaky
                self.faults += not flaky
                verdict = "flaky" if flaky else "DIFFERS"
                print(f"  {verdict} {test}: {UNTRACED} {describe(before)}; {way} {describe(after)}")

    def check(self, parts: list[Part]) -> str:
        """Returns a summary, or fails with it."""
        require(parts, "no part was chosen")
        (CACHE / "logs").mkdir(parents=True, exist_ok=True)
        for part in parts:
            name = re.sub(r"\W+", "-", f"{self.suite} {part.name}").strip("-")
            logs = CACHE / "logs" / name
            logs.mkdir(exist_ok=True)
            for old in logs.iterdir():
                old.unlink()
            try:
                self.compare(part, logs)
            except Failure as failure:
                self.faults += 1
                print(f"{self.suite}: {part.name}: FAILED: {failure}. The output is in {logs}")
        summary = f"{self.tests} tests, {self.passed} passed untraced, {self.flaky} flaky"
        require(not self.faults, f"{summary}, {self.faults} differences or failed parts")
        require(self.saw_graph, f"{summary}, but no trace has a heap graph")
        return f"{summary}, no difference"

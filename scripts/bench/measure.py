"""Runs one command and takes its time, its memory or its count of instructions."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    command: list[str]
    variables: dict[str, str]
    folder: Path


@dataclass(frozen=True)
class Times:
    """Seconds. `cpu` covers all processes."""

    wall: float
    cpu: float


@contextlib.contextmanager
def started(job: Job) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a job. Leaving the block closes its input, waits, and gives up if it failed."""
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(
            job.command,
            cwd=job.folder,
            env=os.environ | job.variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=log,
        ) as process:
            yield process
        if process.returncode:
            log.seek(0)
            sys.exit(f"{log.read()}{shlex.join(job.command)}: exit status {process.returncode}")


def times(job: Job) -> Times:
    start = time.perf_counter()
    with started(job) as process:
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
    return Times(wall, usage.ru_utime + usage.ru_stime)


def collector_of(run: int) -> int:
    """The pid of the collector of `heaptrace run`, which is that one's second child."""
    while len(children := Path(f"/proc/{run}/task/{run}/children").read_text().split()) < 2:
        time.sleep(0.001)
    return int(children[1])


def collector_seconds(job: Job) -> float:
    """The CPU time of the collector of `heaptrace run`. This polls, so don't time such a run."""
    used = 0.0
    with started(job) as process, contextlib.suppress(OSError):
        collector = collector_of(process.pid)
        while True:
            used = cpu_seconds(collector)
            time.sleep(0.001)
    return used


def cpu_seconds(pid: int) -> float:
    """The CPU time of a process's own threads, until it is reaped."""
    # This is how clock_getcpuclockid, which Python lacks, makes the id.
    return time.clock_gettime(~pid << 3 | 2)


def peak_memory(job: Job) -> dict[Path, int]:
    """The highest resident size of each executable that the job runs, in bytes.

    The kernel forgets the figure at exit, so this polls. Don't time such a run.
    """
    peaks: dict[Path, int] = {}

    def visit(pid: str) -> None:
        folder = Path("/proc", pid)
        with contextlib.suppress(OSError, IndexError):
            executable = (folder / "exe").readlink()
            kilobytes = int((folder / "status").read_text().split("VmHWM:")[1].split()[0])
            if executable == (folder / "exe").readlink():
                peaks[executable] = max(peaks.get(executable, 0), kilobytes * 1024)
            for children in folder.glob("task/*/children"):
                for child in children.read_text().split():
                    visit(child)

    with started(job) as process:
        while process.poll() is None:
            visit(str(process.pid))
            time.sleep(0.001)
    return peaks


def perf_counts_instructions() -> bool:
    try:
        trial = ["perf", "stat", "-x,", "-e", "instructions:u", "true"]
        return subprocess.run(trial, check=False, capture_output=True).stderr[:1].isdigit()
    except FileNotFoundError:
        return False


def instructions(job: Job, counter: str) -> int:
    """User-space instructions of the job's first process, by "perf" or "cachegrind"."""
    # The variables are for the program, not for the counter.
    command = ["env", *(f"{name}={value}" for name, value in job.variables.items()), *job.command]
    if counter == "perf":
        perf = ["perf", "stat", "-x,", "-e", "instructions:u", "-o", "count"]
        times(Job([*perf, *command], {}, job.folder))
        return int((job.folder / "count").read_text().splitlines()[-1].split(",")[0])
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=count.%p"]
    children = ["--trace-children=yes", "--trace-children-skip=*/heaptrace"]
    with started(Job([*valgrind, *children, *command], {}, job.folder)) as process:
        pass
    return int((job.folder / f"count.{process.pid}").read_text().split("\nsummary:")[1])

"""The cost of `inspect` on a large heap, with enough memory and without."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

from .graphs import BLOCKS_PER_ENTRY, wait_until_held
from .measure import Job, started
from .table import Table, seconds
from .tools import Bench

BLOCKS = 20_000_000
# With names of this length, those blocks make 2 GiB.
NAME_LENGTH = 200
FREE_MIB = 256
CACHESTAT = 451
LIBC = ctypes.CDLL(None, use_errno=True)


@dataclass
class Cost:
    """Memory is in bytes, at its peak."""

    wall: float = 0
    resident: int = 0
    with_cache: int = 0
    on_disk: int = 0


def inspect(bench: Bench) -> None:
    """time and memory of `inspect` on 20M blocks in 2 GiB, also with only 256 MiB free"""
    entries = int(BLOCKS * bench.scale) // BLOCKS_PER_ENTRY + 1
    tree = bench.workloads.tree(entries)
    tree = replace(tree, command=[*tree.command, "hold", str(NAME_LENGTH)])
    free = max(int(FREE_MIB * bench.scale), 32)
    short = {"HEAPTRACE_GRAPH_MEMORY": f"{free}M"}
    columns = ("blocks", "heap", "wall", "resident", "with cache", "on disk")
    table = Table("inspect on tree at its peak", "free memory", "summary", *columns)
    (bench.folder / "held").unlink(missing_ok=True)
    with started(bench.untraced(tree)) as process:
        pid = wait_until_held(bench.folder, process)
        command = [str(bench.binary), "inspect", pid, "-o", str(bench.trace)]
        for variables, options in (({}, ["-q"]), ({}, []), (short, ["-q"]), (short, [])):
            job = Job([*command, *options], variables, bench.folder)
            # A run on the disk is slow, and its memory is what matters.
            costs = [cost(job) for _ in range(1 if variables else bench.rounds)]
            blocks, heap = graph_totals(bench)
            table.row(
                f"{free} MiB" if variables else "plenty",
                "no" if options else "yes",
                f"{blocks / 1e6:.1f}M",
                mebibytes(heap),
                seconds(min(it.wall for it in costs)),
                mebibytes(max(it.resident for it in costs)),
                mebibytes(max(it.with_cache for it in costs)),
                mebibytes(max(it.on_disk for it in costs)),
            )
    print("\n`resident` is the kernel's peak, with code and mapped files. `with cache` is the peak")
    print("of anonymous memory plus all cached pages of the temporary files, read every 5 ms.")


def mebibytes(count: int) -> str:
    return f"{count / 2**20:.0f} MiB"


def graph_totals(bench: Bench) -> tuple[int, int]:
    """The blocks and bytes of the last trace."""
    totals = json.loads(subprocess.check_output([bench.binary, "report", "--json", bench.trace]))
    return totals["totals"]["live_count"], totals["totals"]["live_bytes"]


def cost(job: Job) -> Cost:
    found, start = Cost(), time.perf_counter()
    with started(job) as process:
        while process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                resident, anonymous = (
                    int(status.split(field)[1].split()[0]) * 1024
                    for field in ("VmHWM:", "RssAnon:")
                )
                cached, size = temporary_files(process.pid)
                found.resident = max(found.resident, resident)
                found.with_cache = max(found.with_cache, anonymous + cached)
                found.on_disk = max(found.on_disk, size)
            time.sleep(0.005)
        found.wall = time.perf_counter() - start
    return found


def temporary_files(pid: int) -> tuple[int, int]:
    """The bytes in the page cache and in all, of a process's open files that have no name."""
    files: dict[int, tuple[int, int]] = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            status = path.stat()
            if int(path.name) > 2 and status.st_nlink == 0 and status.st_size > 0:
                files[status.st_ino] = (cached_bytes(path), status.st_size)
    return sum(it[0] for it in files.values()), sum(it[1] for it in files.values())


def cached_bytes(path: Path) -> int:
    whole_file, pages = (ctypes.c_uint64 * 2)(), (ctypes.c_uint64 * 5)()
    with path.open("rb") as file:
        if LIBC.syscall(CACHESTAT, file.fileno(), whole_file, pages, 0):
            sys.exit(f"cachestat, which needs Linux 6.5: {os.strerror(ctypes.get_errno())}")
    return int(pages[0]) * os.sysconf("SC_PAGE_SIZE")

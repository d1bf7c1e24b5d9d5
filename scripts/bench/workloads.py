"""The programs that the benchmark runs. Their sources are in scripts/workloads."""

import platform
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "workloads"

# The geometric means are taken over these.
STANDARD = ("churn", "churn-2", "tree", "python", "sqlite", "compile")
REAL = ("tree", "python", "sqlite", "compile")
NAMES = (*STANDARD, "lua", "perl")

# What churn and tree can be linked with. Debian's jemalloc replaces `malloc` and `operator new`.
ALLOCATORS = {
    "glibc": [],
    "jemalloc": [f"/usr/lib/{platform.machine()}-linux-gnu/libjemalloc_pic.a", "-lstdc++", "-lm"],
}


@dataclass(frozen=True)
class Workload:
    name: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    # On churn, heaptrack's interpreter takes all of the machine's memory, so it must be left out.
    raw_heaptrack: bool = False


class Workloads:
    """Builds the C and C++ programs in a folder, and gives the command of each workload."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name in ("churn", "tree"):
            self.build(name, folder / name, [])

    @staticmethod
    def build(name: str, program: Path, libraries: list[str]) -> None:
        compiler, source = {"churn": ("gcc", "churn.c"), "tree": ("g++", "tree.cpp")}[name]
        flags = ["-O2", "-g", "-pthread", "-o", str(program)]
        subprocess.run([compiler, *flags, SOURCES / source, *libraries], check=True)

    def linked(self, name: str, allocator: str) -> Workload:
        """churn or tree, with one of ALLOCATORS."""
        workload, program = self.named(name), self.folder / f"{name}-{allocator}"
        if not program.exists():
            self.build(name, program, ALLOCATORS[allocator])
        return replace(workload, command=[str(program), *workload.command[1:]])

    def churn(self, pairs: int, threads: int = 1) -> Workload:
        command = [str(self.folder / "churn"), str(pairs // threads), str(threads)]
        return Workload(f"churn-{threads}" if threads > 1 else "churn", command, raw_heaptrack=True)

    def tree(self, entries: int) -> Workload:
        return Workload("tree", [str(self.folder / "tree"), str(entries)])

    def named(self, name: str) -> Workload:
        # heaptrack does not follow g++ to its child, so the compiler proper is run directly.
        compiler = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
        flags = ["-quiet", "-imultiarch", "x86_64-linux-gnu", "-D_GNU_SOURCE", "-O1"]
        workloads = [
            self.churn(5_000_000),
            self.churn(5_000_000, threads=2),
            self.tree(1_000_000),
            Workload(
                "python", ["/usr/bin/python3", f"{SOURCES}/objects.py"], {"PYTHONMALLOC": "malloc"}
            ),
            Workload("sqlite", ["/usr/bin/sqlite3", ":memory:", f".read '{SOURCES}/rows.sql'"]),
            Workload("compile", [compiler, *flags, f"{SOURCES}/compile.cpp", "-o", "/dev/null"]),
            Workload("lua", ["/usr/bin/lua5.4", f"{SOURCES}/words.lua"]),
            Workload("perl", ["/usr/bin/perl", f"{SOURCES}/index.pl"]),
        ]
        return next(workload for workload in workloads if workload.name == name)

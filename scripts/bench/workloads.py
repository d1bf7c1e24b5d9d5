"""The programs that the benchmark runs. Their sources are in scripts/workloads."""

import subprocess
from dataclasses import dataclass, field
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "workloads"

# The geometric means are taken over these.
STANDARD = ("churn", "churn-2", "tree", "python", "sqlite", "compile")
REAL = ("tree", "python", "sqlite", "compile")
NAMES = (*STANDARD, "lua", "perl")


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
        for compiler, source in (("gcc", SOURCES / "churn.c"), ("g++", SOURCES / "tree.cpp")):
            flags = ["-O2", "-g", "-pthread", "-o", str(folder / source.stem)]
            subprocess.run([compiler, *flags, source], check=True)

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

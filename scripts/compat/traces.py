"""What shows that a program was really traced."""

import json
import subprocess
from pathlib import Path

TIMEOUT = 300


class Failure(Exception):
    """A check that did not hold."""


def require(condition: object, failure: str) -> None:
    if not condition:
        raise Failure(failure)


def ask(heaptrace: Path, command: str, trace: Path) -> subprocess.CompletedProcess[str]:
    words: list[str | Path] = [heaptrace, command, "--json", trace]
    return subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT, check=False)


def recorded_processes(heaptrace: Path, trace: Path) -> int:
    """How many processes allocated. Fails if none did."""
    report = ask(heaptrace, "report", trace)
    require(report.returncode == 0, f"the trace does not open: {report.stderr.strip()}")
    count = sum(it["allocations"] > 0 for it in json.loads(report.stdout)["processes"])
    require(count, "the trace is empty")
    return count


def has_graph(heaptrace: Path, trace: Path) -> bool:
    leaks = ask(heaptrace, "leaks", trace).stdout
    return bool(leaks and json.loads(leaks)["graphs"])

"""The size and the speed of the HTML page."""

import json
import subprocess
from pathlib import Path

from .measure import times
from .table import Table, seconds, size
from .tools import Bench
from .workloads import SOURCES, Workload

SITES = 10_000
SITES_PER_FUNCTION = 20
BROWSERS = ("chromium", "firefox-esr")


def view(bench: Bench) -> None:
    """the HTML page of 10,000 sites in 500 processes, and of python: its size and its times"""
    columns = ("sites", "processes", "with a page", "size", "writing", "browser")
    table = Table("The HTML page", "trace", *columns, "opening", "brush", "metric", "one process")
    page, driver = bench.folder / "page.html", Path(__file__).with_name("page.cjs")
    write = (str(bench.binary), "view", str(bench.trace), "-o", str(page))
    for workload in (crowd(bench.folder), bench.workloads.named("python")):
        times(bench.heaptrace(workload))
        report = json.loads(
            subprocess.check_output([bench.binary, "report", "--json", bench.trace])
        )
        best = bench.race(Workload("view", []), {"view": lambda empty: bench.job(empty, *write)})
        pids = {process["pid"] for process in report["processes"]}
        text = page.read_text()
        counts = (len(report["sites"]), len(pids), sum(f'"part-{pid}"' in text for pid in pids))
        figures = [*(f"{count:,}" for count in counts), size(len(text)), seconds(best["view"].wall)]
        for browser in BROWSERS:
            command = ["node", str(driver), browser, str(page), str(bench.rounds)]
            measured = json.loads(subprocess.check_output(command))
            cells = ["" if time is None else seconds(time) for time in measured]
            table.row(workload.name, *figures, browser, *cells)
    print("\nEach time ends once the result is drawn. The targets for crowd are 2 s to open the")
    print("page, and 0.2 s for a brush.")


def crowd(folder: Path) -> Workload:
    """Builds crowd.c. Each of its sites needs a line of its own, so they are generated."""
    count, body = SITES // SITES_PER_FUNCTION, "    KEEP(malloc(size));\n" * SITES_PER_FUNCTION
    functions = [f"static void step_{at}(size_t size) {{\n{body}}}\n" for at in range(count)]
    names = ", ".join(f"step_{at}" for at in range(count))
    table = f"static void (*const STEPS[])(size_t) = {{{names}}};\n"
    (folder / "steps.h").write_text("".join(functions) + table)
    program = folder / "crowd"
    subprocess.run(["gcc", "-g", "-I", folder, "-o", program, SOURCES / "crowd.c"], check=True)
    return Workload("crowd", [str(program)])

"""What a trial expects, and how a summary is held against that."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from compat.traces import Failure
from trial.session import Session

ROW = re.compile(r"^(GROWING|STEADY|AT PEAK|BUSIEST) .*? (#\d+) +(.*)", re.MULTILINE)
# A long path goes on in indented lines, until the next site's.
HOLDER = re.compile(r"^HELD BY +(#\d+) +(.*(?:\n +[^ #].*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Trial:
    """`grow` makes the recording. `line` is a pattern for the first row, from its function on, and
    `holder` one for a part of the first holder's path. `fault` says what is still wrong."""

    name: str
    grow: Callable[[Session], None]
    line: str
    holder: str
    slow: bool = False
    fault: str = ""

    @property
    def short(self) -> bool:
        return not (self.slow or self.fault)

    def check(self, heaptrace: Path) -> tuple[bool, list[str]]:
        """Whether both are right, and what to print."""
        session = Session(self.name, heaptrace)
        self.grow(session)
        screen = session.summary.read_text(errors="replace")
        row, held = ROW.search(screen), HOLDER.search(screen)
        if not row or not held:
            raise Failure(f"there is no {'holder' if row else 'row'} in {session.summary}")
        line, holder = (" ".join(it.split()) for it in [row[3], held[2]])
        part = re.match(r"(\d+)%: (.*)", holder)
        share, path = part.groups() if part else ("100", holder)
        checks = [
            (row[1] == "GROWING", f"the first row is {row[1]}, not GROWING"),
            (re.match(self.line, line), f"the line should match {self.line}"),
            (held[1] == row[2], "the first holder is another site's"),
            (re.search(self.holder, path), f"the holder should match {self.holder}"),
            (int(share) >= 50, "the holder should have half of the site"),
            ("doubtful" not in holder, "the holder should not be in doubt"),
        ]
        faults = [f"WRONG   {fault}" for holds, fault in checks if not holds]
        known = [f"known   {self.fault}"] * bool(self.fault)
        return not faults, [f"line    {line}", f"holder  {holder}", *faults, *known]

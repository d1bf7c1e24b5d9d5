"""Runs a program under heaptrace as a user would, and keeps the summary."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from compat.postgres import running, wait_until
from compat.traces import TIMEOUT, require
from trial.sources import CACHE

STEPS = 20
LOOPBACK = "127.0.0.1"


def steps() -> Iterator[int]:
    """Spreads a load over two seconds, as a trend needs time."""
    for step in range(STEPS):
        yield step
        time.sleep(0.1)


def numbers(count: int) -> Iterator[int]:
    """As `range(count)`, in steps."""
    for step in steps():
        yield from range(step * count // STEPS, (step + 1) * count // STEPS)


class Session:
    """An empty folder, a free loopback port, and one recording."""

    def __init__(self, name: str, heaptrace: Path) -> None:
        self.heaptrace, self.folder = heaptrace, CACHE / "runs" / name
        self.summary = self.folder / "summary.txt"
        self.options = ["--graph", "-o", str(self.folder / "trace.htr")]
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "COLUMNS": "160"}
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        with socket.create_server((LOOPBACK, 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text)

    def connect(self) -> socket.socket:
        return socket.create_connection((LOOPBACK, self.port), TIMEOUT)

    def is_listening(self) -> bool:
        try:
            self.connect().close()
        except ConnectionRefusedError:
            return False
        return True

    @contextmanager
    def started(self, *command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
        """`heaptrace run`. At the end it closes the program's input, and waits for it."""
        words = [str(it) for it in [self.heaptrace, "run", *self.options, "--", *command]]
        with (
            self.summary.open("w") as errors,
            (self.folder / "output.txt").open("w") as output,
            subprocess.Popen(
                words,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=errors,
                cwd=self.folder,
                env=self.variables,
                start_new_session=True,
            ) as process,
        ):
            try:
                yield process
                process.communicate(timeout=TIMEOUT)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *command: str | Path, text: Iterable[str] = (), status: int = 0) -> None:
        """Runs a command to its end, with this text as its input."""
        with self.started(*command) as process:
            for part in text:
                assert process.stdin
                process.stdin.write(part.encode())
                process.stdin.flush()
        require(process.returncode == status, f"status {process.returncode}; see {self.summary}")

    @contextmanager
    def serving(
        self, *command: str | Path, ready: Callable[[], bool] | None = None
    ) -> Iterator[None]:
        """Runs a server until the end of the block, and stops it as Ctrl-C does."""
        with self.started(*command) as process:
            wait_until(ready or self.is_listening, process, self.summary)
            yield
            os.killpg(process.pid, signal.SIGINT)

    @contextmanager
    def attached(self, *command: str | Path) -> Iterator[None]:
        """Starts a server untraced, and records the block with `heaptrace attach`."""
        log = self.folder / "output.txt"
        with running([str(it) for it in command], log, self.variables) as server:
            wait_until(self.is_listening, server, log)
            attach = [str(self.heaptrace), "attach", str(server.pid), *self.options]
            with running(attach, self.summary, self.variables) as tracer:
                wait_until(lambda: "attached to" in self.summary.read_text(), tracer, self.summary)
                yield

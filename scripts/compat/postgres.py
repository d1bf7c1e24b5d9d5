"""PostgreSQL under `pgbench -C`, which connects, and so forks, for each transaction."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from compat.traces import TIMEOUT, Failure, has_graph, recorded_processes, require

# A server that keeps up needs about a connection for each client, and one more that is closing.
CLIENTS, MAX_CONNECTIONS = 8, 50
# The server refuses to run as root.
AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] * (os.geteuid() == 0)


@contextmanager
def running(
    command: list[str], log: Path, variables: dict[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("w") as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, cwd=log.parent, env=variables
        ) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(TIMEOUT)
            finally:
                process.kill()


def wait_until(ready: Callable[[], bool], process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not ready():
        alive = process.poll() is None and time.monotonic() < deadline
        require(alive, f"{process.args!r} did not start: {log.read_text()}")
        time.sleep(0.05)


class Server:
    """A new cluster in a folder, with a free loopback port and a password of its own."""

    def __init__(self, folder: Path) -> None:
        programs = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"))
        require(programs, "PostgreSQL is missing; scripts/setup installs it")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.folder, self.log = folder, folder / "server.log"
        self.variables = {
            "PATH": f"{programs[-1].parent}:/usr/bin:/bin",
            "PGDATA": str(folder / "data"),
            "PGHOST": "127.0.0.1",
            "PGPORT": str(port),
            "PGUSER": "postgres",
            "PGPASSWORD": secrets.token_hex(),
        }

    def call(self, *command: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=False,
        )
        errors = "; ".join(done.stderr.splitlines()[:2])
        require(done.returncode == 0, f"{' '.join(command)} failed: {errors}")
        return done.stdout

    @contextmanager
    def started(self) -> Iterator[int]:
        password = self.folder / "password"
        password.write_text(self.variables["PGPASSWORD"])
        if AS_USER:
            for path in [self.folder, password]:
                shutil.chown(path, "nobody")
        self.call(*AS_USER, "initdb", "-N", "-U", "postgres", "-A", "md5", f"--pwfile={password}")
        command = [*AS_USER, "postgres", "-F", "-h", "127.0.0.1", "-k", "", f"-N{MAX_CONNECTIONS}"]
        with running(command, self.log, self.variables) as server:
            wait_until(lambda: "ready to accept" in self.log.read_text(), server, self.log)
            self.call("pgbench", "--initialize", "--quiet")
            yield server.pid

    def load(self, way: str, seconds: int) -> int:
        """Returns the number of clients served. Fails if one was refused or a process crashed."""
        try:
            output = self.call("pgbench", "-C", "-S", "-n", f"-c{CLIENTS}", "-j2", f"-T{seconds}")
        except Failure as failure:
            raise Failure(f"{way}: {failure}") from None
        faults = re.findall(r".*(?:ERROR|FATAL|PANIC|terminated by).*", self.log.read_text())
        require(not faults, f"{way}: the server logged {faults[:3]}")
        served = re.search(r"actually processed: ([1-9]\d*)", output)
        if not served:
            raise Failure(f"{way}: no client was served: {output}")
        print(f"postgresql: {way}: {served[1]} clients in {seconds} s")
        return int(served[1])


def check(heaptrace: Path, options: list[str], short: bool) -> str:
    """Returns a summary, or fails. `options` are those of `heaptrace attach`."""
    with tempfile.TemporaryDirectory() as name:
        server, trace, log = Server(Path(name)), Path(name, "trace.htr"), Path(name, "attach.log")
        with server.started() as pid:
            server.load("untraced", 2)
            command = [str(heaptrace), "attach", str(pid), "-o", str(trace), *options]
            with running(command, log, server.variables) as collector:
                wait_until(lambda: "attached to" in log.read_text(), collector, log)
                served = server.load("attached", 10 if short else 60)
                require(collector.poll() is None, f"attach ended early: {log.read_text()}")
            require(collector.returncode == 0, f"attach failed: {log.read_text()}")
            server.load("detached", 1)
        traced = recorded_processes(heaptrace, trace)
        summary = f"{served} clients, none refused, {traced} processes traced"
        require(2 * traced > served, f"{summary}: most clients' processes are missing")
        require(has_graph(heaptrace, trace), f"{summary}, but the trace has no heap graph")
    return summary

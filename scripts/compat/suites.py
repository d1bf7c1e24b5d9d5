"""Other projects' tests: which are chosen, where they come from, and how their results are read.

Each chosen test uses only loopback, its own files and its own processes. The short form leaves out
those that sleep long or assert how long something takes.
"""

import getpass
import json
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent.parent / "target/compatibility"
PASSED = "passed"


@dataclass(frozen=True)
class Part:
    """One command that runs some tests. `results` maps its output to each test's outcome."""

    name: str
    command: list[str]
    results: Callable[[str], dict[str, str]]
    variables: dict[str, str] = field(default_factory=dict)


def unpack(name: str, *packages: str) -> Path:
    """Installing a package of tests would upgrade the machine's own copy of what it tests."""
    folder = CACHE / name
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            download = ["apt-get", "download", "-qq", f"-oAPT::Sandbox::User={getpass.getuser()}"]
            subprocess.run([*download, *packages], cwd=draft, check=True)
            for package in Path(draft).glob("*.deb"):
                subprocess.run(["dpkg", "-x", package, Path(draft, "root")], check=True)
            Path(draft, "root").rename(folder)
    return folder


def tap_results(output: str) -> dict[str, str]:
    lines = re.findall(r"^(ok|not ok) \d+ (\S+)( # SKIP)?", output, re.MULTILINE)
    return {
        test: "skipped" if skip else PASSED if verdict == "ok" else "failed"
        for verdict, test, skip in lines
    }


def libtest_results(output: str) -> dict[str, str]:
    outcomes = {"ok": PASSED, "FAILED": "failed", "ignored": "skipped"}
    lines = re.findall(r"^test (\S+) .*?\.\.\. (ok|FAILED|ignored)", output, re.MULTILINE)
    return {test: outcomes[verdict] for test, verdict in lines}


# A module, and a pattern for the start of the `Class.method` names that are taken from it.
CPYTHON_SHORT = [
    ("test_signal", "PosixTests|WakeupSignalTests|RaiseSignalTest"),
    ("test_threading", "ThreadJoinOnShutdown.test_[123]|ThreadingExceptionTests"),
    ("test_subprocess", "POSIXProcessTestCase.test_(pass_fds|preexec|restore|run_abort|start_new)"),
    ("test_socket", "BasicTCPTest|BasicUDPTest|(Send|Recv)msgUnixStreamTest"),
]
CPYTHON_REST = [
    ("test_signal", "WakeupFDTests|WakeupSocketSignalTests|SiginterruptTest|PidfdSignalTest"),
    ("test_signal", "ItimerTest|PendingSignalsTests"),
    ("test_signal", "StressTest"),
    ("test_threadsignals", ""),
    ("_test_eintr", ""),
    ("test_file_eintr", ""),
    ("test_thread", ""),
    ("test_threading", "(?!ThreadJoinOnShutdown.test_[123]|ThreadingExceptionTests)"),
    ("test_threading_local", ""),
    ("test_fork1", ""),
    ("test_wait4", ""),
    ("test_subprocess", "ProcessTestCase[.]|RunFuncTestCase|ContextManagerTests"),
    (
        "test_subprocess",
        "POSIXProcessTestCase.(?!test_(pass_fds|preexec|restore|run_abort|start_new))",
    ),
    ("test_socket", "(Send|Recv)msg(Into)?(TCP|UDP|SCMRightsStream)Test|SendRecvFdsTests"),
    ("test_socket", "Interrupted|NonBlockingTCP|(TCP|UDP)Timeout|TCPCloser|BasicSocketPair"),
    ("test_socket", r"\w*FileObjectClassTestCase|BufferIOTest|InheritanceTest|SendfileUsing"),
]


def cpython(short: bool) -> list[Part]:
    libraries = [f"libpython3.11-{name}" for name in ["minimal", "stdlib", "testsuite"]]
    python = unpack("cpython", "python3.11-minimal", *libraries) / "usr/bin/python3.11"
    runner = [str(python), "-I", str(HERE / "unittest_tap.py")]
    return [
        Part(f"{module} {pattern}".strip(), [*runner, f"test.{module}", pattern], tap_results)
        for module, pattern in CPYTHON_SHORT + ([] if short else CPYTHON_REST)
    ]


GLIB_SHORT = "asyncqueue once private spawn-singlethread thread unix unix-fd unix-streams"
GLIB_REST = """
    642026 async-splice-output-stream cancellable cond contexts gsubprocess mainloop onceinit
    pollable slice-concurrent socket spawn-multithreaded spawn-test task thread-pool
    threadtests timeout timer"""


def glib(short: bool) -> list[Part]:
    root = unpack("glib", "libglib2.0-0", "libglib2.0-tests")
    tests = root / "usr/libexec/installed-tests/glib"
    libraries = root / "usr/lib" / sysconfig.get_config_var("MULTIARCH")
    variables = {"LD_LIBRARY_PATH": str(libraries), "GIO_USE_VFS": "local"}
    seed = "--seed=R02S" + "1" * 32
    return [
        Part(name, [str(tests / name), "--tap", "--keep-going", seed], tap_results, variables)
        for name in GLIB_SHORT.split() + ([] if short else GLIB_REST.split())
    ]


TOKIO_SHORT = """
    process_issue_42 process_smoke signal_multi_rt signal_usr1 task_blocking tcp_echo uds_stream"""
TOKIO_REST = """
    fs_file io_async_fd net_unix_pipe process_arg0 process_issue_2174
    process_kill_after_wait process_kill_on_drop rt_basic rt_common rt_handle_block_on rt_threaded
    signal_ctrl_c signal_drop_recv signal_drop_rt signal_drop_signal signal_notify_both
    signal_realtime signal_twice sync_mpsc tcp_into_split tcp_peek tcp_shutdown tcp_stream time_rt
    time_sleep udp uds_datagram"""
# tokio's own manifest would build a second tokio, and much that the chosen tests don't use.
TOKIO_MANIFEST = """
[workspace]

[package]
name = "tokio-tests"
edition = "2021"

[features]
default = ["full", "process", "sync", "test-util"]
full = []
process = []
sync = []
test-util = []

[dependencies]
futures = "0.3"
libc = "0.2"
nix = { version = "0.29", features = ["fs", "socket"] }
pin-project-lite = "0.2"
tempfile = "3"
tokio = { version = "=1.47.1", features = ["full", "test-util"] }
tokio-stream = "0.1"
tokio-test = "0.4"

[profile.dev]
debug = false
incremental = false
"""


def tokio(short: bool) -> list[Part]:
    folder = CACHE / "tokio"

    def cargo(*arguments: str) -> str:
        return subprocess.check_output(["cargo", "--quiet", *arguments], cwd=folder, text=True)

    manifest = folder / "Cargo.toml"
    if not (folder / "tests").is_dir() or manifest.read_text() != TOKIO_MANIFEST:
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "src").mkdir(parents=True)
        (folder / "src/lib.rs").touch()
        manifest.write_text(TOKIO_MANIFEST)
        packages = json.loads(cargo("metadata", "--format-version=1"))["packages"]
        crate = next(Path(it["manifest_path"]).parent for it in packages if it["name"] == "tokio")
        # The crate's lock file pins all other versions.
        shutil.copy(crate / "Cargo.lock", folder)
        shutil.copytree(crate / "tests", folder / "tests")
    names = TOKIO_SHORT.split() + ([] if short else TOKIO_REST.split())
    options = ["--target-dir=build", "--config=build.rustflags=['--cap-lints=allow']"]
    options += ["--message-format=json-render-diagnostics", *(f"--test={it}" for it in names)]
    messages = map(json.loads, cargo("build", *options).splitlines())
    built = {it["target"]["name"]: it["executable"] for it in messages if it.get("executable")}
    # That test reads a file of tokio's from the current folder.
    flags = ["--test-threads=2", "--skip=basic_fs"]
    return [Part(name, [built[name], *flags], libtest_results) for name in names]


SUITES = {"cpython": cpython, "glib": glib, "tokio": tokio}

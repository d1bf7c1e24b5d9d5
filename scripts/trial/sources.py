"""Fetches and builds the programs, once each. Nothing is installed outside target/."""

import getpass
import os
import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from compat.traces import require

TARGET = Path(__file__).resolve().parent.parent.parent / "target"
CACHE = TARGET / "trials"


def call(*command: str | Path, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    output = (done.stdout + done.stderr).strip()[-1000:]
    require(done.returncode == 0, f"{' '.join(map(str, command))} failed: {output}")
    return done.stdout


def provided(name: str, recipe: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has made by this recipe. It is made in place, as programs keep paths."""
    folder, stamp = CACHE / "programs" / name, CACHE / "programs" / f"{name}.recipe"
    if not (folder.is_dir() and stamp.is_file() and stamp.read_text() == recipe):
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        fill(folder)
        stamp.write_text(recipe)
    return folder


def tool(name: str) -> Path:
    """A server that scripts/setup-allocators takes from conda-forge."""
    program = TARGET / "tools" / name / name
    require(program.is_file(), f"{name} is missing; scripts/setup installs it")
    return program


def conda(package: str, *options: str) -> Path:
    """The prefix of conda-forge's NAME=VERSION."""
    require(shutil.which("micromamba"), f"micromamba is missing, and {package} needs it")
    create = ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"]
    return provided(
        package.split("=")[0], package, lambda it: call(*create, *options, "--prefix", it, package)
    )


def debian_source(package: str, build: str) -> Path:
    """The source of a package of this release, after the shell command `build` has run in it."""

    def fill(folder: Path) -> None:
        apt = [f"-oAPT::Sandbox::User={getpass.getuser()}", f"-oDir::Cache={source_lists()}"]
        apt += [f"-oDir::State::Lists={source_lists()}", "-oDir::Etc::SourceParts=-"]
        apt += [f"-oDir::Etc::SourceList={source_lists()}.list"]
        download = folder.with_name(f"{package}.download")
        shutil.rmtree(download, ignore_errors=True)
        download.mkdir()
        call("apt-get", *apt, "update")
        call("apt-get", *apt, "source", "--download-only", package, folder=download)
        call("dpkg-source", "--no-copy", "--extract", next(download.glob("*.dsc")), folder)
        shutil.rmtree(download)
        call("env", f"MAKEFLAGS=-j{os.cpu_count()}", "sh", "-ec", build, folder=folder)

    return provided(package, build, fill)


def source_lists() -> Path:
    """A folder for apt's lists of source packages. The file beside it names the mirror."""
    release, lists = platform.freedesktop_os_release()["VERSION_CODENAME"], CACHE / "apt"
    targets = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)"]
    mirrors = call(*targets, f"Release: {release}").split()
    require(mirrors, f"apt has no source for {release}")
    (lists / "partial").mkdir(parents=True, exist_ok=True)
    key = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
    lists.with_suffix(".list").write_text(f"deb-src [{key}] {mirrors[0]} {release} main\n")
    return lists


def crate(package: str, program: str, *options: str) -> Path:
    """A program of NAME@VERSION, after `cargo install`."""
    install = ["cargo", "install", "--locked", "--bin", program, *options, package]
    root = provided(program, " ".join(install), lambda it: call(*install, "--root", it))
    return root / "bin" / program

//! The platform under test. It is this machine's own, unless a script sets these variables:
//!
//! | Variable | Meaning |
//! |---|---|
//! | `E2E_PLATFORM` | Its name, such as `glibc-2.28`, by which a test is left out |
//! | `E2E_HEAPTRACE` | The binary under test |
//! | `E2E_READER` | A quicker binary for [`Trace`](super::Trace) to read with |
//! | `E2E_LIBRARIES` | The folder with its jemalloc, mimalloc and tcmalloc |
//! | `E2E_CC`, `E2E_CXX`, `E2E_RUSTC` | The commands that build programs for it, split at spaces |

use std::{env, fs};

/// Whether the tests run on the platform of this name.
pub fn is_platform(name: &str) -> bool {
    env::var("E2E_PLATFORM").is_ok_and(|platform| platform == name)
}

/// Whether they run on this machine's own, for which programs such as valgrind are built.
pub fn is_own_platform() -> bool {
    env::var_os("E2E_PLATFORM").is_none()
}

/// The path of the platform's `jemalloc`, `mimalloc` or `tcmalloc_minimal`; skips if it is missing.
pub fn allocator(name: &str) -> Option<String> {
    let folder = env::var("E2E_LIBRARIES")
        .unwrap_or_else(|_| format!("/usr/lib/{}-linux-gnu", env::consts::ARCH));
    let files = fs::read_dir(&folder).into_iter().flatten().flatten();
    let files = files.map(|file| file.file_name().display().to_string());
    let found = files.filter(|file| file.starts_with(&format!("lib{name}.so."))).min();
    if found.is_none() {
        super::skip(&format!("{name} is missing; scripts/setup installs it"));
    }
    Some(format!("{folder}/{}", found?))
}

pub(super) fn built_binary() -> String {
    env::var("E2E_HEAPTRACE").unwrap_or_else(|_| env!("CARGO_BIN_EXE_heaptrace").into())
}

pub(super) fn reader() -> String {
    env::var("E2E_READER").unwrap_or_else(|_| super::binary())
}

/// The command that compiles `source` with optimisation and debug information.
pub(super) fn compiler(source: &str) -> String {
    let (variable, native, flags) = match source.rsplit('.').next() {
        Some("rs") => ("E2E_RUSTC", "rustc", "--edition=2021 -O -g"),
        Some("cpp") => ("E2E_CXX", "g++", "-O2 -g -pthread"),
        _ => ("E2E_CC", "gcc", "-O2 -g -pthread"),
    };
    format!("{} {flags}", env::var(variable).as_deref().unwrap_or(native))
}

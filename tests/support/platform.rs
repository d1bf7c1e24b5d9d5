//! The platform under test. It is this machine's own, unless a script sets these variables:
//!
//! | Variable | Meaning |
//! |---|---|
//! | `E2E_PLATFORM` | Its name, such as `glibc-2.28`, by which a test is left out |
//! | `E2E_HEAPTRACE` | The binary under test |
//! | `E2E_READER` | A quicker binary for [`Trace`](super::Trace) to read with |
//! | `E2E_CC`, `E2E_CXX`, `E2E_RUSTC` | The commands that build programs for it, split at spaces |

use std::env;

/// Whether the tests run on the platform of this name.
pub fn is_platform(name: &str) -> bool {
    env::var("E2E_PLATFORM").is_ok_and(|platform| platform == name)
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

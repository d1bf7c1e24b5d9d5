//! What a test needs from the machine. A test that lacks it says so; with `CI=true` it fails.

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::{env, io, thread};

/// Says that the current test is skipped. The caller then returns.
pub fn skip(reason: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "no test may skip in CI: {reason}");
    // `eprintln!` would be captured, and shown only if the test failed.
    let test = thread::current();
    let _ = writeln!(io::stderr(), "SKIPPED {}: {reason}", test.name().unwrap_or("a test"));
}

/// Looks for a program on `PATH` and in `/usr/sbin`. An absolute path may name any file.
pub fn find_program(name: &str) -> Option<String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file())?;
    Some(found.display().to_string())
}

/// Whether a program or file is there; skips if not. Use as `if !have("nginx") { return; }`.
pub fn have(program: &str) -> bool {
    let found = find_program(program).is_some();
    if !found {
        skip(&format!("{program} is missing; scripts/setup installs it"));
    }
    found
}

/// Whether the tests run as root; skips if not.
pub fn have_root() -> bool {
    let root = nix::unistd::geteuid().is_root();
    if !root {
        skip("needs root");
    }
    root
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

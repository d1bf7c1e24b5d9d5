//! The binary and its library, installed side by side where every user can read them.
//!
//! The build folder won't do: it may lie in a private home, and traced programs change user.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use super::platform::built_binary;
use super::{Scratch, run};

static FOLDER: LazyLock<Scratch> = LazyLock::new(|| {
    extern "C" fn remove() {
        let _ = fs::remove_dir_all(FOLDER.path());
    }
    let folder = Scratch::new();
    // SAFETY: `remove` is a plain function that lives as long as the process.
    unsafe { libc::atexit(remove) };
    // Another process copies: a file that this one writes while it forks can't be executed.
    run(Command::new("install").args([&built_binary(), folder.path()])).success();
    folder
});

/// The folder, which lasts as long as the tests.
pub fn installed() -> &'static Scratch {
    &FOLDER
}

/// The path of the installed `heaptrace`.
pub fn binary() -> String {
    FOLDER.join("heaptrace")
}

/// The path of the installed `libheaptrace.so`, which lies beside [`binary`].
pub fn library() -> &'static str {
    static LIBRARY: LazyLock<String> = LazyLock::new(|| {
        FOLDER.heaptrace(&["library", "--install", FOLDER.path()]).success();
        FOLDER.join("libheaptrace.so")
    });
    &LIBRARY
}

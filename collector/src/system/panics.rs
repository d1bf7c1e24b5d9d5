//! Keeps a bug in naming or in a heap graph from ending the recording.

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};

#[cfg(panic = "abort")]
compile_error!("the collector recovers from panics, so it must be built with panic = \"unwind\"");

/// Runs `work`, and turns its panic into an error. The caller must then discard whatever `work`
/// may have left half changed.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied());
        anyhow!("heaptrace has a bug ({})", message.unwrap_or("a panic"))
    })
}

/// Panics if `HEAPTRACE_TEST_PANIC` is `TASK:SUBJECT`.
pub fn provoke(task: &str, subject: &str) {
    let order = env::var("HEAPTRACE_TEST_PANIC").unwrap_or_default();
    assert!(order.split_once(':') != Some((task, subject)), "HEAPTRACE_TEST_PANIC is set");
}

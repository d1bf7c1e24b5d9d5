//! Stands in for `inject` on the processors that it has no stub for.

use anyhow::{Result, bail};

use crate::process::Process;

pub fn start_recording(_: Process, _: &str, _: &dyn Fn() -> bool) -> Result<()> {
    bail!(
        "attaching by ptrace is supported only on x86-64; start the program with --paused or \
         HEAPTRACE_PAUSED=1, and attach to it then"
    )
}

pub fn remove_hooks(_: Process) -> Result<bool> {
    Ok(false)
}

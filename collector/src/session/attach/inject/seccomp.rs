//! Refuses a sandboxed program, unless every system call of ours is known to pass its filters.

use anyhow::{Result, bail};
use heaptrace_shared::seccomp::{
    EXITING, FOLLOWING, IDENTIFYING, LOADING, LOADING_UNDER_MUSL, PATCHING, RECORDING, Verdict,
};

use super::layout::Layout;
use crate::process::procfs::thread_ids;
use crate::process::tracer::seccomp::{Sandbox, surely_has_only_our_filters};

/// Each thread has filters of its own, and any of them may run a hook.
pub fn check_all(layout: &Layout) -> Result<()> {
    let threads = thread_ids(layout.process.pid).into_iter();
    for tid in threads.filter(|&tid| !surely_has_only_our_filters(tid)) {
        layout.with_stopped(tid, |_, _| check(layout, tid).map(Some))?;
    }
    Ok(())
}

/// `tid` is stopped.
pub fn check(layout: &Layout, tid: u32) -> Result<()> {
    if surely_has_only_our_filters(tid) {
        return Ok(());
    }
    let sandbox = Sandbox::read(tid);
    if matches!(sandbox, Sandbox::Unknown) {
        bail!(
            "its seccomp sandbox might kill it for our system calls; as root outside any \
             sandbox, heaptrace can check that"
        )
    }
    let deadly = PATCHING.iter().filter(|call| sandbox.verdict(call) == Verdict::MayKill);
    let of_musl = if layout.musl.is_some() { LOADING_UNDER_MUSL } else { &[] };
    let needed =
        [FOLLOWING, LOADING, of_musl, RECORDING, EXITING, IDENTIFYING].into_iter().flatten();
    for call in needed.chain(deadly) {
        let harm = match sandbox.verdict(call) {
            Verdict::Passes => continue,
            Verdict::MayFail => "may refuse",
            Verdict::MayKill => "may kill it for",
        };
        bail!(
            "its seccomp sandbox {harm} our call of {}; allow that call, or start it under \
             `heaptrace run`",
            call.name()
        );
    }
    Ok(())
}

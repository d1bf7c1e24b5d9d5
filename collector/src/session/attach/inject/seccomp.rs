//! Refuses a sandboxed program, unless every system call of ours is known to pass its filters.

use anyhow::{Result, bail};
use heaptrace_shared::seccomp::{
    EXITING, FOLLOWING, IDENTIFYING, LOADING, PATCHING, RECORDING, Verdict,
};

use super::layout::Layout;
use crate::process::tracer::inherited::surely_has_only_our_filters;
use crate::process::tracer::sandbox::Sandbox;
use crate::process::tracer::stop::StoppedThread;

/// Each thread has filters of its own, and any of them may run a hook.
pub fn check_all(layout: &Layout) -> Result<()> {
    for id in layout.process.threads().into_iter().filter(|&id| !surely_has_only_our_filters(id)) {
        layout.with_stopped(id, |thread, _| check(thread).map(Some))?;
    }
    Ok(())
}

pub fn check(thread: &StoppedThread) -> Result<()> {
    if surely_has_only_our_filters(thread.tid) {
        return Ok(());
    }
    let sandbox = Sandbox::read(thread.tid);
    if matches!(sandbox, Sandbox::Unknown) {
        bail!(
            "its seccomp sandbox might kill it for our system calls; as root outside any \
             sandbox, heaptrace can check that"
        )
    }
    let deadly = PATCHING.iter().filter(|call| sandbox.verdict(call) == Verdict::MayKill);
    for call in
        [FOLLOWING, LOADING, RECORDING, EXITING, IDENTIFYING].into_iter().flatten().chain(deadly)
    {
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

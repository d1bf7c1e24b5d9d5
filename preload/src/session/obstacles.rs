//! Tells the collector what keeps this process from being traced in full, so that the report says so.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::patch::Unpatched;
use heaptrace_shared::program::Obstacle;

use super::header::header;
use super::identity::identity;
use crate::loader;

/// `pid` and `stamp` are 0 where the system calls for them might be forbidden.
pub fn report(obstacle: Obstacle, pid: u32, stamp: u64) {
    let message = ExecMessage { stamp, pid, failed: false, obstacle: Some(obstacle) };
    header().post(message, identity().executable().to_bytes());
}

/// Outlasts a connection, as its cause does.
static UNPATCHED: AtomicU8 = AtomicU8::new(0);

/// Notes why a module that may have an allocator is not patched. The first cause says the most.
pub fn note_unpatched(cause: Unpatched) {
    set_unpatched(Unpatched::from_byte(UNPATCHED.load(Relaxed)).or(Some(cause)));
}

pub fn set_unpatched(cause: Option<Unpatched>) {
    UNPATCHED.store(cause.map_or(0, |it| it as u8), Relaxed);
    report_unpatched();
}

/// Tells the present collector.
pub fn report_unpatched() {
    header().unpatched.store(UNPATCHED.load(Relaxed), Relaxed);
}

static HAS_CALLED_DLMOPEN: AtomicBool = AtomicBool::new(false);

/// `dlmopen` gives a library a C library of its own, whose heap we can't see.
pub fn note_new_namespace() {
    if !HAS_CALLED_DLMOPEN.swap(true, Relaxed) {
        report_namespaces();
    }
}

/// Tells the present collector, if the process has more than one namespace.
pub fn report_namespaces() {
    if HAS_CALLED_DLMOPEN.load(Relaxed) || loader::has_other_namespace() {
        report(Obstacle::OtherNamespace, 0, 0);
    }
}

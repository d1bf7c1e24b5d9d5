//! Tells the collector what keeps this process from being traced in full, so that the report says so.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;

use super::header::header;
use super::identity::identity;
use crate::loader;

/// `pid` and `stamp` are 0 where the system calls for them might be forbidden.
pub fn report(obstacle: Obstacle, pid: u32, stamp: u64) {
    let message = ExecMessage { stamp, pid, failed: false, obstacle: Some(obstacle) };
    header().post(message, identity().executable().to_bytes());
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

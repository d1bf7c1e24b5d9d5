//! `dlmopen` gives a library a C library of its own, whose heap we can't see. The trace says so.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use heaptrace_shared::mailbox::ExecMessage;
use heaptrace_shared::program::Obstacle;

use super::Detour;
use crate::arch::Caller;
use crate::loader::{self, next};
use crate::process::{self, header, identity};

static WAS_ASKED_FOR: AtomicBool = AtomicBool::new(false);

export_with_detour!("dlmopen", dlmopen);

/// The real function goes by its caller's search path, so we jump to it.
extern "C" fn dlmopen(namespace: usize, _: usize, _: Caller) -> Detour {
    process::ensure_started();
    if namespace != libc::LM_ID_BASE as usize && !WAS_ASKED_FOR.swap(true, Relaxed) {
        tell_of_namespaces();
    }
    Detour::to(next::DLMOPEN.or_find("dlmopen"))
}

/// Tells the present collector, if the process has more than one namespace.
pub fn tell_of_namespaces() {
    if WAS_ASKED_FOR.load(Relaxed) || loader::has_other_namespace() {
        let obstacle = Some(Obstacle::OtherNamespace);
        let news = ExecMessage { stamp: 0, pid: 0, failed: false, obstacle };
        header().post(news, identity().executable().to_bytes());
    }
}

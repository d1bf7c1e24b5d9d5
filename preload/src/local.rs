//! The few words of thread-local storage. Everything larger hangs off [`Local::thread`].

use std::cell::Cell;

use crate::arch;
use crate::hooks::EnvironmentSpace;
use crate::sampler::Countdown;
use crate::thread::Thread;

/// All zeros is a valid start.
#[repr(C)]
pub struct Local {
    pub countdown: Countdown,
    /// 0 outside the hooks. Inside, the hook's stack pointer, perhaps with [`RECORDING`].
    pub busy: Cell<usize>,
    pub thread: Cell<*mut Thread>,
    pub environment_space: EnvironmentSpace,
    /// Where its signal stack starts, or 0. Only heap graphs read it.
    pub signal_stack: Cell<usize>,
}

/// The hook is in our own code, so a nested call can only come from a signal handler.
pub const RECORDING: usize = 1;
/// The thread is inside [`exclusive`](crate::exclusive), and a nested call is our own.
pub const INTERNAL: usize = usize::MAX - 1;

#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the slot lives as long as its thread, and `Local` can't be shared with another.
    unsafe { &*arch::local_address() }
}

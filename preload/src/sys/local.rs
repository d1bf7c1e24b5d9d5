//! The few words of thread-local storage. Everything larger hangs off [`Local::thread`].

use std::cell::Cell;

use super::arch;

/// All zeros is a valid start.
#[repr(C)]
pub struct Local {
    pub countdown: Countdown,
    /// 0 outside the hooks. Inside, the hook's stack pointer, perhaps with [`RECORDING`].
    pub busy: Cell<usize>,
    /// The block that the outermost patched function was given, with its bits flipped.
    pub outer_block: Cell<usize>,
    /// The thread's [ring and latest stack](crate::record::thread), or null.
    pub thread: Cell<*mut ()>,
    /// A mapping and its length in words, for a child's environment that is too large for the stack.
    pub environment_space: Cell<(*mut usize, usize)>,
    /// Where its signal stack starts, or 0. Only heap graphs read it.
    pub signal_stack: Cell<usize>,
}

// The fast paths in assembly rely on it.
const _: () = assert!(std::mem::offset_of!(Local, countdown.near) == 0);

/// A thread's distance in bytes to its next [sample](crate::record::sampler).
#[repr(C)]
pub struct Countdown {
    /// Never above the mean distance, so that a larger block always takes the slow path.
    pub near: Cell<usize>,
    /// The rest of the distance.
    pub far: Cell<usize>,
    /// The state of the random generator. 0 until the first distance has been drawn.
    pub random: Cell<u64>,
}

/// The hook is in our own code, so a nested call can only come from a signal handler.
pub const RECORDING: usize = 1;
/// The thread is inside the critical section, and a nested call is our own.
pub const INTERNAL: usize = usize::MAX - 1;

// Even a `const` thread_local! calls __tls_get_addr, which may call malloc.
std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".p2align 3",
    ".globl heaptrace_local",
    ".hidden heaptrace_local",
    "heaptrace_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

#[inline(always)]
pub fn local() -> &'static Local {
    // SAFETY: the slot lives as long as its thread, and `Local` can't be shared with another.
    unsafe { &*arch::local_address().cast() }
}

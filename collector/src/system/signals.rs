//! The signal mask of our own threads.

use nix::sys::signal::{SigSet, SigmaskHow};

/// Blocks all signals while `work` runs. A thread that `work` starts keeps them blocked.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let result = work();
    _ = before.and_then(|before| before.thread_set_mask());
    result
}

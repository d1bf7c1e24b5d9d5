//! Halts the other threads of a process whose next step is to end them.
//!
//! They get the signal with which glibc reaches all threads for `setuid`, and which its functions
//! neither block nor wait for. The handler never returns, so no call is seen to be interrupted.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;

use heaptrace_shared::layout;

use crate::sys;

const SIGSETXID: usize = 33;
const SA_RESTORER: c_int = 0x0400_0000;
/// So many signals stay pending, and so many threads are on their way to the handler at once.
const PENDING: usize = 64;

/// The kernel's structure. glibc's `sigaction` refuses this signal.
#[repr(C)]
struct Action {
    handler: extern "C" fn() -> !,
    flags: u64,
    restorer: u64,
    mask: u64,
}

/// False if they run on. Either way the caller must end the process, and take no lock before that.
pub fn other_threads() -> bool {
    sys::swap_signal_mask(u64::MAX);
    // A heap graph reads the registers from the signal's frame. They tell a call that is to restart.
    let flags = (libc::SA_ONSTACK | libc::SA_SIGINFO | libc::SA_RESTART | SA_RESTORER) as u64;
    let action = Action { handler: halt, flags, restorer: layout::HALT_RETURN, mask: u64::MAX };
    let arguments = [SIGSETXID, &raw const action as usize, 0, 8];
    // SAFETY: it is a kernel signal action, and the library is never unloaded.
    unsafe { sys::syscall(libc::SYS_rt_sigaction, arguments) }.is_ok()
        && (0..PENDING).all(|_| signal_another())
}

/// The kernel picks a thread that does not block the signal: one that has not halted yet.
fn signal_another() -> bool {
    // SAFETY: the handler is in place.
    unsafe { sys::syscall(libc::SYS_kill, [sys::pid() as usize, SIGSETXID, 0, 0]) }.is_ok()
}

extern "C" fn halt() -> ! {
    signal_another();
    loop {
        layout::wait(&AtomicU32::new(0), 0, None);
    }
}

//! Judges whether a stopped thread may load a library and ask the allocator a question.
//!
//! It may not while it is in the loader, the allocator, `fork`, our own library or a signal
//! handler, which may have interrupted any of them.

use super::arch::{self, Registers, SystemCall};
use super::stack::{self, End};
use super::survey::Survey;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Safe,
    /// Nothing speaks against it, but a part of the stack could not be read.
    Unsure,
    Unsafe,
}

pub fn judge(survey: &Survey, registers: &Registers) -> Verdict {
    let is_delicate = |&address: &u64| {
        survey.delicate_objects.iter().any(|object| object.holds(address))
            || survey.delicate_functions.iter().any(|function| function.contains(&address))
    };
    let innermost = registers.for_unwinding()[arch::RETURN_ADDRESS];
    if is_delicate(&innermost) {
        return Verdict::Unsafe;
    }
    let stack = stack::walk(&survey.memory, registers.for_unwinding());
    let in_c_library = |&address: &u64| survey.c_library.iter().any(|it| it.holds(address));
    // The allocator's inner functions have no names, and `free` jumps to them without a frame.
    let is_harmless = match stack.addresses.iter().position(|address| !in_c_library(address)) {
        Some(0) => true,
        Some(depth) => match registers.system_call() {
            Some(call) => is_harmless(&call),
            None => depth == 1 && !survey.near_malloc.contains(&innermost),
        },
        None => false,
    };
    match stack.end {
        _ if !is_harmless || stack.addresses.iter().any(is_delicate) => Verdict::Unsafe,
        End::SignalHandler => Verdict::Unsafe,
        End::Unknown => Verdict::Unsure,
        End::Outermost => Verdict::Safe,
    }
}

/// Whether the C library does not make this call with one of its inner locks held.
fn is_harmless(call: &SystemCall) -> bool {
    let [_, second, third, ..] = call.arguments;
    match call.number {
        libc::SYS_futex => {
            let waits_for_lock =
                second as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT && third == 2;
            call.was_blocked() && !waits_for_lock
        }
        // The allocator reads one byte of a setting in /proc.
        libc::SYS_read => call.was_blocked() || third != 1,
        libc::SYS_openat => call.was_blocked(),
        libc::SYS_mmap
        | libc::SYS_munmap
        | libc::SYS_mremap
        | libc::SYS_mprotect
        | libc::SYS_madvise
        | libc::SYS_brk
        | libc::SYS_close
        | libc::SYS_clone
        | libc::SYS_clone3
        | libc::SYS_execve
        | libc::SYS_getrandom
        | libc::SYS_sched_getaffinity
        | libc::SYS_rt_sigprocmask => false,
        _ => true,
    }
}

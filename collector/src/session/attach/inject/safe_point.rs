//! Judges whether a stopped thread may load a library and ask the allocator a question.
//!
//! It may not while it is in the loader, the allocator, `fork` or our own library, nor in a signal
//! handler that has interrupted any of them. A child that was forked in a handler never leaves that.

use super::arch::{self, FrameRegisters, Registers, SignalContext, SystemCall};
use super::stack::{self, End};
use super::survey::Survey;

/// No more signal handlers are looked through.
const MAX_NESTING: usize = 8;
/// What the stub may take of an alternate stack, with room to spare.
const STUB_STACK: u64 = 8 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Safe,
    /// Nothing speaks against it, but it is in a signal handler or a part of its stack is unreadable.
    Unsure,
    Unsafe,
}

pub fn judge(survey: &Survey, registers: &Registers) -> Verdict {
    let (mut frame, mut call) = (registers.for_unwinding(), registers.system_call());
    let stack_pointer = frame[arch::STACK_POINTER];
    for nesting in 0..MAX_NESTING {
        let context = match judge_up_to_signal(survey, frame, call.take(), nesting > 0) {
            None => break,
            Some(End::Outermost) if nesting == 0 => return Verdict::Safe,
            Some(End::Outermost | End::Unknown) => return Verdict::Unsure,
            Some(End::SignalHandler(context)) => context,
        };
        let Some(words) = survey.memory.array(context, SignalContext::WORDS) else { break };
        let SignalContext { registers, alternate_stack: stack } = SignalContext::new(&words);
        if stack.contains(&stack_pointer) && stack_pointer - stack.start < STUB_STACK {
            break;
        }
        frame = registers;
    }
    Verdict::Unsafe
}

/// Judges the frames up to the next signal. `None` if they are unsafe, or else how they end.
fn judge_up_to_signal(
    survey: &Survey,
    registers: FrameRegisters,
    call: Option<SystemCall>,
    is_interrupted: bool,
) -> Option<End> {
    let is_delicate = |&address: &u64| {
        survey.delicate_objects.iter().any(|object| object.holds(address))
            || survey.delicate_functions.iter().any(|function| function.contains(&address))
    };
    let innermost = registers[arch::RETURN_ADDRESS];
    if is_delicate(&innermost) {
        return None;
    }
    let stack = stack::walk(&survey.memory, registers);
    let in_c_library = |&address: &u64| survey.c_library.iter().any(|it| it.holds(address));
    let is_lockless = |address| survey.lockless_functions.iter().any(|it| it.contains(address));
    // A handler that ends with a call into the C library may have left no frame of its own.
    let handler = matches!(stack.end, End::SignalHandler(_)).then(|| stack.addresses.len() - 1);
    let depth = stack.addresses.iter().position(|it| !in_c_library(it));
    let depth = depth.or(handler.filter(|&depth| depth > 0))?;
    // The allocator's inner functions have no names, and `free` jumps to them without a frame.
    let is_harmless = match (depth, call) {
        (0, _) => true,
        (_, Some(call)) => is_harmless(&call),
        // A signal's frame does not say which system call it has interrupted.
        (depth, None) if is_interrupted && is_lockless(&stack.addresses[depth - 1]) => true,
        (depth, None) => depth == 1 && !survey.near_malloc.contains(&innermost),
    };
    (is_harmless && !stack.addresses.iter().any(is_delicate)).then_some(stack.end)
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

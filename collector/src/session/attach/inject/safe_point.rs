//! Judges whether a stopped thread may load a library and ask the allocator a question.
//!
//! It may not while it is in the loader, the allocator, `fork` or our own library, nor in a signal
//! handler that has interrupted any of them. A child that was forked in a handler never leaves that.

use nix::libc;

use super::layout::Layout;
use crate::process::arch::{Registers, STACK_POINTER, SystemCall, signal_context};
use crate::process::elf::ElfImage;
use crate::process::unwind::{Step, Unwinder};

const MAX_FRAMES: usize = 256;
/// No more signal handlers are looked through.
const MAX_NESTING: usize = 8;
/// What the stub may take of an alternate stack, with room to spare.
const STUB_STACK: u64 = 8 << 10;

/// How a walk of the stack has ended.
enum End {
    Outermost,
    /// In the frame of a signal, whose context is at this address. The last frame is not the
    /// program's, but the return to the kernel.
    SignalHandler(u64),
    Unknown,
}

/// With `accepts_unsure`, it is enough that no frame is unsafe, though the thread is in a signal
/// handler or a part of its stack is unreadable.
pub fn is_safe(layout: &Layout, mut registers: Registers, accepts_unsure: bool) -> bool {
    let stack_pointer = registers.general[STACK_POINTER];
    for nesting in 0..MAX_NESTING {
        let context = match judge_up_to_signal(layout, &registers, nesting > 0) {
            None => break,
            Some(End::Outermost) if nesting == 0 => return true,
            Some(End::Outermost | End::Unknown) => return accepts_unsure,
            Some(End::SignalHandler(context)) => layout.memory().fields(context),
        };
        let Some((interrupted, stack)) = context.map(signal_context) else { break };
        if stack.contains(&stack_pointer) && stack_pointer - stack.start < STUB_STACK {
            break;
        }
        registers = interrupted;
    }
    false
}

/// Judges the frames up to the next signal. `None` if they are unsafe, or else how they end.
fn judge_up_to_signal(layout: &Layout, registers: &Registers, is_interrupted: bool) -> Option<End> {
    let innermost = registers.instruction_pointer;
    let is_unsafe = |&address: &u64| {
        layout.unsafe_objects.iter().any(|object| object.holds(address))
            || layout.unsafe_functions.iter().any(|function| function.contains(&address))
    };
    if is_unsafe(&innermost) {
        return None;
    }
    let (addresses, end) = walk(layout, registers);
    let in_c_library = |&address: &u64| layout.c_library.iter().any(|it| it.holds(address));
    let is_lockless = |address| layout.lockless_functions.iter().any(|it| it.contains(address));
    // A handler that ends with a call into the C library may have left no frame of its own.
    let handler = matches!(end, End::SignalHandler(_)).then(|| addresses.len() - 1);
    let depth = addresses.iter().position(|it| !in_c_library(it));
    let depth = depth.or(handler.filter(|&depth| depth > 0))?;
    // The allocator's inner functions have no names, and `free` jumps to them without a frame.
    let is_harmless = match (depth, registers.system_call) {
        (0, _) => true,
        (depth, call) if layout.musl.is_some() => {
            // Its inner locks are waited for further in. `syscall` may have lost its symbol to a hook.
            let is_blocked = call
                .is_some_and(|it| it.was_blocked() && (it.number != libc::SYS_futex || depth == 1));
            // A handler may be musl's own, which waits for all threads.
            is_lockless(&addresses[depth - 1]) || (is_blocked && Some(depth) != handler)
        }
        (_, Some(call)) => is_harmless(&call),
        // A signal's frame does not say which system call it has interrupted.
        (depth, None) if is_interrupted && is_lockless(&addresses[depth - 1]) => true,
        (depth, None) => depth == 1 && !layout.near_malloc.contains(&innermost),
    };
    (is_harmless && !addresses.iter().any(is_unsafe)).then_some(end)
}

/// The address of each frame's code, innermost first. Only the plain rules of an unwind table are
/// followed, because a wrong frame could make a thread seem safe.
fn walk(layout: &Layout, registers: &Registers) -> (Vec<u64>, End) {
    let (memory, mut objects, mut addresses) =
        (layout.memory(), Vec::<ElfImage>::new(), Vec::new());
    let mut unwinder = Unwinder::new(memory, &layout.mappings, layout.musl.as_ref(), |code| {
        if !objects.iter().any(|object| object.holds(code)) {
            objects.extend(ElfImage::around(memory, &layout.mappings, code));
        }
        objects.iter().find(|object| object.holds(code)).cloned()
    });
    let end = unwinder.frames(registers).take(MAX_FRAMES).find_map(|frame| {
        addresses.push(frame.code);
        match frame.step.filter(|step| step.is_plain) {
            _ if frame.is_signal => Some(End::SignalHandler(frame.registers[STACK_POINTER])),
            Some(Step { return_address: None | Some(0), .. }) => Some(End::Outermost),
            Some(_) => None,
            None => Some(End::Unknown),
        }
    });
    (addresses, end.unwrap_or(End::Unknown))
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

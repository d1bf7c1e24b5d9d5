//! The other side of `heaptrace.h` and of the crate `heaptrace-api`.
//!
//! Programs find [`call`] by asking `memfrob` to change no bytes at a certain address. A function
//! of the C library needs no linking, and is redirected like any other hook when we attach. The key
//! and the calls' numbers are compiled into programs, so they never change. Unknown calls do nothing.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaptrace_shared::clock::monotonic_nanos;
use heaptrace_shared::event::{Head, Kind, byte_payload};
use heaptrace_shared::layout::mode;

use super::stale;
use crate::record::{Hook, should_record, should_record_allocation, should_record_free};
use crate::session::heartbeat::{is_stalled, wait_while};
use crate::session::{self, header, sampled};
use crate::sys;
use crate::unwind::Caller;

const KEY: usize = 0x6865_6170_7472_6331;
const MAX_NAME: usize = 255;
/// Keeps a pool's block apart from `malloc`'s among the sampled addresses. Events drop this bit.
const POOLED: usize = 1 << 63;

/// Snapshots may delay the program by half a second, and beyond that by a twentieth of its time.
const WAIT_CREDIT_NANOS: u64 = 500_000_000;
const WAIT_SHARE: u64 = 20;

const ALLOC: usize = 1;
const FREE: usize = 2;
const FREE_RANGE: usize = 3;
const MOVE: usize = 4;
const TYPE: usize = 5;
const WEAK: usize = 6;
const SNAPSHOT: usize = 7;
const PAUSE: usize = 8;
const RESUME: usize = 9;
const EXCHANGE: usize = 10;

export_with_caller!("heaptrace_private_call", 3, call);
std::arch::global_asm!(".hidden heaptrace_private_call");

unsafe extern "C" {
    fn heaptrace_private_call();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memfrob(bytes: *mut u8, length: usize) -> *mut u8 {
    if (bytes as usize, length) == (KEY, 0) && should_record() {
        return heaptrace_private_call as *mut u8;
    }
    for index in 0..length {
        // SAFETY: the program passes so many bytes, for what the function is defined to do.
        unsafe { *bytes.add(index) ^= 42 };
    }
    bytes
}

unsafe extern "C" fn call(number: usize, block: usize, other: usize, caller: Caller) -> usize {
    let send = |kind: Kind, value: usize, text: &[u8]| {
        let head = Head { kind, address: block as u64, value: value as u64, detail: 0 };
        Hook::enter(caller).inspect(|hook| hook.long(head, byte_payload(text)));
    };
    let name = || {
        // SAFETY: the calls that take a name pass a C string or null.
        let name = if other == 0 { c"" } else { unsafe { CStr::from_ptr(other as *const c_char) } };
        &name.to_bytes()[..name.count_bytes().min(MAX_NAME)]
    };
    match number {
        // SAFETY: the wrapper passes its work.
        EXCHANGE => return unsafe { exchange(block, other as *const Work, caller) },
        SNAPSHOT => snapshot(name(), caller),
        PAUSE | RESUME => send(Kind::Pause, (number == PAUSE).into(), &[]),
        _ if block == 0 => {}
        ALLOC if should_record_allocation(other) => {
            if let Some(hook) = Hook::enter(caller) {
                hook.allocated(Kind::PoolAllocate, block | POOLED, other);
            }
        }
        FREE if should_record_free(block | POOLED) => send(Kind::PoolFree, 1, &[]),
        FREE_RANGE => send(Kind::PoolFree, other, &[]),
        MOVE if other != 0 && should_record_free(block | POOLED) => {
            if session::mode() == mode::SAMPLING {
                sampled::insert(other | POOLED);
            }
            send(Kind::PoolMove, other, &[]);
        }
        TYPE if may_be_known(block) => send(Kind::Type, 0, name()),
        WEAK if may_be_known(block) => send(Kind::Weak, other.wrapping_sub(block), &[]),
        _ => {}
    }
    0
}

/// Waits while resident memory is measured, unless the program has spent too much time on that.
fn snapshot(name: &[u8], caller: Caller) {
    /// When the waits so far will be no more than their share of the time.
    static EVEN_AT: AtomicU64 = AtomicU64::new(0);
    let Some(hook) = Hook::enter(caller) else { return };
    let (measured, start) = (&header().snapshots_measured, monotonic_nanos());
    let waits = EVEN_AT.load(Relaxed) <= start + WAIT_CREDIT_NANOS * WAIT_SHARE && !is_stalled();
    let head = Head { kind: Kind::Snapshot, address: 0, value: waits.into(), detail: 0 };
    let before = measured.load(Relaxed);
    hook.long(head, byte_payload(name));
    drop(hook);
    if waits && !is_stalled() && sys::owns_memory() {
        wait_while(measured, before, Duration::MAX);
        let spent = monotonic_nanos() - start;
        EVEN_AT.store(EVEN_AT.load(Relaxed).max(start) + spent * WAIT_SHARE, Relaxed);
    }
}

fn may_be_known(block: usize) -> bool {
    session::mode() != mode::SAMPLING || sampled::may_hold(block)
}

/// How the wrapper's structure begins.
#[repr(C)]
struct Work {
    run: unsafe extern "C" fn(*const Work) -> usize,
    size: usize,
}

/// Runs a wrapped allocator, which frees `old` unless that is 0, and returns a block unless the
/// size is 0. Even a call that is not sampled is a hook, so that nothing inside it counts.
unsafe fn exchange(old: usize, work: *const Work, caller: Caller) -> usize {
    // SAFETY: the caller vouches for `work`, and each way below runs it once.
    let (size, real) = unsafe { ((*work).size, || ((*work).run)(work)) };
    let Some(hook) = Hook::enter(caller) else { return real() };
    let wants_old = old != 0 && should_record_free(old);
    if size == 0 {
        wants_old.then(|| hook.short(Kind::Free, old));
        return real();
    }
    let wants_new = should_record_allocation(size);
    hook.reallocate((old, wants_old), (size, wants_new), || {
        let block = real();
        if wants_new && block != 0 && old == 0 {
            // SAFETY: it has just been allocated.
            unsafe { stale::clear(block as *mut _, size) };
        }
        block
    })
}

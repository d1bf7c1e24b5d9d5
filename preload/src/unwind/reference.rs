//! The test mode: checks a stack against libgcc's unwinder, which shares no code or cache with ours.

use std::ffi::{c_int, c_void};

use heaptrace_shared::event::StackEnd;

use super::stack::{Frame, Stack};
use crate::loader::next::{self, call_address};
use crate::sys;

const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, interrupted: *mut c_int) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// libgcc calls this where glibc has it. Importing it would keep the library from loading under musl.
#[unsafe(no_mangle)]
unsafe extern "C" fn _dl_find_object(address: usize, found: *mut c_void) -> c_int {
    match next::FIND_OBJECT.address() {
        0 => -1,
        // SAFETY: it is libgcc's call, passed on.
        real => unsafe { call_address!(real, (address, found) -> c_int) },
    }
}
std::arch::global_asm!(".hidden _dl_find_object");

struct Comparison<'a> {
    /// The frames still to be matched, outermost first.
    rest: &'a [Frame],
    /// The hook's own frames have been passed.
    started: bool,
    whole: bool,
    differs: bool,
}

#[cold]
#[inline(never)]
pub fn matches_reference(stack: &Stack) -> bool {
    // libgcc does not guess, so it is only asked up to the first frame without a table.
    let guessed = stack.frames().iter().rposition(|frame| frame.flags != 0);
    let mut comparison = Comparison {
        rest: &stack.frames()[guessed.unwrap_or(0)..],
        started: false,
        whole: guessed.is_none() && stack.end == StackEnd::Whole,
        differs: false,
    };
    // SAFETY: the comparison outlives the call.
    sys::keeping_errno(|| unsafe { _Unwind_Backtrace(visit, (&raw mut comparison).cast()) });
    !comparison.differs && comparison.rest.is_empty()
}

extern "C" fn visit(context: *mut c_void, comparison: *mut c_void) -> c_int {
    let mut interrupted = 0;
    // SAFETY: libgcc passes a context and our own pointer.
    let (comparison, address, sp) = unsafe {
        (
            &mut *comparison.cast::<Comparison<'_>>(),
            _Unwind_GetIPInfo(context, &raw mut interrupted),
            _Unwind_GetCFA(context),
        )
    };
    let Some((expected, rest)) = comparison.rest.split_last() else {
        comparison.differs = comparison.whole && address != 0;
        return STOP;
    };
    if !comparison.started && sp < expected.registers.sp {
        return GO_ON;
    }
    comparison.started = true;
    comparison.differs = expected.registers.address != address + interrupted as usize;
    comparison.rest = rest;
    if comparison.differs || (rest.is_empty() && !comparison.whole) { STOP } else { GO_ON }
}

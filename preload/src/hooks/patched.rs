//! The hook of every entry point that has been [patched](crate::patch). Its slot says what the
//! function does with which arguments.
//!
//! An allocator's functions call each other. So even a call that is not sampled is a hook, and the
//! calls nested in it go straight on.

use heaptrace_shared::event::{Head, Kind};
use heaptrace_shared::layout::mode;
use heaptrace_shared::patch::{ABSENT, Signature, Slot, Unpatched, form};

use super::export::Detour;
use super::malloc::{is_from_callback, watch_loader, watch_unloading};
use super::stale;
use crate::loader;
use crate::loader::next::call_address;
use crate::record::{Hook, sampler, should_record_allocation, should_record_free};
use crate::session::{self, obstacles, sampled};
use crate::sys::local;
use crate::unwind::Caller;

export_for_stubs!(record, record_and_call, pass_on, leave_by_exception);

/// The arguments that travel in registers.
type Arguments = [usize; 6];

#[derive(Clone, Copy)]
struct Call<'a> {
    arguments: &'a Arguments,
    slot: &'a Slot,
    caller: Caller,
}

impl Call<'_> {
    #[inline(always)]
    fn argument(self, index: u8, absent: usize) -> usize {
        self.arguments.get(usize::from(index)).copied().unwrap_or(absent)
    }

    #[inline(always)]
    fn block(self) -> usize {
        self.argument(self.slot.signature.block, 0)
    }

    #[inline(always)]
    fn size(self) -> usize {
        let Signature { size, count, unit_shift, .. } = self.slot.signature;
        self.argument(size, 0).saturating_mul(self.argument(count, 1 << unit_shift))
    }

    /// Runs the function.
    #[inline(always)]
    fn real(self) -> usize {
        let ([a, b, c, d, e, f], target) = (*self.arguments, self.slot.trampoline as usize);
        // SAFETY: it is the program's call, passed on. A function ignores the arguments that it lacks.
        unsafe {
            if self.slot.signature.uses_stack == 0 {
                return call_address!(target, (a, b, c, d, e, f) -> usize);
            }
            let seventh = *(self.caller.sp() as *const usize).add(1);
            call_address!(target, (a, b, c, d, e, f, seventh) -> usize)
        }
    }

    /// For a function that returns 0 once it has stored a block where its argument points. Leaves
    /// what it returned in `result`.
    fn real_indirectly(self, result: &mut usize) -> usize {
        *result = self.real();
        // SAFETY: the function has just written there.
        if *result as u32 == 0 { unsafe { *(self.block() as *const usize) } } else { 0 }
    }

    #[inline(always)]
    fn go_on(self) -> Detour {
        Detour::to(self.slot.trampoline as usize)
    }
}

#[inline(always)]
fn is_off() -> bool {
    matches!(session::mode(), mode::PAUSED | mode::OFF)
}

#[inline(always)]
fn wants_block(size: usize) -> bool {
    !(session::mode() == mode::SAMPLING && sampler::skips(size)) && should_record_allocation(size)
}

#[inline(always)]
fn wants_free(block: usize) -> bool {
    block != 0
        && (session::mode() != mode::SAMPLING || sampled::may_hold(block))
        && should_record_free(block)
}

/// Enters the hook, unless the call is nested in another. The block is noted with its bits flipped,
/// so that a heap graph takes it for no pointer.
#[inline(always)]
fn enter(call: Call) -> Option<Hook> {
    Hook::enter(call.caller).inspect(|_| local().outer_block.set(!call.block()))
}

extern "C" fn record(arguments: &Arguments, slot: &Slot, caller: Caller) -> Detour {
    let call = Call { arguments, slot, caller };
    match slot.signature.form {
        form::ALLOCATE => {
            watch_loader(caller);
            let Some(hook) = (!is_off()).then(|| enter(call)).flatten() else {
                return call.go_on();
            };
            Detour::returning(allocate(hook, call.size(), || call.real()))
        }
        form::FREE | form::FREE_WITH_RESULT => {
            if loader::is_loader_code(caller.return_address()) {
                watch_unloading(call.block());
            }
            if is_off() { call.go_on() } else { free(call) }
        }
        _ if is_off() => call.go_on(),
        _ => enter(call).map_or(call.go_on(), |hook| Detour::returning(record_rare(hook, call))),
    }
}

#[repr(C)]
struct SavedRegisters {
    arguments: Arguments,
    /// A function without a result may leave this one alone too.
    result: usize,
}

/// For a stub that has no register to jump through.
extern "C" fn record_and_call(saved: &SavedRegisters, slot: &Slot, caller: Caller) -> usize {
    let call = Call { arguments: &saved.arguments, slot, caller };
    let result = record(call.arguments, slot, caller).result().unwrap_or_else(|| call.real());
    if slot.signature.form == form::FREE { saved.result } else { result }
}

/// See [`Hooks::silent`](heaptrace_shared::patch::Hooks::silent).
extern "C" fn pass_on(arguments: &Arguments, slot: &Slot, caller: Caller) -> Detour {
    let call = Call { arguments, slot, caller };
    if is_off() || local().busy.get() != 0 {
        local().outer_block.set(!call.block());
        return call.go_on();
    }
    let _hook = enter(call);
    Detour::returning(call.real())
}

/// The personality routine of the stubs' hooks. `operator new` may throw through them.
extern "C" fn leave_by_exception(_version: i32, actions: i32) -> i32 {
    const CLEANUP_PHASE: i32 = 2;
    const CONTINUE_UNWIND: i32 = 8;
    if actions & CLEANUP_PHASE != 0 {
        local().busy.set(0);
    }
    CONTINUE_UNWIND
}

#[inline(always)]
fn allocate(hook: Hook, size: usize, real: impl FnOnce() -> usize) -> usize {
    let (is_wanted, block) = (wants_block(size), real());
    if is_wanted && block != 0 {
        // SAFETY: `real` has just allocated it.
        unsafe { stale::clear(block as *mut u8, size) };
        hook.allocated(Kind::Allocate, block, size);
    }
    block
}

#[inline(always)]
fn free(call: Call) -> Detour {
    let block = call.block();
    if is_from_callback(block) && wants_free(block) {
        Hook::free_at_any_depth(call.caller, block);
        return call.go_on();
    }
    let Some(hook) = enter(call) else { return call.go_on() };
    if wants_free(block) {
        hook.short(Kind::Free, block);
    }
    Detour::returning(call.real())
}

#[inline(never)]
fn record_rare(hook: Hook, call: Call) -> usize {
    let (block, size, mut result) = (call.block(), call.size(), 0);
    match call.slot.signature.form {
        form::REALLOCATE | form::REALLOCATE_OR_FREE if block == 0 => {
            allocate(hook, size, || call.real())
        }
        form::REALLOCATE => reallocate(hook, block, size, || call.real()),
        form::REALLOCATE_OR_FREE => {
            let (old, new) = ((block, wants_free(block)), (size, wants_block(size)));
            hook.replace(old, new, || Some(call.real()))
        }
        form::ALLOCATE_INDIRECTLY => {
            allocate(hook, size, || call.real_indirectly(&mut result));
            result
        }
        form::REALLOCATE_INDIRECTLY if block != 0 => {
            // SAFETY: the function reads it too.
            let old = unsafe { *(block as *const usize) };
            let (old, new) = ((old, wants_free(old)), (size, wants_block(size)));
            hook.replace(old, new, || {
                Some(call.real_indirectly(&mut result)).filter(|_| result as u32 == 0)
            });
            result
        }
        form::EXPAND => {
            result = call.real();
            if result != 0 {
                reallocate(hook, block, size, || block);
            }
            result
        }
        form::EXTEND => {
            let Signature { size, count: extra, .. } = call.slot.signature;
            let (least, extra) = (call.argument(size, 0), call.argument(extra, 0));
            result = call.real();
            if result >= least {
                reallocate(hook, block, result.min(least.saturating_add(extra)), || block);
            }
            result
        }
        form::STRING if block == 0 => note_string::<u8>(hook, call.real()),
        form::WIDE_STRING => note_string::<libc::wchar_t>(hook, call.real()),
        form::STRING_INDIRECTLY if block != 0 => {
            note_string::<u8>(hook, call.real_indirectly(&mut result));
            result
        }
        form::DESTROY_HEAP => {
            free_heap(&hook, call);
            call.real()
        }
        _ => call.real(),
    }
}

fn reallocate(hook: Hook, old: usize, size: usize, real: impl FnOnce() -> usize) -> usize {
    hook.reallocate((old, wants_free(old)), (size, wants_block(size)), real)
}

/// Records a new string, unless it is null.
fn note_string<T: Copy + Default + PartialEq>(hook: Hook, string: usize) -> usize {
    if string != 0 {
        // SAFETY: it ends with a zero.
        let is_text = |&index: &usize| unsafe { *(string as *const T).add(index) } != T::default();
        let size = ((0..).take_while(is_text).count() + 1) * size_of::<T>();
        if wants_block(size) {
            hook.allocated(Kind::Allocate, string, size);
        }
    }
    string
}

/// Has mimalloc list the blocks of a heap that it is about to destroy.
fn free_heap(hook: &Hook, call: Call) {
    extern "C" fn visit(_: usize, _: usize, block: usize, size: usize, hook: &Hook) -> bool {
        if block != 0 {
            sampled::remove(block);
            let head = Head {
                kind: Kind::FreeWithin,
                address: block as u64,
                value: size as u64,
                detail: 0,
            };
            hook.long(head, std::iter::empty());
        }
        true
    }
    let (heap, visit_blocks) = (call.block(), call.slot.visit_blocks as usize);
    if visit_blocks == 0 || call.slot.signature.block == ABSENT {
        obstacles::note_unpatched(Unpatched::DestroyedHeap);
    } else if heap != 0 {
        let (visitor, hook) = (visit as *const (), std::ptr::from_ref(hook));
        // SAFETY: a thread that may destroy a heap may list it.
        unsafe { call_address!(visit_blocks, (heap, true, visitor, hook) -> bool) };
    }
}

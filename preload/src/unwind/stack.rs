//! A thread's latest stack, and the walk that turns it into the next one.
//!
//! A walk is a function of the registers that it starts from and the slots that it reads. So if it
//! reaches a frame of the previous stack with the same registers, and every slot that was read
//! from there on still holds the same value, the rest would come out the same, and is kept.
//!
//! ```text
//!   previous:  main  serve  handle  parse  grow       return slots are read again, outermost first
//!   now:       main  serve  handle  render            only `render` is walked
//!                           ^ the join
//! ```
//!
//! Return addresses alone are not enough: under `alloca` they can all match while the caller
//! differs. The frame pointer counts too, wherever a later step depends on it.

use std::slice;

use heaptrace_shared::event::{Cut, StackChange};

use super::memory::{OwnStack, StackMemory};
use super::{cache, modules};
use crate::arch::{Registers, Rule, Step};
use crate::output::Output;

#[derive(Clone, Copy)]
pub struct Frame {
    pub registers: Registers,
    pub rule: Rule,
    /// The walk from here outwards depends on `registers.fp`.
    needs_fp: bool,
}

/// A slot, other than a return address, that the step from frame `index` depended on.
#[derive(Clone, Copy)]
struct Check {
    slot: usize,
    value: usize,
    index: usize,
}

pub struct Stack {
    /// Outermost first.
    frames: &'static mut [Frame],
    depth: usize,
    /// How many of the frames the next walk may join: all or none.
    reusable: usize,
    pub cut: Cut,
    /// In the order of their frames.
    checks: &'static mut [Check],
    check_count: usize,
    /// The frames of the walk in progress, innermost first.
    walked: &'static mut [Frame],
    own: OwnStack,
}

/// How a walk ended.
enum End {
    /// At this many kept frames.
    Join(usize),
    /// `lasting` if that depends on nothing but the last frame's address.
    Top { cut: Cut, lasting: bool },
}

impl Stack {
    pub fn bytes(max_depth: usize) -> usize {
        2 * max_depth * (size_of::<Frame>() + size_of::<Check>())
    }

    /// # Safety
    /// `memory` is `bytes(max_depth)` aligned zeros, for this stack alone.
    pub unsafe fn new(memory: *mut Frame, max_depth: usize) -> Self {
        // SAFETY: the parts are disjoint and add up to that size.
        let (frames, walked, checks) = unsafe {
            (
                slice::from_raw_parts_mut(memory, max_depth),
                slice::from_raw_parts_mut(memory.add(max_depth), max_depth),
                slice::from_raw_parts_mut(memory.add(2 * max_depth).cast(), 2 * max_depth),
            )
        };
        Self {
            frames,
            depth: 0,
            reusable: 0,
            cut: Cut::Whole,
            checks,
            check_count: 0,
            walked,
            own: OwnStack::new(0),
        }
    }

    /// Starts over for the thread with this handle.
    pub fn move_to(&mut self, handle: usize) {
        self.own = OwnStack::new(handle);
    }

    pub fn forget(&mut self) {
        self.reusable = 0;
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames[..self.depth]
    }

    /// The frames from `index` inwards, as an event's payload.
    #[inline(always)]
    pub fn frames_from(&self, index: usize) -> impl ExactSizeIterator<Item = u64> {
        let frames = self.frames[index..self.depth].iter();
        frames.map(|frame| frame.registers.address as u64 | frame.rule.frame_flags())
    }

    /// Makes this the stack that starts at `start`. `None` if a module could not be announced.
    #[inline(always)]
    pub fn unwind(&mut self, start: Registers, output: &mut Output) -> Option<StackChange> {
        let top = self.own.top(start.sp);
        let mut intact = if top.is_some() { self.intact_frames(start.sp) } else { 0 };
        loop {
            let mut memory = StackMemory::new(Rule::return_slot(&start), top);
            let mut plain = true;
            let (count, end) = self.walk(start, intact, &mut memory, &mut plain, output)?;
            let keep = match end {
                End::Join(keep) if keep + count > self.frames.len() => {
                    // The kept frames would be the ones to cut.
                    intact = 0;
                    continue;
                }
                End::Join(keep) => keep,
                End::Top { cut, lasting } => {
                    (self.cut, plain) = (cut, plain && lasting);
                    0
                }
            };
            self.extend(keep, count, plain && memory.own);
            return Some(StackChange { keep: keep as u16, cut: self.cut });
        }
    }

    /// How many outer frames of the previous stack still have all their slots.
    #[inline(always)]
    fn intact_frames(&self, sp: usize) -> usize {
        // SAFETY: a reusable stack was read from this thread's own stack, which stays mapped.
        let holds =
            |slot: usize, value: usize| unsafe { (slot as *const usize).read_unaligned() } == value;
        let is_intact = |frame: &&Frame| {
            let frame = &frame.registers;
            frame.sp >= sp && holds(Rule::return_slot(frame), frame.address)
        };
        let intact = self.frames[..self.reusable].iter().take_while(is_intact).count();
        let mut checks = self.checks[..self.check_count].iter().take_while(|it| it.index < intact);
        checks.find(|check| !holds(check.slot, check.value)).map_or(intact, |check| check.index)
    }

    /// Fills `walked` until it joins one of the first `intact` frames, or the stack ends.
    #[inline(always)]
    fn walk(
        &mut self,
        mut registers: Registers,
        intact: usize,
        memory: &mut StackMemory,
        plain: &mut bool,
        output: &mut Output,
    ) -> Option<(usize, End)> {
        let mut candidates = &self.frames[..intact];
        let nearest =
            |candidates: &[Frame]| candidates.last().map_or(usize::MAX, |it| it.registers.sp);
        let mut join_sp = nearest(candidates);
        let mut count = 0;
        loop {
            while registers.sp >= join_sp {
                let Some((old, outer)) = candidates.split_last() else { break };
                // Its return slot is intact, so the same stack pointer means the same address.
                if registers.sp == join_sp && (!old.needs_fp || old.registers.fp == registers.fp) {
                    return Some((count, End::Join(candidates.len())));
                }
                candidates = outer;
                join_sp = nearest(outer);
            }
            let rule = match cache::first_way(registers.address) {
                Some(rule) => rule,
                None => modules::find_rule(registers.address, output)?,
            };
            let Some(frame) = self.walked.get_mut(count) else {
                return Some((count, End::Top { cut: Cut::MaxDepth, lasting: false }));
            };
            (frame.registers, frame.rule) = (registers, rule);
            count += 1;
            registers = match rule.step(registers, memory) {
                Step::Caller(caller) => caller,
                Step::Interrupted(caller) => {
                    (candidates, join_sp, *plain) = (&[], usize::MAX, false);
                    *memory = self
                        .own
                        .top(caller.sp)
                        .map_or(*memory, |top| StackMemory::new(caller.sp, Some(top)));
                    caller
                }
                Step::Outermost => {
                    return Some((count, End::Top { cut: Cut::Whole, lasting: true }));
                }
                Step::Unreadable if rule == Rule::INVALID => {
                    // Coroutine libraries end a stack with a zero, but a guess finds one by chance.
                    let sure = count > 1 && self.walked[count - 2].rule.frame_flags() == 0;
                    let cut =
                        if sure && registers.address == 0 { Cut::Whole } else { Cut::Unreadable };
                    return Some((count - 1, End::Top { cut, lasting: false }));
                }
                Step::Unreadable => {
                    let lasting = rule == Rule::UNREADABLE;
                    return Some((count, End::Top { cut: Cut::Unreadable, lasting }));
                }
            };
        }
    }

    /// Puts `count` walked frames after `keep` old ones, and notes what the next walk must check.
    #[inline(always)]
    fn extend(&mut self, keep: usize, count: usize, reusable: bool) {
        let mut check_count = self.check_count;
        while check_count > 0 && self.checks[check_count - 1].index >= keep {
            check_count -= 1;
        }
        let mut caller_needs_fp = keep > 0 && self.frames[keep - 1].needs_fp;
        for (index, walked) in (keep..).zip(self.walked[..count].iter().rev()) {
            let Frame { registers, rule, .. } = *walked;
            let mut needs_fp = rule.uses_fp();
            if (needs_fp || caller_needs_fp) && reusable && index > 0 {
                let caller = self.frames[index - 1].registers;
                let slots = rule.slots(&registers, &caller);
                let mut check = |slot: usize, value: usize| {
                    self.checks[check_count] = Check { slot, value, index };
                    check_count += 1;
                };
                if slots.cfa != 0 {
                    check(slots.cfa, caller.sp);
                }
                if caller_needs_fp && slots.fp != 0 {
                    check(slots.fp, caller.fp);
                }
                needs_fp |= slots.fp == 0;
            }
            self.frames[index] = Frame { registers, rule, needs_fp };
            caller_needs_fp = needs_fp;
        }
        self.check_count = check_count;
        self.depth = keep + count;
        self.reusable = if reusable { self.depth } else { 0 };
    }
}

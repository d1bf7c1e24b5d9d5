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
//! differs. The frame pointer counts too, wherever a later step depends on it. Optimised code
//! seldom does, so a plain walk, which ignores it, is tried first.

use std::mem::take;
use std::ops::Range;
use std::slice;

use heaptrace_shared::event::{FRAME_FLAGS_SHIFT, Head, MAX_DEPTH, StackChange, StackEnd};

use super::arch::Registers;
use super::memory::{PageCopy, StackMemory};
use super::own_stack::OwnStack;
use super::rule::{Rule, Step};
use super::{cache, modules};
use crate::session::Output;

#[derive(Clone, Copy)]
pub struct Frame {
    pub registers: Registers,
    /// [`Rule::frame_flags`], shifted down.
    pub flags: u8,
    /// The walk from here outwards depends on `registers.fp`. Otherwise that may be wrong.
    needs_fp: bool,
}

#[derive(Clone, Copy)]
struct Walked {
    registers: Registers,
    rule: Rule,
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
    pub end: StackEnd,
    /// In the order of their frames.
    checks: &'static mut [Check],
    check_count: usize,
    /// The frames of the walk in progress, innermost first.
    walked: &'static mut [Walked],
    own: OwnStack,
    page_copy: &'static mut PageCopy,
}

impl Stack {
    pub fn bytes(max_depth: usize) -> usize {
        max_depth * (size_of::<Frame>() + size_of::<Walked>() + 2 * size_of::<Check>())
            + size_of::<PageCopy>()
    }

    /// # Safety
    /// `memory` is `bytes(max_depth)` aligned zeros, for this stack alone.
    pub unsafe fn new(memory: *mut Frame, max_depth: usize) -> Self {
        // SAFETY: the parts are disjoint and add up to that size.
        let (frames, walked, checks, page_copy) = unsafe {
            let walked = memory.add(max_depth).cast::<Walked>();
            let checks = walked.add(max_depth).cast::<Check>();
            (
                slice::from_raw_parts_mut(memory, max_depth),
                slice::from_raw_parts_mut(walked, max_depth),
                slice::from_raw_parts_mut(checks, 2 * max_depth),
                &mut *checks.add(2 * max_depth).cast(),
            )
        };
        Self {
            frames,
            depth: 0,
            reusable: 0,
            end: StackEnd::Whole,
            checks,
            check_count: 0,
            walked,
            own: OwnStack::default(),
            page_copy,
        }
    }

    /// Starts over for the thread with this `pthread_t`.
    pub fn move_to(&mut self, handle: usize) {
        self.own = OwnStack::new(handle);
    }

    /// Makes the next walk a whole one.
    pub fn forget(&mut self) {
        self.reusable = 0;
    }

    pub fn protection_changed(&mut self, addresses: Range<usize>) {
        if self.own.forget(addresses) {
            self.forget();
        }
    }

    pub fn frames(&self) -> &[Frame] {
        &self.frames[..self.depth]
    }

    /// The frames from `index` inwards, as an event's payload.
    #[inline(always)]
    pub fn frames_from(&self, index: usize) -> impl ExactSizeIterator<Item = u64> {
        let frames = self.frames[index..self.depth].iter();
        frames.map(|frame| {
            frame.registers.address as u64 | u64::from(frame.flags) << FRAME_FLAGS_SHIFT
        })
    }

    /// Writes `head` with the change to the stack that starts at `start`. False if it was dropped,
    /// and then the stack must be forgotten.
    #[inline(always)]
    pub fn send(&mut self, head: Head, start: Registers, output: &mut Output) -> bool {
        let top = self.own.top(start.sp);
        let intact = if top.is_some() { self.intact_frames(start.sp) } else { 0 };
        let Registers { address, sp, fp, .. } = start;
        let joined = top.and_then(|top| self.walk_to_join::<true>(address, sp, fp, intact, top));
        let Some((keep, count)) = joined.map(|(keep, count)| (keep as usize, count as usize))
        else {
            return self.send_any(head, address, sp, fp, intact, output);
        };
        self.drop_checks(keep);
        (self.depth, self.reusable) = (keep + count, keep + count);
        let (frames, walked) = (&mut self.frames[keep..keep + count], &self.walked[..count]);
        let payload = (0..count).map(|index| {
            let (frame, mut registers) = (&mut frames[index], walked[count - 1 - index].registers);
            registers.fp = frame.registers.fp;
            *frame = Frame { registers, flags: 0, needs_fp: false };
            registers.address as u64
        });
        let detail = StackChange { keep: keep as u16, end: self.end }.detail();
        output.long(Head { detail, ..head }, payload)
    }

    #[inline(never)]
    fn send_any(
        &mut self,
        head: Head,
        address: usize,
        sp: usize,
        fp: usize,
        intact: usize,
        output: &mut Output,
    ) -> bool {
        self.unwind(Registers::innermost(address, sp, fp), intact, output).is_some_and(|change| {
            let frames = self.frames_from(change.keep.into());
            output.long(Head { detail: change.detail(), ..head }, frames)
        })
    }

    /// Makes this the stack that starts at `start`, and keeps at most `intact` frames. `None` if a
    /// module could not be announced.
    #[inline(always)]
    pub fn unwind(
        &mut self,
        start: Registers,
        intact: usize,
        output: &mut Output,
    ) -> Option<StackChange> {
        let top = self.own.top(start.sp);
        let Registers { address, sp, fp, .. } = start;
        let joined = top.and_then(|top| self.walk_to_join::<false>(address, sp, fp, intact, top));
        let keep = match joined {
            Some((keep, count)) => {
                self.extend(keep as usize, count as usize, true);
                keep
            }
            None => self.walk_whole(start, top, output).map(|()| 0)?,
        };
        Some(StackChange { keep: keep as u16, end: self.end })
    }

    /// How many outer frames of the previous stack still have all their slots.
    #[inline(always)]
    fn intact_frames(&self, sp: usize) -> usize {
        // SAFETY: a reusable stack was read from this thread's own stack, which stays mapped.
        let read = |slot: usize| unsafe { (slot as *const usize).read_unaligned() };
        let is_intact =
            |frame: &&Frame| frame.registers.sp >= sp && frame.registers.is_intact(read);
        let are_intact = |run: &&[Frame; 4]| {
            run[3].registers.sp >= sp && run.iter().all(|frame| frame.registers.is_intact(read))
        };
        let frames = &self.frames[..self.reusable];
        let outer = 4 * frames.as_chunks().0.iter().take_while(are_intact).count();
        let intact = outer + frames[outer..].iter().take_while(is_intact).count();
        let mut checks = self.checks[..self.check_count].iter().take_while(|it| it.index < intact);
        checks.find(|check| read(check.slot) != check.value).map_or(intact, |check| check.index)
    }

    /// The common case: fills `walked` with ordinary frames whose rules are cached, until it joins
    /// the previous stack. Returns how many frames are kept and how many were walked. A `PLAIN`
    /// walk gives up where the frame pointer counts, and notes neither that nor the rules.
    ///
    /// It calls nothing and takes its arguments singly, so that the walk stays in registers.
    #[inline(never)]
    fn walk_to_join<const PLAIN: bool>(
        &mut self,
        address: usize,
        sp: usize,
        fp: usize,
        intact: usize,
        top: usize,
    ) -> Option<(u32, u32)> {
        let mut registers = Registers::innermost(address, sp, fp);
        let (mut join, mut outer) = self.frames[..intact].split_last()?;
        let mut join_sp = join.registers.sp;
        for (count, frame) in self.walked.iter_mut().enumerate() {
            while registers.sp >= join_sp {
                if PLAIN && join.needs_fp {
                    return None;
                }
                if registers.sp == join_sp
                    && join.registers.is_same_call(&registers)
                    && (!join.needs_fp || join.registers.fp == registers.fp)
                {
                    let keep = outer.len() + 1;
                    if let Some(join) = self.frames.get_mut(keep - 1) {
                        join.registers.rejoin(&registers);
                    }
                    // In a stack that is too deep, the kept frames are the ones to cut.
                    return (keep + count <= self.frames.len())
                        .then_some((keep as u32, count as u32));
                }
                (join, outer) = outer.split_last()?;
                join_sp = join.registers.sp;
            }
            let rule = cache::find(registers.address).filter(|rule| !PLAIN || rule.is_plain())?;
            if PLAIN {
                registers.fp = frame.registers.fp;
                frame.registers = registers;
            } else {
                *frame = Walked { registers, rule };
            }
            // SAFETY: the walk began on this thread's stack, which ends at `top`, and goes upwards.
            registers = unsafe { rule.ordinary_step(registers, top) }?;
        }
        None
    }

    /// Replaces the whole stack, whatever its frames are and wherever they lie.
    #[cold]
    #[inline(never)]
    fn walk_whole(
        &mut self,
        mut registers: Registers,
        top: Option<usize>,
        output: &mut Output,
    ) -> Option<()> {
        // The call, or the hook that it led to, uses the word below the stack pointer.
        let mut memory = StackMemory::new(registers.sp - 8, top, self.page_copy);
        let (mut count, mut reusable, mut is_interrupted) = (0, true, false);
        // The end is lasting if it depends on nothing but the last frame's address.
        let (end, lasting) = loop {
            let rule = modules::find_rule(registers.address, take(&mut is_interrupted), output)?;
            let Some(frame) = self.walked.get_mut(count) else { break (StackEnd::MaxDepth, false) };
            *frame = Walked { registers, rule };
            count += 1;
            reusable &= rule.is_reusable();
            registers = match rule.step(registers, &mut memory) {
                Step::Caller(caller) => caller,
                Step::Interrupted(caller) => {
                    (reusable, is_interrupted) = (false, true);
                    if let Some(top) = self.own.top(caller.sp) {
                        memory = StackMemory::new(caller.sp, Some(top), self.page_copy);
                    }
                    caller
                }
                Step::Outermost => break (StackEnd::Whole, true),
                Step::Unreadable if rule == Rule::INVALID => {
                    count -= 1;
                    // Coroutine libraries end a stack with a zero, but a guess finds one by chance.
                    let sure = count > 0 && self.walked[count - 1].rule.frame_flags() == 0;
                    let whole = sure && registers.address == 0;
                    break (if whole { StackEnd::Whole } else { StackEnd::Unreadable }, false);
                }
                Step::Unreadable => break (StackEnd::Unreadable, rule == Rule::UNREADABLE),
            };
        };
        self.end = end;
        reusable &= lasting && memory.own;
        self.extend(0, count, reusable);
        Some(())
    }

    /// Whether a signal frame lies between `registers` and the frame at `outer_sp`. The latest
    /// stack stays as it is.
    #[cold]
    pub fn is_in_handler(
        &mut self,
        mut registers: Registers,
        outer_sp: usize,
        output: &mut Output,
    ) -> bool {
        let mut memory =
            StackMemory::new(registers.sp - 8, self.own.top(registers.sp), self.page_copy);
        let is_below = registers.sp < outer_sp;
        for _ in 0..MAX_DEPTH {
            let rule = modules::find_rule(registers.address, false, output);
            match rule.map(|rule| rule.step(registers, &mut memory)) {
                Some(Step::Interrupted(_)) => return true,
                Some(Step::Caller(caller)) if !is_below || caller.sp < outer_sp => {
                    registers = caller;
                }
                _ => break,
            }
        }
        false
    }

    /// Keeps only the checks of the outermost `keep` frames.
    #[inline(always)]
    fn drop_checks(&mut self, keep: usize) {
        while self.check_count > 0 && self.checks[self.check_count - 1].index >= keep {
            self.check_count -= 1;
        }
    }

    /// Puts `count` walked frames after `keep` old ones, and notes what the next walk must check.
    #[inline(always)]
    fn extend(&mut self, keep: usize, count: usize, reusable: bool) {
        self.drop_checks(keep);
        let mut check_count = self.check_count;
        let mut caller_needs_fp = keep > 0 && self.frames[keep - 1].needs_fp;
        let frames = &mut self.frames[..keep + count];
        for (index, walked) in (keep..frames.len()).zip(self.walked[..count].iter().rev()) {
            let rule = walked.rule;
            let mut needs_fp = rule.uses_fp();
            if (needs_fp || caller_needs_fp) && reusable && index > 0 {
                let caller = &frames[index - 1].registers;
                let slots = rule.slots(&walked.registers, caller);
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
            let flags = (rule.frame_flags() >> FRAME_FLAGS_SHIFT) as u8;
            frames[index] = Frame { registers: walked.registers, flags, needs_fp };
            caller_needs_fp = needs_fp;
        }
        self.check_count = check_count;
        self.depth = keep + count;
        self.reusable = if reusable { self.depth } else { 0 };
    }
}

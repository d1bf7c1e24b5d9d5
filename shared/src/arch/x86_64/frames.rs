//! Finds the layout of a frame from its function's machine code, for musl, which is built with neither
//! unwind tables nor frame pointers.
//!
//! The code is followed from the frame's address to a `ret`. What happens to the stack pointer on
//! the way tells where the return address and the saved registers lie. A function that never returns
//! is followed from its start to the frame's address instead.

use std::ops::Range;

use super::instruction::{Effect, RBP, decode};

/// The registers that calls preserve, by their numbers in machine code: rbp, rbx and r12 to r15.
const PRESERVED: [u8; 6] = [RBP, 3, 12, 13, 14, 15];
/// The same, by their numbers in DWARF.
pub const SAVED_REGISTERS: [usize; 6] = [6, 3, 12, 13, 14, 15];

/// `mov rax, 15; syscall`, to which a signal handler returns.
const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

const MOST_PATHS: usize = 512;
const MOST_INSTRUCTIONS: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Ordinary(Layout),
    /// The kernel has made it for a signal.
    Signal,
    /// No path returns from it, as for the function that calls `main` or starts a thread.
    Outermost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The caller's stack pointer is this far above the frame's own, or above its frame pointer.
    pub offset: u32,
    pub is_from_fp: bool,
    /// How far below the caller's stack pointer each of [`SAVED_REGISTERS`] is saved.
    pub saved: [Option<u32>; 6],
}

pub struct Code<'a> {
    /// The bytes from an address on.
    pub read: &'a dyn Fn(u64) -> Option<[u8; 16]>,
    /// The functions that never return.
    pub exits: &'a [Range<u64>],
}

/// A place on the stack: its distance from where the stack pointer was at the start of the path, or
/// with [`FIRST_FP`] added, from where the frame pointer was.
type Place = i32;
const FIRST_FP: Place = 1 << 28;

#[derive(Clone, Copy, Default)]
struct Path {
    address: u64,
    sp: Option<Place>,
    fp: Option<Place>,
    /// The highest stack pointer at a call. Past a call that never returns lies the next function,
    /// whose `ret` then comes at the same height.
    at_call: Option<Place>,
    /// Where the path itself has saved each register.
    pushed: [Option<Place>; 6],
    /// Where it has restored each from, if that was saved before it began.
    popped: [Option<Place>; 6],
}

enum Search {
    Found(Path),
    /// Every path has been followed to its end.
    Absent,
    Failed,
}

impl Code<'_> {
    /// The frame that goes on at `address`: after a call, or where it was interrupted.
    pub fn frame(&self, address: u64, is_after_call: bool) -> Option<Frame> {
        if (self.read)(address)?.starts_with(&SIGNAL_RETURN) {
            return Some(Frame::Signal);
        }
        let start = Path { address, sp: Some(0), fp: Some(FIRST_FP), ..Path::default() };
        let inside = address.wrapping_sub(is_after_call.into());
        if let Some(exit) = self.exits.iter().find(|it| it.contains(&inside)) {
            let start = Path { address: exit.start, ..start };
            let Search::Found(path) = self.search(start, Some(address)) else { return None };
            return layout(8 - path.sp.or(path.fp)?, path.sp.is_none(), 8, path.pushed);
        }
        let call = (self.read)(address.wrapping_sub(5)).and_then(|bytes| decode(&bytes));
        if let Some((5, Effect::Call(Some(distance)))) = call.filter(|_| is_after_call)
            && self.is_exit(address.wrapping_add_signed(distance.into()))
        {
            return Some(Frame::Outermost);
        }
        match self.search(Path { at_call: is_after_call.then_some(0), ..start }, None) {
            Search::Found(path) => {
                let end = path.sp? + 8;
                let is_from_fp = end > FIRST_FP / 2;
                layout(if is_from_fp { end - FIRST_FP } else { end }, is_from_fp, end, path.popped)
            }
            Search::Absent => Some(Frame::Outermost),
            Search::Failed => None,
        }
    }

    fn is_exit(&self, function: u64) -> bool {
        self.exits.iter().any(|it| it.start == function)
    }

    /// Looks for a path to `goal`, or without one for a path that returns.
    fn search(&self, start: Path, goal: Option<u64>) -> Search {
        let (mut paths, mut count) = ([start; MOST_PATHS], 1);
        let (mut index, mut budget, mut failure) = (0, 0..MOST_INSTRUCTIONS, Search::Absent);
        while index < count {
            let mut path = paths[index];
            index += 1;
            loop {
                if Some(path.address) == goal {
                    return Search::Found(path);
                }
                let bytes = budget.next().and_then(|_| (self.read)(path.address));
                let Some((length, effect)) = bytes.and_then(|bytes| decode(&bytes)) else {
                    failure = Search::Failed;
                    break;
                };
                path.address = path.address.wrapping_add(length as u64);
                path.apply(effect);
                let target = |distance: i32| path.address.wrapping_add_signed(distance.into());
                if let Effect::Branch(distance) | Effect::Jump(Some(distance)) = effect {
                    let new = Path { address: target(distance), ..path };
                    let is_same = |it: &Path| (it.address, it.sp) == (new.address, new.sp);
                    if count == MOST_PATHS {
                        failure = Search::Failed;
                    } else if !paths[..count].iter().any(is_same) {
                        paths[count] = new;
                        count += 1;
                    }
                }
                let may_return = goal.is_none() && path.sp > path.at_call;
                match effect {
                    Effect::Return if may_return => return Search::Found(path),
                    // After an epilogue it is a tail call, and before one a `switch`.
                    Effect::Jump(None) if may_return && path.has_left_frame() => {
                        return Search::Found(path);
                    }
                    Effect::Jump(None) => failure = Search::Failed,
                    Effect::Return if path.sp.is_none() => failure = Search::Failed,
                    Effect::Return | Effect::Jump(_) | Effect::Trap => {}
                    Effect::Call(Some(distance))
                        if Some(path.address) != goal && self.is_exit(target(distance)) => {}
                    _ => continue,
                }
                break;
            }
        }
        failure
    }
}

impl Path {
    fn apply(&mut self, effect: Effect) {
        let index = |register: Option<u8>| PRESERVED.iter().position(|&it| Some(it) == register);
        match effect {
            Effect::Push(register) => {
                self.move_sp(self.sp, -8);
                if let Some(index) = index(register) {
                    self.pushed[index] = self.pushed[index].or(self.sp);
                }
            }
            Effect::Pop(register) => {
                if let Some(index) = index(register).filter(|&it| self.pushed[it] != self.sp) {
                    self.popped[index] = self.sp;
                }
                self.move_sp(self.sp, 8);
            }
            Effect::Leave => {
                self.move_sp(self.fp, 0);
                self.apply(Effect::Pop(Some(RBP)));
            }
            Effect::AddToSp(amount) => self.move_sp(self.sp, amount),
            Effect::SpFromFp(amount) => self.move_sp(self.fp, amount),
            Effect::FpFromSp => self.fp = self.sp,
            Effect::SpUnknown => self.sp = None,
            Effect::Call(_) => self.at_call = self.at_call.max(self.sp),
            _ => {}
        }
    }

    /// The stack is aligned to 16 bytes at a call, and so is not at a return address.
    fn has_left_frame(&self) -> bool {
        let is_unaligned = |sp: Place| self.at_call.is_none_or(|it| (sp - it) % 16 == 8);
        self.sp.is_some_and(|sp| sp > FIRST_FP / 2 || (sp > 0 && is_unaligned(sp)))
    }

    fn move_sp(&mut self, from: Option<Place>, amount: i32) {
        let is_sane = |place: &Place| (-FIRST_FP..2 * FIRST_FP).contains(place);
        self.sp = from.and_then(|it| it.checked_add(amount)).filter(is_sane);
        self.pushed = self.pushed.map(|place| place.filter(|_| place >= self.sp));
    }
}

/// `end` is the place of the caller's stack pointer, and `saved` are those of the registers.
fn layout(offset: i32, is_from_fp: bool, end: Place, saved: [Option<Place>; 6]) -> Option<Frame> {
    let offset = u32::try_from(offset).ok().filter(|&it| it >= 8 && it.is_multiple_of(8))?;
    // A prologue saves the registers right below the return address.
    let below = |place: Place| u32::try_from(end - place).ok().filter(|it| (16..=64).contains(it));
    Some(Frame::Ordinary(Layout { offset, is_from_fp, saved: saved.map(|it| below(it?)) }))
}

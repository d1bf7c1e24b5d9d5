//! A rule says in one word how to get from a frame to its caller. This is the part that all
//! processors share; [`arch`](super::arch) has the rest.

use gimli::{Encoding, UnwindTableRow};
use heaptrace_shared::event::FRAME_FLAGS_SHIFT;

use crate::loader::Image;

/// From the lowest bit: the frame's flags (2), the kind (3), and the processor's own fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rule(pub u64);

/// Kinds 3 and 7 are left to the processor.
pub const KIND: u64 = 7 << 2;
pub const FROM_SP: u64 = 1 << 2;
pub const FROM_FP: u64 = 2 << 2;
pub const SIGNAL: u64 = 4 << 2;

impl Rule {
    /// The address is not code at all.
    pub const INVALID: Self = Self(0);
    pub const OUTERMOST: Self = Self(5 << 2);
    pub const UNREADABLE: Self = Self(6 << 2);

    pub const fn with_frame_flag(self, flag: u64) -> Self {
        Self(self.0 | flag >> FRAME_FLAGS_SHIFT)
    }

    #[inline(always)]
    pub fn frame_flags(self) -> u64 {
        self.0 << FRAME_FLAGS_SHIFT
    }

    /// The caller follows from the stack pointer alone.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 & KIND == FROM_SP
    }
}

/// A row of an unwind table, from which a rule is made.
#[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "its rules take only the row"))]
pub struct Row<'a> {
    pub table: &'a UnwindTableRow<usize>,
    pub is_signal_trampoline: bool,
    pub image: &'a Image,
    pub index: &'static [u8],
    pub frames: &'static [u8],
    pub encoding: Encoding,
}

/// What comes of applying a rule to the registers `R`.
pub enum Step<R> {
    Caller(R),
    /// The caller was interrupted by a signal, perhaps on another stack.
    Interrupted(R),
    Outermost,
    Unreadable,
}

/// The stack slots that a step read, besides the return address. 0 stands for none.
pub struct Slots {
    pub fp: usize,
    pub cfa: usize,
}

//! Frames on aarch64. The cfa, or canonical frame address, is DWARF's name for the caller's sp.
//!
//! A call pushes nothing. The callee saves the return address where it likes, perhaps signed: gcc
//! near the bottom of its frame, LLVM near the top. The caller's fp lies just below, if it is saved.
//!
//! ```text
//!            | the caller's frame |
//!   cfa  ->  |--------------------|   base + offset: the caller's sp
//!            | locals             |
//!            | return address     |   so many words from the base, or from the cfa
//!            | the caller's fp    |
//!   base ->  | arguments          |   sp or fp
//! ```

use std::mem::offset_of;

use gimli::{AArch64, CfaRule, RegisterRule};
use heaptrace_shared::arch::unsigned;
use heaptrace_shared::event::FRAME_GUESSED;

use crate::sys;
use crate::unwind::memory::StackMemory;
use crate::unwind::rule::{FROM_FP, FROM_SP, KIND, Row, Rule, SIGNAL, Slots, Step};

/// Return addresses are multiples of this.
pub const INSTRUCTION_ALIGNMENT: usize = 4;
/// Gives a meaning to the instruction in unwind tables that marks a signed return address.
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

/// Where to search glibc's `struct pthread` for the start and the size of the thread's stack.
pub const STACK_FIELDS: std::ops::Range<usize> = 0x460..0x580;
/// How much of that stack's memory may lie above the start of the structure.
pub const MOST_ABOVE_HANDLE: usize = 64 << 20;

/// The program's registers on entry to a hook. Three integers would be passed in memory, which
/// takes a frame. As floats they travel in `d0` to `d2`, and are only ever moved.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    link: f64,
    sp: f64,
    fp: f64,
}

impl Caller {
    /// A function takes the signature off before it returns or jumps to another, so this has none.
    #[inline(always)]
    pub fn return_address(self) -> usize {
        self.link.to_bits() as usize
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers::innermost(self.return_address(), self.sp(), self.fp.to_bits() as usize)
    }

    #[inline(always)]
    pub fn sp(self) -> usize {
        self.sp.to_bits() as usize
    }
}

/// A frame, as its callee returns to it.
#[derive(Clone, Copy)]
pub struct Registers {
    /// One past an address inside the current instruction, as a return address is.
    pub address: usize,
    pub sp: usize,
    pub fp: usize,
    callee: Callee,
}

/// What the walk came to a frame from.
#[derive(Clone, Copy)]
#[repr(usize)]
enum Callee {
    Hook,
    /// A frame that has saved the return address in this slot.
    Saved(usize),
    /// A frame without a table, whose size is unknown: `sp` may be too low.
    Guessed,
    /// A signal, which found this in the link register.
    Signal(usize),
    /// A frame that was interrupted with its return address in the link register.
    Leaf,
}

impl Registers {
    /// The frame that called a hook.
    #[inline(always)]
    pub fn innermost(address: usize, sp: usize, fp: usize) -> Self {
        Self { address, sp, fp, callee: Callee::Hook }
    }

    /// Whether the slot that the return address came from still has it.
    #[inline(always)]
    pub fn is_intact(&self, read: impl Fn(usize) -> usize) -> bool {
        match self.callee {
            Callee::Saved(slot) => unsigned(read(slot)) == self.address,
            _ => true,
        }
    }

    /// Whether an intact frame is the same as one that was walked to, with the same stack pointer.
    /// Another callee uses another slot, and may leave the old one as it was.
    #[inline(always)]
    pub fn is_same_call(&self, walked: &Self) -> bool {
        self.address == walked.address
    }

    /// Makes a kept frame depend on the slot that its new callee uses.
    #[inline(always)]
    pub fn rejoin(&mut self, walked: &Self) {
        self.callee = walked.callee;
    }
}

// Above its kind, a rule has `SAVES_FP`, `FROM_TOP`, the low bits of the return slot's distance (6),
// the offset in units of 16 bytes (28), and the distance's other bits. So the rules that need many
// bits are the rare ones.

/// The return address is still in the link register, and the cfa is sp + offset.
const LEAF: u64 = 3 << 2;
/// All that is known is the pair of fp and return address that fp should point to.
const RECORD: u64 = 7 << 2;
const SAVES_FP: u64 = 1 << 5;
const FROM_TOP: u64 = 1 << 6;

const NEAR_SHIFT: u32 = 7;
const NEAR_BITS: u32 = 6;
const OFFSET_SHIFT: u32 = NEAR_SHIFT + NEAR_BITS;
const OFFSET_BITS: u32 = 28;
const FAR_SHIFT: u32 = OFFSET_SHIFT + OFFSET_BITS;

/// `mov x8, __NR_rt_sigreturn; svc 0`
const SIGNAL_TRAMPOLINE: [u32; 2] = [0xd280_1168, 0xd400_0001];
/// Where `x0` lies above a signal trampoline's stack pointer. `sp` and `pc` follow `x30`.
const SAVED_REGISTERS: usize =
    size_of::<libc::siginfo_t>() + offset_of!(libc::ucontext_t, uc_mcontext.regs);

impl Rule {
    /// For code without a table: assume that it keeps a frame pointer.
    pub const GUESSED: Self = Self(RECORD).with_frame_flag(FRAME_GUESSED);

    fn new(bits: u64, offset: u64, distance: u64) -> Option<Self> {
        let (units, words) = (offset / 16, distance / 8);
        let (near, far) = (words % (1 << NEAR_BITS), words >> NEAR_BITS);
        (offset.is_multiple_of(16) && distance.is_multiple_of(8) && units < 1 << OFFSET_BITS)
            .then_some(Self(bits | near << NEAR_SHIFT | units << OFFSET_SHIFT | far << FAR_SHIFT))
    }

    #[inline(always)]
    fn offset(self) -> usize {
        (self.0 >> OFFSET_SHIFT) as usize % (1 << OFFSET_BITS) * 16
    }

    /// How far above the base the return address is saved.
    #[inline(always)]
    fn return_offset(self) -> usize {
        let near = (self.0 >> NEAR_SHIFT) % (1 << NEAR_BITS);
        let distance = (self.0 >> FAR_SHIFT << NEAR_BITS | near) as usize * 8;
        if self.0 & FROM_TOP == 0 { distance } else { self.offset() - distance }
    }

    #[inline(always)]
    fn saves_fp(self) -> bool {
        self.0 & SAVES_FP != 0
    }

    #[inline(always)]
    pub fn uses_fp(self) -> bool {
        self.0 & KIND == FROM_FP
    }

    /// Whether a later walk may keep a stack with such a frame. A guess also affects the next step.
    pub fn is_reusable(self) -> bool {
        self.0 & KIND != RECORD
    }

    /// The slots that the step to `caller` read.
    #[inline(always)]
    pub fn slots(self, _: &Registers, caller: &Registers) -> Slots {
        match caller.callee {
            Callee::Saved(slot) if self.saves_fp() => Slots { fp: slot - 8, cfa: 0 },
            _ => Slots { fp: 0, cfa: 0 },
        }
    }

    #[inline(always)]
    fn caller(
        self,
        base: usize,
        fp: usize,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Registers> {
        let slot = base.wrapping_add(self.return_offset());
        Some(Registers {
            address: unsigned(read(slot)?),
            sp: base.wrapping_add(self.offset()),
            fp: if self.saves_fp() { read(slot.wrapping_sub(8))? } else { fp },
            callee: Callee::Saved(slot),
        })
    }

    /// [`Self::step`] for the usual two kinds of frame. `None` for any other, or beyond `top`.
    ///
    /// # Safety
    /// The memory from the caller's own frame up to `top` is readable, and `frame` lies in it.
    #[inline(always)]
    pub unsafe fn ordinary_step(self, frame: Registers, top: usize) -> Option<Registers> {
        let base = match self.0 & KIND {
            FROM_SP => frame.sp,
            FROM_FP if (frame.sp..top).contains(&frame.fp) => frame.fp,
            _ => return None,
        };
        (base + self.offset() <= top).then_some(())?;
        // SAFETY: a rule's slots lie between the base and the cfa.
        self.caller(base, frame.fp, |slot| Some(unsafe { (slot as *const usize).read_unaligned() }))
    }

    pub fn step(self, frame: Registers, memory: &mut StackMemory) -> Step<Registers> {
        self.try_step(frame, |slot| memory.read(slot)).unwrap_or(Step::Unreadable)
    }

    fn try_step(
        self,
        frame: Registers,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Step<Registers>> {
        let Registers { sp, fp, callee, .. } = frame;
        Some(Step::Caller(match (self.0 & KIND, callee) {
            // Compilers keep frame pointers here unless told not to, so fp shows where sp really is.
            (FROM_SP, Callee::Guessed) if self.saves_fp() => {
                self.caller(fp.saturating_sub(self.return_offset() - 8).max(sp), fp, read)?
            }
            (FROM_SP, _) => self.caller(sp, fp, read)?,
            (FROM_FP, _) if fp >= sp => self.caller(fp, fp, read)?,
            // A signal's frame has such a pair too, and it is all that a guess can find of it.
            (RECORD, _) | (SIGNAL, Callee::Guessed) if fp >= sp => Registers {
                address: unsigned(read(fp.checked_add(8)?)?),
                sp: fp.checked_add(16)?,
                fp: read(fp)?,
                callee: Callee::Guessed,
            },
            (LEAF, Callee::Signal(link)) => Registers {
                address: unsigned(link),
                sp: sp.checked_add(self.offset())?,
                fp,
                callee: Callee::Leaf,
            },
            (SIGNAL, _) => {
                let mut register =
                    |index: usize| read(sp.checked_add(SAVED_REGISTERS + 8 * index)?);
                return Some(Step::Interrupted(Registers {
                    address: register(32)?.wrapping_add(1),
                    sp: register(31)?,
                    fp: register(29)?,
                    callee: Callee::Signal(register(30)?),
                }));
            }
            _ => return (self == Self::OUTERMOST).then_some(Step::Outermost),
        }))
    }

    /// The rule for code that is known by its instructions. The kernel's signal trampoline has no
    /// table, or in old versions one that skips a frame.
    pub fn for_code(address: usize) -> Option<Self> {
        let is_readable = |at: usize| sys::is_readable(at & !7);
        let is_code = address.is_multiple_of(4) && is_readable(address) && is_readable(address + 4);
        // SAFETY: both instructions are aligned and readable.
        (is_code && unsafe { *(address as *const [u32; 2]) } == SIGNAL_TRAMPOLINE)
            .then_some(Self(SIGNAL))
    }

    /// The rule for a row of an unwind table. For one that takes other registers, such as the
    /// length of scalable vectors, the frame pointer is the best guess.
    pub fn for_row(row: &Row<'_>, _: usize) -> Self {
        Self::for_plain_row(row).unwrap_or(Self::GUESSED)
    }

    fn for_plain_row(row: &Row<'_>) -> Option<Self> {
        let [link, fp] = [AArch64::X30, AArch64::X29]
            .map(|it| row.table.register(it).unwrap_or(RegisterRule::SameValue));
        if link == RegisterRule::Undefined {
            return Some(Self::OUTERMOST);
        }
        let (kind, offset) = match *row.table.cfa() {
            CfaRule::RegisterAndOffset { register: AArch64::SP, offset } => (FROM_SP, offset),
            CfaRule::RegisterAndOffset { register: AArch64::X29, offset } => (FROM_FP, offset),
            _ => return None,
        };
        let offset = u64::try_from(offset).ok()?;
        let (slot, saves_fp) = match (link, fp) {
            (RegisterRule::SameValue, RegisterRule::SameValue) if kind == FROM_SP => {
                return Self::new(LEAF, offset, 0);
            }
            (RegisterRule::Offset(slot), RegisterRule::SameValue) => (slot, 0),
            (RegisterRule::Offset(slot), RegisterRule::Offset(fp))
                if slot.checked_sub(fp) == Some(8) =>
            {
                (slot, SAVES_FP)
            }
            _ => return None,
        };
        let from_top = (slot <= -8).then_some(slot.unsigned_abs())?;
        let from_base = offset.checked_sub(from_top).filter(|&it| saves_fp == 0 || it >= 8)?;
        let side = if from_top < from_base { FROM_TOP } else { 0 };
        Self::new(kind | saves_fp | side, offset, from_top.min(from_base))
    }
}

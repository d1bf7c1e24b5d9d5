//! Frames on x86-64. The cfa, or canonical frame address, is DWARF's name for the caller's sp.
//!
//! ```text
//!            | the caller's frame |
//!   cfa  ->  |--------------------|   sp + offset, or fp + offset: the caller's sp
//!            | return address     |
//!            | saved registers    |   the caller's fp is at cfa - 8 * slot, if it was saved
//!   sp   ->  | locals             |
//! ```

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};
use gimli::{
    CfaRule, EhFrame, EndianSlice, NativeEndian, Operation, RegisterRule, UnwindExpression, X86_64,
};
use heaptrace_shared::arch::frames::Layout;
use heaptrace_shared::event::FRAME_GUESSED;

use crate::unwind::memory::StackMemory;
use crate::unwind::rule::{FROM_FP, FROM_SP, KIND, Row, Rule, SIGNAL, Slots, Step};

/// Return addresses are multiples of this.
pub const INSTRUCTION_ALIGNMENT: usize = 1;
pub const DWARF_VENDOR: gimli::Vendor = gimli::Vendor::Default;

/// Where to search glibc's `struct pthread` for the start and the size of the thread's stack.
pub const STACK_FIELDS: std::ops::Range<usize> = 0x660..0x780;
/// How much of that stack's memory may lie above the start of the structure.
pub const MOST_ABOVE_HANDLE: usize = 64 << 10;

/// The program's registers on entry to a hook.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    /// Points at the return address.
    entry_sp: usize,
    fp: usize,
}

impl Caller {
    #[inline(always)]
    pub fn return_address(self) -> usize {
        // SAFETY: only the entry points make a Caller, from their stack pointer.
        unsafe { *(self.entry_sp as *const usize) }
    }

    #[inline(always)]
    pub fn registers(self) -> Registers {
        Registers { address: self.return_address(), sp: self.entry_sp + 8, fp: self.fp }
    }

    #[inline(always)]
    pub fn sp(self) -> usize {
        self.entry_sp
    }
}

/// A frame, as its callee returns to it.
#[derive(Clone, Copy)]
pub struct Registers {
    /// One past an address inside the current instruction, as a return address is.
    pub address: usize,
    pub sp: usize,
    pub fp: usize,
}

impl Registers {
    /// The frame that called a hook.
    #[inline(always)]
    pub fn innermost(address: usize, sp: usize, fp: usize) -> Self {
        Self { address, sp, fp }
    }

    /// Whether the slot that the return address came from still has it.
    #[inline(always)]
    pub fn is_intact(&self, read: impl Fn(usize) -> usize) -> bool {
        read(self.sp - 8) == self.address
    }

    /// Whether an intact frame is the same as one that was walked to, with the same stack pointer.
    /// It is, as both addresses come from the same slot.
    #[inline(always)]
    pub fn is_same_call(&self, _: &Self) -> bool {
        true
    }

    /// Makes a kept frame depend on the slot that its new callee uses, which is always the same.
    #[inline(always)]
    pub fn rejoin(&mut self, _: &Self) {}
}

// Above its kind, a rule has fp's slot (4 bits) and the offset in words.

/// gcc's frame for over-aligned locals: the cfa is stored at fp - offset, the caller's fp at fp.
const REALIGNED: u64 = 3 << 2;

/// Where `gregs` lies in the `ucontext_t` at a signal trampoline's stack pointer.
const GREGS: usize = std::mem::offset_of!(libc::ucontext_t, uc_mcontext);

impl Rule {
    /// For code without a table: assume that it keeps a frame pointer.
    pub const GUESSED: Self = Self::new(FROM_FP, 2, 16).with_frame_flag(FRAME_GUESSED);

    const fn new(kind: u64, fp_slot: u64, offset: u64) -> Self {
        Self(kind | fp_slot << 5 | (offset / 8) << 9)
    }

    #[inline(always)]
    fn offset(self) -> usize {
        (self.0 >> 9) as usize * 8
    }

    #[inline(always)]
    fn fp_offset(self) -> usize {
        (self.0 >> 5 & 15) as usize * 8
    }

    #[inline(always)]
    pub fn uses_fp(self) -> bool {
        matches!(self.0 & KIND, FROM_FP | REALIGNED)
    }

    /// Whether a later walk may keep a stack with such a frame.
    pub fn is_reusable(self) -> bool {
        true
    }

    /// The slots that the step from `frame` to `caller` read.
    #[inline(always)]
    pub fn slots(self, frame: &Registers, caller: &Registers) -> Slots {
        if self.0 & KIND == REALIGNED {
            return Slots { fp: frame.fp, cfa: frame.fp - self.offset() };
        }
        Slots { fp: if self.fp_offset() == 0 { 0 } else { caller.sp - self.fp_offset() }, cfa: 0 }
    }

    /// [`Self::step`] for the usual two kinds of frame. `None` for any other, or beyond `top`.
    ///
    /// # Safety
    /// The memory from the caller's own frame up to `top` is readable, and `frame` lies in it.
    #[inline(always)]
    pub unsafe fn ordinary_step(self, frame: Registers, top: usize) -> Option<Registers> {
        let mut base = frame.sp;
        if self.0 & KIND != FROM_SP {
            // A branch keeps this test out of the chain from one return address to the next.
            std::hint::black_box(());
            base = Some(frame.fp)
                .filter(|fp| self.0 & KIND == FROM_FP && (frame.sp..top).contains(fp))?;
        }
        let sp = Some(base + self.offset()).filter(|&sp| sp <= top)?;
        // SAFETY: both slots are below `top`, and at most 15 words below `frame`.
        let read = |below: usize| unsafe { ((sp - below) as *const usize).read_unaligned() };
        let fp = std::hint::select_unpredictable(
            self.fp_offset() == 0,
            frame.fp,
            read(self.fp_offset().max(8)),
        );
        Some(Registers { address: read(8), sp, fp })
    }

    #[inline(always)]
    pub fn step(self, frame: Registers, memory: &mut StackMemory) -> Step<Registers> {
        let base = match self.0 & KIND {
            FROM_SP => frame.sp,
            FROM_FP if frame.fp >= frame.sp => frame.fp,
            _ => return self.rare_step(frame, memory).unwrap_or(Step::Unreadable),
        };
        let sp = base.wrapping_add(self.offset());
        // Read without a branch: where fp was not saved, this is the return address again.
        let fp_slot = sp.wrapping_sub(self.fp_offset().max(8));
        let (Some(address), Some(saved)) = (memory.read(sp.wrapping_sub(8)), memory.read(fp_slot))
        else {
            return Step::Unreadable;
        };
        let fp = std::hint::select_unpredictable(self.fp_offset() == 0, frame.fp, saved);
        Step::Caller(Registers { address, sp, fp })
    }

    #[inline(always)]
    fn rare_step(self, frame: Registers, memory: &mut StackMemory) -> Option<Step<Registers>> {
        match self.0 & KIND {
            REALIGNED => {
                let sp = memory.read(frame.fp.wrapping_sub(self.offset()))?;
                let (address, fp) = (memory.read(sp.wrapping_sub(8))?, memory.read(frame.fp)?);
                (sp > frame.sp).then_some(Step::Caller(Registers { address, sp, fp }))
            }
            SIGNAL => {
                let mut register = |index: i32| memory.read(frame.sp + GREGS + 8 * index as usize);
                Some(Step::Interrupted(Registers {
                    address: register(libc::REG_RIP)?.wrapping_add(1),
                    sp: register(libc::REG_RSP)?,
                    fp: register(libc::REG_RBP)?,
                }))
            }
            _ => (self == Self::OUTERMOST).then_some(Step::Outermost),
        }
    }

    /// The rule for code that is known by its instructions. Here the tables cover all of it.
    pub fn for_code(_: usize) -> Option<Self> {
        None
    }

    pub fn for_layout(Layout { offset, is_from_fp, saved: [fp, ..] }: Layout) -> Self {
        let kind = if is_from_fp { FROM_FP } else { FROM_SP };
        Self::new(kind, u64::from(fp.unwrap_or(0) / 8), offset.into())
    }

    /// The rule for a row of an unwind table. framehop does the ordinary rows. It can't do those
    /// that read memory or other registers, and would fall back to rbp without telling.
    pub fn for_row(row: &Row<'_>, address: usize) -> Self {
        if row.is_signal_trampoline {
            return Self(SIGNAL);
        }
        match row.table.register(X86_64::RA) {
            None | Some(RegisterRule::Undefined) => return Self::OUTERMOST,
            Some(RegisterRule::Offset(-8)) => {}
            Some(_) => return Self::UNREADABLE,
        }
        let ordinary = match row.table.cfa() {
            CfaRule::RegisterAndOffset { register, .. } => {
                matches!(*register, X86_64::RSP | X86_64::RBP)
            }
            CfaRule::Expression(expression) => {
                let mut operations = row.operations(expression);
                match [operations.next(), operations.next(), operations.next()] {
                    [
                        Some(Operation::RegisterOffset { register: X86_64::RBP, offset, .. }),
                        Some(Operation::Deref { .. }),
                        None,
                    ] if offset < 0 && offset % 8 == 0 => {
                        return Self::new(REALIGNED, 0, offset.unsigned_abs());
                    }
                    // A PLT entry: its cfa depends on where in the entry it is.
                    [_, Some(Operation::RegisterOffset { register: X86_64::RA, .. }), _] => true,
                    _ => false,
                }
            }
        };
        let saves_fp = match row.table.register(X86_64::RBP) {
            Some(RegisterRule::Offset(_)) => true,
            // The expression is a realigned frame's, left over after the epilogue restored rbp.
            None | Some(RegisterRule::SameValue | RegisterRule::Expression(_)) => false,
            Some(_) => return Self::UNREADABLE,
        };
        let rule = ordinary.then(|| Self::from_framehop(row, address, saves_fp));
        rule.flatten().unwrap_or(Self::UNREADABLE)
    }

    /// Unwinds made-up registers over a stack whose every slot holds its own address, and reads
    /// the rule off the result.
    fn from_framehop(row: &Row<'_>, address: usize, saves_fp: bool) -> Option<Self> {
        const SP: u64 = 1 << 40;
        const FP: u64 = 2 << 40;
        let mut unwinder = UnwinderX86_64::<&[u8]>::new();
        unwinder.add_module(row.framehop_module());
        let pc = address as u64 - 1;
        let mut registers = UnwindRegsX86_64::new(pc, SP, FP);
        let place = FrameAddress::from_instruction_pointer(pc);
        let return_slot = unwinder
            .unwind_frame(place, &mut registers, &mut CacheX86_64::new(), &mut Ok)
            .ok()??;
        let cfa = registers.sp();
        let (kind, base) = if cfa > FP { (FROM_FP, FP) } else { (FROM_SP, SP) };
        let fp_offset = if saves_fp { cfa.checked_sub(registers.bp())? } else { 0 };
        let fits = cfa > base && cfa.is_multiple_of(8) && fp_offset % 8 == 0 && fp_offset < 16 * 8;
        (fits && return_slot == cfa - 8).then(|| Self::new(kind, fp_offset / 8, cfa - base))
    }
}

impl Row<'_> {
    fn operations(
        &self,
        expression: &UnwindExpression<usize>,
    ) -> impl Iterator<Item = Operation<EndianSlice<'static, NativeEndian>>> {
        let expression = expression.get(&EhFrame::new(self.frames, NativeEndian)).ok();
        let mut operations = expression.map(|expression| expression.operations(self.encoding));
        std::iter::from_fn(move || operations.as_mut()?.next().ok()?)
    }

    fn framehop_module(&self) -> Module<&'static [u8]> {
        let place = |bytes: &[u8]| Some(bytes.as_ptr() as u64..bytes.as_ptr_range().end as u64);
        let range = self.image.range();
        let sections = ExplicitModuleSectionInfo {
            base_svma: range.start as u64,
            eh_frame_svma: place(self.frames),
            eh_frame: Some(self.frames),
            eh_frame_hdr_svma: place(self.index),
            eh_frame_hdr: Some(self.index),
            ..Default::default()
        };
        Module::new(
            String::new(),
            range.start as u64..range.end as u64,
            range.start as u64,
            sections,
        )
    }
}

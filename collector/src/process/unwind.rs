//! Walks the stack of a thread in another process: by `.eh_frame`, by musl's code, or else by frame
//! pointers.
//!
//! The unwind tables can be large, so only the entries that a walk needs are read.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, EndianSlice, EvaluationResult, Location,
    NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use hashbrown::HashMap;
use heaptrace_shared::arch::unsigned;

use super::arch::{DWARF_VENDOR, FRAME_POINTER, GeneralRegisters, Registers, STACK_POINTER};
use super::eh_frames::UnwindIndexes;
use super::elf::ElfImage;
use super::maps::{Mapping, mapping_at};
use super::memory::Memory;
use super::musl::Musl;

/// Version 1 of `.eh_frame_hdr`, with the encodings that every linker uses: a sorted table of
/// 4-byte offsets.
const INDEX_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
/// Ends a DWARF expression that loops.
const MOST_OPERATIONS: u32 = 1000;

pub struct RawFrame {
    /// An address inside the instruction that it is at.
    pub code: u64,
    /// Past the innermost frame, only the stack pointer and those that calls preserve are right.
    pub registers: GeneralRegisters,
    /// It is the frame that the kernel makes for a signal. Its stack pointer leads to the context.
    pub is_signal: bool,
    /// `None` if no caller can be found.
    pub step: Option<Step>,
}

/// From a frame to its caller.
pub struct Step {
    pub registers: GeneralRegisters,
    /// `None` in the outermost frame.
    pub return_address: Option<u64>,
    /// The registers that the frame has saved, and where.
    pub saved: Vec<(usize, u64)>,
    /// The table gave it in plain offsets and registers. It took no expression and no guess.
    pub is_plain: bool,
}

pub struct Unwinder<'a> {
    memory: &'a dyn Memory,
    pub(super) mappings: &'a [Mapping],
    musl: Option<&'a Musl>,
    /// Of a statically linked executable. Without them or musl, a module needs an index of its own.
    pub(super) indexes: Option<&'a UnwindIndexes>,
    module_at: Box<dyn FnMut(u64) -> Option<ElfImage> + 'a>,
    /// By the address of the code.
    entries: HashMap<u64, Option<Entry>>,
    context: UnwindContext<usize>,
}

impl<'a> Unwinder<'a> {
    /// `memory` has both the stacks and the tables. For an address of code, `module_at` gives its module.
    pub fn new(
        memory: &'a dyn Memory,
        mappings: &'a [Mapping],
        musl: Option<&'a Musl>,
        module_at: impl FnMut(u64) -> Option<ElfImage> + 'a,
    ) -> Self {
        let (entries, context) = (HashMap::new(), UnwindContext::new());
        let indexes = None;
        Self { memory, mappings, musl, indexes, module_at: Box::new(module_at), entries, context }
    }

    /// Innermost first. There is at least one, and a corrupt stack may give them without end.
    pub fn frames(&mut self, start: &Registers) -> impl Iterator<Item = RawFrame> {
        let mut next = Some((start.instruction_pointer, start.general, false));
        std::iter::from_fn(move || {
            let frame =
                next.map(|(code, registers, is_call)| self.frame(code, registers, is_call))?;
            // A return address follows the call, but a signal interrupts the instruction itself.
            let code =
                |step: &Step| Some(step.return_address?.wrapping_sub((!frame.is_signal).into()));
            next = frame
                .step
                .as_ref()
                .and_then(|step| Some((code(step)?, step.registers, !frame.is_signal)));
            Some(frame)
        })
    }

    /// With `is_call`, `code` is the last byte of a call. Otherwise it starts the next instruction.
    fn frame(&mut self, code: u64, registers: GeneralRegisters, is_call: bool) -> RawFrame {
        let mut is_signal = false;
        let find = || {
            let module = (self.module_at)(code)?;
            let address = match module.unwind_index {
                Some(index) => Entry::find(self.memory, index, code),
                None => self
                    .indexes
                    .or(self.musl.filter(|it| !it.image.holds(code)).map(|it| &it.indexes))?
                    .entry(self.memory, &module, code),
            };
            Entry::read(self.memory, address?)
        };
        let step = self.entries.entry(code).or_insert_with(find).as_ref().and_then(|entry| {
            let mut section = EhFrame::new(&entry.bytes, NativeEndian);
            section.set_vendor(DWARF_VENDOR);
            let bases = BaseAddresses::default().set_eh_frame(entry.base);
            let entry = section.fde_from_offset(&bases, entry.offset, EhFrame::cie_from_offset);
            let entry = entry.ok().filter(|entry| entry.contains(code))?;
            is_signal = entry.is_signal_trampoline();
            let row = entry.unwind_info_for_address(&section, &bases, &mut self.context, code);
            Rules { memory: self.memory, registers, section, common: entry.cie() }.apply(row.ok()?)
        });
        if step.is_none()
            && let Some(frame) = self.in_musl(code, registers, is_call)
        {
            return frame;
        }
        let step = step.or_else(|| self.by_frame_pointer(registers));
        RawFrame { code, registers, is_signal, step }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn in_musl(&self, _: u64, _: GeneralRegisters, _: bool) -> Option<RawFrame> {
        None
    }

    /// `None` if the code is not musl's.
    #[cfg(target_arch = "x86_64")]
    fn in_musl(&self, code: u64, registers: GeneralRegisters, is_call: bool) -> Option<RawFrame> {
        use heaptrace_shared::arch::frames::{Frame, SAVED_REGISTERS};
        let musl = self.musl.filter(|it| it.image.holds(code))?;
        let frame = musl.frame(self.memory, code + u64::from(is_call), is_call);
        let step = frame.and_then(|frame| {
            let mut step = Step { registers, return_address: None, saved: vec![], is_plain: true };
            match frame {
                Frame::Outermost => {}
                Frame::Signal => {
                    let context = self.memory.fields(registers[STACK_POINTER])?;
                    let (before, _) = super::arch::signal_context(context);
                    step.registers = before.general;
                    step.return_address = Some(before.instruction_pointer);
                }
                Frame::Ordinary(layout) => {
                    let base = if layout.is_from_fp { FRAME_POINTER } else { STACK_POINTER };
                    let end = registers[base].checked_add(layout.offset.into())?;
                    for (register, below) in SAVED_REGISTERS.into_iter().zip(layout.saved) {
                        let Some(below) = below else { continue };
                        let slot = end.checked_sub(below.into())?;
                        step.registers[register] = self.memory.word(slot)?;
                        step.saved.push((register, slot));
                    }
                    step.registers[STACK_POINTER] = end;
                    step.return_address = Some(self.memory.word(end - 8)?);
                }
            }
            Some(step)
        });
        Some(RawFrame { code, registers, is_signal: frame == Some(Frame::Signal), step })
    }

    /// A frame pointer leads to the caller's, and the return address follows that.
    fn by_frame_pointer(&self, mut registers: GeneralRegisters) -> Option<Step> {
        let frame = registers[FRAME_POINTER];
        let stack = mapping_at(self.mappings, registers[STACK_POINTER])?;
        (registers[STACK_POINTER]..stack.range.end).contains(&frame).then_some(())?;
        let [outer_frame, return_address] = self.memory.fields(frame)?;
        let return_address = unsigned(return_address as usize) as u64;
        mapping_at(self.mappings, return_address).filter(|mapping| mapping.executable)?;
        (registers[FRAME_POINTER], registers[STACK_POINTER]) = (outer_frame, frame + 16);
        let saved = vec![(FRAME_POINTER, frame)];
        Some(Step { registers, return_address: Some(return_address), saved, is_plain: false })
    }
}

/// A stand-in for `.eh_frame` with only two entries: a function's, and before that the common entry
/// that it refers to.
struct Entry {
    bytes: Vec<u8>,
    /// Where the function's entry starts in `bytes`.
    offset: EhFrameOffset,
    /// The address for `bytes` that leaves the function's entry where the process has it.
    base: u64,
}

impl Entry {
    /// The address of that of the last function which starts at or before `code`.
    fn find(memory: &dyn Memory, index: u64, code: u64) -> Option<u64> {
        let half_word = |address: u64| memory.value::<u32>(address);
        (half_word(index)?.to_ne_bytes() == INDEX_FORMAT).then_some(())?;
        // After 12 bytes, the index has a function's start and its entry in turn.
        let field = |number: u64| {
            Some(index.wrapping_add_signed((half_word(index + 12 + 4 * number)? as i32).into()))
        };
        let (mut low, mut high) = (0, u64::from(half_word(index + 8)?));
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if field(2 * middle)? <= code { &mut low } else { &mut high }) = middle;
        }
        field(2 * low + 1)
    }

    fn read(memory: &dyn Memory, address: u64) -> Option<Self> {
        // An entry starts with its length, and a function's goes on with the distance to the common one.
        let read = |entry: u64| memory.array::<u8>(entry, memory.value::<u32>(entry)? as usize + 4);
        let mut function = read(address)?;
        let distance: &mut [u8; 4] = function.get_mut(4..)?.first_chunk_mut()?;
        let common = read((address + 4).checked_sub(u32::from_ne_bytes(*distance).into())?)?;
        *distance = (common.len() as u32 + 4).to_ne_bytes();
        let (offset, base) =
            (EhFrameOffset(common.len()), address.wrapping_sub(common.len() as u64));
        Some(Self { bytes: [common, function].concat(), offset, base })
    }
}

type Slice<'a> = EndianSlice<'a, NativeEndian>;

/// What the rules of a table's row refer to.
struct Rules<'a> {
    memory: &'a dyn Memory,
    registers: GeneralRegisters,
    section: EhFrame<Slice<'a>>,
    common: &'a gimli::CommonInformationEntry<Slice<'a>>,
}

impl Rules<'_> {
    fn apply(&self, row: &gimli::UnwindTableRow<usize>) -> Option<Step> {
        let mut is_plain = matches!(row.cfa(), CfaRule::RegisterAndOffset { .. });
        let frame_end = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.value(register)?.wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None)?,
        };
        let link = self.common.return_address_register();
        let (mut registers, mut return_address, mut saved) =
            (self.registers, self.value(link), Vec::new());
        registers[STACK_POINTER] = frame_end;
        let rules = row.registers().filter(|it| it.0 == link || self.value(it.0).is_some());
        for &(register, ref rule) in rules {
            let mut load = |slot: u64| {
                saved.push((usize::from(register.0), slot));
                self.memory.word(slot)
            };
            let value = match *rule {
                RegisterRule::Undefined | RegisterRule::SameValue => continue,
                RegisterRule::Offset(offset) => Some(load(frame_end.wrapping_add_signed(offset))?),
                RegisterRule::Register(other) => self.value(other),
                RegisterRule::Expression(it) => Some(load(self.evaluate(it, Some(frame_end))?)?),
                _ => None,
            };
            is_plain &= value.is_some() && !matches!(rule, RegisterRule::Expression(_));
            if register == link {
                return_address = value;
            }
            if let Some((known, value)) = registers.get_mut(usize::from(register.0)).zip(value) {
                *known = value;
            }
        }
        let return_address = match row.register(link) {
            Some(RegisterRule::Undefined) => None,
            _ => Some(unsigned(return_address? as usize) as u64),
        };
        Some(Step { registers, return_address, saved, is_plain })
    }

    fn value(&self, register: Register) -> Option<u64> {
        self.registers.get(usize::from(register.0)).copied()
    }

    /// The address that an expression yields. It starts with `first` on its stack.
    fn evaluate(&self, expression: UnwindExpression<usize>, first: Option<u64>) -> Option<u64> {
        let mut run = expression.get(&self.section).ok()?.evaluation(self.common.encoding());
        run.set_max_iterations(MOST_OPERATIONS);
        first.into_iter().for_each(|first| run.set_initial_value(first));
        let mut state = run.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::RequiresRegister { register, .. } => {
                    run.resume_with_register(Value::Generic(self.value(register)?))
                }
                EvaluationResult::RequiresMemory { address, .. } => {
                    run.resume_with_memory(Value::Generic(self.memory.word(address)?))
                }
                EvaluationResult::Complete => match run.as_result().first()?.location {
                    Location::Address { address } => return Some(address),
                    _ => return None,
                },
                _ => return None,
            };
        }
    }
}

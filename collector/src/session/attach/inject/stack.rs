//! Walks a stopped thread's stack. Only the entries of the unwind tables that it needs are read.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, RegisterRule, UnwindContext,
    UnwindSection,
};

use super::arch::{self, FrameRegisters};
use super::elf::Object;
use super::memory::Memory;

const MAX_FRAMES: usize = 256;
/// Version 1, with the encodings that every linker uses: a sorted table of 4-byte offsets.
const INDEX_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const MAX_TABLE: u64 = 1 << 30;

pub struct Stack {
    /// Innermost first, each inside its instruction.
    pub addresses: Vec<u64>,
    pub end: End,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Outermost,
    /// In the frame of a signal, whose context is at this address. The last address is not the
    /// program's, but the return to the kernel.
    SignalHandler(u64),
    Unknown,
}

pub fn walk(memory: &Memory, mut registers: FrameRegisters) -> Stack {
    let (mut addresses, mut objects) = (Vec::new(), Vec::<Object>::new());
    let mut address = registers[arch::RETURN_ADDRESS];
    let end = loop {
        addresses.push(address);
        if !objects.iter().any(|object| object.holds(address)) {
            objects.extend(Object::around(memory, address));
        }
        let object = objects.iter().find(|object| object.holds(address));
        match object.and_then(|object| step(memory, object, address, &registers)) {
            Some(Ok(caller)) if addresses.len() < MAX_FRAMES => registers = caller,
            Some(Err(end)) => break end,
            _ => break End::Unknown,
        }
        address = registers[arch::RETURN_ADDRESS].wrapping_sub(1);
    };
    Stack { addresses, end }
}

/// The caller's registers, or why there is no caller.
fn step(
    memory: &Memory,
    object: &Object,
    address: u64,
    registers: &FrameRegisters,
) -> Option<Result<FrameRegisters, End>> {
    // A window on the section, from the common entry to the function's, with nothing between.
    let function = find_entry(memory, object, address)?;
    let common = (function + 4).checked_sub(memory.read::<u32>(function + 4)?.into())?;
    let length = |entry: u64| memory.read::<u32>(entry).map(|length| u64::from(length) + 4);
    let size = Some(function + length(function)? - common).filter(|&size| size < MAX_TABLE)?;
    let mut window = vec![0; size as usize];
    let offset = function.checked_sub(common)? as usize;
    memory.fill(common, window.get_mut(..length(common)? as usize)?)?;
    memory.fill(function, &mut window[offset..])?;

    let section = EhFrame::new(&window, NativeEndian);
    let bases = BaseAddresses::default().set_eh_frame(common);
    let entry = section.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset);
    let entry = entry.ok().filter(|entry| entry.contains(address))?;
    if entry.is_signal_trampoline() {
        return Some(Err(End::SignalHandler(registers[arch::STACK_POINTER])));
    }
    let mut context = UnwindContext::new();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let frame = registers.get(usize::from(register.0))?.wrapping_add_signed(offset);
    let mut caller = *registers;
    (caller[arch::STACK_POINTER], caller[arch::RETURN_ADDRESS]) = (frame, 0);
    for (register, rule) in row.registers() {
        let Some(value) = caller.get_mut(usize::from(register.0)) else { continue };
        *value = match *rule {
            RegisterRule::Offset(offset) => memory.read(frame.wrapping_add_signed(offset))?,
            RegisterRule::Register(other) => *registers.get(usize::from(other.0))?,
            RegisterRule::Undefined | RegisterRule::SameValue => continue,
            _ => return None,
        };
    }
    Some(if caller[arch::RETURN_ADDRESS] == 0 { Err(End::Outermost) } else { Ok(caller) })
}

/// The address of the last function's entry that starts at or before `address`.
fn find_entry(memory: &Memory, object: &Object, address: u64) -> Option<u64> {
    let index = object.segments(object::elf::PT_GNU_EH_FRAME).next()?.range.start;
    (memory.array::<u8>(index, 4)? == INDEX_FORMAT).then_some(())?;
    let field = |number: u64| {
        let offset = memory.read::<u32>(index + 12 + 4 * number)? as i32;
        Some(index.wrapping_add_signed(offset.into()))
    };
    let (mut low, mut high) = (0, u64::from(memory.read::<u32>(index + 8)?));
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if field(2 * middle)? <= address { &mut low } else { &mut high }) = middle;
    }
    field(2 * low + 1)
}

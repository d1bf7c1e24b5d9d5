//! Finds the row for an address in a module's `.eh_frame`, in memory.

use gimli::{BaseAddresses, EhFrame, EhFrameHdr, NativeEndian, UnwindContext, UnwindSection};

use super::arch::DWARF_VENDOR;
use super::index;
use super::rule::{Row, Rule};
use crate::loader::Image;
use crate::sys::{self, CriticalSection};

/// The rule for a return address, or `None` if no table covers it.
pub fn rule(section: CriticalSection, image: &Image, address: usize) -> Option<Rule> {
    let index = match image.segments(libc::PT_GNU_EH_FRAME).next() {
        Some(segment) => image.bytes_from(segment.start)?.get(..segment.len())?,
        None if sys::is_musl() && !image.object.is_c_library() => index::of(section, image)?,
        None => return None,
    };
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr() as u64);
    let header = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
    // Nothing in memory says where the section ends, only where its segment does.
    let frames = image.bytes_from(header.eh_frame_ptr().direct().ok()? as usize)?;
    let bases = bases.set_eh_frame(frames.as_ptr() as u64);
    let mut section = EhFrame::new(frames, NativeEndian);
    section.set_vendor(DWARF_VENDOR);
    let table = header.table()?;
    let entry_at =
        |pc: u64| table.fde_for_address(&section, &bases, pc, EhFrame::cie_from_offset).ok();

    let pc = address as u64 - 1;
    let Some(entry) = entry_at(pc) else {
        // No call ends where a function starts: `makecontext` put this address on a new stack.
        return entry_at(pc + 1).map(|_| Rule::OUTERMOST);
    };
    let mut context = UnwindContext::new();
    let Ok(table) = entry.unwind_info_for_address(&section, &bases, &mut context, pc) else {
        return Some(Rule::UNREADABLE);
    };
    let (is_signal_trampoline, encoding) = (entry.is_signal_trampoline(), entry.cie().encoding());
    Some(Rule::for_row(
        &Row { table, is_signal_trampoline, image, index, frames, encoding },
        address,
    ))
}

//! Finds the row for an address in a module's `.eh_frame`, in memory.

use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, Encoding, EndianSlice, NativeEndian, Operation,
    UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
};

use crate::arch::Rule;
use crate::loader::Image;

type Bytes = EndianSlice<'static, NativeEndian>;

pub struct Row<'a> {
    pub table: &'a UnwindTableRow<usize>,
    pub is_signal_trampoline: bool,
    image: &'a Image,
    index: &'static [u8],
    frames: &'static [u8],
    encoding: Encoding,
}

/// The rule for a return address, or `None` if no table covers it.
pub fn rule(image: &Image, address: usize) -> Option<Rule> {
    let segment = image.segments(libc::PT_GNU_EH_FRAME).next()?;
    let index = image.bytes_from(segment.start)?.get(..segment.len())?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(segment.start as u64);
    let header = EhFrameHdr::new(index, NativeEndian).parse(&bases, 8).ok()?;
    // Nothing in memory says where the section ends, only where its segment does.
    let frames = image.bytes_from(header.eh_frame_ptr().direct().ok()? as usize)?;
    let bases = bases.set_eh_frame(frames.as_ptr() as u64);
    let section = EhFrame::new(frames, NativeEndian);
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

impl Row<'_> {
    pub fn operations(
        &self,
        expression: &UnwindExpression<usize>,
    ) -> impl Iterator<Item = Operation<Bytes>> {
        let expression = expression.get(&EhFrame::new(self.frames, NativeEndian)).ok();
        let mut operations = expression.map(|expression| expression.operations(self.encoding));
        std::iter::from_fn(move || operations.as_mut()?.next().ok()?)
    }

    pub fn framehop_module(&self) -> Module<&'static [u8]> {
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

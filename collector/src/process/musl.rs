//! musl in another process: the layout of its frames, for which it has no unwind tables.

use std::ops::Range;

#[cfg(target_arch = "x86_64")]
use heaptrace_shared::arch::frames::{Code, Frame};
use heaptrace_shared::musl::{DEBUG_SYMBOL, EXITS};

use object::elf;

use super::eh_frames::UnwindIndexes;
use super::elf::ElfImage;
use super::memory::Memory;

#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
pub struct Musl {
    pub image: ElfImage,
    /// Its functions that never return.
    exits: Vec<Range<u64>>,
    /// `musl-gcc` links without them.
    pub indexes: UnwindIndexes,
}

impl Musl {
    /// `None` if `image` is any other object.
    pub fn of(image: &ElfImage, memory: &dyn Memory) -> Option<Self> {
        image.symbol(memory, DEBUG_SYMBOL)?;
        let exits = EXITS.iter().filter_map(|name| image.symbol(memory, name)).collect();
        Some(Self { image: image.clone(), exits, indexes: UnwindIndexes::default() })
    }

    /// For a statically linked executable. glibc's start code and Go's linker each leave a note.
    pub fn linked_into(image: &ElfImage, memory: &dyn Memory) -> Option<Self> {
        let is_other = image.has_note(memory, elf::ELF_NOTE_GNU, elf::NT_GNU_ABI_TAG)
            || image.has_note(memory, elf::ELF_NOTE_GO, elf::NT_GO_BUILD_ID);
        let new = || Self { image: image.clone(), exits: Vec::new(), indexes: Default::default() };
        (cfg!(target_arch = "x86_64") && !is_other).then(new)
    }

    /// The frame that goes on at `address`: after a call, or where it was interrupted.
    #[cfg(target_arch = "x86_64")]
    pub fn frame(&self, memory: &dyn Memory, address: u64, is_after_call: bool) -> Option<Frame> {
        let read = |at: u64| {
            let (room, mut bytes) = (self.image.segment_at(at)?.range.end - at, [0; 16]);
            memory.read(at, &mut bytes[..room.min(16) as usize]).map(|()| bytes)
        };
        Code { read: &read, exits: &self.exits }.frame(address, is_after_call)
    }
}

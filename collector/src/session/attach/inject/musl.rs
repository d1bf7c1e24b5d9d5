//! What attaching does differently under musl, whose one object is the loader and the allocator too.

use std::ops::Range;

use anyhow::{Context, Result};
use heaptrace_shared::musl::DEBUG_SYMBOL;
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rela64};
use object::read::elf::{FileHeader, SectionHeader};

use crate::process::Memory;
use crate::process::elf::ElfImage;

/// Functions that wait for another thread, and hold none of musl's locks meanwhile. Its inner waits
/// can't be told from theirs by the system call.
pub const WAITING: &str = "pthread_cond_wait pthread_cond_timedwait pthread_join \
    pthread_timedjoin_np pthread_mutex_lock pthread_mutex_timedlock pthread_barrier_wait sem_wait \
    sem_timedwait cnd_wait cnd_timedwait mtx_lock mtx_timedlock thrd_join sched_yield syscall";

/// musl's signal that makes every thread change its user. Its sender holds a lock that `dlopen` takes.
pub const SIGSYNCCALL: i32 = 34;

/// The address of its `struct r_debug`.
pub fn debug(libc: &ElfImage, memory: &dyn Memory) -> Option<u64> {
    memory.word(libc.symbol(memory, DEBUG_SYMBOL)?.start)
}

/// Writable bytes that nothing uses. The ends of pages won't do, as musl gives them to `malloc`.
///
/// It has a `struct __res_state` only so that programs link, and never reads it. This is the end of
/// the obsolete `defdname` in there.
pub fn mailbox(libc: &ElfImage, memory: &dyn Memory) -> Option<Range<u64>> {
    let function = libc.symbol(memory, "__res_state")?;
    let code: Vec<u8> = memory.array(function.start, (function.end - function.start) as usize)?;
    let mut instructions =
        Decoder::with_ip(64, &code, function.start, DecoderOptions::NONE).into_iter();
    let load =
        instructions.find(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand())?;
    let state = load.ip_rel_memory_address();
    let space = state.checked_add(160)?..state.checked_add(384)?;
    let segment = libc.segment_at(space.start)?;
    (segment.flags.contains(elf::PF_W) && space.end <= segment.range.end).then_some(space)
}

/// A copy of `library` that musl's `dlopen` accepts.
///
/// It refuses a library that asks for the distance of its thread-local variables from the thread
/// pointer. The copy asks for its module's number instead, which the library tells by the sign.
pub fn loadable_copy(library: &[u8]) -> Result<Vec<u8>> {
    let sections = FileHeader64::<LE>::parse(library)?.section_headers(LE, library)?;
    let mut copy = library.to_vec();
    for section in sections.iter().filter(|it| it.sh_type(LE) == elf::SHT_RELA) {
        let (start, length) = section.file_range(LE).context("the library is damaged")?;
        let table = copy.get_mut(start as usize..(start + length) as usize);
        for entry in
            table.context("the library is damaged")?.chunks_exact_mut(size_of::<Rela64<LE>>())
        {
            // The type is the lower half of the second word.
            if entry[8..12] == TPOFF64.to_le_bytes() {
                entry[8..12].copy_from_slice(&DTPMOD64.to_le_bytes());
            }
        }
    }
    Ok(copy)
}

/// The two types of relocation, `R_X86_64_*`.
const TPOFF64: u32 = 18;
const DTPMOD64: u32 = 16;

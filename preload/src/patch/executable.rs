//! Looks for a name in the executable's full symbol table, which is in its file but not in memory.

use std::mem::offset_of;

use heaptrace_shared::fd::Fd;
use heaptrace_shared::seccomp::OPEN_TO_READ;
use libc::{Elf64_Ehdr, Elf64_Shdr};

use crate::session::identity;
use crate::sys;

const SHT_SYMTAB: u32 = 2;
const PIECE: usize = 16 << 10;
/// No executable has more sections before its symbol table.
const MOST_SECTIONS: usize = PIECE / size_of::<Elf64_Shdr>();

/// Whether a symbol's name ends with `name`, which ends with a zero. It takes four system calls to
/// learn that the file is stripped.
pub fn has_symbol(name: &[u8]) -> bool {
    let search = || {
        let (file, mut piece) = (sys::open(identity().executable(), OPEN_TO_READ)?, [0; PIECE]);
        let (mut offset, length) = string_table(&file, &mut piece)?;
        let end = offset.checked_add(length)?;
        while offset < end {
            let read =
                rustix::io::pread(&file, &mut piece, offset).ok().filter(|&it| it > name.len())?;
            // SAFETY: both are so long.
            if !unsafe {
                libc::memmem(piece.as_ptr().cast(), read, name.as_ptr().cast(), name.len())
            }
            .is_null()
            {
                return Some(());
            }
            offset += (read - name.len()) as u64;
        }
        None
    };
    search().is_some()
}

/// The offset and the length of the symbols' names.
fn string_table(file: &Fd, buffer: &mut [u8; PIECE]) -> Option<(u64, u64)> {
    let word = |bytes: &[u8], offset: usize| {
        Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
    };
    rustix::io::pread(file, &mut buffer[..size_of::<Elf64_Ehdr>()], 0).ok()?;
    let count = word(buffer, offset_of!(Elf64_Ehdr, e_shnum))? as u16;
    let (start, length) = (
        word(buffer, offset_of!(Elf64_Ehdr, e_shoff))?,
        MOST_SECTIONS.min(count.into()) * size_of::<Elf64_Shdr>(),
    );
    let length = rustix::io::pread(file, &mut buffer[..length], start).ok()?;
    let sections = || buffer[..length].chunks_exact(size_of::<Elf64_Shdr>());
    let half_word = |section, offset| word(section, offset).map(|it| it as u32);
    let symbols =
        sections().find(|it| half_word(it, offset_of!(Elf64_Shdr, sh_type)) == Some(SHT_SYMTAB))?;
    let names = sections().nth(half_word(symbols, offset_of!(Elf64_Shdr, sh_link))? as usize)?;
    word(names, offset_of!(Elf64_Shdr, sh_offset)).zip(word(names, offset_of!(Elf64_Shdr, sh_size)))
}

//! What the notes of a core file say of the process, its threads and its mapped files.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, NoteType};
use object::read::elf::NoteIterator;

use super::dump::is_pages;
use crate::process::{Memory, Thread, arch};

// Places in a `struct elf_prstatus`.
const SIGNAL: usize = 12;
const TID: usize = 32;
const REGISTERS: usize = 112;
// Places in a `struct elf_prpsinfo`.
const PID: usize = 24;
const PARENT: usize = 28;
const NAME: Range<usize> = 40..56;

#[derive(Default)]
pub struct Notes {
    pub pid: u32,
    pub parent_pid: u32,
    /// Of the main thread. A core has no other thread's.
    pub name: String,
    /// That which ended or stopped the process, or 0.
    pub signal: i32,
    /// In the order of their ids.
    pub threads: Vec<Thread>,
    /// Keys and values in turn: what the kernel told the program at its start.
    pub auxiliary: Vec<u64>,
    /// In the order of their addresses. None overlap.
    pub files: Vec<MappedFile>,
    /// gdb wrote them.
    pub are_from_gdb: bool,
    /// One of them makes no sense, so a thread may be missing.
    pub are_damaged: bool,
}

pub struct MappedFile {
    pub range: Range<u64>,
    pub offset: u64,
    pub path: String,
}

impl Notes {
    pub fn parse(bytes: &[u8], memory: &dyn Memory) -> Self {
        let (mut notes, mut all) = (Self::default(), Vec::<(NoteType, &[u8])>::new());
        for note in NoteIterator::<FileHeader64<LE>>::new(LE, 4, bytes).into_iter().flatten() {
            let Ok(note) = note else {
                notes.are_damaged = true;
                break;
            };
            notes.are_from_gdb |= note.name() == b"GDB";
            if [elf::ELF_NOTE_CORE, elf::ELF_NOTE_LINUX].contains(&note.name()) {
                all.push((note.n_type(LE), note.desc()));
            }
        }
        let first = |kind| all.iter().find(|it| it.0 == kind).map_or(&[][..], |it| it.1);
        let (process, status) = (first(elf::NT_PRPSINFO), first(elf::NT_PRSTATUS));
        (notes.pid, notes.parent_pid) = (number(process, PID), number(process, PARENT));
        let name = process.get(NAME).unwrap_or_default().split(|&byte| byte == 0).next();
        notes.name = String::from_utf8_lossy(name.unwrap_or_default()).into();
        notes.signal = (number(status, SIGNAL) as u16).into();
        notes.auxiliary = words(first(elf::NT_AUXV));
        notes.files = mapped_files(first(elf::NT_FILE)).unwrap_or_default();
        // The kernel puts the notes of the process before those of the first thread.
        notes.are_from_gdb |= all.first().is_some_and(|it| it.0 == elf::NT_PRPSINFO);

        // A thread's other registers follow its status.
        let groups = all.chunk_by(|_, next| next.0 != elf::NT_PRSTATUS);
        for group in groups.filter(|group| group[0].0 == elf::NT_PRSTATUS) {
            let set = |kind| Some(words(group.iter().find(|it| it.0.0 as usize == kind)?.1));
            let general = words(group[0].1.get(REGISTERS..).unwrap_or_default());
            let Some((registers, vectors)) = arch::registers_in_core(&general, set, memory) else {
                notes.are_damaged = true;
                continue;
            };
            let (tid, name) = (number(group[0].1, TID), notes.name.clone());
            notes.threads.push(Thread { tid, name, registers, vectors });
        }
        notes.threads.sort_by_key(|thread| thread.tid);
        notes
    }

    /// The value for a key such as `AT_ENTRY`.
    pub fn told(&self, key: u64) -> Option<u64> {
        Some(self.auxiliary.as_chunks::<2>().0.iter().find(|it| it[0] == key)?[1])
    }
}

fn number(bytes: &[u8], at: usize) -> u32 {
    bytes.get(at..).and_then(|it| it.first_chunk()).map_or(0, |it| u32::from_ne_bytes(*it))
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect()
}

/// The note has their number and the unit of offsets, then each one's range and offset, then the paths.
fn mapped_files(note: &[u8]) -> Option<Vec<MappedFile>> {
    let (head, rest) = note.split_at_checked(16)?;
    let &[count, unit] = words(head).first_chunk()?;
    let (table, paths) = rest.split_at_checked(count.checked_mul(24)? as usize)?;
    let mut files = Vec::<MappedFile>::new();
    for (&[start, end, offset], path) in
        words(table).as_chunks().0.iter().zip(paths.split(|&byte| byte == 0))
    {
        let (range, offset) = (start..end, offset.checked_mul(unit)?);
        (is_pages(&range) && files.last().is_none_or(|it| it.range.end <= start)).then_some(())?;
        files.push(MappedFile { range, offset, path: String::from_utf8_lossy(path).into() });
    }
    Some(files)
}

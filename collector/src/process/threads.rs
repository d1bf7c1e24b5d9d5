//! A stopped process's threads, and the C library's data for each: its descriptor and its
//! thread-local variables.

use std::collections::BTreeMap;
use std::ops::Range;

use heaptrace_shared::musl::thread as musl;
use serde::{Deserialize, Serialize};

use super::arch::{self, DESCRIPTOR_TID, Registers};
use super::maps::{Mapping, page_size};
use super::memory::Memory;
use super::modules::{LoadedModule, Modules, Role};

// The fields of glibc's `struct pthread`, which lie alike from glibc 2.28 to 2.43.
const LIST: u64 = DESCRIPTOR_TID - 16;
const CANCEL_HANDLING: u64 = DESCRIPTOR_TID + 56;
/// The values of the first keys, and then the table that starts with a pointer to them.
const FIRST_KEYS: u64 = DESCRIPTOR_TID + 64;
const KEYS: u64 = FIRST_KEYS + 512;
/// Somewhere here are the start and the size of its stack.
const STACK_FIELDS: Range<u64> = KEYS + 256..KEYS + 448;

/// The flag of a thread that has been joined, or has ended detached.
const TERMINATED: u64 = 1 << 5;
/// A descriptor lies at the end of its stack, but for the thread-local variables.
const MOST_ABOVE: u64 = 64 << 20;
/// A longer table of thread-local blocks is corrupt.
const MOST_ENTRIES: u64 = 1 << 14;

#[derive(Clone, Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    pub name: String,
    pub registers: Registers,
    /// The vector registers, as words.
    pub vectors: Vec<u64>,
}

/// The C library's `struct pthread`.
pub struct Descriptor {
    pub range: Range<u64>,
    /// The values of its keys, if they lie outside `range` and in no block.
    pub keys: Range<u64>,
    pub thread_pointer: u64,
    /// It includes the descriptor and the static thread-local variables, unless musl has put those
    /// elsewhere. `None` for the main thread.
    pub stack: Option<Range<u64>>,
    pub has_ended: bool,
    /// Nobody can ask for its result any more.
    pub is_released: bool,
}

/// In the order of their addresses, also those of threads that have ended.
///
/// glibc keeps them on lists: those with its own stacks, those with the program's, and the ended ones
/// whose stacks it will use again. Mappings can't tell where a stack lies, as a guard may be missing
/// or be no mapping of its own.
pub fn descriptors(
    memory: &dyn Memory,
    threads: &[Thread],
    mappings: &[Mapping],
    modules: &Modules,
) -> Vec<Descriptor> {
    if modules.musl.is_some() {
        return descriptors_of_musl(memory, threads, mappings);
    }
    let mut found = BTreeMap::new();
    for pointer in threads.iter().map(|thread| thread.registers.thread_pointer) {
        let start = arch::descriptor(pointer, |at| memory.word(at)).start;
        found.extend(Descriptor::at(memory, start, Some(pointer)).map(|it| (start, it)));
    }
    let libraries = modules.iter().filter(|it| it.has_c_library() || it.role == Role::Loader);
    let variables = libraries.flat_map(|module| module.data()).flat_map(|data| memory.words(data));
    // A link is a pointer to the next one and a pointer to the one before.
    let follows = |link: u64, next: u64| memory.word(next.wrapping_add(8)) == Some(link);
    for (head, mut link) in variables.filter(|&(head, first)| follows(head, first)) {
        while link != head {
            let start = link.wrapping_sub(LIST);
            let Some(descriptor) = Descriptor::at(memory, start, None) else { break };
            found.entry(start).or_insert(descriptor);
            // Each link must point back, so a damaged list can't loop without passing its head.
            match memory.word(link) {
                Some(next) if follows(link, next) => link = next,
                _ => break,
            }
        }
    }
    found.into_values().collect()
}

/// musl lists no thread that has ended, and keeps its stack until it is joined. Its descriptor is
/// then found near the end of a page, in a mapping that follows a guard.
fn descriptors_of_musl(
    memory: &dyn Memory,
    threads: &[Thread],
    mappings: &[Mapping],
) -> Vec<Descriptor> {
    let running = threads.iter().map(|thread| thread.registers.thread_pointer);
    let mut found = BTreeMap::from_iter(
        running.filter_map(|it| Some((it, Descriptor::of_musl(memory, it, false)?))),
    );
    let is_guard = |it: &Mapping, end| it.is_anonymous() && !it.readable && it.range.end == end;
    for pair in mappings.windows(2).filter(|it| is_guard(&it[0], it[1].range.start)) {
        let Range { start, end } = pair[1].range;
        let pages = (start..end.min(start + MOST_ABOVE)).step_by(page_size() as usize);
        let places = pages.flat_map(|page| {
            let place = page + page_size() - (musl::KEYS_SIZE + musl::SIZE) as u64;
            // It is aligned as the thread-local variables are.
            [8, 16, 32, 64].map(|alignment| place / alignment * alignment)
        });
        let mut candidates = places.filter_map(|at| Descriptor::of_musl(memory, at, true));
        if let Some(ended) =
            candidates.find(|it| it.stack.as_ref().is_some_and(|it| it.start == start))
        {
            found.entry(ended.thread_pointer).or_insert(ended);
        }
    }
    found.into_values().collect()
}

impl Descriptor {
    fn of_musl(memory: &dyn Memory, start: u64, has_ended: bool) -> Option<Self> {
        (memory.word(start)? == start).then_some(())?;
        let range = start..start.checked_add(musl::SIZE as u64)?;
        let [top, size] = memory.fields(start + musl::STACK as u64)?;
        let keys = memory.word(start + musl::KEYS as u64)?;
        let keys = keys..keys.checked_add(if keys == 0 { 0 } else { musl::KEYS_SIZE as u64 })?;
        let is_on_stack =
            start.wrapping_sub(top) < MOST_ABOVE && keys.end.wrapping_sub(start) < 4096;
        let stack = top.checked_sub(size)?..if is_on_stack { keys.end } else { top };
        let stack = (size != 0).then_some(stack);
        Some(Self { range, keys, thread_pointer: start, stack, has_ended, is_released: false })
    }

    /// `running` is the thread pointer of a thread that has not ended.
    fn at(memory: &dyn Memory, start: u64, running: Option<u64>) -> Option<Self> {
        (memory.word(start.checked_add(KEYS)?)? == start + FIRST_KEYS).then_some(())?;
        let stack = STACK_FIELDS.step_by(8).filter_map(|field| {
            let (low, size) = (memory.word(start + field)?, memory.word(start + field + 8)?);
            let above = low.checked_add(size)?.checked_sub(start)?;
            ((1..start).contains(&low) && (KEYS..MOST_ABOVE).contains(&above))
                .then_some(low..low + size)
        });
        // Earlier fields, the thread's function and its argument, may look like a start and a size.
        let stack = stack.last();
        let thread_pointer =
            running.or_else(|| arch::thread_pointer(start, |at| memory.word(at)))?;
        let end = arch::descriptor(thread_pointer, |at| memory.word(at)).end;
        Some(Self {
            range: start..stack.as_ref().map_or(end, |stack| stack.end.min(end)),
            keys: 0..0,
            thread_pointer,
            stack,
            has_ended: running.is_none(),
            is_released: memory.word(start + CANCEL_HANDLING)? & TERMINATED != 0,
        })
    }

    /// The blocks with the variables of a thread that is gone, in libraries that were opened later.
    /// glibc frees them only when it uses the stack again.
    pub fn dead_locals(&self, memory: &dyn Memory) -> impl Iterator<Item = u64> {
        let entries = table_entries(memory, self.thread_pointer, false);
        let dead = entries.take_while(|_| self.has_ended && self.is_released);
        dead.filter_map(|entry| memory.word(entry.wrapping_add(8)).filter(|&it| it != 0))
    }
}

/// Finds each module's thread-local variables in a thread, through the loader's tables.
pub struct ThreadLocals<'a> {
    memory: &'a dyn Memory,
    /// Those with thread-local variables, in the order of their entries in a thread's table.
    modules: Vec<&'a LoadedModule>,
    is_musl: bool,
}

impl<'a> ThreadLocals<'a> {
    pub fn new(memory: &'a dyn Memory, modules: &'a Modules) -> Self {
        let is_musl = modules.musl.is_some();
        let linked = modules.link_maps(memory).filter_map(|it| it.1).filter(|it| !it.is_static);
        let modules = modules.iter().filter(|it| it.is_static).chain(linked);
        Self { memory, modules: modules.filter(|module| module.tls_size > 0).collect(), is_musl }
    }

    /// The blocks that `thread` has so far.
    pub fn of(&self, thread: &Thread) -> Vec<(&'a LoadedModule, Range<u64>)> {
        let entries = table_entries(self.memory, thread.registers.thread_pointer, self.is_musl);
        let blocks = entries.zip(&self.modules).filter_map(|(entry, &module)| {
            let start = self.memory.word(entry).filter(|&start| start != 0)?;
            Some((module, start..start.checked_add(module.tls_size)?))
        });
        blocks.collect()
    }
}

/// The addresses of the entries in a thread's table of thread-local blocks, which glibc calls its
/// DTV. An entry is the address of a module's variables, and with glibc then what is to be freed.
fn table_entries(
    memory: &dyn Memory,
    thread_pointer: u64,
    is_musl: bool,
) -> impl Iterator<Item = u64> {
    let table = memory.word(arch::tls_table_slot(thread_pointer)).unwrap_or(0);
    let (count, entry_size) = if is_musl { (table, 8) } else { (table.wrapping_sub(16), 16) };
    let length = memory.word(count).unwrap_or(0).min(MOST_ENTRIES);
    (1..=length).map(move |number| table.wrapping_add(entry_size * number))
}

//! All that is taken from a process while it is stopped. The rest of an inspection works on this.

use anyhow::{Context, Result};

use super::memory_copy::MemoryCopy;
use super::progress::Progress;
use super::room::Room;
use crate::allocators::glibc::Arenas;
use crate::process::kernel::KernelWords;
use crate::process::maps::{Mapping, mapping_at, mappings};
use crate::process::{LoadedModule, Memory, Modules, Thread};

/// Threads are in the order of their ids, mappings and modules in that of their addresses.
pub struct ProcessCopy {
    pub threads: Vec<Thread>,
    pub mappings: Vec<Mapping>,
    pub modules: Modules,
    pub memory: MemoryCopy,
    pub arenas: Box<Arenas>,
    pub kernel: KernelWords,
}

impl ProcessCopy {
    /// `threads` are all threads of a process, and are stopped.
    pub fn take(threads: Vec<Thread>, room: Option<Room>, progress: &Progress) -> Result<Self> {
        // Under its pid, a process whose main thread has ended shows no memory.
        let tid = threads.first().context("it has ended")?.tid;
        let mappings = mappings(tid).context("can't list its mappings")?;
        let modules = Modules::find(tid, &mappings);
        let arenas = Box::new(Arenas::find(tid, &modules));
        let memory = MemoryCopy::copy(tid, &mappings, &arenas, room, progress)?;
        let go_on = || progress.report("reading its descriptors").is_ok();
        let kernel = KernelWords::of(tid, &mappings, go_on);
        Ok(Self { threads, mappings, modules, memory, arenas, kernel })
    }

    pub fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        mapping_at(&self.mappings, address)
    }

    pub fn module_at(&self, address: u64) -> Option<&LoadedModule> {
        self.modules.at(address)
    }
}

impl Memory for ProcessCopy {
    /// Reads from the copy, or else from a module's file, which is slower. `None` where neither has
    /// it all; no pointer lies there.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        match self.memory.bytes(address, buffer.len()) {
            Some(bytes) => buffer.copy_from_slice(bytes),
            None => self.module_at(address)?.read(address, buffer)?,
        }
        Some(())
    }
}

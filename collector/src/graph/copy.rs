//! All that is taken from a process while it is stopped. All later steps work on this.

use std::time::Duration;

use anyhow::{Context, Result};

use super::memory_copy::MemoryCopy;
use super::progress::Progress;
use crate::allocators::{Heaps, StoppedProcess};
use crate::process::kernel::KernelWords;
use crate::process::maps::{Mapping, mappings};
use crate::process::{LiveSource, LoadedModule, Memory, Modules, Role, Source, Thread};

/// A copy, and for how long its process was stopped.
pub type Copied = Result<(ProcessCopy, Duration)>;

/// Threads are in the order of their ids, mappings and modules in that of their addresses.
pub struct ProcessCopy {
    pub threads: Vec<Thread>,
    pub mappings: Vec<Mapping>,
    pub modules: Modules,
    pub memory: MemoryCopy,
    pub heaps: Heaps,
    pub kernel: KernelWords,
}

impl ProcessCopy {
    /// `threads` are all threads of a process, and are stopped. `mapping_log` is the address of the
    /// library's.
    pub fn take(
        threads: Vec<Thread>,
        mapping_log: u64,
        prepared: Option<MemoryCopy>,
        progress: &Progress,
    ) -> Result<Self> {
        // Under its pid, a process whose main thread has ended shows no memory.
        let tid = threads.first().context("it has ended")?.tid;
        let mappings = mappings(tid).context("can't list its mappings")?;
        let modules = Modules::find(tid, &mappings);
        let source = &LiveSource::open(tid);
        let mut copy =
            Self::of(source, threads, mappings, modules, mapping_log, prepared, progress)?;
        let go_on = || progress.report("reading its descriptors").is_ok();
        copy.kernel = KernelWords::of(tid, &copy.mappings, go_on);
        Ok(copy)
    }

    /// All but what only the kernel knows.
    pub fn of(
        source: &dyn Source,
        threads: Vec<Thread>,
        mappings: Vec<Mapping>,
        modules: Modules,
        mapping_log: u64,
        prepared: Option<MemoryCopy>,
        progress: &Progress,
    ) -> Result<Self> {
        let scanned = mappings.iter().filter(|it| it.may_hold_pointers());
        let live = StoppedProcess {
            memory: source,
            memory_size: scanned.map(|it| it.range.end - it.range.start).sum(),
            mappings: &mappings,
            modules: &modules,
            threads: &threads,
        };
        let heaps = Heaps::find(&live, mapping_log);
        let memory = MemoryCopy::copy(source, &mappings, &heaps, prepared, progress)?;
        Ok(Self { threads, mappings, modules, memory, heaps, kernel: KernelWords::default() })
    }

    /// A process of which nothing is known but these words, each after its address.
    pub fn of_words(words: Vec<(u64, u64)>) -> Result<Self> {
        let (threads, mappings, modules, heaps, kernel) = Default::default();
        Ok(Self { threads, mappings, modules, memory: MemoryCopy::of_words(words)?, heaps, kernel })
    }

    /// The kernel maps it below the libraries.
    pub fn executable(&self) -> Option<&LoadedModule> {
        self.modules.iter().find(|module| module.role == Role::Program)
    }

    pub fn as_process(&self) -> StoppedProcess<'_> {
        let Self { threads, mappings, modules, memory, .. } = self;
        StoppedProcess { memory, memory_size: memory.length() as u64, mappings, modules, threads }
    }
}

impl Memory for ProcessCopy {
    /// Reads from the copy, or else from a module's file, which is slower. `None` where neither has
    /// it all; no pointer lies there.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        match self.memory.bytes(address, buffer.len()) {
            Some(bytes) => buffer.copy_from_slice(bytes),
            None => self.modules.at(address)?.read(address, buffer)?,
        }
        Some(())
    }
}
